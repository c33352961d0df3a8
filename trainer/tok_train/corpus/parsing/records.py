"""Collects the texts of records that Python has parsed, and reports those that have none."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tok_train.corpus.batch import Batch
from tok_train.corpus.damage import DamageLog
from tok_train.corpus.detection.fields import Field, Missing, names, text_fields, values
from tok_train.recipe.source import Source
from tok_train.runtime.text import quoted, some_of

_KINDS = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    dict: "an object",
    list: "a list",
}


class Broken(NamedTuple):
    """Stands for a record that could not be parsed."""

    what: str


class Collector(DamageLog):
    """Gathers records into a batch. `place` turns the number of a record into its file and line.

    If `encoding` is set, U+DC80..U+DCFF may stand for bytes that were invalid in it.
    """

    def __init__(self, source: Source, place: Callable[[int], str], fields: list[Field]) -> None:
        super().__init__(source.on_error, place)
        self.fields = fields
        self.texts: list[bytes] = []
        self.size = 0
        self._has_read_fields = False
        self._has_named_fields = bool(source.field)

    def add_record(self, record: Any, number: int) -> None:
        if isinstance(record, Broken):
            self.bad_record(number, record.what)
        elif isinstance(record, Mapping):
            self._has_read_fields = True
            for field in self.fields:
                for value in values(record, field):
                    self._add_value(value, number, field)
        elif self._has_named_fields and isinstance(record, str | bytes):
            self.bad_record(number, "the record is a bare text, but the source names a `field`")
        else:
            self._add_value(record, number, ())

    def finish(self) -> Batch:
        """A batch of what was added since the last call."""
        texts, self.texts, self.size = self.texts, [], 0
        found = self.move_to(Batch.of(texts).cut())
        found.noted.fields = names(self.fields) if self._has_read_fields else []
        return found

    def _add_value(self, value: Any, number: int, field: Field) -> None:
        if isinstance(value, str):
            try:
                text: bytes | None = value.encode()
            except UnicodeEncodeError as error:
                text = self._with_surrogate(value, error.start, number)
        elif isinstance(value, bytes):
            text = self.as_utf8(value, number)
        else:
            text = None
            self.bad_record(number, "" if self.first else _not_text(value, field))
        if text is not None:
            self.texts.append(text)
            self.size += len(text) + 1

    def _with_surrogate(self, value: str, index: int, number: int) -> bytes | None:
        if self.encoding:
            try:
                value.encode(errors="surrogateescape").decode()
            except UnicodeDecodeError as error:
                return self.as_utf8(error.object, number)
            except UnicodeEncodeError as error:
                index = error.start
        if self.bad_character(number, f"a lone surrogate (U+{ord(value[index]):04X})"):
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
        return None


def _not_text(value: Any, field: Field) -> str:
    name = quoted(".".join(field))
    if isinstance(value, Missing):
        return f"the record has no field {name}"
    kind = "null" if value is None else _KINDS.get(type(value), f"of type {type(value).__name__}")
    what = f"{f'the field {name}' if field else 'the record'} is {kind}, not text"
    if not field:
        is_row = isinstance(value, list)
        return f"{what} (each must be a string, or an object with named fields)" if is_row else what
    inside = dict.fromkeys(names(text_fields(value, field)))
    if isinstance(value, Mapping) and value and all(type(one) is str for one in value.values()):
        inside = {".".join((*field, "*")): None} | inside
    return f"{what} (`field:` can read {some_of(inside)})" if inside else what
