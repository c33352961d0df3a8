"""CSV, TSV, and any other table with a delimiter.

The file is divided into blocks of whole rows. pyarrow reads a block of regular rows. It lets stray
quotes pass and cannot name a line, so Python's `csv` reads any block that has an oddity or damage.
"""

import csv
import re
from collections.abc import Iterator
from functools import partial

from tok_train.corpus import batch, damage
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.damage import Damage
from tok_train.corpus.detection.fields import names
from tok_train.corpus.detection.table_layout import HEAD_BYTES, TableLayout, table_layout
from tok_train.corpus.parsing.content import Content
from tok_train.corpus.parsing.records import Broken, Collector
from tok_train.corpus.parsing.windows import Place, Window, open_window
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.errors import TokTrainError

_STRAY_QUOTE = Broken(
    "a quoted field is not closed, or has a lone quote inside "
    "(`quoting: false` reads quotes as text)"
)


def read(content: Content) -> Iterator[Chunk]:
    head = content.stream.peek(HEAD_BYTES)
    if not head.strip():
        content.stream.read()
        return
    csv.field_size_limit(max(csv.field_size_limit(), damage.MOST_RECORD_BYTES))
    layout = table_layout(head, content.name, content.source, content.kind.format)
    table, lines = _Table(content, layout), head.splitlines(keepends=True)
    with open_window(content, ord("\r" if lines[0].endswith(b"\r") else "\n")) as window:
        start = sum(map(len, lines[: layout.lines]))
        window.take(0, window.reach(start), table.parse)  # Never called: the header is dropped.
        while block := table.next_block(window, start):
            size, is_regular = block
            yield window.take(start, start + size, partial(table.parse, is_regular=is_regular))
            start += size


def _rows_pattern(cell: bytes) -> re.Pattern[bytes]:
    """Whole rows, in which each quote belongs to a match of `cell`."""
    # The first choice skips all the lines before a quote at once, which is much quicker.
    return re.compile(rb'(?:[^"]*[\r\n]|(?:[^"\r\n]*+(?>%b))++[^"\r\n]*+[\r\n])*+' % cell)


class _Table:
    def __init__(self, content: Content, layout: TableLayout) -> None:
        self._content, self._layout = content, layout
        self._fields = layout.text_fields(content.source.field, content.name)
        self._columns = {field[0]: layout.cells.index(field[0]) for field in self._fields}
        self._quoting = content.source.quoting
        # Many writers of TSV never quote, so there a quote may be just a character.
        self._may_be_unquoted = self._quoting is None and layout.delimiter == "\t"
        border = rb"%b\r\n" % re.escape(layout.delimiter.encode() + b" " * layout.is_spaced)
        opening, closing = rb'(?<![^%b])"' % border, rb'"(?![^%b])' % border
        inside, in_one_line = rb'(?:[^"]++|"")*+', rb'(?:[^"\r\n]++|"")*+'
        in_text = rb'(?<=[^%b])"' % border if self._quoting is not False else b'"'
        regular = opening + (in_one_line if self._may_be_unquoted else inside) + closing
        # An opening quote that no other follows is left out, since the next block may close it.
        other = opening + inside + closing + b'|"(?=%b")' % inside
        self._regular_rows, self._any_rows = (
            _rows_pattern(in_text + b"|" + cell) for cell in (regular, other)
        )

    def next_block(self, window: Window, start: int) -> tuple[int, bool] | None:
        """The size of about a batch of whole rows at `start`, and whether they are all regular."""
        wanted = batch.BATCH_BYTES
        while data := window.look(start, start + wanted):
            is_last = len(data) < wanted
            rows = data + b"\n" if is_last and not window.damage else data
            regular = _matched(self._regular_rows, rows, 0)
            if size := _matched(self._any_rows, rows, regular):
                return min(size, len(data)), size == regular
            if is_last and window.damage:
                break
            if is_last or wanted > damage.MOST_RECORD_BYTES:
                if line_end := re.search(rb"[\r\n]", rows):  # Its quote is never closed.
                    return min(line_end.end(), len(data)), False
                raise Damage(f"at offset {start:,}, {damage.too_large()}", "Split it")
            wanted = min(2 * wanted, damage.MOST_RECORD_BYTES + 1)
        return None

    def parse(self, data: Bytes, place: Place, is_regular: bool = False) -> Batch:
        layout = self._layout
        # Importing pyarrow takes longer than reading a small table does.
        if is_regular and not layout.is_spaced and len(data) > batch.BATCH_BYTES // 8:
            from tok_train.corpus.parsing.columns import table_texts

            columns = [self._columns[field[0]] for field in self._fields]
            quotes = self._quoting is not False
            if found := table_texts(data, layout.delimiter, quotes, len(layout.cells), columns):
                found.noted.fields = names(self._fields)
                return found.cut()
        return self._parse_line_by_line(data.tobytes().splitlines(keepends=True), place)

    def _parse_line_by_line(self, stored: list[bytes], place: Place) -> Batch:
        content, lines = self._content, [line.decode(errors="surrogateescape") for line in stored]

        def place_of(index: int) -> str:
            return place(sum(map(len, stored[:index])))

        collector = Collector(content.source, place_of, self._fields)
        collector.encoding, index = content.kind.encoding, 0
        while index < len(lines):
            row, used = self._row(lines, index)
            if isinstance(row, Broken):
                collector.add_record(row, index)
            elif row:
                collector.add_record({name: row[n] for name, n in self._columns.items()}, index)
            if used > 1 and self._are_rows(lines[index : index + used]):
                raise TokTrainError(
                    f"{place_of(index)}: quotes enclose {used:,} lines, but each could be a row of "
                    "its own. Set `quoting: false` on the source if so, and `quoting: true` if not."
                )
            index += used
        return collector.finish()

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether each of the lines would be a row, if quotes were just characters."""
        rows = (line.split("\t") for line in lines if line.strip())
        return self._may_be_unquoted and all(map(self._layout.fits, rows))

    def _row(self, lines: list[str], index: int) -> tuple[list[str] | Broken, int]:
        """The row that starts at `lines[index]`, empty if it is blank; and its number of lines."""
        layout, line, used = self._layout, lines[index].rstrip("\r\n"), 1
        is_one_column, spaced = len(layout.cells) == 1, layout.is_spaced
        row = plain = [line] if is_one_column else line.split(layout.delimiter)
        has_quote = line.startswith('"') or (not is_one_column and layout.delimiter + '"' in line)
        if self._quoting is False:
            row = [cell.lstrip(" ") for cell in plain] if spaced else plain
        elif spaced or has_quote:
            rest = map(lines.__getitem__, range(index, len(lines)))
            rows = csv.reader(
                rest, delimiter=layout.delimiter, skipinitialspace=spaced, strict=True
            )
            may_be_plain = self._may_be_unquoted and layout.fits(plain)
            try:
                quoted = next(rows)
            except csv.Error:
                return plain if may_be_plain else _STRAY_QUOTE, 1
            if may_be_plain and not layout.fits(quoted):
                return plain, 1
            row, used = quoted, rows.line_num
        if not any(map(str.strip, row)):
            return [], used
        if not layout.fits(row):
            columns = f"{len(row)} column{'s' * (len(row) > 1)}"
            other = "the header has" if layout.lines else "most rows have"
            return Broken(f"the row has {columns}, but {other} {layout.width}"), used
        return row, used


def _matched(rows: re.Pattern[bytes], data: bytes, start: int) -> int:
    return match.end() if (match := rows.match(data, start)) else start
