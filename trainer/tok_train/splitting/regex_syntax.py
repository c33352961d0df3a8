"""Parses the part of Oniguruma's syntax whose meaning the DFA reproduces exactly.

A character class is never interpreted here: its source goes to Oniguruma, which says what it holds.
"""

import re
from dataclasses import dataclass

from tok_train.splitting.character_sets import ANY, CharacterSet, literal, matched_by


class Unsupported(Exception):
    """The kernels cannot do this exactly. The message names the construct."""


@dataclass(frozen=True)
class One:
    characters: CharacterSet


@dataclass(frozen=True)
class Peek:
    """Holds if the next character's being in the set equals `wanted`. The end is in no set."""

    characters: CharacterSet
    wanted: bool


@dataclass(frozen=True)
class Row:
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Choice:
    options: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    item: "Node"
    least: int
    most: int | None
    greedy: bool = True


Node = One | Peek | Row | Choice | Repeat

_CLASS_ESCAPE = re.compile(r"\\(?:[pP]\{\^?[\w ]+\}|[dDsSwWhH])")
_CODE_ESCAPE = re.compile(r"\\(?:x\{([0-9a-fA-F]{1,6})\}|x([0-7][0-9a-fA-F])|u([0-9a-fA-F]{4}))")
_CONTROL_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v"}
_BOUNDS = re.compile(r"\{([0-9]{1,3})(,([0-9]{0,3}))?\}")
_CASELESS_GROUP = re.compile(r"\(\?i:((?:[A-Za-z0-9'’ _|]|\[[A-Za-z]+\])+)\)")
# One character folds to each of these (ß, ﬆ, ﬀ, ﬁ, ﬂ), so they match it when case is ignored.
_LIGATURES = re.compile("ss|st|ff|fi|fl", re.IGNORECASE)
_MOST_DEPTH = 50


def parse(pattern: str) -> Node:
    parser = _Parser(pattern)
    try:
        node = parser.choice(0)
    except Unsupported as reason:
        part = pattern[max(0, parser.position - 10) : parser.position + 10]
        raise Unsupported(f"{reason} (in the regex, at `{part}`)") from None
    if parser.position < len(pattern):
        raise Unsupported("an unmatched )")
    if may_be_empty(node):
        raise Unsupported("a regex that can match no text at all")
    return node


def may_be_empty(node: Node) -> bool:
    match node:
        case Row(items):
            return all(map(may_be_empty, items))
        case Choice(options):
            return any(map(may_be_empty, options))
        case Repeat(item, least):
            return least == 0 or may_be_empty(item)
    return isinstance(node, Peek)


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.position = 0

    def take(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.position)
        self.position += len(text) * found
        return found

    def take_match(self, expression: re.Pattern[str]) -> re.Match[str] | None:
        match = expression.match(self.pattern, self.position)
        if match:
            self.position = match.end()
        return match

    def choice(self, depth: int) -> Node:
        if depth > _MOST_DEPTH:
            raise Unsupported("deeply nested groups")
        options = [self.row(depth)]
        while self.take("|"):
            options.append(self.row(depth))
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def row(self, depth: int) -> Node:
        items = []
        while self.position < len(self.pattern) and self.pattern[self.position] not in "|)":
            items.append(self.repeated(self.atom(depth)))
        return items[0] if len(items) == 1 else Row(tuple(items))

    def repeated(self, item: Node) -> Node:
        bounds = self.take_match(_BOUNDS)
        if bounds:
            least = int(bounds[1])
            most = least if bounds[2] is None else int(bounds[3]) if bounds[3] else None
        elif self.take("?"):
            least, most = 0, 1
        elif self.take("*"):
            least, most = 0, None
        elif self.take("+"):
            least, most = 1, None
        else:
            return item
        # Oniguruma rewrites repeats of repeats, and has its own rules for empty rounds.
        if (
            may_be_empty(item)
            or isinstance(item, Repeat)
            or (most is not None and most < max(least, 1))
        ):
            raise Unsupported("a repeat of a repeat, or of nothing")
        if self.take("?"):
            if bounds and bounds[2] is None:
                raise Unsupported("{n}?")
            return Repeat(item, least, most, greedy=False)
        if not self.take("+"):
            return Repeat(item, least, most)
        if not isinstance(item, One) or (bounds and (least != 1 or most is None)):
            raise Unsupported("a possessive repeat of more than one character")
        if bounds:  # Not possessive in this syntax: X{1,3}+ is (X{1,3})+.
            return Repeat(item, 1, None)
        no_more = Peek(item.characters, wanted=False)
        return Choice((item, no_more)) if most == 1 else Row((Repeat(item, least, None), no_more))

    def atom(self, depth: int) -> Node:
        if match := self.take_match(_CASELESS_GROUP):
            return _caseless(match[1])
        if self.take("("):
            return self.group(depth)
        if match := self.take_match(_CLASS_ESCAPE):
            return One(matched_by(match[0]))
        if match := self.take_match(_CODE_ESCAPE):
            code = int(match[1] or match[2] or match[3], 16)
            if code > 0x10FFFF:
                raise Unsupported(match[0])
            return One(literal(chr(code)))
        if self.take("\\z"):
            return Peek(ANY, wanted=False)
        if self.take("$"):
            return Choice((Peek(literal("\n"), wanted=True), Peek(ANY, wanted=False)))
        if self.take("."):
            return One(matched_by("."))
        character = self.pattern[self.position]
        if character == "[":
            return One(matched_by(self.bracketed()))
        self.position += 1
        if character == "\\":
            character = self.pattern[self.position]
            self.position += 1
            if character not in _CONTROL_ESCAPES and (
                character.isalnum() or not character.isascii()
            ):
                raise Unsupported(f"\\{character}")
            return One(literal(_CONTROL_ESCAPES.get(character, character)))
        if character in "^*+?{":
            raise Unsupported(f"{character} at this place")
        return One(literal(character))

    def group(self, depth: int) -> Node:
        wanted = True if self.take("?=") else False if self.take("?!") else None
        if wanted is None and not self.take("?:") and self.pattern[self.position] in "?*":
            raise Unsupported(f"the group ({self.pattern[self.position : self.position + 3]}...)")
        inner = self.choice(depth + 1)
        if not self.take(")"):
            raise Unsupported("an unmatched (")
        if wanted is None:
            return inner
        if not isinstance(inner, One):
            raise Unsupported("lookahead of more than one character")
        return Peek(inner.characters, wanted)

    def bracketed(self) -> str:
        start, depth = self.position, 0
        while self.position < len(self.pattern):
            if self.take("["):
                depth += 1
                self.take("^")
                if self.take("]"):
                    raise Unsupported("] at the start of a class")
            elif self.take("]"):
                depth -= 1
                if depth == 0:
                    return self.pattern[start : self.position]
            elif any(map(self.take, ("\\c", "\\C", "\\M"))):
                raise Unsupported("a control escape in a class")
            else:
                self.take("\\")
                self.position += 1
        raise Unsupported("an unclosed class")


def _caseless(body: str) -> Node:
    if _LIGATURES.search(re.sub(r"\[\w\w+\]", "-", body).replace("[", "").replace("]", "")):
        raise Unsupported("a caseless ss, st, ff, fi or fl")

    def one(item: str) -> One:
        has_case = item[0] == "[" or item.isalpha()
        return One(matched_by(f"(?i:{item})") if has_case else literal(item))

    rows = (re.findall(r"\[\w+\]|.", option) for option in body.split("|"))
    return Choice(tuple(Row(tuple(map(one, row))) for row in rows))
