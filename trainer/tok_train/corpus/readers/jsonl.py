"""JSON Lines: the kernel reads the ordinary lines, and `json` all the others."""

import io
import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from tok_train.corpus import batch, damage
from tok_train.corpus.batch import Batch, Chunk, ReadStats, joined
from tok_train.corpus.detection.fields import choose_fields, names
from tok_train.corpus.parsing import json_kernel, utf8
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.records import Broken, Collector
from tok_train.corpus.parsing.walking import LINE, next_border, walk_records
from tok_train.corpus.parsing.windows import Place, Window
from tok_train.runtime.arrays import Bytes

_BLANK = " \t\r\n\ufeff"
# After this many lines of one chunk that the kernel left, `json` reads the rest: it is quicker.
_MOST_HANDOVERS = 64
_ENDING = np.frombuffer(b"\n" + bytes(json_kernel.PADDING), np.uint8)
# No number is ever used, and `int` would refuse a very long one.
_DECODER = json.JSONDecoder(parse_int=float)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def read(content: Content, line_end: int = ord("\n")) -> Iterator[Chunk]:
    """`line_end` is the byte by which errors count lines."""
    with content.window(line_end) as window:
        on_error, memory = content.source.on_error, content.context.memory
        yield from walk_records(
            window, content.span, _Lines(window, content).parse, on_error, memory
        )


def _record(line: str) -> Any:
    """The line's value, or Broken."""
    if line.count("[") + line.count("{") > damage.MOST_NESTING:
        steps = (
            (mark[0] in "[{") - (mark[0] in "]}") for mark in _STRING_OR_BRACKET.finditer(line)
        )
        if max(accumulate(steps)) > damage.MOST_NESTING:
            return Broken(
                f"the record is nested deeper than the limit of {damage.MOST_NESTING} levels"
            )
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return Broken(f"broken JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})")


class _Lines:
    def __init__(self, window: Window, content: Content) -> None:
        self._window = window
        self._source = content.source
        self._encoding = content.kind.encoding
        self._fields = choose_fields(self._first_records(), content.source.field, content.name)
        self._keys = json_kernel.lay_out(self._fields)

    def _first_records(self) -> Iterator[Any]:
        start = 0
        while start < batch.BATCH_BYTES:
            end = next_border(self._window, LINE, start, start + damage.MOST_RECORD_BYTES)
            if end is None or end <= start:
                return
            if line := self._window.look(start, end).decode(errors="replace").strip(_BLANK):
                yield _record(line)
            start = end

    def parse(self, lines: Bytes, place: Place) -> Batch:
        array = np.concatenate((lines, _ENDING))
        size, data = len(array) - json_kernel.PADDING, cache(array.tobytes)
        collector = Collector(self._source, place, self._fields)
        found: list[Batch] = []
        at = 0
        for _ in range(_MOST_HANDOVERS if utf8.is_utf8(array) else 0):
            text = np.empty((len(array) - at) * len(self._fields), np.uint8)
            # A line has at least six bytes for each field.
            ends = np.empty((size - at) // 6 + len(self._fields), np.int64)
            at, count = json_kernel.extract(array, at, self._keys, text, ends)
            if count:
                text, ends = text[: ends[count - 1]], ends[:count].copy()
                text = text if at == size else text.copy()
                found.append(Batch(text, ends, noted=ReadStats(fields=names(self._fields))).cut())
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
                collector.add_record(_record(text), at)
            at += len(line)
