"""Cuts pieces into the matches of a regex and the gaps between them.

Three matchers share the work, fastest first. Each takes what the one before could not decide: the
lanes, then the DFA on one match at a time, then backtracking.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, Int32s, UInt32s
from tok_train.runtime.kernels.intrinsics import (
    WINDOW,
    at,
    count_bits,
    flag_bits,
    lowest_bit,
    put,
    write_positions,
)
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, LAST, MARKED, Pieces, Scratch, decode
from tok_train.splitting.regex.automaton import DEAD, START, UNSURE, compile_automaton
from tok_train.splitting.regex.backtracking import (
    NO_MATCH,
    STEPS_LEFT,
    Backtracker,
    backtrack,
    new_backtracker,
    raise_if_stopped,
)
from tok_train.splitting.regex.classes import Classes
from tok_train.splitting.regex.lanes import CUT, CUT_BEHIND, ENDS_GAP, IN_GAP, TROUBLE, Lanes
from tok_train.splitting.regex.nodes import BackReference, Node, walk
from tok_train.splitting.regex.program import compile_program

_BEHAVIORS = ("Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous")
_ISOLATED, _REMOVED, _WITH_PREVIOUS, _WITH_NEXT, _CONTIGUOUS = range(5)

# The trail records the DFA's state at every 64th byte that it scanned in vain. A later scan that
# gets there in the same state would fail too, so it stops.
# Without the trail, `\s*\n` on a run of spaces is quadratic.
_TRAIL_BITS = 6
_TRAIL_STATES = 4


class _Dfa(NamedTuple):
    class_of: Bytes
    # moves[state * width + class] is twice the next state, plus one if a match ends before it.
    moves: Int32s
    width: int
    trail: Int32s


class _CompiledRegex:
    def __init__(self, node: Node) -> None:
        self.classes = Classes(node)
        automaton = compile_automaton(node, self.classes)
        moves = np.array([2 * target + matched for row in automaton for target, matched in row])
        self.moves = moves.astype(np.int32)
        is_ever_unsure = (moves >> 1 == UNSURE).any()
        self.program = compile_program(node, self.classes) if is_ever_unsure else None
        if any(isinstance(part, BackReference) for part in walk(node)):
            automaton = compile_automaton(node, self.classes, sees_repeats=True)
        self.lanes = Lanes(automaton, self.classes)


# A run builds its splitter more than once: to report the path, and for each pass.
_compiled = lru_cache(maxsize=8)(_CompiledRegex)


class RegexSplit:
    """The Split pre-tokenizer. With the default behavior, the gaps are flagged MARKED.

    >>> from tok_train.splitting.regex.syntax import parse
    >>> split = RegexSplit(parse(r"(.)\\1+"), behavior="MergedWithPrevious")
    >>> split(Pieces.of(["bookkeeper"]), Scratch()).words()
    [b'boo', b'kk', b'ee', b'per']
    """

    def __init__(
        self, node: Node, behavior: str = "Isolated", invert: bool = False, pattern: str = ""
    ) -> None:
        """`behavior` and `invert` are those of `tokenizers`. `pattern` is for messages."""
        self._regex = _compiled(node)
        self._behavior = _BEHAVIORS.index(behavior)
        self._invert = invert
        self._pattern = pattern

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        regex, size = self._regex, len(pieces.text)
        # Each character can be a gap, with an empty match before it.
        marks = scratch.array(self, 2 * size + len(pieces.marks) + WINDOW, np.uint32)
        trail = scratch.array("trail", ((size >> _TRAIL_BITS) + 1) * _TRAIL_STATES, np.int32)
        trail.fill(DEAD)
        dfa = _Dfa(regex.classes.class_of, regex.moves, len(regex.classes.all), trail)
        backtracker = regex.program and new_backtracker(regex.program, regex.classes, size, scratch)
        count = _split(*pieces, regex.lanes.trace(pieces, scratch), dfa, backtracker, marks)
        if backtracker:
            raise_if_stopped(backtracker, pieces.text, self._pattern)
        if self._behavior != _ISOLATED:
            count = _apply_behavior(marks[:count], self._behavior, int(self._invert))
        return Pieces(pieces.text, marks[:count])


@helper
def _discard_scan(start: int, end: int, dfa: _Dfa, backtracker: Backtracker) -> None:
    """Erase an unsure scan's trail, since it may lead to a match. Its bytes count as steps."""
    for block in range(start >> _TRAIL_BITS, end >> _TRAIL_BITS):
        for offset in range(_TRAIL_STATES):
            put(dfa.trail, (block + 1) * _TRAIL_STATES + offset, DEAD)
    put(backtracker.status, STEPS_LEFT, at(backtracker.status, STEPS_LEFT) - (end - start))


