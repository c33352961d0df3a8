"""Divides a text into chunks at the ends of documents, reading only the bytes near those ends."""

import re
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import count

from tok_train.corpus import batch, damage, long_documents
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.long_documents import Context
from tok_train.corpus.parsing.content import WHOLE_FILE
from tok_train.corpus.parsing.windows import Parse, Place, Window
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.budget import MemoryClaim
from tok_train.runtime.sizes import byte_size

Border = re.Pattern[bytes]
ParsePiece = Callable[[Context, Bytes, Place], Batch]

# A document ends at the end of a match.
LINE = re.compile(rb"\n")
PARAGRAPH = re.compile(rb"\n\r?\n(?=[^\r\n])")


def next_border(window: Window, border: Border | None, after: int, last: int) -> int | None:
    """The first end of a document past `after` and up to `last`. The text's end is one."""
    step = 1024
    while border and after < last and window.reach(after + 1) > after:
        start, stop = max(after - 2, 0), min(after + step, last)
        for match in border.finditer(window.look(start, stop + 1)):
            if after < start + match.end() <= stop:
                return start + match.end()
        after, step = stop, min(4 * step, 1 << 20)
    end = window.reach(last + 1)
    return end if end <= last else None


def walk(
    window: Window, border: Border, whole: Parse, long: Callable[[int], Generator[Chunk, None, int]]
) -> Iterator[Chunk]:
    """Parse runs of whole documents with `whole`, and give each long one's start to `long`.

    `long` takes that document from the window and returns its end.
    """
    span = window.content.span
    start = span.start and next_border(window, border, span.start - 1, span.stop - 1)
    while start is not None and start < span.stop and window.reach(start + 1) > start:
        target = min(start + batch.BATCH_BYTES, span.stop)
        end = next_border(window, border, target - 1, target + long_documents.PIECE_BYTES)
        if end is not None:
            yield window.take(start, end, whole)
            start = end
            continue
        ends = (match.end() for match in border.finditer(window.look(start, target)))
        origin = start + max(ends, default=0)
        if origin > start:
            yield window.take(start, origin, whole)
        start = yield from long(origin)


def walk_records(window: Window, parse: Parse) -> Iterator[Chunk]:
    """Parse runs of whole lines. A line that is larger than a record may be is damage."""
    content = window.content

    def too_long(data: Bytes, place: Place) -> Batch:
        return damage.loss(content.source.on_error, place(0), damage.too_large(), "Split it")()

    def long_line(start: int) -> Generator[Chunk, None, int]:
        end = next_border(window, LINE, start, start + damage.MOST_RECORD_BYTES)
        if end is not None:
            with MemoryClaim(content.context.memory) as claim:
                record = f"a record of {byte_size(end - start)} or more"
                # It is held as stored, parsed and joined, with copies.
                claim.raise_to(5 * (end - start), f"to read {content.name}, which has {record}")
                yield window.take(start, end, parse)
            return end
        yield window.take(start, start, too_long)().as_chunk()
        while end is None:
            stop = start + batch.BATCH_BYTES
            end = next_border(window, LINE, start, stop)
            window.take(start, end or stop, parse)  # Never called: the bytes are dropped.
            start = stop
        return end

    return walk(window, LINE, parse, long_line)


def walk_pieces(
    window: Window, border: Border | None, piece: ParsePiece, origin: int
) -> Generator[Chunk, None, int]:
    """Parse each piece of the document at `origin` with `piece`. Returns where it stopped.

    Without a `border` the file is one document, whose spans meet at multiples with a forced cut.
    """
    span = WHOLE_FILE if border else window.content.span
    first = span.start // long_documents.PIECE_BYTES
    start = None if first else origin
    searched, end = origin, None

    def take(start: int, stop: int) -> Chunk:
        context = long_documents.context(window.look, origin, start, stop, end)
        return window.take(start, stop, partial(piece, context))

    for multiple in count(max(first, 1)):
        mark = origin + multiple * long_documents.PIECE_BYTES
        if end is None:
            sight = mark + long_documents.REACH + long_documents.CONTEXT_BYTES
            searched, end = sight, next_border(window, border, searched, sight)
        if end is not None and end <= mark:
            if start is not None and start < end:
                yield take(start, end)
            return end
        cut = long_documents.find_cut(window.look, origin, multiple, end)
        if cut is not None:
            if start is not None:
                yield take(start, cut)
            start = cut
            if mark - origin >= span.stop:
                break
    return cut or origin
