"""Walks through a text and finds where batches can end, looking at as little of it as it can."""

import re
import sys
from collections.abc import Callable, Generator, Iterator
from itertools import count
from typing import NamedTuple

from tok_train.corpus import batch, long_documents
from tok_train.corpus.batch import Chunk
from tok_train.corpus.parsing.windows import Parse, Window

Border = re.Pattern[bytes]

# A document ends where one of these does.
LINE = re.compile(rb"\n")
PARAGRAPH = re.compile(rb"\n\r?\n(?=[^\r\n])")


class Stretch(NamedTuple):
    """A unit's part of a file: it reads the documents, pieces or row groups that start here."""

    start: int = 0
    stop: int = sys.maxsize


WHOLE_FILE = Stretch()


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
    window: Window,
    border: Border,
    stretch: Stretch,
    whole: Parse,
    long: Callable[[int], Generator[Chunk, None, int]],
) -> Iterator[Chunk]:
    """Parse runs of whole documents with `whole`, and give each long one's start to `long`.

    `long` takes that document from the window and returns its end.
    """
    start = stretch.start and next_border(window, border, stretch.start - 1, stretch.stop - 1)
    while start is not None and start < stretch.stop and window.reach(start + 1) > start:
        target = min(start + batch.BATCH_BYTES, stretch.stop)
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


def walk_pieces(
    window: Window,
    border: Border | None,
    stretch: Stretch,
    piece: Callable[[bool], Parse],
    origin: int,
) -> Generator[Chunk, None, int]:
    """Parse each piece of the document at `origin` with `piece(is_continuation)`.

    `stretch` counts from `origin`, and starts and stops at multiples where a cut is forced.
    """
    first = stretch.start // long_documents.PIECE_BYTES
    start = None if first else origin
    searched, end = origin, None
    for multiple in count(max(first, 1)):
        mark = origin + multiple * long_documents.PIECE_BYTES
        if end is None:
            sight = mark + long_documents.REACH + long_documents.MARGIN
            searched, end = sight, next_border(window, border, searched, sight)
        if end is not None and end <= mark:
            if start is not None and start < end:
                yield window.take(start, end, piece(start > origin))
            return end
        cut = long_documents.find_cut(window.look, origin, multiple, end)
        if cut is not None:
            if start is not None:
                yield window.take(start, cut, piece(start > origin))
            start = cut
            if mark - origin >= stretch.stop:
                break
    return cut or origin
