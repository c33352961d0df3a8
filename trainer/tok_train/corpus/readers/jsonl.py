"""JSON Lines: the kernel reads the ordinary lines, and `json` all the others.

Other JSON, which is an array or records spread over several lines, is rewritten as JSON Lines while
it is read.
"""

import io
import json
import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate
from typing import Any

import numpy as np

from tok_train.corpus import batch, damage
from tok_train.corpus.batch import Batch, Chunk, ReadStats, joined
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import Damage
from tok_train.corpus.detection.fields import Field, choose_fields, names
from tok_train.corpus.parsing import json_kernel, utf8
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.records import Broken, Collector
from tok_train.corpus.parsing.walking import LINE, next_border, walk_records
from tok_train.corpus.parsing.windows import Place, Window, open_window
from tok_train.runtime.arrays import Bytes

_BLANK = " \t\r\n\ufeff"
# After this many lines of one chunk that the kernel left, `json` reads the rest: it is quicker.
_MOST_HANDOVERS = 64
_ENDING = np.frombuffer(b"\n" + bytes(json_kernel.PADDING), np.uint8)
# No number is ever used, and `int` would refuse a very long one.
_DECODER = json.JSONDecoder(parse_int=float)
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')


def read(content: Content) -> Iterator[Chunk]:
    line_end = ord("\n")
    if content.kind.format == "json":
        content = content.through(Stream(_one_record_a_line(content.stream)))
        line_end = json_kernel.OLD_LINE_END
    with open_window(content, line_end) as window:
        fields = choose_fields(_first_records(window), content.source.field, content.name)
        yield from walk_records(window, partial(_parse, content, fields))


def _one_record_a_line(stream: Stream) -> Iterator[bytes]:
    state = np.zeros(json_kernel.STATE_SIZE, np.int64)
    for block in stream.blocks_keeping_crlf():
        data = np.frombuffer(bytearray().join((block, bytes(json_kernel.PADDING))), np.uint8)
        lines = np.empty(2 * len(data), np.uint8)
        yield lines[: json_kernel.as_lines(data, state, lines)].tobytes()
    depth, record_line = state[:2]
    if depth:
        raise Damage(f"the JSON is cut short, or never closed, from line {record_line + 1} on")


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


def _first_records(window: Window) -> Iterator[Any]:
    start = 0
    while start < batch.BATCH_BYTES:
        end = next_border(window, LINE, start, start + damage.MOST_RECORD_BYTES)
        if end is None or end <= start:
            return
        if line := window.look(start, end).decode(errors="replace").strip(_BLANK):
            yield _record(line)
        start = end


def _parse(content: Content, fields: list[Field], lines: Bytes, place: Place) -> Batch:
    array = np.concatenate((lines, _ENDING))
    size, data = len(array) - json_kernel.PADDING, cache(array.tobytes)
    collector, keys = Collector(content.source, place, fields), json_kernel.lay_out(fields)
    found: list[Batch] = []
    at = 0
    for _ in range(_MOST_HANDOVERS if utf8.is_utf8(array) else 0):
        text = np.empty((len(array) - at) * len(fields), np.uint8)
        # A line has at least six bytes for each field.
        ends = np.empty((size - at) // 6 + len(fields), np.int64)
        at, count = json_kernel.extract(array, at, keys, text, ends)
        if count:
            text, ends = text[: ends[count - 1]], ends[:count].copy()
            text = text if at == size else text.copy()
            found.append(Batch(text, ends, noted=ReadStats(fields=names(fields))).cut())
        if at == size:
            return joined(found)
        end = data().index(b"\n", at) + 1
        _add_lines(collector, data()[at:end], at, content.kind.encoding)
        found.append(collector.finish())
        at = end
    _add_lines(collector, data()[at:size], at, content.kind.encoding)
    return joined([*found, collector.finish()])


def _add_lines(collector: Collector, lines: bytes, at: int, encoding: str) -> None:
    for line in io.BytesIO(lines):
        try:
            text, collector.encoding = line.decode(), ""
        except UnicodeDecodeError:
            text, collector.encoding = line.decode(errors="surrogateescape"), encoding
        if text := text.strip(_BLANK):
            collector.add_record(_record(text), at)
        at += len(line)
