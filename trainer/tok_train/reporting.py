"""Warnings, notes and progress on stderr, and text made safe for a terminal."""

import sys
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

_INVISIBLE = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"}
_JOINERS = "\u200c\u200d"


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
    return repr(text if len(text) <= longest else text[:longest] + "…")


def some_of(texts: Iterable[str], most: int = 5) -> str:
    """The first few texts, quoted, and how many more there are."""
    texts = list(texts)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(quoted(text) for text in texts[:most]) + rest


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.0f} {unit}" if unit == "B" or count >= 100 else f"{count:.1f} {unit}"


def display_width(text: str) -> int:
    return sum(
        0
        if unicodedata.category(character) in ("Mn", "Me", "Cf")
        else 1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
    )


def table(rows: Sequence[Sequence[str]], align: str = "") -> str:
    """Rows in columns. `align` has an `r` at the place of each right-aligned column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - display_width(cell))
        return gap + cell if align[column : column + 1] == "r" else cell + gap

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells)


class Reporter:
    """Says each thing once, from any thread. `quiet` silences notes and bars, never warnings."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.warnings: list[str] = []
        self._said: set[str] = set()
        self._lock = threading.Lock()
        self._write: Callable[..., None] = print

    def warn(self, message: str) -> None:
        if self._say(f"warning: {message}"):
            self.warnings.append(message)

    def note(self, message: str) -> None:
        if not self.quiet:
            self._say(f"note: {message}")

    def _say(self, line: str) -> bool:
        with self._lock:
            if line in self._said:
                return False
            self._said.add(line)
            self._write(printable(line, keep="\n"), file=sys.stderr)
            return True

    @contextmanager
    def progress(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances a bar, which shows only on a terminal."""
        if self.quiet or not sys.stderr.isatty():
            yield lambda amount: None
            return
        from tqdm import tqdm

        self._write = tqdm.write
        with tqdm(desc=printable(label), total=total, unit=unit, unit_scale=True) as bar:

            def advance(amount: int) -> None:
                with self._lock:
                    bar.update(amount)

            yield advance
