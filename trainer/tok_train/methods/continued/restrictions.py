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
from tok_train.tokenizer.normal_form import for_learning

_DIGIT, _LETTER, _SPACE, _OTHER = "0", "a", " ", "."
_GUARDED = frozenset(_DIGIT + "\r\n")
_RUN = re.compile("0{2,}|[\r\n]{2,}")
_UNFINISHED_END = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")


def has_no_split(base: FinishedTokenizer) -> bool:
    """True if the base's characters are not split at spaces, as in Llama 2."""
    is_whole = not base.pre_tokenizers or for_learning(base.pipeline) != base.pipeline
    return is_whole and not base.byte_level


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

    def __init__(self, names: Sequence[str], needs_whole_characters: bool) -> None:
        """If tokens are built of whole characters, those that all scripts share are learned too."""
        codes = np.arange(CODE_POINTS)
        self.members = holds(
            matched_by("[" + "".join(rf"\p{{{name}}}" for name in names) + "]"), codes
        )
        others = holds(matched_by(r"\p{L}"), codes) & ~self.members
        # Characters of no script, such as U+200B, which separates Khmer words. ASCII stays out.
        common = holds(matched_by(r"[\p{Common}\p{Inherited}]"), codes) & (codes > 0x7F)
        self.shared = common & needs_whole_characters
        self._shared_beginnings = _beginnings(self.shared)
        self._beginnings = _beginnings(self.members) - _beginnings(others)

    def accepts(self, token: bytes) -> bool:
        """True if it has a character of these scripts, or ends in bytes that start only such."""
        text = token.decode(errors="ignore")
        is_shared = len(text) == 1 and text.encode() == token and self.shared[ord(text)]
        if is_shared or token in self._shared_beginnings or any(self.members[ord(c)] for c in text):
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
