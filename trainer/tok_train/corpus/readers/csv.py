"""CSV, and any other table with a delimiter."""

import codecs
import csv
import io
from collections import deque
from collections.abc import Iterator

from tok_train.corpus import damage
from tok_train.corpus.batch import Chunk
from tok_train.corpus.content import Content
from tok_train.corpus.damage import Damage
from tok_train.corpus.parsing.fields import Field, choose_fields
from tok_train.corpus.parsing.records import Broken, Record, record_chunks
from tok_train.corpus.parsing.table_layout import (
    DELIMITERS,
    HEAD_BYTES,
    NUMBER,
    TableLayout,
    find_layout,
    fits,
)
from tok_train.corpus.streams import Stream
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.text import quoted


def read(content: Content, usual_delimiter: str = ",") -> Iterator[Chunk]:
    stream, source, name = content.stream, content.source, content.name
    head = stream.peek(HEAD_BYTES).decode(errors="replace")
    if not head.strip():
        stream.read()
        return
    delimiters = source.delimiter or usual_delimiter + DELIMITERS
    layout = find_layout(head, source.field or ["text"], delimiters)
    if layout is None or (not layout.is_named and layout.fit < 0.5):
        raise TokTrainError(
            f"{name} has no header row that names its columns; it starts with "
            f"{quoted(head.strip().splitlines()[0])}. Add one, or set `delimiter:`, or read the "
            "file as prose with `format: text`."
        )
    if csv.field_size_limit() < damage.MOST_RECORD_BYTES:
        csv.field_size_limit(damage.MOST_RECORD_BYTES)
    fields = _fields(layout, source, name)
    yield from record_chunks(_Rows(stream, layout, fields, content.encoding), source, name, fields)


def _fields(layout: TableLayout, source: Source, name: str) -> list[Field]:
    """A column counts as text unless its first rows hold only numbers, dates and blanks."""
    columns = layout.cells[: layout.width]
    example = {
        column: "text" if any(_is_text(row[index]) for row in layout.rows) else None
        for index, column in enumerate(columns)
    }
    fields = choose_fields([example], source.field, name)
    for field in fields:
        if columns.count(field[0]) > 1:
            raise TokTrainError(f"{name} has two columns named {quoted(field[0])}. Rename one.")
    return fields


def _is_text(cell: str) -> bool:
    return bool(cell.strip()) and not NUMBER.fullmatch(cell.strip())


class _Rows:
    def __init__(
        self, stream: Stream, layout: TableLayout, fields: list[Field], encoding: str
    ) -> None:
        self._layout = layout
        self._width = layout.width
        self._columns = {field[0]: layout.cells.index(field[0]) for field in fields}
        self._encoding = encoding
        self._lines = _lines(stream)
        # Lines that a stray quote swallowed, to be read again.
        self._again: deque[str] = deque()

    def __iter__(self) -> Iterator[Record]:
        number = 1
        while line := self._next_line():
            lines = [line]
            if number > self._layout.lines:
                row = self._row(lines)
                if isinstance(row, Broken):
                    yield Record(row, number)
                elif row:
                    values = {name: row[index] for name, index in self._columns.items()}
                    yield Record(values, number, self._encoding)
            number += len(lines)

    def _next_line(self) -> str:
        return self._again.popleft() if self._again else next(self._lines, "")

    def _row(self, lines: list[str]) -> list[str] | Broken:
        """The row that starts with `lines[0]`; empty if it is blank. Adds its other lines."""
        line, delimiter = lines[0].rstrip("\r\n"), self._layout.delimiter
        is_one_column = len(self._layout.cells) == 1
        row = plain = [line] if is_one_column else line.split(delimiter)
        spaced = self._layout.is_spaced
        if spaced or line.startswith('"') or (not is_one_column and delimiter + '"' in line):
            rest = self._continued(lines)
            try:
                row = next(
                    csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
                )
            except csv.Error as error:
                self._unread(lines)
                # Many writers of TSV never quote, so there a quote is just a character.
                if delimiter == "\t" and self._fits(plain):
                    return plain
                if "limit" in str(error):
                    return Broken(damage.too_large())
                return Broken("a quoted field is not closed, or has a lone quote inside")
            if delimiter == "\t" and not self._fits(row) and self._fits(plain):
                self._unread(lines)
                return plain
        if not any(map(str.strip, row)):
            return []
        if not self._fits(row):
            columns = f"{len(row)} column{'s' * (len(row) > 1)}"
            return Broken(f"the row has {columns}, but the header has {self._width}")
        return row

    def _fits(self, row: list[str]) -> bool:
        return fits(row, self._width) or len(row) == len(self._layout.cells)

    def _continued(self, lines: list[str]) -> Iterator[str]:
        yield lines[0]
        while line := self._next_line():
            lines.append(line)
            yield line

    def _unread(self, lines: list[str]) -> None:
        self._again.extendleft(reversed(lines[1:]))
        del lines[1:]


def _lines(stream: Stream) -> Iterator[str]:
    """Lines with their ends, which may be LF, CRLF or CR."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    unfinished: list[str] = []
    size = number = 0
    for block in stream.blocks():
        if block.endswith(b"\r") and stream.peek(1) == b"\n":
            block += stream.read(1)
        for line in io.StringIO(decoder.decode(block), newline=""):
            if line[-1] not in "\r\n":
                unfinished.append(line)
                size += len(block)
                continue
            yield "".join([*unfinished, line]) if unfinished else line
            unfinished, size, number = [], 0, number + 1
        if size > damage.MOST_RECORD_BYTES + len(block):
            raise Damage(f"at line {number + 1}, {damage.too_large()}", "Split it")
    yield "".join(unfinished) + decoder.decode(b"", final=True)
