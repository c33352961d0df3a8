"""The fast pass: one table lookup for each byte of text says where the cuts are.

A lookup must wait for the one before it, so six stretches of the text, the lanes, are run in one
loop. The table has "cut here and start again" folded in, and the loop has no branch. It leaves a
byte of flags for each byte of text: the trace.

    text    I  t     i  s        o  k
    trace   .  .  C  .  .  C  .  B  .       o200k: "It", " is", " ", " ok"

A lane never goes back. Where it would have to, and where it begins, it flags TROUBLE and starts a
new match on the chance that one does start there. `split.py` works those places out exactly.
"""

from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, UInt32s
from tok_train.runtime.intrinsics import at, put
from tok_train.runtime.jit import helper, kernel
from tok_train.splitting.flag_bits import WINDOW, flag_bits, lowest_bit
from tok_train.splitting.pieces import FLAG_BITS, MARKED, Pieces, Scratch, decode
from tok_train.splitting.regex.automaton import DEAD, START, UNSURE, Automaton
from tok_train.splitting.regex.classes import Classes

# The flags of the trace. Where a piece starts, all but IN_GAP tell how the piece before it ended.
CUT = 2  # A match ends before this byte.
CUT_BEHIND = 4  # A match or a gap ended one byte earlier.
ENDS_GAP = MARKED  # With CUT_BEHIND: it was a gap, the text between two matches.
IN_GAP = 8  # No match starts at this character.
TROUBLE = 16  # The text since the last cut needs a closer look.

# The table has a row of 256 columns for each state. ASCII bytes are their own columns.
_ROW = 256
_LATER_BYTE = 128  # Any byte of a character but its first.
_CLASSES = 129  # Plus the class, for the first byte of a character outside ASCII.
_PIECE_STARTS = 192  # Plus the class, for the first byte of a piece.
_MOST_CLASSES = _PIECE_STARTS - _CLASSES
_MOST_STATES = 4000
_LANES = 6


class _Lane(NamedTuple):
    """What a lane knows: the state of the DFA, and what to do should the match fail next."""

    state: int
    # The match began at the last byte, so if it fails, that byte is part of a gap.
    is_new: bool = False
    # It began after a gap, whose end is not flagged until the match has survived another byte.
    owes_cut: bool = False
    # If a shorter match ended before the last byte: the lane that starts again from there.
    fallback: "_Lane | None" = None


_LOST, _GAP = _Lane(UNSURE), _Lane(DEAD)


class _TableBuilder:
    def __init__(self, automaton: Automaton, classes: Classes) -> None:
        self._automaton = automaton
        self._classes = classes
        # Other states need no fallback, which keeps the table small.
        self._may_fail = [(DEAD, False) in moves for moves in automaton]

    def _start(self, kind: int, after_gap: bool = False) -> _Lane:
        target, is_empty_match = self._automaton[START][kind]
        if target in (DEAD, UNSURE):
            return _GAP if target == DEAD and not is_empty_match else _LOST
        return _Lane(target, self._may_fail[target] and not is_empty_match, after_gap)

    def _step(self, lane: _Lane, kind: int) -> tuple[int, _Lane]:
        """The flags for a character, and the lane after it."""
        if lane == _GAP:
            return 0, self._start(kind, after_gap=True)
        target, matched = self._automaton[lane.state][kind]
        owed = (CUT_BEHIND | ENDS_GAP) * lane.owes_cut
        if target not in (DEAD, UNSURE):
            fallback = self._start(kind) if matched and self._may_fail[target] else None
            return owed, _Lane(target, fallback=fallback)
        if matched:
            return owed | CUT, self._start(kind)
        if target == DEAD and lane.is_new:
            return self._step(_GAP, kind)
        if target == DEAD and lane.fallback:
            flags, after = self._step(lane.fallback, kind)
            return flags if flags & TROUBLE else flags | CUT_BEHIND, after
        return TROUBLE, self._start(kind)

    def _row(self, lane: _Lane) -> list[tuple[int, _Lane]]:
        """The steps for a later byte, for each class, and for each class at a piece's start."""
        kinds = range(self._classes.end)
        ending, after = self._step(lane, self._classes.end)
        if after == _LOST and not ending & CUT:
            ending = TROUBLE
        return [
            ((CUT_BEHIND | ENDS_GAP) * lane.owes_cut, _Lane(lane.state)),
            *(self._step(lane, kind) for kind in kinds),
            *((ending, self._start(kind)) for kind in kinds),
        ]

    def build(self) -> UInt32s | None:
        lanes, numbers, rows = [_LOST], {_LOST: 0}, []
        for lane in lanes:
            if len(lanes) > _MOST_STATES:
                return None
            row = []
            for column, (flags, after) in enumerate(self._row(lane)):
                if after not in numbers:
                    numbers[after] = len(lanes)
                    lanes.append(after)
                row.append(numbers[after] * _ROW | flags | IN_GAP * (after == _GAP and column > 0))
            rows.append(row)
        count = self._classes.end
        columns = np.zeros(_ROW, np.int64)
        columns[:_LATER_BYTE] = 1 + self._classes.class_of[:_LATER_BYTE]
        columns[_CLASSES:][:count] = 1 + np.arange(count)
        columns[_PIECE_STARTS:][:count] = 1 + count + np.arange(count)
        return np.array(rows, np.uint32)[:, columns].ravel()


