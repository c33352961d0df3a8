"""Keeps new tokens to given Unicode scripts, so that other text encodes as it did."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tok_train.counting.words import Words
from tok_train.merging.cells import code_points
from tok_train.splitting.character_sets import CODE_POINTS, holds, matched_by

_UNFINISHED_END = re.compile(rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z")


class Scripts:
    def __init__(self, names: Sequence[str]) -> None:
        codes = np.arange(CODE_POINTS)
        self.members = holds(
            matched_by("[" + "".join(rf"\p{{{name}}}" for name in names) + "]"), codes
        )
        others = holds(matched_by(r"\p{L}"), codes) & ~self.members
        self._beginnings = _beginnings(self.members) - _beginnings(others)

    def accepts(self, token: bytes) -> bool:
        """If it holds a character of the scripts, or ends with bytes that start only those."""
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
    blocks = np.unique(np.flatnonzero(members) >> 6).tolist()
    encoded = (chr(block << 6).encode(errors="ignore") for block in blocks)
    return {data[:length] for data in encoded for length in range(1, len(data))}
