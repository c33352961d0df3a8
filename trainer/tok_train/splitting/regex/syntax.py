"""Parses the part of Oniguruma's syntax whose meaning the kernels reproduce exactly.

A character class is never interpreted here: its source goes to Oniguruma, which says what it holds.
The pattern must be one that Oniguruma accepts.
"""

import re

from tok_train.runtime.text import printable
from tok_train.splitting.character_sets import ANY, literal, matched_by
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
    text_node,
    walk,
)
from tok_train.splitting.unsupported import Unsupported

_CLASS = re.compile(r"\.|\\(?:[pP]\{\^?[\w ]+\}|[dDsSwWhHNO])")
_CODE_ESCAPE = re.compile(r"\\(?:x\{([0-9a-fA-F]{1,6})\}|x([0-7][0-9a-fA-F])|u([0-9a-fA-F]{4}))")
_CONTROL_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "a": "\a", "e": "\x1b"}
_ANCHOR = re.compile(r"[$^]|\\[AzZbB]")
_REFERENCE = re.compile(r"\\(?:([1-9])(?![0-9])|k<(\w+)>|k'(\w+)')")
_QUANTIFIER = re.compile(r"[?*+][?+]?|\{([0-9]+)\}|\{(?=,?[0-9])([0-9]*),([0-9]*)\}\??")
_SIGNS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_GROUP = re.compile(r"\((?:\?(?:[:>]|<?[=!]|<(\w+)>|'(\w+)')|(?![?*]))")
_CASELESS_GROUP = re.compile(r"\(\?i:((?:[A-Za-z0-9'’ _|]|\[[A-Za-z]+\])+)\)")
# One character folds to each of these (ß, ﬆ, ﬀ, ﬁ, ﬂ), so they match it when case is ignored.
_LIGATURES = re.compile("ss|st|ff|fi|fl", re.IGNORECASE)
_MOST_DEPTH = 50


