"""Keeps the habits of a SentencePiece base, such as Llama 2 or Mistral.

Their trainer kept digits and line ends apart by options that left no trace in the pipeline, so
those rules are read back from the tokens.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tok_train.splitting.character_sets import CODE_POINTS
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS
from tok_train.tokenizer.finished import FinishedTokenizer

_DIGIT, _LETTER, _SPACE, _OTHER = "0", "a", " ", "."
_GUARDED = frozenset(_DIGIT + "\r\n")
_RUN = re.compile("0{2,}|[\r\n]{2,}")


def has_no_split(base: FinishedTokenizer) -> bool:
    """Whether nothing but its merges keeps its tokens apart."""
    steps = base.pre_tokenizers
    return not base.byte_level and all(
        step["type"] == "Metaspace" and not step.get("split", True) for step in steps
    )


def new_characters(base: FinishedTokenizer) -> NDArray[np.bool_]:
    """By code point, the characters that may join the alphabet.

    A one-byte character that byte fallback spells has a single token already, with a trained row.
    A base with a split may still gain letters and signs that it lacks, but no control character.
    """
    kept = FALLBACK_TOKENS[: 0x80 if has_no_split(base) else 0x20]
    allowed = np.ones(CODE_POINTS, np.bool_)
    allowed[: len(kept)] = [token not in base.fallback_tokens for token in kept]
    return allowed


class Joins:
    """Lets digits and line ends join only what they join in some token of the base.

    >>> joins = Joins(["▁the", "20", ";\\r"])
    >>> [joins.accepts(token.encode()) for token in ("▁và", "19", "202", "▁2", ")\\r", ".\\n")]
    [True, True, False, False, True, False]
    """

    def __init__(self, tokens: list[str]) -> None:
        self._known = {join for token in tokens for join in _joins_in(token)}

    def accepts(self, token: bytes) -> bool:
        return self._known.issuperset(_joins_in(token.decode()))


def _joins_in(token: str) -> Iterator[str]:
    """Its pairs of neighbours with a digit or line end, and its runs of those with their starts."""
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
