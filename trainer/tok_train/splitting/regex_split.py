"""Cuts pieces at the matches of a regex."""

import numpy as np

from tok_train.runtime.arrays import Bytes, Int64s, UInt32s
from tok_train.runtime.intrinsics import at, put
from tok_train.runtime.jit import helper, kernel
from tok_train.splitting.automaton import (
    ASCII,
    BACK_ONE,
    CUT_BIT,
    ENDS_GAP,
    RESCAN,
    START,
    Automaton,
    compile_automaton,
)
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, LAST, MARKED, Pieces, Scratch, decode
from tok_train.splitting.regex_syntax import Node

_BEHAVIORS = ("Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous")
_ISOLATED, _REMOVED, _WITH_PREVIOUS, _WITH_NEXT, _CONTIGUOUS = range(5)

# A rescan leaves its state at every 64th byte past its match; a later one that arrives there in
# the same state would fail too, and stops. Without this, `\s*\n` on a run of spaces is quadratic.
_TRAIL_BITS = 6
_TRAIL_STATES = 4


class RegexSplit:
    def __init__(self, node: Node, behavior: str = "Isolated", invert: bool = False) -> None:
        self._automaton = compile_automaton(node)
        self._behavior = _BEHAVIORS.index(behavior)
        self._invert = invert

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        text = pieces.text
        marks = scratch.array(self, len(text) + len(pieces.marks) + 1, np.uint32)
        trail = scratch.array("trail", ((len(text) >> _TRAIL_BITS) + 1) * _TRAIL_STATES, np.int64)
        trail.fill(0)
        count = _split(text, pieces.marks, self._automaton, trail, marks)
        if self._behavior != _ISOLATED:
            count = _apply_behavior(marks[:count], self._behavior, int(self._invert))
        return Pieces(text, marks[:count])


@helper
def _column(text: Bytes, position: int, class_of: Bytes) -> tuple[int, int]:
    byte = at(text, position)
    if byte < ASCII:
        return byte, 1
    code, width = decode(text, position)
    return ASCII + at(class_of, code), width


@helper
def _rescan(text: Bytes, start: int, end: int, automaton: Automaton, trail: Int64s) -> int:
    """The end of the match that begins at `start`, or `start` if there is none.

    Every later scan begins at or after that end, so it can only meet trail that led nowhere.
    """
    state, position, match_end = START, start, start
    while position < end:
        column, width = _column(text, position, automaton.class_of)
        entry = at(automaton.plain, state + column)
        if entry & 1:
            match_end = position
        state = entry >> 1
        if state == START:
            return match_end
        position += width
        if position & ((1 << _TRAIL_BITS) - 1) < width:
            first = (position >> _TRAIL_BITS) * _TRAIL_STATES
            carried = state
            for slot in range(first, first + _TRAIL_STATES):
                earlier = at(trail, slot)
                put(trail, slot, carried)
                if earlier == state:
                    return match_end
                carried = earlier
    return end if at(automaton.plain, state + automaton.end_column) & 1 else match_end


@kernel
def _split(
    text: Bytes, parents: UInt32s, automaton: Automaton, trail: Int64s, marks: UInt32s
) -> int:
    """Cut each parent into matches and the gaps between them. Returns the number of marks."""
    class_of, moves, actions = automaton.class_of, automaton.moves, automaton.actions
    count, end = 0, 0
    for parent in range(len(parents)):
        start, end = end, at(parents, parent) >> FLAG_BITS
        if at(parents, parent) & DROPPED:
            put(marks, count, at(parents, parent))
            count += 1
            continue
        first, position, state = count, start, START
        while position < end or state != START:
            action = 0
            while position < end:
                column, width = _column(text, position, class_of)
                action = at(actions, state + column)
                if action & (BACK_ONE | RESCAN):
                    break
                state = at(moves, state + column)
                put(marks, count, position << FLAG_BITS | action & ENDS_GAP)
                count += action >> CUT_BIT
                position += width
            if position == end:
                action = at(actions, state + automaton.end_column)
            state = START
            if action & RESCAN:
                # Everything up to here is rescanned, so the loop above sees each byte only once.
                horizon = position
                position = at(marks, count - 1) >> FLAG_BITS if count > first else start
                in_gap = count > first and at(marks, count - 1) & MARKED != 0
                while position < horizon:
                    match_end = _rescan(text, position, end, automaton, trail)
                    count -= in_gap and match_end == position
                    in_gap = match_end == position
                    position = position + decode(text, position)[1] if in_gap else match_end
                    put(marks, count, position << FLAG_BITS | MARKED * in_gap)
                    count += 1
                if in_gap:
                    count, state = count - 1, automaton.gap
                continue
            if action & BACK_ONE:
                position -= 1
                while at(text, position) & 0xC0 == 0x80:
                    position -= 1
            put(marks, count, position << FLAG_BITS | action & ENDS_GAP)
            count += 1
        if count > first:
            put(marks, count - 1, at(marks, count - 1) | LAST)
    return count


@kernel
def _apply_behavior(marks: UInt32s, behavior: int, invert: int) -> int:
    """Drop or join pieces in place, as `tokenizers` does with the delimiters it has found."""
    count, follows_delimiter = 0, False
    for index in range(len(marks)):
        mark = at(marks, index)
        if not mark & DROPPED:
            is_delimiter = mark & MARKED == invert
            joins = False
            if behavior == _REMOVED:
                mark |= DROPPED * is_delimiter
            elif count and not at(marks, count - 1) & (LAST | DROPPED):
                if behavior == _WITH_PREVIOUS:
                    joins = is_delimiter and not follows_delimiter
                elif behavior == _WITH_NEXT:
                    joins = follows_delimiter and not is_delimiter
                else:
                    joins = is_delimiter == follows_delimiter
            count -= joins
            follows_delimiter = is_delimiter
        put(marks, count, mark)
        count += 1
    return count
