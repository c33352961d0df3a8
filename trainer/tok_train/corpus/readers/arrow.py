"""Arrow, as a stream or as a file (Feather): a record batch at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from tok_train.corpus.batch import Chunk
from tok_train.corpus.content import Content
from tok_train.corpus.damage import Damage, reason
from tok_train.corpus.parsing.columns import ARROW_ERRORS, ColumnReader


def read(content: Content) -> Iterator[Chunk]:
    if content.stream.peek(6) == b"ARROW1":
        with content.seekable() as file:
            yield from _record_batches(file, True, content)
    else:
        yield from _record_batches(content.stream, False, content)


def _record_batches(file: Any, has_footer: bool, content: Content) -> Iterator[Chunk]:
    rows = 0

    def checked(batches: Iterable[Any]) -> Iterator[Any]:
        nonlocal rows
        for batch in batches:
            # Arrow's files have no checksum, and its readers trust the offsets in them.
            for column in batch.select(reader.columns).columns:
                column.validate()
                if column.type in (pa.string(), pa.large_string()):
                    is_small = column.type == pa.string()
                    column.view(pa.binary() if is_small else pa.large_binary()).validate(full=True)
                else:
                    column.validate(full=True)
            yield batch
            rows += len(batch)

    try:
        table = pa.ipc.open_file(file) if has_footer else pa.ipc.open_stream(file)
        reader = ColumnReader(table.schema, content.source, content.name)
        batches = map(table.get_batch, range(table.num_record_batches)) if has_footer else table
        yield from reader.chunks(checked(batches))
    except ARROW_ERRORS as error:
        raise Damage(
            f"the Arrow data is cut short or damaged at row {rows + 1} ({reason(error)})"
        ) from None
