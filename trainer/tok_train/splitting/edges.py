"""Finds what Prepend, Metaspace and Strip change at the two ends of a piece.

Each class cuts the pieces into matches and gaps, as a regex would. A Rewriter replaces the matches.
"""

from dataclasses import dataclass

import numpy as np

from tok_train.runtime.arrays import Bytes, UInt32s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.character_sets import member_table, white_space
from tok_train.splitting.pieces import (
    DROPPED,
    FLAG_BITS,
    LAST,
    MARKED,
    Pieces,
    Scratch,
    decode,
    previous_character,
)


@dataclass(eq=False)
class Starts:
    """An empty match at the start of each piece that has text."""

    # Leave out the pieces that start with one of these two characters.
    unless: str = ""
    # Leave out the pieces that follow an added token, which TokenCutter has flagged MARKED.
    only_first: bool = False

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        marks = scratch.array(self, 2 * len(pieces.marks), np.uint32)
        one, other = map(ord, self.unless) if self.unless else (-1, -1)
        count = _find_starts(*pieces, one, other, MARKED * self.only_first, marks)
        return Pieces(pieces.text, marks[:count])


class OuterSpace:
    """The white space at the left or right end of each piece, or at both."""

    def __init__(self, left: bool, right: bool) -> None:
        self._sides = left, right
        self._is_space = member_table(white_space())

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        marks = scratch.array(self, 3 * len(pieces.marks), np.uint32)
        count = _find_outer_space(*pieces, *self._sides, self._is_space, marks)
        return Pieces(pieces.text, marks[:count])


@helper
def end_of_space(text: Bytes, position: int, end: int, is_space: Bytes) -> int:
    """Where the white space that starts at `position` ends."""
    while position < end and at(is_space, decode(text, position)[0]):
        position += decode(text, position)[1]
    return position


@helper
def start_of_space(text: Bytes, start: int, position: int, is_space: Bytes) -> int:
    """Where the white space that ends at `position` starts."""
    while position > start and at(is_space, decode(text, previous_character(text, position))[0]):
        position = previous_character(text, position)
    return position


@kernel
def _find_starts(
    text: Bytes, parents: UInt32s, one: int, other: int, excluding_flag: int, marks: UInt32s
) -> int:
    count, end = 0, 0
    for parent in range(len(parents)):
        mark = at(parents, parent)
        start, end = end, mark >> FLAG_BITS
        if start < end and not mark & (DROPPED | excluding_flag):
            first = decode(text, start)[0]
            put(marks, count, start << FLAG_BITS)
            count += first != one and first != other
        put(marks, count, mark if mark & DROPPED else mark | MARKED | LAST)
        count += 1
    return count


@kernel
def _find_outer_space(
    text: Bytes, parents: UInt32s, left: bool, right: bool, is_space: Bytes, marks: UInt32s
) -> int:
    count, end = 0, 0
    for parent in range(len(parents)):
        mark = at(parents, parent)
        start, end = end, mark >> FLAG_BITS
        if not mark & DROPPED:
            first = end_of_space(text, start, end, is_space) if left else start
            last = start_of_space(text, first, end, is_space) if right else end
            put(marks, count, first << FLAG_BITS)
            put(marks, count + 1, last << FLAG_BITS | MARKED)
            count, mark = count + 2, end << FLAG_BITS | LAST
        put(marks, count, mark)
        count += 1
    return count
