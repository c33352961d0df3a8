"""Checks that text can encode to each ordinary token, and that special tokens behave."""

import re
from collections.abc import Collection
from itertools import product

from tokenizers import Tokenizer

from tok_train.runtime.text import counted, quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.verification.findings import Findings

# A token may be only the middle of a word: "'l" needs a letter before it and an l after it.
_SURROUNDINGS = list(product(("", "a", ".", " ", "\n", "1", "a'"), ("", "a", "s", "e", "l", "\n")))
# \p{L}, \s, [^...], [a-z] or (?...), which are rarely meant as plain text.
_REGEX_SYNTAX = re.compile(r"\\[pP]\{|\\[sdwSDW]|\[\^|\[\w-\w|\(\?[:=!<>i]")


def plain_text_tokenizer(tokenizer: FinishedTokenizer) -> Tokenizer:
    """A copy that reads special tokens as ordinary text, as servers do with users' input."""
    plain = tokenizer.changed().loaded
    plain.encode_special_tokens = True
    return plain


def check_patterns(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    for step in tokenizer.normalizers + tokenizer.pre_tokenizers:
        if _REGEX_SYNTAX.search(literal := step.get("pattern", {}).get("String", "")):
            findings.warnings.append(
                f"the {step['type']} pattern {quoted(literal, 30)} looks like a regex, but is "
                'stored as a "String", so it matches only that very text. Store it as a "Regex", '
                "unless a model was trained with this file."
            )


def check_reach(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    if tokenizer.has_affixes:
        findings.skipped.append("reachable tokens: the model marks the starts or ends of words.")
        return
    findings.checked.append("reachable tokens")
    built = tokenizer.vocab.keys() if tokenizer.ignore_merges else tokenizer.reachable
    causes = {
        "the merges never build them": [t for t in tokenizer.ordinary if t not in built],
        "the normalizer, the pre-tokenizer or an added token breaks them up": _broken_up(
            tokenizer, [token for token in tokenizer.ordinary if token in built and token[1:]]
        ),
    }
    for cause, tokens in causes.items():
        if tokens:
            findings.warnings.append(
                f"no text reaches {counted(len(tokens), 'token')}, as {cause}: {some_of(tokens)}."
            )


def _broken_up(tokenizer: FinishedTokenizer, tokens: list[str]) -> list[str]:
    """The `tokens` whose text never reaches the merges inside one word."""
    cutting = {
        token
        for token, entry in tokenizer.added.items()
        if not entry["special"] and not entry["single_word"]
    }
    first_letters = {token[:1] for token in cutting}

    def survives(token: str, text: str) -> bool:
        # A leading space mark may be put there by the pipeline, and not by a space in the text.
        typed = text if tokenizer.byte_level else text.removeprefix(" ")
        if not first_letters.isdisjoint(typed) and any(cut in typed for cut in cutting):
            return False
        texts = (before + text + after for before, after in _SURROUNDINGS)
        return any(token in word for whole in texts for word in tokenizer.words(whole))

    texts = ((token, tokenizer.text_of(token)) for token in tokens)
    return [token for token, text in texts if text and not survives(token, text)]


def check_added(tokenizer: FinishedTokenizer, tokens: Collection[str], findings: Findings) -> None:
    findings.checked.append("special tokens")
    ids, plain = tokenizer.ids, plain_text_tokenizer(tokenizer)
    tokens = [token for token in tokens if token in ids]

    def is_forged(token: str) -> bool:
        spellings = {token, tokenizer.text_of(token) or token}
        texts = (before + spelling for spelling in spellings for before in ("", "\n", "a"))
        return any(ids[token] in plain.encode(text, add_special_tokens=False).ids for text in texts)

    specials = [token for token in tokens if token in tokenizer.specials]
    unknown = tokenizer.model.get("unk_token")
    if forged := [token for token in specials if token != unknown and is_forged(token)]:
        findings.errors.append(
            f"ordinary text encodes to the special {some_of(forged)}, even with "
            "split_special_tokens: a merge, the alphabet or ignore_merges spells it."
        )
    if unmatched := [token for token in tokens if ids[token] not in tokenizer.encode(token)]:
        findings.errors.append(f"the text of {some_of(unmatched)} does not encode to its id.")
    decoded = {token: plain.decode([ids[token]], skip_special_tokens=False) for token in tokens}
    if garbled := [token for token in tokens if decoded[token].strip() != token.strip()]:
        advice = " Keep to ASCII in a byte-level tokenizer." if tokenizer.byte_level else ""
        findings.errors.append(
            f"{some_of(garbled)} would decode as {some_of(decoded[t] for t in garbled)}.{advice}"
        )
