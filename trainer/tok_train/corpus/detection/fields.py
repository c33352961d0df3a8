"""Which fields of a record hold its text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from tok_train.corpus.damage import MOST_NESTING
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.text import quoted, some_of

# The keys that lead to a text, from the outside in. `*` stands for every item or value.
Field = tuple[str, ...]

# How many records are looked at to choose the fields.
SAMPLED_RECORDS = 100
_MOST_LISTED = 30
# The names of ids, and of other facts about a text.
_ID_NAME = re.compile(
    r"(?i:(.*[_ -])?(id|uu?id|guid|key|hash|index|ur[il]|link|href|path|file_?name|e-?mail|author"
    r"|user(_?name)?|date|timestamp|lang(uage)?|label|category|license|domain))|.*[a-z]I[dD]"
)
_URL = re.compile(r"\w+://\S*")
# One short word in ASCII, such as a tag or a date. It is not counted as text.
_LABEL = re.compile(r"[!-~]{0,200}")
# The keys under which a chat message without `content` holds something else.
_OTHER_CONTENT = ("tool_calls", "function_call", "refusal", "audio")


class Missing:
    """Stands for a value that the record does not have."""


def names(fields: Iterable[Field]) -> list[str]:
    return [".".join(field) for field in fields]


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def values(value: Any, field: Field) -> Iterator[Any]:
    """What a record holds at `field`. A list on the way stands for each of its items.

    >>> chat = {"turns": [{"says": "Hi", "tags": ["a", "b"]}, {"says": "Hello", "tags": []}]}
    >>> list(values(chat, ("turns", "says"))), list(values(chat, ("turns", "tags", "*")))
    (['Hi', 'Hello'], ['a', 'b'])
    """
    if not field or value is None:
        yield value
    elif isinstance(value, Mapping):
        if field == ("content",) and (texts := _message_texts(value)) is not None:
            yield from texts
        elif field[0] in value:
            yield from values(value[field[0]], field[1:])
        elif field[0] == "*":
            for inner in value.values():
                yield from values(inner, field[1:])
        else:
            yield Missing()
    elif is_list(value):
        for item in value:
            yield from values(item, field[1:] if field[0] == "*" else field)
    else:
        # A column may hold a text in one record, and a list of texts in the next.
        yield value if set(field) == {"*"} else Missing()


def _message_texts(message: Mapping[Any, Any]) -> list[Any] | None:
    """The texts of a message whose `content` is a list of parts, or null beside a tool call."""
    content = message.get("content")
    if content is None:
        return [] if any(message.get(key) is not None for key in _OTHER_CONTENT) else None
    if is_list(content) and all(isinstance(part, Mapping) and "type" in part for part in content):
        return [part["text"] for part in content if part.get("text") is not None]
    return None


def text_fields(value: Any, field: Field = ()) -> Iterator[Field]:
    """Every field of `value` that holds text, however deep it lies."""
    return (found for found, leaf in _leaves(value, field) if isinstance(leaf, str | bytes))


def _leaves(value: Any, field: Field, depth: int = 0) -> Iterator[tuple[Field, Any]]:
    """The plain values and their fields. An empty list or object counts as a null."""
    if not isinstance(value, Mapping) and not is_list(value):
        yield field, value
    elif not len(value) or depth > MOST_NESTING:
        yield field, None
    elif is_list(value):
        for item in value:
            yield from _leaves(
                item, field if isinstance(item, Mapping) else (*field, "*"), depth + 1
            )
    else:
        # pandas writes a column, or a whole table, as an object with a key for each row.
        is_rows = bool(field) or all(isinstance(inner, Mapping) for inner in value.values())
        is_numbered = is_rows and all(str(key).isdecimal() for key in value)
        for key, inner in value.items():
            if key == "content" and _message_texts(value):
                inner = "some text"  # Its parts are read as one field.
            step = key if isinstance(key, str) and not is_numbered else "*"
            yield from _leaves(inner, (*field, step), depth + 1)


def choose_fields(records: Iterable[Any], named: list[str] | None, place: str) -> list[Field]:
    """The fields that `named` lists, or the default field, as found in the first records.

    The default is `text`, or else the one column that can hold text.

    >>> choose_fields([{"id": 7, "body": "The mill"}], None, "a.jsonl")
    [('body',)]
    """
    wanted = named or ["text"]
    seen: list[Mapping[Any, Any]] = []
    for record in islice(records, SAMPLED_RECORDS):
        if isinstance(record, Mapping):
            if all(name in record for name in wanted):
                return [(name,) for name in wanted]
            seen.append(record)
    if not seen:
        return [tuple(name.split(".")) for name in wanted]
    columns = list(dict.fromkeys(key for record in seen for key in record if isinstance(key, str)))
    leaves = [leaf for record in seen for leaf in _leaves(record, ())]
    texts = list(dict.fromkeys(field for field, value in leaves if isinstance(value, str | bytes)))
    filled = {field for field, value in leaves if value is not None}
    empty = list(dict.fromkeys(field for field, _ in leaves if field not in filled))
    fields = [_find(name, columns, texts, seen) for name in wanted]
    if None not in fields:
        return [field for field in fields if field]
    plain: list[Field] = [field for field in texts if len(field) == 1]
    if not named and len(plain) == 1 and _is_sure(plain[0], leaves, bool(empty)):
        return plain
    raise TokTrainError(
        f"{place} has no field {quoted(wanted[fields.index(None)])}. "
        f"Its columns are {some_of(columns, _MOST_LISTED) or 'none'}. {_advice(texts, empty, seen)}"
    )


def _find(
    name: str, columns: list[str], texts: list[Field], records: list[Mapping[Any, Any]]
) -> Field | None:
    if name in columns:
        return (name,)
    field = tuple(name.split("."))
    if any(not isinstance(value, Missing) for record in records for value in values(record, field)):
        return field
    # A key may have a dot in it, and a column may differ in case.
    alike = [field for field in texts if ".".join(field) == name] or [
        (column,) for column in columns if column.strip().casefold() == name.casefold()
    ]
    return alike[0] if len(alike) == 1 else None


def _is_sure(column: Field, leaves: list[tuple[Field, Any]], has_empty: bool) -> bool:
    """Whether the only column of plain strings must be the text.

    A column of ids or addresses is not: the text may come in later records, or be missing. If
    another column is empty so far or holds nested labels, this one must hold the most running text.
    """
    strings = [(field, value) for field, value in leaves if isinstance(value, str | bytes)]
    own = [value for field, value in strings if field == column]
    others = [value for field, value in strings if field != column]
    if _ID_NAME.fullmatch(column[0]) or all(_URL.match(str(value)) for value in own):
        return False
    if not others and not has_empty:
        return True
    is_most = sum(map(len, own)) > sum(map(len, others))
    return is_most and all(map(_is_label, others)) and not all(map(_is_label, own))


def _is_label(value: str | bytes) -> bool:
    return isinstance(value, str) and bool(_LABEL.fullmatch(value))


def _advice(texts: list[Field], empty: list[Field], records: list[Mapping[Any, Any]]) -> str:
    texts = [field for field in texts if field != ("",)]  # A recipe cannot name that one.
    if not texts:
        return "Its first records hold no text. Name the column with `field:`."
    if all(_ID_NAME.fullmatch(field[-1]) for field in texts):
        texts += [field for field in empty if field and all(field)]
    always, sometimes = list[str](), list[str]()
    for field in texts[:_MOST_LISTED]:
        found = (value for record in records for value in values(record, field))
        is_always = all(isinstance(value, str | bytes) for value in found)
        (always if is_always else sometimes).append(repr(".".join(field)))
    choices = [f"to {' or '.join(always)}"] if always else []
    if sometimes:
        choices.append(f"together with `on_error: skip` to {' or '.join(sometimes)}")
    advice = f"Set `field:` {', or '.join(choices)}."
    if all(_ID_NAME.fullmatch(field[-1]) for field in texts):
        return f"Its first records hold only ids or labels. If it is the right file: {advice}"
    return advice
