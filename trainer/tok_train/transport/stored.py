"""The record of one file, wherever it is stored."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.transport.names import is_web
from tok_train.transport.read_ahead import Downloads, ReadAhead


class Search(NamedTuple):
    """What a transport is given, beside the pattern, to find files."""

    # Where a relative path starts.
    folder: Path
    # For an hf:// URL, the commit to read in place of the URL's own revision.
    commit: str | None
    # Receives the names of the hidden and bookkeeping files and folders that are passed over.
    hidden: list[str]


class StoredFile(NamedTuple):
    # For messages, and to tell the format by. It holds no secret.
    name: str
    # An absolute path, `-`, a path in the file system of `url`, or an unsigned web address.
    location: str
    # None for a pipe, and where a server does not tell.
    size: int | None
    # An ETag, or a local file's times and inode. None if the file has no such mark.
    version: str | None
    # The `open_file` of the transport that found it.
    opener: Callable[["StoredFile", ReadAhead], AbstractContextManager[IO[bytes]]]
    # True if it was found in a folder or by a glob, and not named directly.
    is_swept: bool = False

    # The rest is for a remote file. The URL to connect with may hold secrets.
    url: str | None = None
    # Whether several parts of it can be fetched at once.
    has_ranges: bool = False
    # On a web server: the unsigned address, after any redirect, that gave `version`.
    served_from: str | None = None
    # On the Hugging Face Hub: the commit that it is read from.
    commit: str | None = None

    @property
    def address(self) -> tuple[str, str]:
        """The server or archive, and the place in it. Two files never have the same address."""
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

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open it by itself. A `Fetcher` opens many with shared connections and memory."""
        return self.opener(self, ReadAhead(Downloads(Reporter())))


def changed(name: str) -> TokTrainError:
    return TokTrainError(f"{name} changed after the run began. Run again once it is complete.")
