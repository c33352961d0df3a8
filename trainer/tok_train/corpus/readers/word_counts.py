"""Lines of a text, a tab and a count. The text counts as if it were there that often."""

import io
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.containers.content import Content
from tok_train.corpus.damage import ENCODING_FIX, DamageLog, undecodable
from tok_train.corpus.detection.file_formats import HEAD_BYTES
from tok_train.corpus.parsing.walking import walk_records
from tok_train.corpus.parsing.windows import Place
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.text import quoted

# With no more digits, a count fits in 64 bits.
_COUNT = re.compile(rb" *[0-9]{1,18}\s*")


def read(content: Content) -> Iterator[Chunk]:
    head = content.stream.peek(HEAD_BYTES)
    if b"\r" in head[:-1] and b"\n" not in head:
        content = content.with_lf_for_cr()
    parse = partial(_parse, content.source.on_error, content.encoding)
    with content.window() as window:
        yield from walk_records(
            window, content.stretch, parse, content.source.on_error, content.context.memory
        )


def _parse(on_error: str, encoding: str, data: Bytes, place: Place) -> Batch:
    log, end = DamageLog(on_error), 0
    texts: list[bytes] = []
    counts: list[int] = []

    def where() -> str:
        return place(number, end - len(line)) if log.wants_place else ""

    for number, line in enumerate(io.BytesIO(data.data)):  # noqa: B007  (`where` uses it)
        end += len(line)
        text, tab, count = line.rpartition(b"\t")
        if not tab or not _COUNT.fullmatch(count):
            if line.strip():
                log.bad_record(where(), _bad_count(count if tab else None))
            continue
        try:
            text.decode()
        except UnicodeDecodeError as error:
            if not log.bad_character(where(), undecodable(error, encoding), ENCODING_FIX):
                continue
            text = text.decode(errors="replace").encode()
        if times := int(count):
            texts.append(text)
            counts.append(times)
    found = Batch.of(texts)
    found.counts = np.array(counts, np.int64)
    return log.move_to(found.cut())


def _bad_count(count: bytes | None) -> str:
    if count is None:
        return "the line has no tab before its count"
    shown = quoted(count.strip().decode(errors="replace"))
    return f"the count {shown} is not a whole number of up to 18 plain digits"
