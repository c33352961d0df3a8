"""Plain text, as one document, as paragraphs or as lines."""

import io
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tok_train.corpus import utf8
from tok_train.corpus.damage import ENCODING_MEND, Tally, undecodable
from tok_train.corpus.documents import Documents, Part
from tok_train.corpus.spans import LINE, PARAGRAPH, Stretch, walk, walk_pieces
from tok_train.corpus.streams import Stream
from tok_train.corpus.windows import Span, Window
from tok_train.runtime.arrays import Bytes, Int64s

_CR, _LF = b"\r\n"


@dataclass(frozen=True)
class TextReader:
    documents: str
    # Whether CRLF is still to be turned into LF.
    translates: bool
    on_error: str
    encoding: str

    def parts(self, window: Window, stretch: Stretch) -> Iterator[Part]:
        if self.documents == "file":
            return walk_pieces(window, None, 0, stretch, self._piece_part)
        border = LINE if self.documents == "line" else PARAGRAPH

        def long(origin: int) -> Generator[Part, None, int]:
            return walk_pieces(window, border, origin, Stretch(), self._piece_part)

        return walk(window, border, stretch, self._whole_part, long)

    def _piece_part(self, span: Span, is_sequel: bool) -> Part:
        return Part(partial(self._piece, span, is_sequel), span.size, span.progress)

    def _whole_part(self, span: Span) -> Part:
        return Part(partial(self._whole, span), span.size, span.progress)

    def _piece(self, span: Span, is_sequel: bool) -> Documents:
        text, tally = self._clean(span)
        return tally.settle(Documents(text, np.array([len(text)]), [0] if is_sequel else []))

    def _whole(self, span: Span) -> Documents:
        text, tally = self._clean(span)
        return tally.settle(Documents(text, self._ends(text)).cut())

    def _clean(self, span: Span) -> tuple[Bytes, Tally]:
        data, tally = span.load(), Tally(self.on_error)
        if not utf8.is_utf8(data):
            data = self._mended(data, span, tally)
        return utf8.with_lf(data) if self.translates else data, tally

    def _mended(self, data: Bytes, span: Span, tally: Tally) -> Bytes:
        """Damage is counted by the line, so that one bad byte does not cost a book."""
        mended, offset = bytearray(), 0
        for number, line in enumerate(io.BytesIO(data.data)):
            try:
                line.decode()
                mended += line
            except UnicodeDecodeError as error:
                place = span.place(number, offset + error.start) if tally.wants_place else ""
                if tally.spoil(place, undecodable(error, self.encoding), ENCODING_MEND):
                    mended += line.decode(errors="replace").encode()
            offset += len(line)
        return np.frombuffer(mended, np.uint8)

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


def with_lf(stream: Stream) -> Stream:
    """The stream with LF for CRLF, so that a long document is cut where its LF copy is."""

    def blocks() -> Iterator[bytes]:
        for block in stream.blocks():
            data = bytearray(block)
            if data.endswith(b"\r") and stream.peek(1) == b"\n":
                data += stream.read(1)
            yield utf8.with_lf(np.frombuffer(data, np.uint8)).tobytes()

    return Stream(blocks())
