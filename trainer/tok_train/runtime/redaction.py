"""Keeps the passwords, tokens and signatures in URLs out of messages and output files."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_HIDDEN = "***"
_CREDENTIALS = re.compile(
    r"""
      (?<=://) [^\s/:]* :                           # user:
      (?! : | \d+ (?: [\s/?:,;)'"] | $ ) )          # but neither a `::` chain nor host:port
      (?: [^/\n]* | [^\s@]* ) @                     # the password, which may hold `@` or `/`
    | (?: (?<=http://) | (?<=https://) ) [^\s/?]* @ # a token in place of the user
    | (?: (?<=http:/) | (?<=https:/) ) [^\s/?]* @   # a URL taken for a path, which drops a slash
    """,
    re.VERBOSE | re.IGNORECASE,
)
_QUERY = re.compile(
    r"""
    ( https?://? [^\s?\#]* [?\#]
    | :// [^\n?]* \? (?=[\w.%-]+=)                  # elsewhere, `?` may be a wildcard
    | \s/ [^\s?]* \? (?=[\w.%-]+=)                  # libraries also quote a URL from its path on
    )
    ( (?: \S* [ ] (?=\S*&[\w.%-]+=) )*              # a space, if more parameters follow it
      \S* [^\s.,:;'"`)\]}] )                        # the query, without the sentence's punctuation
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Any other parameter may be a secret: servers call theirs what they like.
_HARMLESS = re.compile(
    r"(download|dl|raw|format|file(name)?|lang|split|config|page|part|shard|rev(ision)?|version)"
    r"=[\w./-]*",
    re.IGNORECASE,
)
# What changes when a URL is signed again by S3, Google Cloud, Azure or CloudFront.
_SIGNATURE = re.compile(
    r"x-(amz|goog)-.*|.*(sig|token|secret|passw|credential|auth(?!or(?!iz))|expir|policy|hmac).*"
    r"|.*(api|access).?(key|id).*|key-pair-id|s[etpvr]|spr|sip|sk([estv]|\w*id)",
    re.IGNORECASE,
)


def redacted(value: T) -> T:
    """A text, or the texts in lists and dicts, with the secrets of any URL hidden.

    >>> redacted("https://ann:pw@host/a.csv?download=true&sig=abc: cannot be read.")
    'https://***@host/a.csv?download=true&sig=***: cannot be read.'
    """

    def hide(parameter: str) -> str:
        key, _, content = parameter.partition("=")
        if _HARMLESS.fullmatch(parameter):
            return parameter
        return f"{key}={_HIDDEN}" if content.strip("=") else _HIDDEN

    result: T = _rewritten(value, f"{_HIDDEN}@", hide)
    return result


def unsigned(value: T) -> T:
    """Like `redacted`, for hashing: a fresh signature gives the same result, another file does not.

    Unknown query parameters stay in the result, so never show or store it unhashed.

    >>> unsigned("https://ann:pw@host/get?id=7&Expires=99&Signature=abc")
    'https://host/get?id=7'
    """

    def drop(parameter: str) -> str:
        return "" if _SIGNATURE.fullmatch(parameter.partition("=")[0]) else parameter

    result: T = _rewritten(value, "", drop)
    return result


def _rewritten(value: Any, credentials: str, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _rewritten(inner, credentials, rewrite) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rewritten(inner, credentials, rewrite) for inner in value]
    if not isinstance(value, str) or "/" not in value:
        return value
    return _QUERY.sub(
        lambda match: match[1] + "&".join(filter(None, map(rewrite, match[2].split("&")))),
        _CREDENTIALS.sub(credentials, value),
    )