def parse(pattern: str) -> Node:
    """The tree of a regex. Raises Unsupported, which quotes the part that is at fault.

    >>> parse("a+?")
    Repeat(item=One(characters=(97, 98)), least=1, most=None, greedy=False)
    """
    parser = _Parser(pattern)
    node = parser.choice(0)
    if parser.position < len(pattern):
        raise parser.unsupported("an unmatched bracket", parser.position, 1)
    if _is_tried_only_at_line_starts(node, after_test=False):
        raise parser.unsupported("a regex that starts with \\b or lookaround, then .* or .+", 0, 20)
    return node


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.position = 0
        self.groups_opened = 0
        # The groups that a back-reference may name, by number and by name.
        self.groups: dict[str, Capture | None] = {}

    def unsupported(self, what: str, start: int, length: int | None = None) -> Unsupported:
        part = self.pattern[start : self.position if length is None else start + length]
        return Unsupported(f"{what} (`{printable(part)}` in the regex)")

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
        options = [self.row(depth)]
        while self.take("|"):
            options.append(self.row(depth))
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def row(self, depth: int) -> Node:
        items = []
        while self.position < len(self.pattern) and self.pattern[self.position] not in "|)":
            start, nesting = self.position, depth
            item = self.atom(depth)
            while quantifier := self.take_match(_QUANTIFIER):
                item, nesting = self.repeated(item, quantifier, start), nesting + 1
                if nesting > _MOST_DEPTH:
                    raise self.unsupported("repeats nested this deeply", start)
            items.append(item)
        return items[0] if len(items) == 1 else Row(tuple(items))

    def repeated(self, item: Node, quantifier: re.Match[str], start: int) -> Node:
        """In this syntax `X{1,3}+` is not possessive but `(X{1,3})+`, and `X{2}?` is optional."""
        sign, suffix = quantifier[0][0], quantifier[0][1:][-1:]
        exactly, low, high = quantifier.groups()
        least, most = _SIGNS.get(sign) or (
            int(exactly or low or 0),
            int(exactly or high) if exactly or high else None,
        )
        if most is not None and most < least:
            raise self.unsupported("a repeat whose larger count comes first", start)
        if may_be_empty(item) and most != 1:
            # Whether an empty round ends such a repeat depends on how Oniguruma compiles it.
            if (least > 1 or most is not None) and not _is_empty_only_as_last_resort(item):
                raise self.unsupported(
                    "a counted repeat of a group that prefers to be empty", start
                )
            if _REFERENCE.search(self.pattern) and _holds(item, Capture):
                raise self.unsupported("a repeated group that can match no text", start)
        if suffix != "+":
            return Repeat(item, least, most, greedy=suffix != "?")
        if not isinstance(item, One):
            return Atomic(Repeat(item, least, most))
        # A possessive repeat of one character, written with lookahead so that the DFA can run it.
        no_more = Peek(item.characters, wanted=False)
        return Choice((item, no_more)) if most == 1 else Row((Repeat(item, least, None), no_more))

    def atom(self, depth: int) -> Node:
        start = self.position
        if match := self.take_match(_CASELESS_GROUP):
            if _LIGATURES.search(re.sub(r"[][]", "", re.sub(r"\[\w\w+\]", "-", match[1]))):
                raise self.unsupported("ignoring the case of ss, st, ff, fi or fl", start)
            return _caseless(match[1])
        if match := self.take_match(_GROUP):
            return self.group(match, depth)
        if match := self.take_match(_CLASS):
            return One(matched_by(match[0]))
        if match := self.take_match(_ANCHOR):
            return _anchor(match[0])
        if match := self.take_match(_REFERENCE):
            if group := self.groups.get(match[1] or match[2] or match[3]):
                return BackReference(group)
            raise self.unsupported("a back-reference that does not name one earlier group", start)
        if self.take("\\R"):
            return Atomic(Choice((text_node("\r\n"), One(matched_by(r"\R")))))
        if self.pattern[start] == "[":
            return One(matched_by(self.bracketed()))
        if self.pattern[start] == "(":
            raise self.unsupported("this kind of group", start, 12)
        return One(literal(self.character()))

    def character(self) -> str:
        start = self.position
        if match := self.take_match(_CODE_ESCAPE):
            code = int(match[1] or match[2] or match[3], 16)
            if code > 0x10FFFF:
                raise self.unsupported("a code point outside Unicode", start)
            return chr(code)
        is_escaped = self.take("\\")
        character = self.pattern[self.position]
        self.position += 1
        if not is_escaped:
            return character
        if character not in _CONTROL_ESCAPES and (character.isalnum() or not character.isascii()):
            raise self.unsupported("this escape", start)
        return _CONTROL_ESCAPES.get(character, character)

    def group(self, opening: re.Match[str], depth: int) -> Node:
        start, kind, name = opening.start(), opening[0], opening[1] or opening[2]
        if depth > _MOST_DEPTH:
            raise self.unsupported("groups nested this deeply", start, 12)
        captures = kind == "(" or name is not None
        number = self.groups_opened = self.groups_opened + captures
        inner = self.choice(depth + 1)
        if not self.take(")"):
            raise self.unsupported("an unmatched bracket", start)
        if captures:
            group = Capture(inner, number)
            key = name or str(number)
            self.groups[key] = None if key in self.groups else group
            return group
        if kind == "(?:":
            return inner
        if kind == "(?>":
            return Atomic(inner)
        wanted, behind = kind.endswith("="), "<" in kind
        if isinstance(inner, One):
            return Peek(inner.characters, wanted, behind)
        if behind:
            self.check_lookbehind(inner, opening)
        return Look(inner, wanted, behind)

    def check_lookbehind(self, inner: Node, opening: re.Match[str]) -> None:
        start, source = opening.start(), self.pattern[opening.end() : self.position]
        # Lookbehind is matched from right to left, which would change what these constructs mean.
        if (
            _holds(inner, Atomic, BackReference, Look)
            or re.search(r"[?*+]\+", source)
            or (_REFERENCE.search(self.pattern) and _holds(inner, Capture))
        ):
            raise self.unsupported("groups or possessive repeats inside lookbehind", start)
        # Oniguruma then tests for a boundary as if the text ended where the lookbehind does.
        if re.search(r"\\[bB]", source) and ("(" in source or _holds(inner, Repeat)):
            raise self.unsupported("a word boundary in lookbehind of varying length", start)

    def bracketed(self) -> str:
        start, depth = self.position, 0
        while self.position < len(self.pattern):
            if self.take("["):
                depth += 1
                self.take("^")
                if self.take("]"):
                    raise self.unsupported("a class that starts with an unescaped ]", start)
            elif self.take("]"):
                depth -= 1
                if depth == 0:
                    return self.pattern[start : self.position]
            elif any(map(self.take, ("\\c", "\\C", "\\M"))):
                raise self.unsupported("a control escape in a class", start)
            else:
                self.take("\\")
                self.position += 1
        raise self.unsupported("an unclosed class", start)


