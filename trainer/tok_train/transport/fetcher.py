"""Opens files for a reader, which says what it will want and need not know what is done with it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import islice
from typing import IO, Any

from tok_train.runtime.budget import Allowance
from tok_train.runtime.errors import file_errors
from tok_train.runtime.reporting import Reporter
from tok_train.transport.names import is_web
from tok_train.transport.read_ahead import HEAD_BYTES, Downloads, RangedFile, ReadAhead
from tok_train.transport.stored import StoredFile

_MOST_OPENED_EARLY = 16


class OpenFile:
    """A binary file that counts the bytes read. Its errors are TokTrainError, never damage."""

    def __init__(self, stored: StoredFile, file: IO[bytes]) -> None:
        self.stored = stored
        self.file = file
        self.bytes_read = 0

    def read(self, size: int = -1) -> bytes:
        with file_errors(self.stored.name):
            data = self.file.read(size)
        self.bytes_read += len(data)
        return data

    def blocks(self, size: int) -> Iterator[bytes]:
        """The whole content. The first block is small, since it may be all that is wanted."""
        yield self.read(min(self.stored.size or HEAD_BYTES, HEAD_BYTES))
        while block := self.read(size):
            yield block

    def can_seek(self, expects_ranges: bool) -> bool:
        """Whether seeking is quicker than a copy. On a web server, it is only with `expect`."""
        stored = self.stored
        if is_web(stored.url or ""):
            return stored.has_ranges and (expects_ranges or bool(stored.commit))
        return stored.size is not None

    def expect(self, groups: Iterable[Sequence[tuple[int, int]]]) -> None:
        """Announce the only byte ranges that will be read: see `RangedFile.expect`."""
        if isinstance(self.file, RangedFile):
            self.file.expect(groups)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


class Fetcher:
    """Opens one file after another. `memory` bounds what it and its branches fetch ahead."""

    def __init__(self, reporter: Reporter, memory: Allowance | None = None) -> None:
        self._ahead = ReadAhead(Downloads(reporter, memory))
        # Files whose download began before their turn.
        self._early: dict[StoredFile, AbstractContextManager[IO[bytes]]] = {}

    @contextmanager
    def branch(self) -> Iterator["Fetcher"]:
        """A fetcher for another reader, which shares the connections and the memory."""
        branch = Fetcher(Reporter())
        branch._ahead = ReadAhead(self._ahead.downloads)
        try:
            yield branch
        finally:
            for unused in branch._early.values():
                unused.__exit__(None, None, None)

    def expect_files(self, files: Iterable[StoredFile]) -> None:
        """Announce the files that will be opened next, in order."""
        room = self._ahead.room
        for file in islice(files, _MOST_OPENED_EARLY):
            if not file.has_ranges or room <= 0:
                return
            if file not in self._early:
                self._early[file] = file.opener(file, self._ahead)
            room -= file.size or 0

    def expect_text(self, wanted: int, read: int = 0) -> None:
        """Announce that only `wanted` more bytes of text are needed, after `read` more came."""
        self._ahead.text_wanted = wanted
        self._ahead.text_read += read

    def open_raw(self, file: StoredFile) -> AbstractContextManager[IO[bytes]]:
        return self._early.pop(file, None) or file.opener(file, self._ahead)

    @contextmanager
    def open(self, file: StoredFile) -> Iterator[OpenFile]:
        with ExitStack() as stack:
            with file_errors(file.name):
                entered = stack.enter_context(self.open_raw(file))
            yield OpenFile(file, entered)
