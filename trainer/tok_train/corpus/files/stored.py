"""One file of a source, wherever it is stored."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import IO, NamedTuple

from tok_train.corpus.files.names import is_web


class StoredFile(NamedTuple):
    # For messages, and to tell the format by. It holds no secret.
    name: str
    # An absolute path, `-`, a path in the file system of `url`, or an unsigned web address.
    location: str
    # None for a pipe, and where a server does not tell.
    size: int | None
    # Changes when the file does. None if that cannot be told.
    version: str | None
    # True if it was found in a folder or by a glob, and not named directly.
    is_swept: bool = False
    # For a remote file, the URL to connect with. It may hold secrets.
    url: str | None = None

    @property
    def identity(self) -> tuple[str | None, ...]:
        """Equal for two names of one file. A local file's version holds its inode."""
        return (self.version,) if self.version and not self.url else (self.location, self.version)

    @property
    def is_pipe(self) -> bool:
        return self.url is None and self.size is None

    @property
    def can_seek(self) -> bool:
        """Many web servers cannot serve a range, so their files are read from start to end."""
        return self.size is not None and not (self.url and is_web(self.url))

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """A remote file retries by itself, and raises TokTrainError if it is incomplete."""
        if self.url:
            from tok_train.corpus.files.remote import open_remote  # fsspec is slow to import.

            return open_remote(self, self.url)
        if self.location == "-":
            return nullcontext(sys.stdin.buffer)
        # A Path costs more than reading a small file does.
        return open(self.location, "rb")  # noqa: PTH123
