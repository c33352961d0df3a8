"""Lines of a text, a tab or another `delimiter`, and a count: how often the text occurs."""

import io
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk, warning_chunk
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import DamageLog
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.walking import walk_records
from tok_train.corpus.parsing.windows import Place
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.text import quoted

# With no more digits, a count fits in 64 bits.
_COUNT = re.compile(rb" *[0-9]{1,18}\s*")


def read(content: Content) -> Iterator[Chunk]:
    blocks = content.stream.blocks_keeping_crlf()
    content = content.through(Stream(re.sub(rb"\r\n?", b"\n", block) for block in blocks))
    delimiter = (content.source.delimiter or "\t").encode()
    if _lacks_spaces(content.head(), delimiter):
        yield warning_chunk(
            f"{content.name}: no word in the list starts with a space, as most words of running "
            "text do. The tokenizer will learn no token with a space, and spend a token on each. "
            "If the words come from running text, put a space before each."
        )
    parse = partial(_parse, content.source.on_error, content.kind.encoding, delimiter)
    with content.window() as window:
        yield from walk_records(
            window, content.span, parse, content.source.on_error, content.context.memory
        )


def _lacks_spaces(head: bytes, delimiter: bytes) -> bool:
    """Whether the first texts are all bare words, without a space or Metaspace's sign for one."""
    texts = [line.rstrip().rpartition(delimiter)[0] for line in head.splitlines()]
    return any(texts) and not any(b" " in text or "▁".encode() in text for text in texts)


def _parse(on_error: str, encoding: str, delimiter: bytes, data: Bytes, place: Place) -> Batch:
    log, end = DamageLog(on_error), 0
    texts: list[bytes] = []
    counts: list[int] = []

    def where() -> str:
        return place(end - len(line)) if log.wants_place else ""

    for line in io.BytesIO(data.data):
        end += len(line)
        text, cut, count = (line.rstrip() if delimiter == b" " else line).rpartition(delimiter)
        if not cut or not _COUNT.fullmatch(count):
            if line.strip():
                log.bad_record(where(), _bad_count(count) if cut else _no_count(delimiter))
            continue
        try:
            text.decode()
        except UnicodeDecodeError as error:
            if (repaired := log.bad_bytes(where(), error, encoding)) is None:
                continue
            text = repaired
        if times := int(count):
            texts.append(text)
            counts.append(times)
    found = Batch.of(texts)
    found.counts = np.array(counts, np.int64)
    return log.move_to(found.cut())


def _no_count(delimiter: bytes) -> str:
    if delimiter != b"\t":
        return f"the line has no {quoted(delimiter.decode())} before its count"
    return "the line has no tab before its count (for a space there, set `delimiter: ' '`)"


def _bad_count(count: bytes) -> str:
    shown = quoted(count.strip().decode(errors="replace"))
    return f"the count {shown} is not a whole number of up to 18 plain digits"
