"""Arrow, as a stream or as a file (Feather): a record batch at a time."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from tok_train.corpus.batch import Chunk
from tok_train.corpus.damage import Damage
from tok_train.corpus.parsing.columns import ARROW_ERRORS, ColumnReader, metered
from tok_train.corpus.parsing.content import Content
from tok_train.runtime.errors import reason


def read(content: Content) -> Iterator[Chunk]:
    has_footer = content.stream.peek(6) == b"ARROW1"
    opened = content.seekable() if has_footer else nullcontext(content.stream)
    purpose = f"to read {content.name}, whose record batches are large"
    rows = 0
    with opened as raw, metered(raw, content.context.memory, purpose) as file:
        if has_footer:  # Feather files are usually compressed, to about half.
            file.memory_for = lambda size: 5 * size
        try:
            table = pa.ipc.open_file(file) if has_footer else pa.ipc.open_stream(file)
            reader = ColumnReader(table.schema, content.source, content.name)
            batches = map(table.get_batch, range(table.num_record_batches)) if has_footer else table
            for batch in batches:
                file.claim(2 * batch.nbytes)  # It may have been compressed.
                for column in batch.select(reader.columns).columns:
                    _validate(column)
                yield from reader.chunks(batch, rows)
                rows += len(batch)
        except ARROW_ERRORS as error:
            raise Damage(
                f"the Arrow data is cut short or damaged at row {rows + 1} ({reason(error)})"
            ) from None


def _validate(column: Any) -> None:
    """Arrow's files have no checksum, and its readers trust the offsets in them."""
    column.validate()
    if column.type in (pa.string(), pa.large_string()):
        column = column.view(pa.binary() if column.type == pa.string() else pa.large_binary())
    column.validate(full=True)
