"""Text for messages and tables, made safe for a terminal."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from html import escape
from typing import Any

from tok_train.runtime.redaction import redacted

_INVISIBLE = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"
# While `as_html` runs: the cells and alignment of each table, by its text.
_tables: ContextVar[dict[str, Any] | None] = ContextVar("tables", default=None)


def printable(text: str, keep: str = "") -> str:
    """Escape what a terminal would obey or hide; `keep` lists characters to leave alone."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in _INVISIBLE and character not in keep + _JOINERS
        else character
        for character in text
    )


def quoted(text: str, longest: int = 60) -> str:
    """A token or a value as it appears inside a message."""
    text = redacted(text)  # Before it is cut, which could leave half a secret.
    return repr(text if len(text) <= longest else text[:longest] + "…")


def some_of(texts: Iterable[str], most: int = 5) -> str:
    """The first few texts, quoted, and how many more there are."""
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(quoted(text) for text in texts[:most]) + rest


def listed(names: list[str]) -> str:
    """Names for a message, without quotes. A long list is cut short.

    >>> listed(["a", "b"]), listed([*"abcdefg"])
    ('a, b', 'a, b, c and 4 more')
    """
    return (
        ", ".join(names) if len(names) < 5 else f"{', '.join(names[:3])} and {len(names) - 3} more"
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # Its tables are slow to import.

    return wcswidth(text)


def table(rows: Sequence[Sequence[str]], align: str = "") -> str:
    """Rows in columns. `align` has an `r` at the place of each right-aligned column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - _width(cell))
        return gap + cell if align[column : column + 1] == "r" else cell + gap

    text = "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells)
    if (tables := _tables.get()) is not None:
        tables[text.strip("\n")] = cells, align
    return text


def as_html(write: Callable[[], str]) -> str:
    """The text that `write` returns, in which each `table` is a real table."""
    tables: dict[str, tuple[list[list[str]], str]] = {}
    token = _tables.set(tables)
    try:
        text = write()
    finally:
        _tables.reset(token)
    shown = sorted(filter(None, (one for one in tables if one in text)), key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, shown))})", text) if shown else [text]
    return "".join(
        _html_table(*tables[part]) if part in tables else f"<pre>{escape(part.strip())}</pre>"
        for part in parts
        if part.strip()
    )


def _html_table(rows: list[list[str]], align: str) -> str:
    def cell(column: int, text: str) -> str:
        side = "right" if align[column : column + 1] == "r" else "left"
        return f'<td style="text-align: {side}; white-space: pre">{escape(text)}</td>'

    body = "".join(f"<tr>{''.join(map(cell, range(len(row)), row))}</tr>" for row in rows)
    return f"<table>{body}</table>"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nearest(name: object, choices: Iterable[str]) -> str:
    """Advice for a name that is none of `choices`."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean `{by_lower_case[close[0]]}`?"
    listed = list(by_lower_case.values())
    return f"Choose from: {', '.join(listed[:30])}." if listed else "There is none to choose from."
