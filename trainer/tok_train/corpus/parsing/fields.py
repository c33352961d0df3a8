"""Which fields of a record hold its text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.text import quoted, some_of

# The keys that lead to a text, from the outside in.
Field = tuple[str, ...]

# How many records are looked at to choose the fields.
SAMPLED_RECORDS = 100

_LABEL = re.compile(
    r"(.*[_ -])?(u?u?id|key|hash|url|path|name|source|dataset|split|lang(uage)?|label|date|type)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Missing:
    """Stands for a value that the record does not have."""


def values(value: Any, field: Field) -> Iterator[Any]:
    """What a record holds at `field`. A list on the way stands for each of its items."""
    if not field or value is None:
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from values(item, field[1:] if field[0] == "*" else field)
    elif isinstance(value, Mapping) and field[0] in value:
        yield from values(value[field[0]], field[1:])
    else:
        yield Missing()


def choose_fields(records: Iterable[Any], named: list[str] | None, place: str) -> list[Field]:
    """The fields that `named` means, or the default, going by the first records."""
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
    fields = [_find(name, columns, seen) for name in wanted]
    if None not in fields:
        return [field for field in fields if field]
    texts = list(dict.fromkeys(chain.from_iterable(map(_text_fields, seen))))
    flat: list[Field] = [field for field in texts if len(field) == 1]
    if not named and len(flat) == 1 and (flat == texts or _outweighs(flat[0], texts, seen)):
        return flat
    absent = quoted(wanted[fields.index(None)])
    nested = [".".join(field) for field in texts if len(field) > 1]
    raise TokTrainError(
        f"{place} has no field {absent}. Its columns are {some_of(columns, 30) or 'none'}"
        + (f", with nested text at {some_of(nested, 10)}" if nested else "")
        + ". Name the one that holds the text with `field:`."
    )


def _outweighs(column: Field, texts: list[Field], records: list[Mapping[Any, Any]]) -> bool:
    """Beside nested text, as in a chat, the one plain column is often only a tag."""

    def size(field: Field) -> int:
        found = (value for record in records for value in values(record, field))
        is_label = _LABEL.fullmatch(field[-1])
        return 0 if is_label else sum(len(value) for value in found if isinstance(value, str))

    return size(column) > sum(size(field) for field in texts if field != column)


def _find(name: str, columns: list[str], records: list[Mapping[Any, Any]]) -> Field | None:
    if name in columns:
        return (name,)
    field = tuple(name.split("."))
    if any(not isinstance(value, Missing) for record in records for value in values(record, field)):
        return field
    alike = [column for column in columns if column.strip().casefold() == name.casefold()]
    return (alike[0],) if len(alike) == 1 else None


def _text_fields(value: Any, field: Field = ()) -> Iterator[Field]:
    if isinstance(value, str):
        yield field
    elif isinstance(value, Mapping) and len(field) < 4:
        for key, inner in value.items():
            if isinstance(key, str):
                yield from _text_fields(inner, (*field, key))
    elif isinstance(value, list | tuple) and value and field[-1] != "*":
        yield from _text_fields(value[0], field if isinstance(value[0], Mapping) else (*field, "*"))
