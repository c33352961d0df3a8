"""The tree of a parsed regex."""

from collections.abc import Iterator
from dataclasses import dataclass

from tok_train.splitting.character_sets import CharacterSet, literal


@dataclass(frozen=True)
class One:
    """One character of a set."""

    characters: CharacterSet


@dataclass(frozen=True)
class Peek:
    """Tests whether the next (or previous) character is in a set. At a text's end, it is not."""

    characters: CharacterSet
    wanted: bool
    behind: bool = False


@dataclass(frozen=True)
class Row:
    """Items one after another."""

    items: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    """Options, best first."""

    options: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    item: "Node"
    least: int
    most: int | None
    greedy: bool = True


@dataclass(frozen=True)
class Look:
    """Lookahead or lookbehind of any length."""

    item: "Node"
    wanted: bool
    behind: bool = False


@dataclass(frozen=True)
class Atomic:
    """Takes the first way in which `item` matches, and never tries another."""

    item: "Node"


@dataclass(frozen=True)
class Capture:
    item: "Node"
    number: int


@dataclass(frozen=True)
class BackReference:
    group: Capture


Node = One | Peek | Row | Choice | Repeat | Look | Atomic | Capture | BackReference


def text_node(text: str) -> Node:
    """The regex that matches just this text."""
    return Row(tuple(One(literal(character)) for character in text))


def walk(node: Node) -> Iterator[Node]:
    """The node and all its descendants."""
    yield node
    match node:
        case Row(children) | Choice(children):
            for child in children:
                yield from walk(child)
        case Repeat(item) | Look(item) | Atomic(item) | Capture(item):
            yield from walk(item)


def may_be_empty(node: Node) -> bool:
    match node:
        case Row(items):
            return all(map(may_be_empty, items))
        case Choice(options):
            return any(map(may_be_empty, options))
        case Repeat(item, least):
            return least == 0 or may_be_empty(item)
        case Atomic(item) | Capture(item) | BackReference(item):
            return may_be_empty(item)
    return not isinstance(node, One)