class Lanes:
    def __init__(self, automaton: Automaton, classes: Classes) -> None:
        self._class_of = classes.class_of
        fits = classes.end <= _MOST_CLASSES
        table = _TableBuilder(automaton, classes).build() if fits else None
        # An entry is the offset of the next state's row, plus the flags. For a regex that is too
        # large, there is trouble everywhere.
        self._table = np.full(_ROW, TROUBLE, np.uint32) if table is None else table

    def trace(self, pieces: Pieces, scratch: Scratch) -> Bytes:
        """The flags for each byte of the text and for its end, followed by padding."""
        size = len(pieces.text)
        stride = size // _LANES + 1
        trace: Bytes = scratch.array("trace", _LANES * stride + 2 * WINDOW, np.uint8)
        np.copyto(trace[:size], pieces.text)
        trace[size:] = 0
        _write_columns(*pieces, self._class_of, trace)
        _run_lanes(self._table, trace, stride)
        return trace


@kernel
def _write_columns(text: Bytes, marks: UInt32s, class_of: Bytes, trace: Bytes) -> None:
    """Turn `trace`, a copy of the text, into the table's column for each byte."""
    position = 0
    while position < len(text):
        outside_ascii = flag_bits(trace, position, 0x80)
        if not outside_ascii:
            position += WINDOW
            continue
        position += lowest_bit(outside_ascii)
        while at(trace, position) >= 0x80:
            code, width = decode(text, position)
            put(trace, position, _CLASSES + at(class_of, code))
            put(trace, position + 1, _LATER_BYTE)
            if width > 2:
                put(trace, position + 2, _LATER_BYTE)
                put(trace, position + width - 1, _LATER_BYTE)
            position += width
    start = 0
    for piece in range(len(marks)):
        if start < len(text):
            put(trace, start, _PIECE_STARTS + at(class_of, decode(text, start)[0]))
        start = at(marks, piece) >> FLAG_BITS
    put(trace, len(text), _PIECE_STARTS)


@helper
def _advance(table: UInt32s, trace: Bytes, position: int, entry: int) -> int:
    entry = at(table, entry & -_ROW | at(trace, position))
    put(trace, position, entry)
    return entry


@kernel
def _run_lanes(table: UInt32s, trace: Bytes, stride: int) -> None:
    """Replace each column in `trace` by its flags. Every lane starts out lost, in row 0."""
    first = second = third = fourth = fifth = sixth = 0
    for position in range(stride):
        first = _advance(table, trace, position, first)
        second = _advance(table, trace, position + stride, second)
        third = _advance(table, trace, position + 2 * stride, third)
        fourth = _advance(table, trace, position + 3 * stride, fourth)
        fifth = _advance(table, trace, position + 4 * stride, fifth)
        sixth = _advance(table, trace, position + 5 * stride, sixth)
