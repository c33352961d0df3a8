"""Parquet: only the columns that hold the text, a page at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pyarrow.parquet import ParquetFile

from tok_train.corpus import batch
from tok_train.corpus.batch import Chunk
from tok_train.corpus.containers.content import Content
from tok_train.corpus.damage import Damage, loss
from tok_train.corpus.parsing.columns import ARROW_ERRORS, ColumnReader, MeteredFile, arrow_memory
from tok_train.runtime.errors import TokTrainError, reason

_FIRST_ROWS, _MOST_ROWS = 16, 1024


def read(content: Content) -> Iterator[Chunk]:
    with content.seekable() as file, arrow_memory(content.context.memory) as claim:
        purpose = f"to read {content.name}, whose pages are large"
        yield from _row_groups(MeteredFile(file, claim, purpose), content)


def _row_groups(file: MeteredFile, content: Content) -> Iterator[Chunk]:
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
            names = tuple(reader.columns)
            wanted = [column for column in columns if column.path_in_schema.startswith(names)]
            file.memory_for = partial(_page_memory, wanted)
            unread = group.num_rows
            try:
                for table in _tables(parquet, index, reader.columns):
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


def _tables(parquet: Any, group: int, columns: list[str]) -> Iterator[Any]:
    """About a batch at a time. The stored size misleads: a dictionary holds a value once."""
    for table in parquet.iter_batches(_FIRST_ROWS, [group], columns, use_threads=False):
        rows = batch.BATCH_BYTES * len(table) // max(table.nbytes, 1)
        parquet.reader.set_batch_size(min(max(rows, 1), _MOST_ROWS))
        yield table


def _page_memory(columns: list[Any], size: int) -> int:
    """A page is held as stored and unpacked, and a dictionary page is then copied."""
    unpacked = sum(column.total_uncompressed_size for column in columns)
    stored = sum(column.total_compressed_size for column in columns)
    return int(size + 2 * unpacked * min(size / max(stored, 1), 1))
