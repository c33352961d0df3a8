"""Recognizes keys and addresses by their form, and masks them."""

import re

# Keys with a well-known start. A token may hold only the start of one. Where words or names in
# code start alike, more is needed; and the key in Amazon's manuals is nobody's.
KEY = re.compile(
    r"\b(?:sk-|[sr]k_live_|github_pat_|glpat-|xox[abp]-|AIza)(?=[\w-]*[\dA-Z])[\w-]{8,}"
    r"|\b(?:gh[pousr]_|hf_)(?=[\w-]*\d)[\w-]{16,}"
    r"|\bAKIA(?!IOSFODNN)[A-Z0-9]{8,}|\bASIA[A-Z0-9]{14,}"
    r"|\beyJ[\w-]{8,}\.[\w-]{8,}",
    re.ASCII,
)
# The fewest characters of a match.
SHORTEST_KEY = 11
# E-mail and IPv4 addresses, and UUIDs.
ADDRESS = re.compile(
    r"[A-Za-z0-9][\w.+-]{0,63}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,}"
    r"|(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"
    r"|\b[\dA-Fa-f]{8}(?:-[\dA-Fa-f]{4}){3}-[\dA-Fa-f]{12}\b",
    re.ASCII,
)


def masked(secret: str) -> str:
    """Enough of its start to find it again, and too little to use it.

    >>> masked(" AKIA" + "X" * 16), masked("abcd")
    (' AKIA***', 'a***')
    """
    text = secret.lstrip()
    return secret[: len(secret) - len(text) + min(len(text) // 4, 4)] + "***"


def without_keys(text: str) -> str:
    return KEY.sub(lambda match: masked(match[0]), text)
