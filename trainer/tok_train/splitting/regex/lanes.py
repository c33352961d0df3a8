"""The fast pass: one table lookup for each byte of text says where the cuts are.

On o200k this splits 750 MB/s, where the DFA alone splits 119.

Each lookup must wait for the one before it, so one loop runs eight slices of the text, the
lanes, side by side. The table includes the step "cut here and start a new match", so the loop has
no branch. Its output is the trace: a byte of flags for each byte of text.

    text    I  t     i  s        o  k
    trace   .  .  C  .  .  C  .  B  .       o200k: "It", " is", " ", " ok"

A lane never moves backwards. Where it would have to, and at its own start, it flags TROUBLE and
guesses that a new match starts there. `split.py` then works out those places exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tok_train.runtime.arrays import Bytes, UInt32s
from tok_train.runtime.kernels.intrinsics import WINDOW, at, flag_bits, lowest_bit, prefetch, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import FLAG_BITS, MARKED, Pieces, Scratch, decode
from tok_train.splitting.regex.automaton import DEAD, START, UNSURE, Automaton
from tok_train.splitting.regex.classes import Classes

# The flags of the trace. At a piece's first byte, all but IN_GAP describe the previous piece's end.
CUT = 2  # A match ends before this byte.
CUT_BEHIND = 4  # A match or a gap ended one byte earlier.
ENDS_GAP = MARKED  # With CUT_BEHIND: it was a gap, the text between two matches.
IN_GAP = 8  # No match starts at this character.
TROUBLE = 16  # The text since the last cut must be matched again by the DFA.

# The table has a row of 256 columns for each state. ASCII bytes are their own columns.
_ROW = 256
_LATER_BYTE = 128  # Any byte of a character but its first.
# From here on, each class has a column for the first byte of a character outside ASCII. Then each
# has one for a repeated character, if the DFA sees repeats, and one for the first of a piece.
_CLASSES = 129
_MOST_STATES = 4000
# The length of a lane in bytes. It is a constant, so it needs no register. It is even, but not a
# power of two, so the lanes do not compete for the same cache lines.
STRIDE = 2056
_BLOCK = 8 * STRIDE

# An entry is the offset of the next state's row, plus the flags.
_Table = NDArray[np.uint16] | UInt32s


class _Lane(NamedTuple):
    """What a lane knows: the state of the DFA, and what to do should the match fail next."""

    state: int
    # The match began at the last byte, so if it fails, that byte is part of a gap.
    is_new: bool = False
    # The match began after a gap. The gap's end is flagged once the match survives another byte.
    owes_cut: bool = False
    # If a shorter match ended before the last byte: the lane that starts again from there.
    fallback: "_Lane | None" = None


_LOST, _GAP = _Lane(UNSURE), _Lane(DEAD)


class _TableBuilder:
    def __init__(self, automaton: Automaton, end_class: int) -> None:
        self._automaton = automaton
        self._end = end_class
        # Only states that can fail get a fallback, which keeps the table small.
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
        """The steps for the columns from _LATER_BYTE on."""
        classes = range(self._end)
        ending, after = self._step(lane, self._end)
        if after == _LOST and not ending & CUT:
            ending = TROUBLE
        repeats = range(self._end + 1, len(self._automaton[START]) - 1)
        return [
            ((CUT_BEHIND | ENDS_GAP) * lane.owes_cut, _Lane(lane.state)),
            *(self._step(lane, kind) for kind in [*classes, *repeats]),
            *((ending, self._start(kind)) for kind in classes),
        ]

    def build(self, class_of: Bytes) -> _Table | None:
        """None if the table would be too large."""
        lanes, numbers, rows = [_LOST], {_LOST: 0}, []
        for lane in lanes:
            steps = self._row(lane)
            if len(lanes) > _MOST_STATES or _LATER_BYTE + len(steps) > _ROW:
                return None
            row = []
            for column, (flags, after) in enumerate(steps, _LATER_BYTE):
                if after not in numbers:
                    numbers[after] = len(lanes)
                    lanes.append(after)
                in_gap = after == _GAP and column != _LATER_BYTE
                row.append(numbers[after] * _ROW | flags | IN_GAP * in_gap)
            rows.append(row)
        table = np.zeros((len(rows), _ROW), np.uint16 if len(rows) <= 256 else np.uint32)
        table[:, _LATER_BYTE:][:, : len(rows[0])] = rows
        table[:, :_LATER_BYTE] = table[:, _CLASSES + class_of[:_LATER_BYTE]]
        return table.ravel()


class Lanes:
    def __init__(self, automaton: Automaton, classes: Classes) -> None:
        self._class_of = classes.class_of
        self._sees_repeats = len(automaton[START]) > len(classes.all)
        self._repeats = _CLASSES + classes.end
        self._piece_starts = self._repeats + classes.end * self._sees_repeats
        self._table = _TableBuilder(automaton, classes.end).build(classes.class_of)

    def trace(self, pieces: Pieces, scratch: Scratch) -> Bytes:
        """The flags for each byte of the text and for its end, followed by padding."""
        size = len(pieces.text)
        trace: Bytes = scratch.array("trace", size + _BLOCK + 2 * WINDOW, np.uint8)
        if self._table is None:
            trace.fill(TROUBLE)
            return trace
        np.copyto(trace[:size], pieces.text)
        trace[size:] = 0
        _write_columns(*pieces, self._class_of, self._piece_starts, trace)
        if self._sees_repeats:
            _mark_repeats(pieces.text, self._class_of, self._repeats, self._piece_starts, trace)
        _run_lanes(self._table, trace, size + 1)
        return trace


@kernel
def _write_columns(
    text: Bytes, marks: UInt32s, class_of: Bytes, piece_starts: int, trace: Bytes
) -> None:
    """Turn `trace`, a copy of the text, into the table's column for each byte."""
    for window in range(0, len(text), WINDOW):
        # Outside ASCII, the first byte of a character has both top bits set.
        first_bytes = flag_bits(trace, window, 0x80) & flag_bits(trace, window, 0x40)
        while first_bytes:
            position = window + lowest_bit(first_bytes)
            code, width = decode(text, position)
            put(trace, position, _CLASSES + at(class_of, code))
            # For a character of two, three or four bytes, these are all its later bytes.
            put(trace, position + 1, _LATER_BYTE)
            put(trace, position + (width >> 1), _LATER_BYTE)
            put(trace, position + width - 1, _LATER_BYTE)
            first_bytes &= first_bytes - 1
    start = 0
    for piece in range(len(marks)):
        if start < len(text):
            put(trace, start, piece_starts + at(class_of, decode(text, start)[0]))
        start = at(marks, piece) >> FLAG_BITS
    put(trace, len(text), piece_starts)


