"""Limits on the tokens that `base` may learn: its `scripts`, and a SentencePiece base's rules.

The trainer of Llama 2 and Mistral kept digits and line ends apart by options that left no trace in
the pipeline, so those rules are worked out from the base's tokens.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tok_train.counting.words import Words
from tok_train.merging.cells import code_points
from tok_train.splitting.character_sets import CODE_POINTS, holds, matched_by
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS
from tok_train.tokenizer.finished import FinishedTokenizer

_DIGIT, _LETTER, _SPACE, _OTHER = "0", "a", " ", "."
_GUARDED = frozenset(_DIGIT + "\r\n")
_RUN = re.compile("0{2,}|[\r\n]{2,}")
_UNFINISHED_END = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")


def has_no_split(base: FinishedTokenizer) -> bool:
    """True if the base has no pre-tokenizer split, as in Llama 2."""
    steps = base.pre_tokenizers
    return not base.byte_level and all(
        step["type"] == "Metaspace" and not step.get("split", True) for step in steps
    )


def new_characters(base: FinishedTokenizer) -> NDArray[np.bool_]:
    """By code point, the characters that may join the alphabet.

    With byte fallback, an ASCII character is one token already, with a trained embedding, so it
    is not added again. A base that has a split may still gain printable ones.
    """
    kept = FALLBACK_TOKENS[: 0x80 if has_no_split(base) else 0x20]
    allowed = np.ones(CODE_POINTS, np.bool_)
    allowed[: len(kept)] = [token not in base.fallback_tokens for token in kept]
    return allowed


class Joins:
    """Lets a digit or line end merge only with the kinds of neighbour that it has in the base.

    >>> joins = Joins(["▁the", "20", ";\\r"])
    >>> [joins.accepts(token.encode()) for token in ("▁và", "19", "202", "▁2", ")\\r", ".\\n")]
    [True, True, False, False, True, False]
    """

    def __init__(self, tokens: list[str]) -> None:
        self._known = {join for token in tokens for join in _joins_in(token)}

    def accepts(self, token: bytes) -> bool:
        return self._known.issuperset(_joins_in(token.decode()))


def _joins_in(token: str) -> Iterator[str]:
    """By kind of character: each pair with a digit or line end, and each prefix of their runs."""
    shape = "".join(map(_kind, token))
    yield from (left + right for left, right in pairwise(shape) if _GUARDED & {left, right})
    for run in _RUN.findall(shape):
        yield from (run[:length] for length in range(2, len(run) + 1))


def _kind(character: str) -> str:
    if character in "\r\n":
        return character
    if character.isdecimal():
        return _DIGIT
    if character == "▁" or character.isspace():
        return _SPACE
    return _LETTER if character.isalpha() else _OTHER


class Scripts:
    """Keeps new tokens to some Unicode scripts, so that other text encodes as it did."""

    def __init__(self, names: Sequence[str]) -> None:
        codes = np.arange(CODE_POINTS)
        self.members = holds(
            matched_by("[" + "".join(rf"\p{{{name}}}" for name in names) + "]"), codes
        )
        others = holds(matched_by(r"\p{L}"), codes) & ~self.members
        self._beginnings = _beginnings(self.members) - _beginnings(others)

    def accepts(self, token: bytes) -> bool:
        """True if it has a character of these scripts, or ends in bytes that start only such."""
        if any(self.members[ord(character)] for character in token.decode(errors="ignore")):
            return True
        end = _UNFINISHED_END.search(token)
        return end is not None and end[0] in self._beginnings

    def words_in(self, words: Words) -> Words:
        if not len(words.ends):
            return words
        codes = code_points(words)
        found = np.logical_or.reduceat(self.members[codes.symbols], np.r_[0, codes.ends[:-1]])
        return words.where(found)


def _beginnings(members: NDArray[np.bool_]) -> set[bytes]:
    """The unfinished UTF-8 sequences that can start one of these characters."""
    blocks = np.unique(np.flatnonzero(members) >> 6).tolist()
    encoded = (chr(block << 6).encode(errors="ignore") for block in blocks)
    return {data[:length] for data in encoded for length in range(1, len(data))}
