"""YAML into plain values, remembering where and how each was written."""

import re
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from tok_train.runtime.errors import Key, RecipeError
from tok_train.runtime.text import quoted

MOST_DEPTH = 32
MOST_VALUES = 200_000
MOST_ALIASED_CHARACTERS = 2_000_000

_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,99}")
_FLOAT = re.compile(r"[-+]?([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = (
    dict.fromkeys(("", "~", "null"))
    | dict.fromkeys(("true", "yes", "on"), True)
    | dict.fromkeys(("false", "no", "off"), False)
)


@dataclass
class Written:
    """One value as it stands in the file."""

    line: int
    source: str = ""
    # Whether it has no quotes and no tag.
    plain: bool = False
    # None for a value from --set or from Python.
    file: Path | None = None
    is_from_set: bool = False


@dataclass
class YamlDocument:
    value: Any = None
    written: dict[Key, Written] = field(default_factory=dict)

    def nest(self, key: Key, under: str | int) -> None:
        """Spell out a short form, such as `corpus: a.txt`: its value moves one level down."""
        container = reduce(getitem, key[:-1], self.value)
        value = container[key[-1]]
        container[key[-1]] = [value] if under == 0 else {under: value}
        inside = {
            old: self.written.pop(old) for old in list(self.written) if _starts_with(old, key)
        }
        self.written |= {(*key, under, *old[len(key) :]): one for old, one in inside.items()}
        if key in inside:
            self.written[key] = replace(inside[key], source="", plain=False)

    def forget(self, key: Key) -> None:
        """Forget where a replaced value, and everything inside it, was written."""
        self.written = {old: one for old, one in self.written.items() if not _starts_with(old, key)}


def _starts_with(key: Key, prefix: Key) -> bool:
    return key[: len(prefix)] == prefix


def read_yaml(text: str, name: str) -> YamlDocument:
    try:
        return _Reader(text, name).read()
    except yaml.MarkedYAMLError as error:
        raise RecipeError(_explain(error, text, name)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise RecipeError(
            f"{name}:{line}: a control character. Remove it, or escape it inside double quotes."
        ) from None


def _explain(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    mark = error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    lines = text.split("\n")
    problem = error.problem or "not valid YAML"
    if "escape" in problem:
        advice = "In double quotes YAML reads backslashes itself: use 'single quotes' for a regex."
    elif any("\xa0" in line for line in lines[max(number - 1, 0) : number + 1]):
        advice = "There is a no-break space on this line or the one above: use a plain space."
    elif "\t" in lines[min(number, len(lines) - 1)]:
        advice = "YAML allows no tabs here: use spaces."
    else:
        advice = "Check the indentation, and put tokens, globs and regexes in 'single quotes'."
    if (
        error.context_mark
        and error.context_mark.line != number
        and "block" not in str(error.context)
    ):
        problem += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return f"{name}:{number + 1}: {problem}. {advice}"


def _plain_value(text: str) -> Any:
    """Unlike YAML 1.1, 010 is ten, 1e3 is a number, and 1:30 and dates are text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text.replace("_", "")) if _FLOAT.fullmatch(text) else text


class _Reader:
    def __init__(self, text: str, name: str) -> None:
        self._text = text
        self._name = name
        self._events: Any = yaml.parse(text, Loader=yaml.SafeLoader)
        self._document = YamlDocument()
        self._anchors: dict[str, Any] = {}
        self._values = self._aliased_characters = 0

    def read(self) -> YamlDocument:
        documents = 0
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                if documents and getattr(first, "value", None) != "":
                    raise self._error(event, "a second YAML document. Keep one recipe in a file.")
                if not documents:
                    self._document.value = self._value(first, ())
                documents += 1
        return self._document

    def _error(self, event: Any, message: str) -> RecipeError:
        return RecipeError(f"{self._name}:{event.start_mark.line + 1}: {message}")

    def _source(self, first: Any, last: Any) -> str:
        return self._text[first.start_mark.index : last.end_mark.index]

    def _count(self, event: Any, key: Key) -> None:
        self._values += 1
        if len(key) > MOST_DEPTH:
            raise self._error(event, f"nested more than {MOST_DEPTH} levels deep. Flatten it.")
        if self._values > MOST_VALUES:
            raise self._error(event, f"more than {MOST_VALUES:,} values. Use `reserve` patterns.")

    def _value(self, event: Any, key: Key) -> Any:
        self._count(event, key)
        written = self._document.written[key] = Written(event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(
                    event, f"*{event.anchor} is not a defined anchor. If it is text, quote it."
                )
            return self._copy(event, self._anchors[event.anchor], key)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"{quoted(event.tag)} is a YAML tag. If it is text, quote it.")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            written.plain = not event.style and not event.tag
            written.source = self._source(event, event)
            value = _plain_value(event.value) if written.plain else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*key, len(value))))
            if event.flow_style:
                written.source = self._source(event, item)
        else:
            value = self._mapping(key)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, key: Key) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be a name. Quote text that has { } [ or ].")
            is_number = not event.style and _INTEGER.fullmatch(event.value)
            name = _plain_value(event.value) if is_number else event.value
            if name in mapping:
                first = self._document.written[(*key, name)].line
                raise self._error(event, f"`{name}` is set on line {first} too. Keep one of them.")
            mapping[name] = self._value(next(self._events), (*key, name))
            self._document.written[(*key, name)].line = event.start_mark.line + 1  # type: ignore[union-attr]
        if isinstance(mapping.get("<<"), dict):
            merged, written = mapping.pop("<<"), self._document.written
            for name in merged:
                written.setdefault((*key, name), Written(written[(*key, "<<")].line))
            return dict(merged) | mapping
        return mapping

    def _copy(self, event: Any, value: Any, key: Key) -> Any:
        """Aliases are expanded and counted, so that a small file cannot stand for a huge one."""
        self._count(event, key)
        self._aliased_characters += sum(
            len(one) for one in (value, *key[-1:]) if isinstance(one, str)
        )
        if self._aliased_characters > MOST_ALIASED_CHARACTERS:
            limit = f"{MOST_ALIASED_CHARACTERS:,}"
            raise self._error(event, f"aliases repeat more than {limit} characters. Use fewer.")
        self._document.written.setdefault(key, Written(event.start_mark.line + 1))
        if isinstance(value, list):
            return [self._copy(event, item, (*key, index)) for index, item in enumerate(value)]
        if isinstance(value, dict):
            return {name: self._copy(event, item, (*key, name)) for name, item in value.items()}
        return value
