"""JSON that is not one record a line: an array, or records spread over several lines.

It is rewritten as JSON Lines while it is read.
"""

from collections.abc import Iterator

import numpy as np

from tok_train.corpus.batch import Chunk
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import Damage
from tok_train.corpus.parsing import json_kernel
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.readers import jsonl


def read(content: Content) -> Iterator[Chunk]:
    lines = content.through(Stream(_one_record_a_line(content.stream)))
    return jsonl.read(lines, json_kernel.OLD_LINE_END)


def _one_record_a_line(stream: Stream) -> Iterator[bytes]:
    state = np.zeros(json_kernel.STATE_SIZE, np.int64)
    for block in stream.blocks_keeping_crlf():
        data = np.frombuffer(bytearray().join((block, bytes(json_kernel.PADDING))), np.uint8)
        lines = np.empty(2 * len(data), np.uint8)
        yield lines[: json_kernel.as_lines(data, state, lines)].tobytes()
    depth, record_line = state[:2]
    if depth:
        raise Damage(f"the JSON is cut short, or never closed, from line {record_line + 1} on")
