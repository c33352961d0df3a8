"""JSON that is not one record a line: an array, or records spread over several lines."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from tok_train.corpus import damage
from tok_train.corpus.batch import Chunk
from tok_train.corpus.containers.content import Content
from tok_train.corpus.containers.streams import BLOCK_BYTES
from tok_train.corpus.damage import Damage
from tok_train.corpus.parsing.records import Broken, Record, record_chunks
from tok_train.runtime.budget import MemoryClaim

# No number is ever used, and `int` would refuse a very long one.
_DECODER = json.JSONDecoder(parse_int=float)
_BLANKS = re.compile(r"[ \t\r\n\ufeff]*")
# A string ends with its line at the latest, so that a stray quote spoils only one record.
_STRUCTURE = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{},]')
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def read(content: Content) -> Iterator[Chunk]:
    with MemoryClaim(content.context.memory) as claim:
        yield from record_chunks(_Values(content, claim), content.source, content.name)


def parse(text: str) -> Any:
    """One record, or Broken."""
    if _is_too_deep(text, 0, len(text)):
        return _too_deep()
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        return Broken(f"broken JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})")


def _too_deep() -> Broken:
    return Broken(f"the record is nested deeper than the limit of {damage.MOST_NESTING} levels")


def _is_too_deep(text: str, start: int, stop: int) -> bool:
    if text.count("[", start, stop) + text.count("{", start, stop) <= damage.MOST_NESTING:
        return False
    depth = 0
    for mark in _STRUCTURE.finditer(text, start, stop):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if depth > damage.MOST_NESTING:
            return True
    return False


class _Values:
    """The items of top-level arrays, and any other top-level values."""

    def __init__(self, content: Content, claim: MemoryClaim) -> None:
        self._stream = content.stream
        self._encoding = content.encoding
        self._claim_record = partial(damage.claim_record, claim, name=content.name)
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text = ""
        self._at = 0
        self._line = 1
        self._has_invalid_bytes = False

    def __iter__(self) -> Iterator[Record]:
        while mark := self._next_mark():
            if mark == "[":
                self._advance(self._at + 1)
                yield from self._items()
            else:
                yield self._record(in_array=False)

    def _items(self) -> Iterator[Record]:
        while (mark := self._next_mark()) != "]":
            if not mark:
                raise Damage(f"the JSON array is cut short at line {self._line}")
            if mark == ",":
                self._advance(self._at + 1)
            else:
                yield self._record(in_array=True)
        self._advance(self._at + 1)

    def _record(self, in_array: bool) -> Record:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                # A number at the end of what has been read may go on.
                if end < len(self._text) or isinstance(value, dict | str) or not self._read_more():
                    value = _too_deep() if _is_too_deep(self._text, self._at, end) else value
                    break
            except (json.JSONDecodeError, RecursionError):
                end = self._end_of_broken(in_array)
                if end or not self._read_more():
                    value = parse(self._text[self._at : end or None])
                    if not end:
                        what = value.what if isinstance(value, Broken) else "broken JSON"
                        raise Damage(
                            f"the record at line {self._line} never ends: {what}"
                        ) from None
                    break
        record = Record(value, self._line, self._encoding if self._has_invalid_bytes else "")
        self._advance(end)
        return record

    def _end_of_broken(self, in_array: bool) -> int:
        """Where the value ends by its brackets alone, or 0 if that has not been read yet."""
        depth = 0
        for mark in _STRUCTURE.finditer(self._text, self._at):
            if in_array and not depth and mark[0] in ",]":
                return mark.start()
            depth = max(depth + (mark[0] in "[{") - (mark[0] in "]}"), 0)
            if not in_array and not depth and mark[0] in "]},":
                return mark.end()
        return 0

    def _next_mark(self) -> str:
        """Move to the next character that is not blank, and return it."""
        while True:
            blanks = _BLANKS.match(self._text, self._at)
            self._advance(blanks.end() if blanks else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > damage.MOST_RECORD_BYTES:
            raise Damage(f"at line {self._line}, {damage.too_large()}", "Split it")
        # Doubling keeps the time linear although a long record is parsed again after each read.
        block = self._stream.read(max(BLOCK_BYTES, min(held, damage.MOST_RECORD_BYTES - held)))
        self._claim_record(held + len(block))
        more = self._decoder.decode(block, final=not block)
        if not block and not more:
            return False
        self._has_invalid_bytes |= not more.isascii() and bool(_ESCAPED_BYTE.search(more))
        self._text, self._at = self._text[self._at :] + more, 0
        return True
