"""Arrow, as a stream or as a file (Feather): a record batch at a time."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from tok_train.corpus.batch import Chunk
from tok_train.corpus.damage import Damage
from tok_train.corpus.parsing.columns import ARROW_ERRORS, ColumnReader, MeteredFile, metered
from tok_train.corpus.parsing.content import Content
from tok_train.runtime.errors import reason


def read(content: Content) -> Iterator[Chunk]:
    has_footer = content.stream.peek(6) == b"ARROW1"
    opened = content.seekable() if has_footer else nullcontext(content.stream)
    purpose = f"to read {content.name}, whose record batches are large"
    with opened as raw, metered(raw, content.context.memory, purpose) as file:
        yield from _record_batches(file, has_footer, content)


def _record_batches(file: MeteredFile, has_footer: bool, content: Content) -> Iterator[Chunk]:
    if has_footer:  # Feather files are usually compressed, to about half.
        file.memory_for = lambda size: 5 * size
    rows = 0

    def checked(batches: Iterable[Any]) -> Iterator[Any]:
        nonlocal rows
        for batch in batches:
            file.claim(2 * batch.nbytes)  # It may have been compressed.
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
