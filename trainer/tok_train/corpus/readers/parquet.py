"""Parquet: only the columns that hold the text, a page at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from tok_train.corpus import batch
from tok_train.corpus.batch import Chunk
from tok_train.corpus.damage import Damage, loss
from tok_train.corpus.parsing.columns import ARROW_ERRORS, ColumnReader, MeteredFile, metered
from tok_train.corpus.parsing.content import Content, Span
from tok_train.runtime.errors import TokTrainError, library_errors, reason

_FIRST_ROWS, _MOST_ROWS = 16, 1024


def read(content: Content) -> Iterator[Chunk]:
    memory, purpose = content.context.memory, f"to read {content.name}, whose pages are large"
    with content.seekable(expects_ranges=True) as raw, metered(raw, memory, purpose) as file:
        yield from _row_groups(file, content)


def _row_groups(file: MeteredFile, content: Content) -> Iterator[Chunk]:
    source, name, span = content.source, content.name, content.span
    try:
        # With a buffer and no reading ahead, a row group is read a page at a time.
        parquet = ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
    except ARROW_ERRORS as error:
        if span.start:
            return  # The unit that reads the file's start reports it.
        raise Damage(f"the Parquet file is cut short or damaged ({reason(error)})") from None
    if b"tok_train" in (parquet.metadata.metadata or {}):
        raise TokTrainError(f"{name} holds word counts, not text. Name it with `counts:`.")
    schema = parquet.schema_arrow if content.schema is None else content.schema
    reader = ColumnReader(schema, source, name)
    present = [column for column in reader.columns if column in parquet.schema_arrow.names]
    groups = list(_groups_in(parquet.metadata, span, present))
    if content.opened:
        content.opened.expect(list(map(_byte_range, group.columns)) for group in groups)
    for group in groups:
        file.memory_for = partial(_page_memory, group.columns)
        row, stop = group.first_row, group.first_row + group.rows
        try:
            for table in _tables(parquet, group.number, present):
                progress = group.stored_size * len(table) // group.rows
                if content.schema is not None:
                    table = _as_declared(table, [schema.field(one) for one in reader.columns], name)
                for chunk in reader.chunks(table, row):
                    yield chunk._replace(progress=progress)
                    progress = 0
                row += len(table)
        except ARROW_ERRORS as error:
            place, what = f"{name}, row {row + 1}", f"the row group is damaged ({reason(error)})"
            yield loss(source.on_error, place, what, "Restore the file", max(stop - row, 1))


class _RowGroup(NamedTuple):
    number: int
    first_row: int
    rows: int
    stored_size: int
    # The metadata of the column chunks that are read.
    columns: list[Any]


def _groups_in(metadata: Any, span: Span, names: list[str]) -> Iterator[_RowGroup]:
    row = offset = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        columns = [group.column(index) for index in range(group.num_columns)]
        stored = sum(column.total_compressed_size for column in columns)
        if span.start <= offset < span.stop and group.num_rows:
            parents = tuple(f"{name}." for name in names)
            wanted = [one for one in columns if f"{one.path_in_schema}.".startswith(parents)]
            yield _RowGroup(number, row, group.num_rows, stored, wanted)
        row += group.num_rows
        offset += stored


def _byte_range(column: Any) -> tuple[int, int]:
    start = min(column.dictionary_page_offset or column.data_page_offset, column.data_page_offset)
    return start, start + column.total_compressed_size


def _as_declared(table: Any, fields: list[Any], name: str) -> Any:
    """The rows with the columns and types that their dataset declares, as `datasets` casts them."""
    declared = pa.schema(fields)
    if table.schema.equals(declared):
        return table
    from datasets.table import table_cast  # `datasets` is slow to import.

    with library_errors(
        lambda cause: TokTrainError(f"{name} does not fit its dataset's columns: {cause}")
    ):
        return table_cast(pa.Table.from_batches([table]), declared).combine_chunks().to_batches()[0]


def _tables(parquet: Any, group: int, columns: list[str]) -> Iterator[Any]:
    """A row group's rows, about a batch at a time, by their size once they are unpacked."""
    for table in parquet.iter_batches(_FIRST_ROWS, [group], columns, use_threads=False):
        rows = batch.BATCH_BYTES * len(table) // max(table.nbytes, 1)
        parquet.reader.set_batch_size(min(max(rows, 1), _MOST_ROWS))
        yield table


def _page_memory(columns: list[Any], size: int) -> int:
    """The memory for a page of `size` bytes: it is held stored and unpacked, and may be copied."""
    unpacked = sum(column.total_uncompressed_size for column in columns)
    stored = sum(column.total_compressed_size for column in columns)
    return int(size + 2 * unpacked * min(size / max(stored, 1), 1))