@kernel
def _mark_repeats(
    text: Bytes, class_of: Bytes, repeats: int, piece_starts: int, trace: Bytes
) -> None:
    """Change the column of each character that equals the one before it in its piece."""
    position, previous = 0, -1
    while position < len(text):
        code, width = decode(text, position)
        column = at(trace, position)
        is_repeat = (code == previous) & (column < piece_starts)
        put(trace, position, column + is_repeat * (repeats + at(class_of, code) - column))
        position, previous = position + width, code


@helper
def _advance(table: _Table, trace: Bytes, position: int, entry: int) -> int:
    """Take two bytes. Stores to one cache line that follow each other save a fifth of the time."""
    middle = at(table, entry & -_ROW | at(trace, position))
    entry = at(table, middle & -_ROW | at(trace, position + 1))
    put(trace, position, middle)
    put(trace, position + 1, entry)
    return entry


@kernel
def _run_lanes(table: _Table, trace: Bytes, size: int) -> None:
    """Replace each column in `trace` by its flags. Each lane starts in row 0, the state _LOST."""
    for block in range(0, size, _BLOCK):
        first = second = third = fourth = fifth = sixth = seventh = eighth = 0
        for position in range(block, block + STRIDE, 2):
            prefetch(trace, block + _BLOCK + 8 * (position - block))
            first = _advance(table, trace, position, first)
            second = _advance(table, trace, position + STRIDE, second)
            third = _advance(table, trace, position + 2 * STRIDE, third)
            fourth = _advance(table, trace, position + 3 * STRIDE, fourth)
            fifth = _advance(table, trace, position + 4 * STRIDE, fifth)
            sixth = _advance(table, trace, position + 5 * STRIDE, sixth)
            seventh = _advance(table, trace, position + 6 * STRIDE, seventh)
            eighth = _advance(table, trace, position + 7 * STRIDE, eighth)
