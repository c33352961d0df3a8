"""Turns pyarrow's columns into batches."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tok_train.corpus import batch
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.detection.fields import Field, choose_fields, names
from tok_train.corpus.parsing import utf8
from tok_train.corpus.parsing.records import Collector
from tok_train.recipe.source import Source
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.budget import Allowance, MemoryClaim
from tok_train.runtime.errors import TokTrainError

_OFFSET_TYPES = {
    pa.string(): np.int32,
    pa.binary(): np.int32,
    pa.large_string(): np.int64,
    pa.large_binary(): np.int64,
}
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())
ARROW_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


class ColumnReader:
    """Reads the record batches of one table."""

    def __init__(self, schema: Any, source: Source, name: str) -> None:
        self._source = source
        self._name = name
        example = {column.name: _example(column.type) for column in schema}
        self._fields = choose_fields([example], source.field, name)
        firsts = list(dict.fromkeys(field[0] for field in self._fields))
        self.columns: list[str] = schema.names if "*" in firsts else firsts
        for column in self.columns:
            if schema.names.count(column) > 1:
                raise TokTrainError(f"{name} has two columns named {column!r}. Rename one.")

    def chunks(self, table: Any, row: int) -> Iterator[Chunk]:
        """The chunks of one record batch, before which the table has `row` rows."""
        table = table.select(self.columns)
        size = table.nbytes
        step = max(table.num_rows // max(size // batch.BATCH_BYTES, 1), 1)
        for start in range(0, table.num_rows, step):
            rows = table.slice(start, step)
            yield Chunk(partial(self._read, rows, row + start), size * len(rows) // len(table))

    def _read(self, table: Any, row: int) -> Batch:
        is_one = len(self._fields) == len(self.columns) == 1
        if is_one and (found := _as_stored(table.column(0), self._fields[0])):
            found.noted.fields = names(self._fields)
            return found.cut()
        collector = Collector(
            self._source, lambda index: f"{self._name}, row {row + index + 1}", self._fields
        )
        # As bytes, a string that is not UTF-8 can be reported with its row.
        columns = [_as_bytes(column).to_pylist(maps_as_pydicts="lossy") for column in table.columns]
        for index, values in enumerate(zip(*columns, strict=True)):
            collector.add_record(dict(zip(self.columns, values, strict=True)), index)
        return collector.finish()


def table_texts(
    data: Bytes, delimiter: str, quotes: bool, width: int, columns: list[int]
) -> Batch | None:
    """These columns of CSV rows; or None if a row may be blank, or has any fault."""
    from pyarrow import compute, csv

    keys = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys),
            csv.ParseOptions(
                delimiter=delimiter, quote_char=quotes and '"', newlines_in_values=True
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(keys, pa.string())),
        ).combine_chunks()
    except ValueError:
        return None
    blanks = (compute.match_substring_regex(column, r"^[\s\pZ]*$") for column in table.columns)
    if not len(table) or not utf8.is_utf8(data) or all(compute.any(one).as_py() for one in blanks):
        return None
    if len(columns) == 1:
        return _as_stored(table.column(columns[0]).chunk(0), ())
    cells = (_as_bytes(table.column(number)).to_pylist() for number in columns)
    return Batch.of([cell for row in zip(*cells, strict=True) for cell in row])


def _as_stored(array: Any, field: Field) -> Batch | None:
    """The column's own buffer, if it is all valid text. Reading takes 30% less time this way."""
    for key in field[1:]:
        if array.null_count or not pa.types.is_struct(array.type) or key not in array.type.names:
            return None
        array = array.field(key)
    if array.null_count or array.type not in _OFFSET_TYPES:
        return None
    _, offset_buffer, text_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, _OFFSET_TYPES[array.type], array.offset + len(array) + 1)
    offsets = offsets[array.offset :].astype(np.int64)
    text = np.frombuffer(text_buffer or b"", np.uint8)[offsets[0] : offsets[-1]].copy()
    ends = offsets[1:] - offsets[0]
    if not utf8.is_utf8(text) or np.any(text[ends[ends < len(text)]] & 0xC0 == 0x80):
        return None
    return Batch(text, ends)


def _as_bytes(array: Any) -> Any:
    try:
        return array.cast(_binary(array.type))
    except pa.ArrowNotImplementedError:
        return array


def _binary(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return _binary(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([member.with_type(_binary(member.type)) for member in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_binary(kind.value_type))
    return pa.large_binary() if kind in _STRINGS else kind


class _AnyKey(defaultdict[str, Any]):
    """An example of a map, whose keys its type does not tell."""

    def __contains__(self, key: object) -> bool:
        return True


def _example(kind: Any) -> Any:
    """A made-up value of this type, from which `choose_fields` can tell whether it is text."""
    if isinstance(kind, pa.BaseExtensionType):
        return _example(kind.storage_type)
    if pa.types.is_struct(kind):
        return {member.name: _example(member.type) for member in kind}
    if pa.types.is_map(kind):
        item = _example(kind.item_type)
        return _AnyKey(lambda: item, {"*": item})
    if pa.types.is_union(kind):
        return next(filter(None, (_example(member.type) for member in kind)), 0)
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return _example(kind.value_type)
    if hasattr(kind, "value_type"):
        return [_example(kind.value_type)]
    return "text" if kind in _STRINGS or kind in _BINARIES else 0


class MeteredFile:
    """A file for pyarrow, which reads a page or a record batch whole: claims memory for each."""

    def __init__(self, file: Any, claim: Callable[[int], None]) -> None:
        # The memory that a read of so many bytes takes, once they are unpacked and copied.
        self.memory_for: Callable[[int], int] = lambda size: 3 * size
        self.claim = claim
        self._file = file

    def read(self, size: int) -> bytes:
        self.claim(self.memory_for(size))
        return bytes(self._file.read(size))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


@contextmanager
def metered(file: Any, memory: Allowance, purpose: str) -> Iterator[MeteredFile]:
    with MemoryClaim(memory) as claim:
        yield MeteredFile(file, partial(claim.raise_to, purpose=purpose))
        # pyarrow keeps what it has freed, so after a large claim it is told to give that back.
        if claim.size > MemoryClaim.size:
            pa.default_memory_pool().release_unused()