def _holds(node: Node, *kinds: type) -> bool:
    return any(isinstance(part, kinds) for part in walk(node))


def _is_empty_only_as_last_resort(node: Node) -> bool:
    """True if `node` tries the empty match last. Repeating it after that finds nothing new."""
    match node:
        case _ if not may_be_empty(node):
            return True
        case Row(items):
            return all(map(_is_empty_only_as_last_resort, items))
        case Choice((*others, last)):
            return not any(map(may_be_empty, others)) and _is_empty_only_as_last_resort(last)
        case Repeat(item, greedy=True) | Capture(item):
            return _is_empty_only_as_last_resort(item)
    return False


def _is_tried_only_at_line_starts(node: Node, after_test: bool) -> bool:
    """True for a regex like `\\b.*x`: after it fails once, Oniguruma skips the rest of the line."""
    match node:
        case Repeat(One(characters), most=None, greedy=True):
            return after_test and characters in (matched_by("."), matched_by(r"\O"))
        case Repeat(item) | Capture(item) | Atomic(item):
            return _is_tried_only_at_line_starts(item, after_test)
        case Choice(options):
            # It skips only if every option starts with such a run.
            return all(_is_tried_only_at_line_starts(option, True) for option in options) and any(
                _is_tried_only_at_line_starts(option, after_test) for option in options
            )
        case Row(items):
            for item in items:
                if _is_tried_only_at_line_starts(item, after_test):
                    return True
                if not may_be_empty(item):
                    break
                is_line_start = item in (_anchor("^"), _anchor("\\A"))
                after_test |= _holds(item, Peek, Look) and not is_line_start
    return False


def _anchor(sign: str) -> Node:
    newline = literal("\n")
    at_start, at_end = Peek(ANY, wanted=False, behind=True), Peek(ANY, wanted=False)
    match sign:
        case "\\A":
            return at_start
        case "\\z":
            return at_end
        case "\\Z":
            return Choice((at_end, Look(Row((One(newline), at_end)), wanted=True)))
        case "$":
            return Choice((Peek(newline, wanted=True), at_end))
        case "^":
            after_newline = Peek(newline, wanted=True, behind=True)
            return Choice((at_start, Row((after_newline, Peek(ANY, wanted=True)))))
    word, is_boundary = matched_by(r"\w"), sign == "\\b"
    return Choice(
        tuple(
            Row((Peek(word, in_word, behind=True), Peek(word, in_word != is_boundary)))
            for in_word in (True, False)
        )
    )


def _caseless(body: str) -> Node:
    def one(item: str) -> One:
        has_case = item[0] == "[" or item.isalpha()
        return One(matched_by(f"(?i:{item})") if has_case else literal(item))

    rows = (re.findall(r"\[\w+\]|.", option) for option in body.split("|"))
    return Choice(tuple(Row(tuple(map(one, row))) for row in rows))
