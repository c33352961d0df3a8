"""Turns a parsed regex into the tables of a DFA that finds the matches Oniguruma would find.

A DFA state is the NFA states still alive, in the order in which a backtracking engine would try
them. The closure is taken with the next character known, which settles lookahead, and a match
ends every state of lower priority.
"""

from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, UInt32s
from tok_train.splitting.character_sets import CODE_POINTS, CharacterSet, holds
from tok_train.splitting.pieces import MARKED
from tok_train.splitting.regex_syntax import Choice, Node, One, Peek, Repeat, Row, Unsupported

# A row has a column for each ASCII byte, then one for each class, then one for the end of the text.
ASCII = 128
# States are offsets of rows.
START = 0

# The bits of `actions`.
ENDS_GAP = MARKED
BACK_ONE = 2  # The match ended one character ago.
RESCAN = 4  # It ended longer ago, or there was none.
CUT_BIT = 3
CUT = 1 << CUT_BIT  # A piece ends before this character.

_MOST_NFA_STATES = 2000
_MOST_STATES = 2000
_MATCH = 0


class Automaton(NamedTuple):
    class_of: Bytes
    end_column: int
    # The state between matches.
    gap: int
    # With "cut here and start again" folded in, so that a word's end costs no branch.
    moves: UInt32s
    actions: Bytes
    # The plain DFA, for rescans: twice the next state (START if there is none), plus one if a match
    # ends before this character.
    plain: UInt32s


class _Nfa:
    """State 0 is the match. Others test one character, or list what to try, best first."""

    def __init__(self, node: Node) -> None:
        self.tests: list[One | Peek | None] = [None]
        self.targets: list[list[int]] = [[]]
        self.start = self._build(node, _MATCH)

    def _add(self, test: One | Peek | None, targets: list[int]) -> int:
        if len(self.tests) > _MOST_NFA_STATES:
            raise Unsupported("a regex this large")
        self.tests.append(test)
        self.targets.append(targets)
        return len(self.tests) - 1

    def _build(self, node: Node, then: int) -> int:
        match node:
            case Row(items):
                for item in reversed(items):
                    then = self._build(item, then)
                return then
            case Choice(options):
                return self._add(None, [self._build(option, then) for option in options])
            case Repeat(item, least, most, greedy):
                state = then
                for _ in range(1 if most is None else most - least):
                    fork = self._add(None, [])
                    more = self._build(item, fork if most is None else state)
                    self.targets[fork] = [more, then] if greedy else [then, more]
                    state = fork
                for _ in range(least):
                    state = self._build(item, state)
                return state
        return self._add(node, [then])

    def step(self, alive: tuple[int, ...], passing: set[int]) -> tuple[tuple[int, ...], bool]:
        """The states alive after a character, and whether a match ends before it."""
        after: dict[int, None] = {}
        seen = set()
        stack = list(reversed(alive))
        while stack:
            state = stack.pop()
            if state == _MATCH:
                return tuple(after), True
            if state in seen:
                continue
            seen.add(state)
            test = self.tests[state]
            if isinstance(test, One):
                if state in passing:
                    after[self.targets[state][0]] = None
            elif test is None or (state in passing) == test.wanted:
                stack.extend(reversed(self.targets[state]))
        return tuple(after), False


def _classes(sets: list[CharacterSet]) -> tuple[Bytes, list[set[CharacterSet]]]:
    """The class of each code point, and the sets that each class lies in."""
    starts = np.array(sorted({0}.union(*sets) - {CODE_POINTS}))
    membership = np.stack([holds(characters, starts) for characters in sets], axis=1)
    numbers: dict[bytes, int] = {}
    classes = [numbers.setdefault(row.tobytes(), len(numbers)) for row in membership]
    if len(numbers) > 255:
        raise Unsupported("a regex with this many different characters")
    class_of = np.repeat(np.array(classes, np.uint8), np.diff(starts, append=CODE_POINTS))
    return class_of, [{s for s, inside in zip(sets, row, strict=True) if inside} for row in numbers]


def compile_automaton(node: Node) -> Automaton:
    nfa = _Nfa(node)
    class_of, classes = _classes(list({test.characters: None for test in nfa.tests if test}))
    passing = [
        {state for state, test in enumerate(nfa.tests) if test and test.characters in sets}
        for sets in [*classes, set()]
    ]
    # A state also knows whether a match ended before the last character. State 1 is in a gap.
    start, gap = 0, 1
    states: list[tuple[tuple[int, ...], bool]] = [((nfa.start,), False), ((), False)]
    numbers: dict[tuple[tuple[int, ...], bool], int] = {}
    targets, matches = [], []
    for alive, _ in states:
        if len(states) > _MOST_STATES:
            raise Unsupported("a regex with this many states")
        steps = [nfa.step(alive, passes) for passes in passing]
        for step in steps:
            if step[0] and step not in numbers:
                numbers[step] = len(states)
                states.append(step)
        targets.append([numbers.get(step, start) for step in steps])
        matches.append([matched for _, matched in steps])

    columns = np.r_[class_of[:ASCII], 0 : len(passing)]
    target, matched = np.array(targets)[:, columns], np.array(matches)[:, columns]
    restart = np.where(target[start] == start, gap, target[start])
    moves = np.where(target == start, restart, target)
    rewind = np.array([[BACK_ONE if just_matched else RESCAN] for _, just_matched in states])
    actions = np.where(target != start, 0, np.where(matched, CUT, rewind))
    actions[start] = 0
    actions[gap] = np.where(restart == gap, 0, CUT | ENDS_GAP)
    actions[gap, -1] = CUT | ENDS_GAP
    width = len(columns)
    return Automaton(
        class_of,
        width - 1,
        gap * width,
        (moves * width).astype(np.uint32).ravel(),
        actions.astype(np.uint8).ravel(),
        (target * width * 2 + matched).astype(np.uint32).ravel(),
    )
