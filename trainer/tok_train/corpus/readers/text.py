"""Plain text, as one document, as paragraphs or as lines."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import DamageLog
from tok_train.corpus.long_documents import Context
from tok_train.corpus.parsing import utf8
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.walking import LINE, PARAGRAPH, walk, walk_pieces
from tok_train.corpus.parsing.windows import Place, open_window
from tok_train.runtime.arrays import Bytes, Int64s

_CR, _LF = b"\r\n"


def read(content: Content) -> Iterator[Chunk]:
    source, encoding = content.source, content.kind.encoding
    # Whether CRLF is still to be turned into LF.
    translates = source.newlines == "lf"
    if content.needs_lf_first():
        content, translates = content.through(_with_lf(content.stream)), False

    def clean(data: Bytes, place: Place) -> tuple[Bytes, DamageLog]:
        log = DamageLog(source.on_error, place, encoding)
        text = data if utf8.is_utf8(data) else _repaired(data, log)
        return utf8.with_lf(text) if translates else text, log

    def piece(context: Context, data: Bytes, place: Place) -> Batch:
        text, log = clean(data, place)
        if translates:
            context = Context(*(side.replace(b"\r\n", b"\n") for side in context))
        return log.move_to(Batch.of_piece(text, context))

    def whole(data: Bytes, place: Place) -> Batch:
        text, log = clean(data, place)
        return log.move_to(Batch(text, _ends(text, source.documents)).cut())

    border = {"line": LINE, "paragraph": PARAGRAPH}.get(source.documents)
    with open_window(content) as window:
        long = partial(walk_pieces, window, border, piece)
        yield from walk(window, border, whole, long) if border else long(0)


def _repaired(data: Bytes, log: DamageLog) -> Bytes:
    """Damage is counted by the line, so that one bad byte does not cost a book."""
    repaired, offset = bytearray(), 0
    for line in io.BytesIO(data.data):
        repaired += log.as_utf8(line, offset, is_offset=True) or b""
        offset += len(line)
    return np.frombuffer(repaired, np.uint8)


def _ends(text: Bytes, documents: str) -> Int64s:
    """Where each line or paragraph ends."""
    if not len(text):
        return np.empty(0, np.int64)
    ends = utf8.line_ends(text)
    if documents == "line":
        return ends
    ends = ends[:-1]
    lengths, following = np.diff(ends), text[ends[1:]]
    is_empty = (lengths == 1) | ((lengths == 2) & (text[ends[:-1]] == _CR))
    return np.append(ends[1:][is_empty & (following != _LF) & (following != _CR)], len(text))


def _with_lf(stream: Stream) -> Stream:
    """The stream with LF for CRLF, so that a long document is cut where its LF copy is."""
    blocks = stream.blocks_keeping_crlf()
    return Stream(utf8.with_lf(np.frombuffer(bytearray(one), np.uint8)).tobytes() for one in blocks)
