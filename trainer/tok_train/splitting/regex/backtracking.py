"""The backtracking matcher, for the places where the DFA is unsure.

It has a budget of steps for each batch, so a regex that backtracks without end cannot hang a run.
"""

from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper
from tok_train.runtime.text import quoted
from tok_train.splitting.pieces import Scratch, decode, previous_character
from tok_train.splitting.regex.classes import Classes
from tok_train.splitting.regex.program import (
    COMMIT,
    ENTER,
    FORK,
    JUMP,
    JUMP_IF_AT,
    PEEK,
    PEEK_BEHIND,
    RUN,
    SAME_TEXT,
    SAVE,
    WIDTH,
    Program,
)
from tok_train.splitting.unsupported import Unsupported

NO_MATCH = -1

# The budget of a batch: a few seconds. Ordinary patterns take under 20 steps a byte.
_STEPS = 1 << 29
_STEPS_PER_BYTE = 200

# An entry of the stack is three numbers. For a choice to come back to: the instruction, and the
# last and first position at which to try it. To undo a SAVE: ~slot, the slot's old value, and 0.
_ENTRY = 3
_STACK_ENTRIES = 1 << 20

# The fields of `Backtracker.status`.
STEPS_LEFT, _STOPPED_AT, _STACK_IS_FULL = range(3)


class Backtracker(NamedTuple):
    """A program and the memory in which one thread runs it on one batch."""

    code: Int32s
    members: Bytes
    class_of: Bytes
    end_class: int
    stack: Int32s
    slots: Int32s
    status: Int64s


def new_backtracker(program: Program, classes: Classes, size: int, scratch: Scratch) -> Backtracker:
    """A Backtracker with the budget of steps for a text of `size` bytes."""
    return Backtracker(
        program.code,
        program.members,
        classes.class_of,
        classes.end,
        scratch.array("stack", _ENTRY * _STACK_ENTRIES, np.int32),
        np.empty(program.slot_count, np.int32),
        np.array([_STEPS + _STEPS_PER_BYTE * size, -1, 0], np.int64),
    )


def raise_if_stopped(backtracker: Backtracker, text: Bytes, pattern: str) -> None:
    """Raise if the matcher ran out of steps or stack, since its later answers are wrong."""
    if backtracker.status[_STACK_IS_FULL]:
        raise Unsupported(f"text in which a group of {quoted(pattern)} repeats a million times")
    if (position := backtracker.status[_STOPPED_AT]) >= 0:
        sample = text[position : position + 250].tobytes().decode(errors="ignore")
        raise TokTrainError(
            f"the regex {quoted(pattern)} backtracks too much on the text {quoted(sample)}, and "
            "would also stall `tokenizers`. Rewrite it so that a text can match in only one way: "
            "avoid repeats inside repeats or inside lookahead, or give them an upper bound."
        )


@helper
def _push(stack: Int32s, height: int, address: int, last: int, first: int) -> int:
    put(stack, height, address)
    put(stack, height + 1, last)
    put(stack, height + 2, first)
    return height + _ENTRY


@helper
def _forget_choices(stack: Int32s, base: int, height: int) -> int:
    """Drop the choices above `base`, but keep what undoes a SAVE. Returns the new height."""
    for entry in range(base, height, _ENTRY):
        if at(stack, entry) < 0:
            base = _push(stack, base, at(stack, entry), at(stack, entry + 1), 0)
    return base


@helper
def _common_length(text: Bytes, first: int, second: int, most: int) -> int:
    length = 0
    while length < most and at(text, first + length) == at(text, second + length):
        length += 1
    return length


@helper
def backtrack(text: Bytes, origin: int, start: int, end: int, machine: Backtracker) -> int:
    """The end of the match at `origin` in the piece text[start:end], or NO_MATCH.

    When the budget or the stack is used up, this notes it in `status` and returns `end`, so that
    the caller finishes quickly. `program.py` says what each instruction does.
    """
    code, members, class_of, end_class, stack, slots, status = machine
    for slot in range(len(slots)):
        put(slots, slot, -1)
    address, position, height, steps = 0, origin, 0, at(status, STEPS_LEFT)
    while steps > 0 and height < len(stack):
        operation, subject = at(code, address), at(code, address + 1)
        argument, holds = at(code, address + 2), True
        address, steps = address + WIDTH, steps - 1
        if operation == RUN:
            taken, most, shortest, before = 0, at(code, address - 1), position, position
            while taken < most and position < end:
                character, width = decode(text, position)
                if not at(members, subject + at(class_of, character)):
                    break
                before, position, taken = position, position + width, taken + 1
                if taken <= argument:
                    shortest = position
            holds, steps = taken >= argument, steps - taken
            if position > shortest:
                height = _push(stack, height, address, before, shortest)
        elif operation in (FORK, PEEK):
            kind = at(class_of, decode(text, position)[0]) if position < end else end_class
            if operation == PEEK:
                holds = at(members, subject + kind) != 0
            elif at(members, subject + kind):
                height = _push(stack, height, argument, position, position)
            else:
                address = argument
        elif operation == JUMP:
            address = argument
        elif operation == PEEK_BEHIND:
            before, kind = position, end_class
            if position > start:
                before = previous_character(text, position)
                kind = at(class_of, decode(text, before)[0])
            holds = at(members, subject + kind) != 0
            position = before if argument else position
        elif operation == SAVE:
            height = _push(stack, height, ~subject, at(slots, subject), 0)
            put(slots, subject, position)
        elif operation == SAME_TEXT:
            group = at(slots, subject)
            length = at(slots, subject + 1) - group
            same = _common_length(text, group, position, min(length, end - position))
            holds = group >= 0 and same == length
            position, steps = position + same, steps - same
        elif operation == JUMP_IF_AT:
            address = argument if at(slots, subject) == position else address
        elif operation == ENTER:
            put(slots, subject, height)
            put(slots, subject + 1, position)
        elif operation == COMMIT:
            height = _forget_choices(stack, at(slots, subject), height)
            position = at(slots, subject + 1) if argument else position
        else:
            put(status, STEPS_LEFT, steps)
            return position
        while not holds:
            if height == 0:
                put(status, STEPS_LEFT, steps)
                return NO_MATCH
            height -= _ENTRY
            address, position = at(stack, height), at(stack, height + 1)
            holds = address >= 0
            if not holds:
                put(slots, ~address, position)
            elif position > at(stack, height + 2):
                put(stack, height + 1, previous_character(text, position))
                height += _ENTRY
    if at(status, _STOPPED_AT) < 0:
        put(status, _STOPPED_AT, origin)
        put(status, _STACK_IS_FULL, steps > 0)
    put(status, STEPS_LEFT, 0)
    return end
