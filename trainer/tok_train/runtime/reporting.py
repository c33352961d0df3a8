"""Warnings, notes and progress bars on stderr."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import printable


def in_notebook() -> bool:
    return "ipykernel" in type(sys.stderr).__module__


class Reporter:
    """Prints each message once, from any thread. `quiet` silences all but warnings."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.warnings: list[str] = []
        self._said: set[str] = set()
        self._subjects: set[str] = set()
        self._lock = threading.Lock()
        self._write: Callable[..., None] = print
        self._bar: Any = None
        # The wall time of each phase, without that of the phases inside it.
        self.seconds: dict[str, float] = {}

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Add the block's time to `seconds[name]`. Only the run's main thread may call this."""
        start = time.perf_counter() - sum(self.seconds.values())
        yield
        spent = time.perf_counter() - sum(self.seconds.values()) - start
        self.seconds[name] = self.seconds.get(name, 0) + spent

    def warn(self, message: str) -> None:
        if self._say(f"warning: {message}"):
            self.warnings.append(redacted(message))

    def warn_once(self, subject: str, message: str) -> None:
        """Of several warnings about one subject, give only the first."""
        if subject not in self._subjects:
            self._subjects.add(subject)
            self.warn(message)

    def note(self, message: str) -> None:
        if not self.quiet:
            self._say(f"note: {message}")

    def show_status(self, text: str) -> None:
        """Put a few words at the end of the progress bar, if there is one."""
        if self._bar is not None:
            self._bar.set_postfix_str(text)

    def _say(self, line: str) -> bool:
        with self._lock:
            if line in self._said:
                return False
            self._said.add(line)
            self._write(printable(redacted(line), keep="\n"), file=sys.stderr)
            return True

    @contextmanager
    def progress(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        """Yield a function that advances a bar, which shows on a terminal or in a notebook."""
        if self.quiet or not (sys.stderr.isatty() or in_notebook()):
            yield lambda amount: None
            return
        from tqdm import tqdm  # Its text bar works in any notebook, with or without widgets.

        self._write = tqdm.write
        label = printable(redacted(label))
        with tqdm(desc=label, total=total, unit=unit, unit_scale=True) as bar:

            def advance(amount: int) -> None:
                with self._lock:
                    bar.update(amount)

            self._bar = bar
            yield advance
            self._bar = None


class SilentReporter(Reporter):
    """Prints nothing. It is for trying a recipe out, where warnings would confuse the user."""

    def _say(self, line: str) -> bool:
        return False
