"""Finds a table's delimiter and its header, which may stand under a title."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from statistics import mode
from typing import NamedTuple

from tok_train.corpus.detection.fields import Field, choose_fields
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.text import quoted

DELIMITERS = ",;\t|"
# How much of a file is looked at. It is less than the csv module's limit on a field.
HEAD_BYTES = 1 << 16

_MOST_TITLE_ROWS = 20
_ROWS = 100
_NAME = re.compile(r"[^\s,;|]{0,64}(?: [^\s,;|]{1,32}){0,3}(?<![.!?。])")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:/ -]*(?:[eE][-+]?\d+)?%?")


class TableLayout(NamedTuple):
    """A delimiter and a header row, and how well the rows below agree with them."""

    delimiter: str
    # The number of lines up to and including the header.
    lines: int
    # The header's cells, with the empty ones at the end.
    cells: list[str]
    # Whether the header has one of the wanted column names.
    is_named: bool
    # Of the first rows under the header, those that have its width; and their share.
    rows: list[list[str]]
    fit: float
    # Whether a space follows each delimiter, as in a table typed by hand.
    is_spaced: bool = False

    @property
    def width(self) -> int:
        return _width(self.cells)

    def fits(self, row: list[str]) -> bool:
        return len(row) == len(self.cells) or _fits(row, self.width)

    def text_fields(self, named: list[str] | None, name: str) -> list[Field]:
        """The columns that `named` lists, or the default one. `name` is the file's."""
        columns = self.cells[: self.width]
        example = {
            column: _example([row[index].strip() for row in self.rows])
            for index, column in enumerate(columns)
        }
        fields = choose_fields([example], named, name)
        if ("*",) in fields and "*" not in columns:
            fields = [(column,) for column in columns]
        for field in fields:
            if columns.count(field[0]) > 1:
                raise TokTrainError(f"{name} has two columns named {quoted(field[0])}. Rename one.")
        return fields


def table_layout(head: bytes, name: str, source: Source, format_name: str) -> TableLayout:
    """The layout of a CSV or TSV file, from its first bytes and the source's keys."""
    text, quotes = head.decode(errors="replace"), source.quoting is not False
    delimiters = source.delimiter or "\t" * (format_name == "tsv") + DELIMITERS
    if not source.header:
        return _numbered_layout(text, delimiters, quotes)
    layout = find_layout(text, source.field or ["text"], delimiters, quotes)
    if layout is None or (not layout.is_named and layout.fit < 0.5):
        raise TokTrainError(
            f"{name} has no header row that names its columns; it starts with "
            f"{quoted((text.strip() or text).splitlines()[0])}. Set `header: false` on the "
            "source, or `delimiter:`, or read the file as prose with `format: text`."
        )
    return layout


def _example(cells: list[str]) -> str | int | None:
    """A column's value for `choose_fields`: text, unless it has only numbers, dates and blanks."""
    texts = "\n".join(cell for cell in cells if cell and not _NUMBER.fullmatch(cell))
    return texts or (0 if any(cells) else None)


def _fits(row: list[str], width: int) -> bool:
    return len(row) == width or (len(row) > width and not any(map(str.strip, row[width:])))


def find_layout(
    head: str, wanted: list[str], delimiters: str, quotes: bool = True
) -> TableLayout | None:
    """The likeliest header. Of equally likely delimiters, the first wins."""
    names = {name.casefold() for name in wanted}
    best = max(
        (
            header
            for delimiter in delimiters
            for header in _candidates(head, names, delimiter, quotes)
        ),
        key=lambda header: (
            header.is_named,
            header.fit >= 0.5,
            header.width,
            len(header.cells) > 1,
        ),
        default=None,
    )
    if best and len(best.cells) > 1:
        line = next(islice(io.StringIO(head, newline=""), best.lines - 1, None))
        return best._replace(is_spaced=line.count(best.delimiter + " ") == len(best.cells) - 1)
    return best


def _numbered_layout(head: str, delimiters: str, quotes: bool) -> TableLayout:
    """For a table without a header: the delimiter that gives most rows the same width."""

    def layout(delimiter: str) -> TableLayout:
        rows = [row for _, row in islice(_rows(head, delimiter, quotes), _ROWS)]
        width = mode(map(len, rows or [[""]]))
        fitting = [row for row in rows if len(row) == width]
        cells = [str(column) for column in range(width)]
        firsts = (line.partition(delimiter) for line in head.splitlines()[:_ROWS])
        is_spaced = width > 1 and all(rest[:1] == " " for _, found, rest in firsts if found)
        fit = len(fitting) / max(len(rows), 1)
        return TableLayout(delimiter, 0, cells, True, fitting, fit, is_spaced)

    return max(map(layout, delimiters), key=lambda found: (found.width > 1, found.fit))


def _candidates(head: str, names: set[str], delimiter: str, quotes: bool) -> Iterator[TableLayout]:
    rows = list(islice(_rows(head, delimiter, quotes), _ROWS))
    # The widths of the rows so far, of those without an empty cell, and of the likely headers.
    widths: set[int] = set()
    full_widths: set[int] = set()
    header_widths: set[int] = set()
    for index, (lines, row) in enumerate(rows[:_MOST_TITLE_ROWS]):
        cells, width = [cell.strip() for cell in row], _width(row)
        # `field: 0` also matches the first row of a table that has no header, only row numbers.
        has_prose = not all(_NAME.fullmatch(cell) for cell in cells)
        is_named = any(
            cell.casefold() in names and not (cell in ("0", "1") and has_prose) for cell in cells
        )
        has_numbers = any(_NUMBER.fullmatch(cell) for cell in cells)
        looks_like_names = not has_numbers and not has_prose
        has_spaces = any(" " in cell for cell in cells)
        if is_named:
            # A row under a full row of the same width belongs to that row's table.
            is_data = width in full_widths and not (
                looks_like_names and _is_under_title(head, rows, index, names)
            )
            is_header = width not in header_widths and not is_data and not (has_numbers and index)
        elif width == 1:
            is_header = looks_like_names and not has_spaces and not index
        else:
            is_header = looks_like_names and width not in widths
        if is_header:
            below = [row for _, row in rows[index + 1 :]]
            fitting = [row for row in below if _fits(row, width) or len(row) == len(cells)]
            fit = len(fitting) / len(below) if below else 1
            yield TableLayout(delimiter, lines, cells, is_named, fitting, fit)
            if is_named or (width > 1 and not has_spaces):
                header_widths.add(width)
        widths.add(width)
        if width > 1 and all(cells[:width]):
            full_widths.add(width)


def _is_under_title(
    head: str, rows: list[tuple[int, list[str]]], index: int, names: set[str]
) -> bool:
    """True if an empty line sets a title off above the row, and the row's name is no label."""
    lines = io.StringIO(head, newline="").readlines()
    has_gap = [end < len(lines) and not lines[end].strip(DELIMITERS + " \r\n") for end, _ in rows]
    named = sum(any(cell.strip().casefold() in names for cell in row) for _, row in rows)
    return any(has_gap[:index]) and not has_gap[index] and named == 1


def _rows(head: str, delimiter: str, quotes: bool) -> Iterator[tuple[int, list[str]]]:
    lines, quote = io.StringIO(head, newline=""), '"' if quotes else None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar=quote)
    for row in reader:
        if any(map(str.strip, row)):
            yield reader.line_num, row


def _width(row: list[str]) -> int:
    return max(index for index, cell in enumerate(row, 1) if cell.strip())
