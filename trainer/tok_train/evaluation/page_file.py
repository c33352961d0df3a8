"""The file that `--html` names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tok_train.runtime.errors import RecipeError, TokTrainError


class PageFile:
    """Where the page goes. It is checked before the work, and replaced in one step after it."""

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().resolve()
        self._draft = self._path.parent / f".tok-train-{os.getpid()}.html"
        with self._writing():
            if self._path.exists() and not self._path.is_file():
                raise RecipeError(f"--html {path} is not a file. Give a name such as report.html.")
            # A slip such as `--html *.txt` must not overwrite one of the user's files.
            if self._path.is_file() and not _is_replaceable(self._path):
                raise RecipeError(
                    f"--html {path} exists and is not a tok-train report. "
                    "Give another name, or remove it."
                )
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._draft.touch()

    def write(self, page: str) -> None:
        with self._writing():
            self._draft.write_bytes(page.encode())
            self._draft.replace(self._path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TokTrainError(
                f"{self._path} cannot be written: {error.strerror}. Give --html another file."
            ) from None
        finally:
            with suppress(OSError):
                self._draft.unlink()


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(300)
    return not start or b'<meta name="generator" content="tok-train">' in start