@helper
def _match(
    text: Bytes, origin: int, start: int, end: int, dfa: _Dfa, backtracker: Backtracker | None
) -> int:
    """The end of the match at `origin` in the piece text[start:end], or NO_MATCH.

    Later scans begin at or after that end, so they meet only the part of the trail that failed.
    """
    state, position, match_end = START, origin, NO_MATCH
    while state >= START:
        kind, width = dfa.width - 1, 0
        if position < end:
            code, width = decode(text, position)
            kind = at(dfa.class_of, code)
        move = at(dfa.moves, state * dfa.width + kind)
        if move & 1:
            match_end = position
        state, position = move >> 1, position + width
        if position & ((1 << _TRAIL_BITS) - 1) < width and state >= START:
            slot, carried = (position >> _TRAIL_BITS) * _TRAIL_STATES, state
            for offset in range(_TRAIL_STATES):
                earlier = at(dfa.trail, slot + offset)
                put(dfa.trail, slot + offset, carried)
                if earlier == state:
                    return match_end
                carried = earlier
    # For a regex that needs no backtracker, numba does not compile this branch.
    if backtracker is not None:  # noqa: SIM102
        if state == UNSURE:
            _discard_scan(origin, position, dfa, backtracker)
            return backtrack(text, origin, start, end, backtracker)
    return match_end


@helper
def _read_cuts(
    trace: Bytes, position: int, end: int, marks: UInt32s, count: int
) -> tuple[int, int]:
    """Append the lanes' cuts, up to TROUBLE or `end`. Returns that position and the new count."""
    while True:
        length = lowest_bit(flag_bits(trace, position, TROUBLE))
        length = length if position + length < end else end - position
        cuts = flag_bits(trace, position, CUT) | flag_bits(trace, position + 1, CUT_BEHIND)
        if length < WINDOW:
            cuts &= (1 << length) - 1
        write_positions(marks, count, cuts, position, FLAG_BITS)
        gaps = cuts & flag_bits(trace, position + 1, ENDS_GAP)
        while gaps:
            slot = count + count_bits(cuts & (gaps - 1) & ~gaps)
            put(marks, slot, at(marks, slot) | MARKED)
            gaps &= gaps - 1
        count += count_bits(cuts)
        if length < WINDOW:
            return position + length, count
        position += WINDOW


@kernel
def _split(
    text: Bytes,
    parents: UInt32s,
    trace: Bytes,
    dfa: _Dfa,
    backtracker: Backtracker | None,
    marks: UInt32s,
) -> int:
    """Cut each parent into matches and gaps. Returns the number of marks.

    The trace is right up to the first TROUBLE. From the last cut before that, the DFA finds matches
    one by one, until it and the lane both start a match, or are both in a gap, at the same byte.
    Nothing after that byte depends on the text before it, so from there the trace is right again.
    """
    count, end = 0, 0
    for parent in range(len(parents)):
        start, end = end, at(parents, parent) >> FLAG_BITS
        if at(parents, parent) & DROPPED:
            put(marks, count, at(parents, parent))
            count += 1
            continue
        first, position = count, start
        while position < end:
            trouble, count = _read_cuts(trace, position + 1, end, marks, count)
            if not at(trace, trouble) & TROUBLE:
                put(marks, count, end << FLAG_BITS | (0 if at(trace, end) & CUT else MARKED))
                count += 1
                break
            last_mark = at(marks, count - 1) if count > first else start << FLAG_BITS
            position = trouble - 1
            while position > last_mark >> FLAG_BITS and not at(trace, position) & IN_GAP:
                position -= 1
            # A gap goes on if the match after it fails, so its mark is taken back.
            in_gap = last_mark & MARKED != 0
            count -= in_gap
            while position < end or in_gap:
                agrees = at(trace, position) & (IN_GAP if in_gap else IN_GAP | CUT | TROUBLE)
                if agrees and trouble <= position < end:
                    break
                match_end = _match(text, position, start, end, dfa, backtracker)
                # `tokenizers` skips an empty match that directly follows another match.
                is_match = match_end >= position + (not in_gap and position > start)
                put(marks, count, position << FLAG_BITS | MARKED)
                count += in_gap and (is_match or position == end)
                put(marks, count, match_end << FLAG_BITS)
                count += is_match
                in_gap = match_end <= position < end
                if in_gap:
                    position += decode(text, position)[1]
                elif is_match:
                    position = match_end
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
                mark = mark & ~MARKED | DROPPED * is_delimiter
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
