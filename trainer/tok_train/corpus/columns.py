"""Parquet and Arrow, whose columns of strings already are documents laid end to end."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tok_train.corpus import documents, utf8
from tok_train.corpus.damage import Damage, loss, reason
from tok_train.corpus.documents import Documents, Part
from tok_train.corpus.fields import Field, choose_fields
from tok_train.corpus.records import Collector
from tok_train.corpus.spans import Stretch
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError

# The stored size of a column says little when a dictionary holds its repeated values.
_MOST_ROWS = 1024
_OFFSET_TYPES = {
    pa.string(): np.int32,
    pa.binary(): np.int32,
    pa.large_string(): np.int64,
    pa.large_binary(): np.int64,
}
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_FAULTS = (pa.ArrowException, OSError, UnicodeDecodeError)


class ColumnReader:
    """Reads the record batches of one table."""

    def __init__(self, schema: Any, source: Source, name: str) -> None:
        self._source = source
        self._name = name
        example = {column.name: _example(column.type) for column in schema}
        self._fields = choose_fields([example], source.field, name)
        self.columns = list(dict.fromkeys(field[0] for field in self._fields))
        for column in self.columns:
            if schema.names.count(column) > 1:
                raise TokTrainError(f"{name} has two columns named {column!r}. Rename one.")

    def parts(self, batches: Iterable[Any], row: int = 0) -> Iterator[Part]:
        for batch in batches:
            batch = batch.select(self.columns)
            size = batch.nbytes
            step = max(batch.num_rows // max(size // documents.BATCH_BYTES, 1), 1)
            for start in range(0, batch.num_rows, step):
                rows = batch.slice(start, step)
                yield Part(partial(self._read, rows, row), size * len(rows) // len(batch))
                row += len(rows)

    def _read(self, batch: Any, row: int) -> Documents:
        if len(self._fields) == 1 and (found := _as_stored(batch, self._fields[0])):
            return found.cut()
        collector = Collector(self._source, lambda index: f"{self._name}, row {row + index + 1}")
        collector.fields = self._fields
        # As bytes, a string that is not UTF-8 can be told of with its row.
        columns = [_as_bytes(column).to_pylist() for column in batch.columns]
        for index, values in enumerate(zip(*columns, strict=True)):
            collector.add_record(dict(zip(self.columns, values, strict=True)), index)
        return collector.finish()


def _as_stored(batch: Any, field: Field) -> Documents | None:
    """The column's own bytes, if they are all valid text."""
    array = batch.column(0)
    for key in field[1:]:
        if array.null_count or not pa.types.is_struct(array.type):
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
    return Documents(text, ends)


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


def _example(kind: Any) -> Any:
    """A value of the type, as far as choosing a field cares."""
    if pa.types.is_struct(kind):
        return {member.name: _example(member.type) for member in kind}
    if pa.types.is_dictionary(kind):
        return _example(kind.value_type)
    if hasattr(kind, "value_type"):
        return [_example(kind.value_type)]
    return "text" if kind in _STRINGS else 0


def parquet_parts(file: Any, source: Source, name: str, stretch: Stretch) -> Iterator[Part]:
    from pyarrow.parquet import ParquetFile

    try:
        # With a buffer and no reading ahead, a row group is read a page at a time.
        parquet = ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
    except _FAULTS as error:
        if stretch.start:
            return  # The unit that reads the file's start tells of it.
        raise Damage(f"the Parquet file is cut short or damaged ({reason(error)})") from None
    if b"tok_train" in (parquet.metadata.metadata or {}):
        raise TokTrainError(f"{name} holds word counts, not text. Name it with `counts:`.")
    reader = ColumnReader(parquet.schema_arrow, source, name)
    row = offset = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        chunks = [group.column(column) for column in range(group.num_columns)]
        stored = sum(chunk.total_compressed_size for chunk in chunks)
        if stretch.start <= offset < stretch.stop and group.num_rows:
            size = sum(
                chunk.total_uncompressed_size
                for chunk in chunks
                if chunk.path_in_schema.startswith(tuple(reader.columns))
            )
            rows = max(1, min(_MOST_ROWS, documents.BATCH_BYTES * group.num_rows // max(size, 1)))
            unread = group.num_rows
            try:
                for batch in parquet.iter_batches(rows, [index], reader.columns, use_threads=False):
                    progress = stored * len(batch) // group.num_rows
                    for part in reader.parts([batch], row + group.num_rows - unread):
                        yield part._replace(progress=progress)
                        progress = 0
                    unread -= len(batch)
            except _FAULTS as error:
                place = f"{name}, row {row + group.num_rows - unread + 1}"
                what = f"the row group is damaged ({reason(error)})"
                yield loss(source.on_error, place, what, "Restore the file", max(unread, 1))
        row += group.num_rows
        offset += stored


def arrow_parts(file: Any, has_footer: bool, source: Source, name: str) -> Iterator[Part]:
    rows = 0

    def checked(batches: Iterable[Any]) -> Iterator[Any]:
        nonlocal rows
        for batch in batches:
            # Arrow's files have no checksum, and its readers trust the offsets in them.
            for column in batch.select(reader.columns).columns:
                column.validate()
                if column.type in _STRINGS[:2]:
                    is_small = column.type == pa.string()
                    column.view(pa.binary() if is_small else pa.large_binary()).validate(full=True)
                else:
                    column.validate(full=True)
            yield batch
            rows += len(batch)

    try:
        table = pa.ipc.open_file(file) if has_footer else pa.ipc.open_stream(file)
        reader = ColumnReader(table.schema, source, name)
        batches = map(table.get_batch, range(table.num_record_batches)) if has_footer else table
        yield from reader.parts(checked(batches))
    except _FAULTS as error:
        raise Damage(
            f"the Arrow data is cut short or damaged at row {rows + 1} ({reason(error)})"
        ) from None
