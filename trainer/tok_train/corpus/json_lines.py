"""JSON Lines: the kernel reads the ordinary lines, and `json` all the others."""

import io
from collections.abc import Generator, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from tok_train.corpus import damage, documents, json_kernel, utf8
from tok_train.corpus.documents import Documents, Part, joined
from tok_train.corpus.fields import choose_fields
from tok_train.corpus.json_values import parse
from tok_train.corpus.records import Collector
from tok_train.corpus.spans import LINE, Stretch, next_border, walk
from tok_train.corpus.windows import Span, Window
from tok_train.recipe.source import Source

_BLANK = " \t\r\n\ufeff"
# After this many lines of one span that the kernel left, `json` reads the rest: it is quicker.
_MOST_HANDOVERS = 64
_ENDING = np.frombuffer(b"\n" + bytes(json_kernel.PADDING), np.uint8)


class JsonLinesReader:
    def __init__(self, window: Window, source: Source, name: str, encoding: str) -> None:
        self._window = window
        self._source = source
        self._encoding = encoding
        self._fields = choose_fields(self._first_records(), source.field, name)
        self._keys = json_kernel.lay_out(self._fields)

    def parts(self, stretch: Stretch) -> Iterator[Part]:
        return walk(self._window, LINE, stretch, self._part, self._long_line)

    def _first_records(self) -> Iterator[Any]:
        start = 0
        while start < documents.BATCH_BYTES:
            end = next_border(self._window, LINE, start, start + damage.MOST_RECORD_BYTES)
            if end is None or end <= start:
                return
            if line := self._window.look(start, end).decode(errors="replace").strip(_BLANK):
                yield parse(line)
            start = end

    def _part(self, span: Span) -> Part:
        return Part(partial(self._read, span), span.size, span.progress)

    def _long_line(self, start: int) -> Generator[Part, None, int]:
        window = self._window
        end = next_border(window, LINE, start, start + damage.MOST_RECORD_BYTES)
        if end is not None:
            yield self._part(window.take(start, end))
            return end
        place = window.take(start, start).place(0, 0)
        yield damage.loss(self._source.on_error, place, damage.too_large(), "Split it")
        while end is None:
            stop = start + documents.BATCH_BYTES
            end = next_border(window, LINE, start, stop)
            window.take(start, end or stop)
            start = stop
        return end

    def _read(self, span: Span) -> Documents:
        array = np.concatenate((span.load(), _ENDING))
        size, data = len(array) - json_kernel.PADDING, cache(array.tobytes)
        collector = Collector(self._source, lambda at: span.place(data().count(b"\n", 0, at), at))
        collector.fields = self._fields
        found: list[Documents] = []
        at = 0
        for _ in range(_MOST_HANDOVERS if utf8.is_utf8(array) else 0):
            text = np.empty((len(array) - at) * len(self._fields), np.uint8)
            # A line has at least six bytes for each field.
            ends = np.empty((size - at) // 6 + len(self._fields), np.int64)
            at, count = json_kernel.extract(array, at, self._keys, text, ends)
            if count:
                text, ends = text[: ends[count - 1]], ends[:count].copy()
                found.append(Documents(text if at == size else text.copy(), ends).cut())
            if at == size:
                return joined(found)
            end = data().index(b"\n", at) + 1
            self._add_lines(collector, data()[at:end], at)
            found.append(collector.finish())
            at = end
        self._add_lines(collector, data()[at:size], at)
        return joined([*found, collector.finish()])

    def _add_lines(self, collector: Collector, lines: bytes, at: int) -> None:
        for line in io.BytesIO(lines):
            try:
                text, collector.encoding = line.decode(), ""
            except UnicodeDecodeError:
                text, collector.encoding = line.decode(errors="surrogateescape"), self._encoding
            if text := text.strip(_BLANK):
                collector.add_record(parse(text), at)
            at += len(line)
