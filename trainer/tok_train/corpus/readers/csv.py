"""CSV, and any other table with a delimiter."""

import codecs
import csv
import io
from collections import deque
from collections.abc import Iterator

from tok_train.corpus import damage
from tok_train.corpus.batch import Chunk, warning_chunk
from tok_train.corpus.containers.content import Content
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.damage import Damage
from tok_train.corpus.detection.fields import Field, choose_fields
from tok_train.corpus.detection.table_layout import (
    DELIMITERS,
    HEAD_BYTES,
    NUMBER,
    TableLayout,
    find_layout,
    fits,
    numbered_layout,
)
from tok_train.corpus.parsing.records import Broken, Record, record_chunks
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
    quotes = source.quoting is not False
    if source.header:
        layout = find_layout(head, source.field or ["text"], delimiters, quotes)
    else:
        layout = numbered_layout(head, delimiters, quotes)
    if layout is None or (not layout.is_named and layout.fit < 0.5):
        raise TokTrainError(
            f"{name} has no header row that names its columns; it starts with "
            f"{quoted(head.strip().splitlines()[0])}. Set `header: false` on the source, or "
            "`delimiter:`, or read the file as prose with `format: text`."
        )
    if csv.field_size_limit() < damage.MOST_RECORD_BYTES:
        csv.field_size_limit(damage.MOST_RECORD_BYTES)
    fields = _fields(layout, source, name)
    rows = _Rows(content, layout, fields)
    for chunk in record_chunks(rows, source, name, fields):
        yield chunk
        if rows.warning:
            yield warning_chunk(rows.warning)


def _fields(layout: TableLayout, source: Source, name: str) -> list[Field]:
    columns = layout.cells[: layout.width]
    example = {
        column: _example([row[index].strip() for row in layout.rows])
        for index, column in enumerate(columns)
    }
    fields = choose_fields([example], source.field, name)
    if ("*",) in fields and "*" not in columns:
        fields = [(column,) for column in columns]
    for field in fields:
        if columns.count(field[0]) > 1:
            raise TokTrainError(f"{name} has two columns named {quoted(field[0])}. Rename one.")
    return fields


def _example(cells: list[str]) -> str | int | None:
    """A column's value for `choose_fields`: text, unless it has only numbers, dates and blanks."""
    texts = "\n".join(cell for cell in cells if cell and not NUMBER.fullmatch(cell))
    return texts or (0 if any(cells) else None)


class _Rows:
    def __init__(self, content: Content, layout: TableLayout, fields: list[Field]) -> None:
        self.warning: str | None = None
        self._name = content.name
        self._quoting = content.source.quoting
        # Many writers of TSV never quote, so there a quote may be just a character.
        self._may_be_unquoted = self._quoting is None and layout.delimiter == "\t"
        self._layout = layout
        self._width = layout.width
        self._columns = {field[0]: layout.cells.index(field[0]) for field in fields}
        self._encoding = content.encoding
        self._lines = _lines(content.stream)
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
                if len(lines) > 1 and self._may_be_unquoted and not self.warning:
                    self._warn_if_rows(lines, number)
            number += len(lines)

    def _warn_if_rows(self, lines: list[str], number: int) -> None:
        if all(self._fits(line.split("\t")) for line in lines if line.strip()):
            self.warning = (
                f"{self._name}: lines {number} to {number + len(lines) - 1} were read as one row, "
                "since quotes enclose them, but each could be a row of its own. Set "
                "`quoting: false` on the source if so, and `quoting: true` if not."
            )

    def _next_line(self) -> str:
        return self._again.popleft() if self._again else next(self._lines, "")

    def _row(self, lines: list[str]) -> list[str] | Broken:
        """The row that starts with `lines[0]`; empty if it is blank. Adds its other lines."""
        line, delimiter = lines[0].rstrip("\r\n"), self._layout.delimiter
        is_one_column = len(self._layout.cells) == 1
        row = plain = [line] if is_one_column else line.split(delimiter)
        spaced = self._layout.is_spaced
        has_quote = line.startswith('"') or (not is_one_column and delimiter + '"' in line)
        if self._quoting is False:
            row = [cell.lstrip(" ") for cell in plain] if spaced else plain
        elif spaced or has_quote:
            rest = self._continued(lines)
            try:
                row = next(
                    csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
                )
            except csv.Error as error:
                self._unread(lines)
                if self._may_be_unquoted and self._fits(plain):
                    return plain
                if "limit" in str(error):
                    return Broken(damage.too_large())
                return Broken(
                    "a quoted field is not closed, or has a lone quote inside "
                    "(`quoting: false` reads quotes as text)"
                )
            if self._may_be_unquoted and not self._fits(row) and self._fits(plain):
                self._unread(lines)
                return plain
        if not any(map(str.strip, row)):
            return []
        if not self._fits(row):
            columns = f"{len(row)} column{'s' * (len(row) > 1)}"
            other = "the header has" if self._layout.lines else "most rows have"
            return Broken(f"the row has {columns}, but {other} {self._width}")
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
    for block in stream.blocks_keeping_crlf():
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
