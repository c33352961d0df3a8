"""Compiles a parsed regex into instructions for the backtracking matcher."""

from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, Int32s
from tok_train.splitting.pieces import MOST_BYTES
from tok_train.splitting.regex.classes import Classes
from tok_train.splitting.regex.nodes import (
    Atomic,
    BackReference,
    Capture,
    Choice,
    Look,
    Node,
    One,
    Peek,
    Repeat,
    Row,
    may_be_empty,
    walk,
)
from tok_train.splitting.unsupported import Unsupported

# An instruction is four numbers: its operation, a subject, and two arguments.
WIDTH = 4
RUN = 0  # set, least, most: take as many characters as possible, and give them back one by one.
FORK = 1  # set, target: go on, then try `target`. If the next character is not in the set, jump.
JUMP = 2  # -, target
PEEK = 3  # set: the next character must be in it.
PEEK_BEHIND = 4  # set, moves: the previous character must be in it. If `moves`, step back over it.
SAVE = 5  # slot: note the position. Backtracking undoes this.
JUMP_IF_AT = 6  # slot, target: jump if the position is the saved one.
SAME_TEXT = 7  # slot: the text between this slot and the next must follow.
ENTER = 8  # slot: note the height of the stack, and in the next slot the position.
COMMIT = 9  # slot, rewinds: forget the choices since ENTER. If `rewinds`, return to its position.
MATCH = 10

_MOST_INSTRUCTIONS = 50_000


class Program(NamedTuple):
    code: Int32s
    # A set is an offset into this array: members[set + class] says if it holds that class.
    members: Bytes
    slot_count: int


def compile_program(node: Node, classes: Classes) -> Program:
    """
    >>> from tok_train.splitting.regex.syntax import parse
    >>> node = parse(r"(.)\\1")
    >>> operations = compile_program(node, Classes(node)).code[::WIDTH].tolist()
    >>> operations == [SAVE, RUN, SAVE, SAME_TEXT, MATCH]
    True
    """
    compiler = _Compiler(node, classes)
    compiler.compile(node, backwards=False)
    compiler.emit(MATCH)
    members = [kind in chosen for chosen in compiler.sets for kind in range(len(classes.all))]
    code = np.array(compiler.code, np.int32)
    return Program(code, np.array(members, np.uint8), compiler.slot_count)


class _Compiler:
    def __init__(self, node: Node, classes: Classes) -> None:
        self.classes = classes
        self.code: list[int] = []
        self.sets: dict[frozenset[int], int] = {}
        self.slot_count = 0
        named = {part.group.number for part in walk(node) if isinstance(part, BackReference)}
        self.group_slots = {number: self.new_slots(2) for number in sorted(named)}

    def new_slots(self, count: int) -> int:
        self.slot_count += count
        return self.slot_count - count

    def emit(
        self, operation: int, subject: int | frozenset[int] = 0, first: int = 0, second: int = 0
    ) -> int:
        """Returns the instruction's address."""
        if len(self.code) > WIDTH * _MOST_INSTRUCTIONS:
            raise Unsupported("a regex that repeats its groups this many times")
        if isinstance(subject, frozenset):
            subject = self.sets.setdefault(subject, len(self.sets) * len(self.classes.all))
        self.code += [operation, subject, first, second]
        return len(self.code) - WIDTH

    def aim_here(self, *jumps: int) -> None:
        """Make the next instruction the target of these jumps."""
        for address in jumps:
            self.code[address + 2] = len(self.code)

    def fork(self, first_choice: Node, backwards: bool) -> int:
        is_unknown = backwards or may_be_empty(first_choice)
        return self.emit(FORK, self.classes.all if is_unknown else self.openers(first_choice))

    def openers(self, node: Node) -> frozenset[int]:
        """The classes that can be the first character which `node` consumes."""
        found: frozenset[int] = frozenset()
        match node:
            case One():
                return self.classes.passing(node)
            case Row(items):
                for item in items:
                    found |= self.openers(item)
                    if not may_be_empty(item):
                        break
            case Choice(options):
                return found.union(*map(self.openers, options))
            case Repeat(item) | Atomic(item) | Capture(item) | BackReference(item):
                return self.openers(item)
        return found

    def compile(self, node: Node, backwards: bool) -> None:
        """Inside lookbehind, the text is matched `backwards`."""
        match node:
            case One() if backwards:
                self.emit(PEEK_BEHIND, self.classes.passing(node), 1)
            case One():
                self.emit(RUN, self.classes.passing(node), 1, 1)
            case Peek():
                self.emit(PEEK_BEHIND if node.behind else PEEK, self.classes.passing(node))
            case Row(items):
                for item in reversed(items) if backwards else items:
                    self.compile(item, backwards)
            case Choice(options):
                self.choice(options, backwards)
            case Repeat(One() as item, least, most, greedy=True) if most != 0 and not backwards:
                self.emit(
                    RUN, self.classes.passing(item), least, min(most or MOST_BYTES, MOST_BYTES)
                )
            case Repeat():
                self.repeat(node, backwards)
            case Capture(item, number) if number in self.group_slots:
                self.emit(SAVE, self.group_slots[number])
                self.compile(item, backwards)
                self.emit(SAVE, self.group_slots[number] + 1)
            case Capture(item):
                self.compile(item, backwards)
            case BackReference(group):
                self.emit(SAME_TEXT, self.group_slots[group.number])
            case Atomic(item):
                self.once(item, backwards, rewinds=False)
            case Look(item, wanted=True, behind=behind):
                self.once(item, behind, rewinds=True)
            case Look(item, behind=behind):
                slot = self.new_slots(2)
                self.emit(ENTER, slot)
                absent = self.fork(item, behind)
                self.compile(item, behind)
                self.emit(COMMIT, slot)
                self.emit(PEEK, frozenset())  # Always fails.
                self.aim_here(absent)

    def once(self, item: Node, backwards: bool, rewinds: bool) -> None:
        slot = self.new_slots(2)
        self.emit(ENTER, slot)
        self.compile(item, backwards)
        self.emit(COMMIT, slot, rewinds)

    def choice(self, options: tuple[Node, ...], backwards: bool) -> None:
        exits = []
        for option in options[:-1]:
            fork = self.fork(option, backwards)
            self.compile(option, backwards)
            exits.append(self.emit(JUMP))
            self.aim_here(fork)
        self.compile(options[-1], backwards)
        self.aim_here(*exits)

    def repeat(self, repeat: Repeat, backwards: bool) -> None:
        item, exits = repeat.item, []
        for _ in range(repeat.least):
            self.compile(item, backwards)
        for _ in range(1 if repeat.most is None else repeat.most - repeat.least):
            if repeat.greedy:
                top = self.fork(item, backwards)
                exits.append(top)
            else:
                top = self.emit(FORK, self.classes.all)
                exits.append(self.emit(JUMP))
                self.aim_here(top)
            if repeat.most is None and may_be_empty(item):  # An empty round ends the loop.
                slot = self.new_slots(1)
                self.emit(SAVE, slot)
                self.compile(item, backwards)
                exits.append(self.emit(JUMP_IF_AT, slot))
            else:
                self.compile(item, backwards)
            if repeat.most is None:
                self.emit(JUMP, 0, top)
        self.aim_here(*exits)
