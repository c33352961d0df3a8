"""Sorts all characters into the few classes that one regex can tell apart."""

import numpy as np

from tok_train.splitting.character_sets import ANY, CODE_POINTS, CharacterSet, holds
from tok_train.splitting.regex.nodes import Node, One, Peek, walk
from tok_train.splitting.unsupported import Unsupported


class Classes:
    """Two characters share a class if every set in the regex holds both or neither.

    >>> from tok_train.splitting.regex.syntax import parse
    >>> classes = Classes(parse("[a-c]+b"))
    >>> [int(classes.class_of[ord(character)]) for character in "abc!"], classes.end
    ([1, 2, 1, 0], 3)
    """

    def __init__(self, node: Node) -> None:
        tests = (part for part in walk(node) if isinstance(part, One | Peek))
        sets = list(dict.fromkeys([ANY, *(test.characters for test in tests)]))
        starts = np.array(sorted({0}.union(*sets) - {CODE_POINTS}))
        membership = np.stack([holds(characters, starts) for characters in sets], axis=1)
        numbers: dict[bytes, int] = {}
        classes = [numbers.setdefault(row.tobytes(), len(numbers)) for row in membership]
        if len(numbers) > 255:
            raise Unsupported("a regex that tells more than 255 kinds of character apart")
        self.class_of = np.repeat(np.array(classes, np.uint8), np.diff(starts, append=CODE_POINTS))
        # The last class stands for the end of the text, and is in no set.
        self.end = len(numbers)
        self.all = frozenset(range(self.end + 1))
        self.within: dict[CharacterSet, frozenset[int]] = {
            characters: frozenset(number for row, number in numbers.items() if row[index])
            for index, characters in enumerate(sets)
        }

    def passing(self, test: One | Peek) -> frozenset[int]:
        """The classes for which the test holds."""
        inside = self.within[test.characters]
        return inside if isinstance(test, One) or test.wanted else self.all - inside
