"""Parquet: only the columns that hold the text, a page at a time."""

from collections.abc import Iterator
from typing import Any

from pyarrow.parquet import ParquetFile

from tok_train.corpus import batch
from tok_train.corpus.batch import Chunk
from tok_train.corpus.content import Content
from tok_train.corpus.damage import Damage, loss, reason
from tok_train.corpus.parsing.columns import ARROW_ERRORS, ColumnReader
from tok_train.runtime.errors import TokTrainError

# The stored size of a column says little when a dictionary holds its repeated values.
_MOST_ROWS = 1024


def read(content: Content) -> Iterator[Chunk]:
    with content.seekable() as file:
        yield from _row_groups(file, content)


def _row_groups(file: Any, content: Content) -> Iterator[Chunk]:
    source, name, stretch = content.source, content.name, content.stretch
    try:
        # With a buffer and no reading ahead, a row group is read a page at a time.
        parquet = ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
    except ARROW_ERRORS as error:
        if stretch.start:
            return  # The unit that reads the file's start reports it.
        raise Damage(f"the Parquet file is cut short or damaged ({reason(error)})") from None
    if b"tok_train" in (parquet.metadata.metadata or {}):
        raise TokTrainError(f"{name} holds word counts, not text. Name it with `counts:`.")
    reader = ColumnReader(parquet.schema_arrow, source, name)
    row = offset = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        columns = [group.column(number) for number in range(group.num_columns)]
        stored = sum(column.total_compressed_size for column in columns)
        if stretch.start <= offset < stretch.stop and group.num_rows:
            size = sum(
                column.total_uncompressed_size
                for column in columns
                if column.path_in_schema.startswith(tuple(reader.columns))
            )
            rows = max(1, min(_MOST_ROWS, batch.BATCH_BYTES * group.num_rows // max(size, 1)))
            unread = group.num_rows
            try:
                for table in parquet.iter_batches(rows, [index], reader.columns, use_threads=False):
                    progress = stored * len(table) // group.num_rows
                    for chunk in reader.chunks([table], row + group.num_rows - unread):
                        yield chunk._replace(progress=progress)
                        progress = 0
                    unread -= len(table)
            except ARROW_ERRORS as error:
                place = f"{name}, row {row + group.num_rows - unread + 1}"
                what = f"the row group is damaged ({reason(error)})"
                yield loss(source.on_error, place, what, "Restore the file", max(unread, 1))
        row += group.num_rows
        offset += stored
