"""Plain text, as one document, as paragraphs or as lines."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import DamageLog
from tok_train.corpus.long_documents import Context
from tok_train.corpus.parsing import utf8
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.walking import LINE, PARAGRAPH, WHOLE_FILE, walk, walk_pieces
from tok_train.corpus.parsing.windows import Place
from tok_train.runtime.arrays import Bytes, Int64s

_CR, _LF = b"\r\n"


def read(content: Content) -> Iterator[Chunk]:
    source = content.source
    translates = source.newlines == "lf"
    if content.needs_lf_first():
        content, translates = content.through(_with_lf(content.stream)), False
    parser = _Parser(source.documents, translates, source.on_error, content.kind.encoding)
    border = {"line": LINE, "paragraph": PARAGRAPH}.get(source.documents)
    with content.window() as window:
        if border:
            long = partial(walk_pieces, window, border, WHOLE_FILE, parser.piece)
            yield from walk(window, border, content.span, parser.whole, long)
        else:
            yield from walk_pieces(window, None, content.span, parser.piece, 0)


@dataclass(frozen=True)
class _Parser:
    documents: str
    # Whether CRLF is still to be turned into LF.
    translates: bool
    on_error: str
    encoding: str

    def piece(self, context: Context, data: Bytes, place: Place) -> Batch:
        text, log = self._clean(data, place)
        if self.translates:
            context = Context(*(side.replace(b"\r\n", b"\n") for side in context))
        return log.move_to(Batch.of_piece(text, context))

    def whole(self, data: Bytes, place: Place) -> Batch:
        text, log = self._clean(data, place)
        return log.move_to(Batch(text, self._ends(text)).cut())

    def _clean(self, data: Bytes, place: Place) -> tuple[Bytes, DamageLog]:
        log = DamageLog(self.on_error)
        if not utf8.is_utf8(data):
            data = self._repaired(data, place, log)
        return utf8.with_lf(data) if self.translates else data, log

    def _repaired(self, data: Bytes, place: Place, log: DamageLog) -> Bytes:
        """Damage is counted by the line, so that one bad byte does not cost a book."""
        repaired, offset = bytearray(), 0
        for line in io.BytesIO(data.data):
            try:
                line.decode()
                repaired += line
            except UnicodeDecodeError as error:
                where = place(offset + error.start) if log.wants_place else ""
                repaired += log.bad_bytes(where, error, self.encoding) or b""
            offset += len(line)
        return np.frombuffer(repaired, np.uint8)

    def _ends(self, text: Bytes) -> Int64s:
        if not len(text):
            return np.empty(0, np.int64)
        ends = utf8.line_ends(text)
        if self.documents == "line":
            return ends
        ends = ends[:-1]
        lengths, following = np.diff(ends), text[ends[1:]]
        is_empty = (lengths == 1) | ((lengths == 2) & (text[ends[:-1]] == _CR))
        return np.append(ends[1:][is_empty & (following != _LF) & (following != _CR)], len(text))


def _with_lf(stream: Stream) -> Stream:
    """The stream with LF for CRLF, so that a long document is cut where its LF copy is."""
    blocks = stream.blocks_keeping_crlf()
    return Stream(utf8.with_lf(np.frombuffer(bytearray(one), np.uint8)).tobytes() for one in blocks)
