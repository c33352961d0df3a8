"""One file of a source, wherever it is stored."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import IO, NamedTuple, cast

from tok_train.runtime.reporting import Reporter
from tok_train.transport.names import is_web
from tok_train.transport.read_ahead import Downloads, RangedFile, ReadAhead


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

    # The rest is for a remote file. The URL to connect with may hold secrets.
    url: str | None = None
    # Whether several parts of it can be fetched at once.
    has_ranges: bool = False
    # On a web server: the unsigned address, after any redirect, whose ETag `version` is.
    served_from: str | None = None
    # On the Hugging Face Hub: the commit that it is read from.
    commit: str | None = None

    @property
    def address(self) -> tuple[str, str]:
        """Tells files apart, which `location` does only within one server or archive."""
        if self.url is None:
            return "", self.location
        if is_web(self.url):
            return self.url, ""
        archive = self.url.partition("::")[2]
        return archive or "/".join(self.url.split("/")[:3]), self.location

    @property
    def identity(self) -> tuple[str | None, ...]:
        """Equal for two names of one file. A local file's version holds its inode."""
        return (self.version,) if self.version and not self.url else (self.location, self.version)

    @property
    def is_pipe(self) -> bool:
        return self.url is None and self.size is None

    def open(self, ahead: ReadAhead | None = None) -> AbstractContextManager[IO[bytes]]:
        """A remote file retries by itself, and raises TokTrainError if it is incomplete."""
        if self.url:
            from tok_train.transport.remote import open_remote  # fsspec is slow to import.

            ahead = ahead or ReadAhead(Downloads(Reporter()))
            opened = ahead.opened_early.pop(self, None) or open_remote(self, ahead)
            return cast(AbstractContextManager[IO[bytes]], opened)
        if self.location == "-":
            return nullcontext(sys.stdin.buffer)
        # A Path costs more than reading a small file does.
        return open(self.location, "rb")  # noqa: PTH123

    def open_early(self, ahead: ReadAhead) -> None:
        """Begin to download a file that `has_ranges`, for a later `open`."""
        if self not in ahead.opened_early:
            ahead.opened_early[self] = cast(RangedFile, self.open(ahead))
