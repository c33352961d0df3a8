"""Turns a parsed regex into a DFA that finds the match Oniguruma would find at one position.

A DFA state is the list of NFA states still alive, in the order in which a backtracking engine would
try them. Empty transitions are followed only once the next character is known, so lookahead of one
character needs no guess. A match ends every state of lower priority.

What a DFA cannot test (lookbehind, longer lookahead, atomic groups, back-references) is assumed to
hold, and the path through it is marked as a guess. A guess that fails anyway costs nothing. If one
gives the best match, the DFA answers UNSURE and the backtracking matcher decides. So in
`\\d+(?=st|nd)|\\p{L}+|.` only digits ever need backtracking.

On o200k, the DFA alone splits 119 MB/s, and backtracking alone 56.
"""

from typing import NamedTuple

from tok_train.splitting.regex.classes import Classes
from tok_train.splitting.regex.nodes import (
    Atomic,
    BackReference,
    Capture,
    Choice,
    Node,
    One,
    Peek,
    Repeat,
    Row,
    may_be_empty,
)

DEAD, UNSURE, START = range(3)

_MOST_NFA_STATES = 2000
_MOST_STATES = 2000
_MATCH = 0


class Move(NamedTuple):
    target: int
    # Whether a match ends before the character.
    matched: bool


# The move for each state and kind of character. A kind is a class; `sees_repeats` adds more kinds.
Automaton = list[list[Move]]
# An NFA state, and whether the path to it includes a guess.
_Thread = tuple[int, bool]


class _TooLarge(Exception):
    pass


class _State(NamedTuple):
    # The states that follow, best first.
    targets: list[int]
    # The kinds that the next character must be in, if any.
    passing: frozenset[int] | None = None
    consumes: bool = False
    guesses: bool = False


class _Nfa:
    def __init__(self, node: Node, classes: Classes, sees_repeats: bool) -> None:
        self._classes = classes
        self._sees_repeats = sees_repeats
        self.kinds = range(len(classes.all) * (1 + sees_repeats))
        self._states = [_State([])]
        self.start = self._build(node, _MATCH)

    def _add(self, state: _State) -> int:
        if len(self._states) > _MOST_NFA_STATES:
            raise _TooLarge
        self._states.append(state)
        return len(self._states) - 1

    def _guess(self, then: int) -> int:
        return self._add(_State([then], guesses=True))

    def _build(self, node: Node, then: int, previous: Node | None = None) -> int:
        """The state from which `node` is matched, and which then leads to the state `then`."""
        count = len(self._classes.all)
        match node:
            case One() | Peek(behind=False):
                passing = self._classes.passing(node)
                kinds = frozenset(kind for kind in self.kinds if kind % count in passing)
                return self._add(_State([then], kinds, consumes=isinstance(node, One)))
            case BackReference(Capture(One()) as group) if self._sees_repeats and group == previous:
                return self._add(_State([then], frozenset(self.kinds[count:-1]), consumes=True))
            case Row(items):
                for index in reversed(range(len(items))):
                    then = self._build(items[index], then, items[index - 1] if index else None)
                return then
            case Choice(options):
                return self._add(_State([self._build(option, then) for option in options]))
            case Repeat(item):
                return self._repeat(
                    node, then, previous if isinstance(item, BackReference) else None
                )
            case Capture(item):
                return self._build(item, then)
            case Atomic(item) | BackReference(Capture(One() as item)):
                return self._guess(self._build(item, then))
            case BackReference():
                return self._guess(_MATCH)
        return self._guess(then)

    def _repeat(self, repeat: Repeat, then: int, previous: Node | None) -> int:
        state = then
        for _ in range(1 if repeat.most is None else repeat.most - repeat.least):
            fork = self._add(_State([]))
            more = self._build(repeat.item, fork if repeat.most is None else state, previous)
            self._states[fork].targets.extend([more, then] if repeat.greedy else [then, more])
            state = fork
        for _ in range(repeat.least):
            state = self._build(repeat.item, state, previous)
        # Oniguruma ends a loop after a round that matches nothing. This NFA cannot, so it guesses.
        return self._guess(state) if repeat.most is None and may_be_empty(repeat.item) else state

    def step(
        self, alive: tuple[_Thread, ...], kind: int
    ) -> tuple[tuple[_Thread, ...] | None, bool]:
        """The threads alive after a character, or None if unsure; and whether a match precedes."""
        after: dict[_Thread, None] = {}
        seen = set()
        stack = list(reversed(alive))
        while stack:
            number, is_guess = thread = stack.pop()
            if number == _MATCH and is_guess:
                # A guessed match matters only if every better thread fails, so keep it as the last.
                return (*after, thread) if after else None, False
            if number == _MATCH:
                return tuple(after), True
            targets, passing, consumes, guesses = self._states[number]
            if thread in seen or (passing is not None and kind not in passing):
                continue
            seen.add(thread)
            if consumes:
                after[targets[0], is_guess] = None
            else:
                stack += [(target, is_guess or guesses) for target in reversed(targets)]
        return tuple(after), False


def compile_automaton(node: Node, classes: Classes, sees_repeats: bool = False) -> Automaton:
    """The DFA. If it would be too large, one that is always UNSURE.

    With `sees_repeats`, each class has a second kind after all the first ones, for a character
    that equals the one before it. `(.)\\1{7}`, the usual cap on runs, then needs no guess.

    >>> from tok_train.splitting.regex.syntax import parse
    >>> node = parse("a+")
    >>> other, a, end = compile_automaton(node, Classes(node))[START + 1]
    >>> a, other == end == Move(DEAD, matched=True)
    (Move(target=3, matched=True), True)
    """
    try:
        return _all_states(_Nfa(node, classes, sees_repeats))
    except _TooLarge:
        return [[Move(UNSURE, False)] * len(classes.all) * (1 + sees_repeats)] * (START + 1)


def _all_states(nfa: _Nfa) -> Automaton:
    states: list[tuple[_Thread, ...]] = [(), (), ((nfa.start, False),)]
    numbers = {(): DEAD, None: UNSURE, states[START]: START}
    automaton = []
    for alive in states:
        if len(states) > _MOST_STATES:
            raise _TooLarge
        moves = []
        for kind in nfa.kinds:
            after, matched = nfa.step(alive, kind)
            if after and after not in numbers:
                numbers[after] = len(states)
                states.append(after)
            moves.append(Move(numbers[after], matched))
        automaton.append(moves)
    return automaton
