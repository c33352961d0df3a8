"""Lines of a text, a tab or another `delimiter`, and a count: how often the text occurs."""

import io
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk, ReadStats
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import DamageLog
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.walking import walk_records
from tok_train.corpus.parsing.windows import Place, open_window
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.text import quoted

# Spreadsheets also write "50", 50.0 and 5.0E+01. 1.000 is left out: it may be a thousand.
_COUNT = re.compile(rb' *("?)([0-9]{1,18}(?:\.00?)?|[0-9](?:\.[0-9]{1,17})?[eE]\+?[01]?[0-9])\1')
_QUOTED = re.compile(rb'".*"')


def read(content: Content) -> Iterator[Chunk]:
    blocks = content.stream.blocks_keeping_crlf()
    content = content.through(Stream(re.sub(rb"\r\n?", b"\n", block) for block in blocks))
    delimiter = (content.source.delimiter or "\t").encode()
    lines = [line for line in content.head().split(b"\n")[:-1] if line.strip()]
    texts = [_cells(line, delimiter)[0] for line in lines]
    is_quoted = len(texts) > 1 and all(map(_QUOTED.fullmatch, texts))
    # With a space as the delimiter, only a rank can be told from a text of several words.
    more = rb" *[0-9]+ " if delimiter == b" " else rb".+" + re.escape(delimiter)
    if len(texts) > 1 and all(re.match(more, text) for text in texts):
        raise TokTrainError(
            f"{content.name}: its lines, such as {quoted(lines[0].decode(errors='replace'))}, have "
            "more than two columns. Keep only the word and its count."
        )
    if any(texts) and not any(b" " in text or "▁".encode() in text for text in texts):
        warning = (
            f"{content.name}: no word in the list starts with a space, as most words of running "
            "text do. The tokenizer will learn no token with a space, and spend a token on each. "
            "If the words come from running text, put a space before each."
        )
        yield Batch(noted=ReadStats(warnings=[warning])).as_chunk()
    with open_window(content) as window:
        yield from walk_records(window, partial(_parse, content, delimiter, is_quoted))


def _cells(line: bytes, delimiter: bytes) -> tuple[bytes, bytes, bytes]:
    """The text, the delimiter if there is one, and the count. Empty cells may follow."""
    return line.rstrip(delimiter + b" \t\n").rpartition(delimiter)


def _count(cell: bytes) -> int | None:
    """A whole number that fits in 64 bits, or None."""
    if not (match := _COUNT.fullmatch(cell)):
        return None
    number = int(cell) if cell.isdigit() else Decimal(match[2].decode())
    return int(number) if number % 1 == 0 and number < 10**18 else None


def _parse(content: Content, delimiter: bytes, is_quoted: bool, data: Bytes, place: Place) -> Batch:
    log, end = DamageLog(content.source.on_error, place, content.kind.encoding), 0
    texts: list[bytes] = []
    counts: list[int] = []
    for line in io.BytesIO(data.data):
        start, end = end, end + len(line)
        text, cut, count = _cells(line, delimiter)
        if not cut or (times := _count(count)) is None:
            if text or count:
                log.bad_record(start, _bad_count(count) if cut else _no_count(delimiter))
            continue
        if is_quoted and _QUOTED.fullmatch(text):
            text = text[1:-1].replace(b'""', b'"')
        if (valid := log.as_utf8(text, start)) is not None and times:
            texts.append(valid)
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
