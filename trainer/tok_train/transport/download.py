"""Reads a remote file completely, through failures of the connection, or raises an error."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, cast

from xxhash import xxh3_64

from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.retries import explain, retried, status_of
from tok_train.transport.read_ahead import Downloads, RangedFile, ReadAhead, RemoteFile
from tok_train.transport.server import Server
from tok_train.transport.stored import StoredFile, changed

_BUFFER_BYTES = 1 << 16


class Reply(NamedTuple):
    """The answer to one request for a part of a file."""

    # Returns at most that many bytes, and none at the end.
    read: Callable[[int], bytes]
    close: Callable[[], None]
    # The offsets that it promises to cover. A server that ignores ranges starts at 0.
    start: int
    stop: int | None = None
    # Of the whole file, if the reply tells.
    size: int | None = None


# Asks for the bytes from an offset up to another, or to the end. Raises if the version has changed.
Request = Callable[[int, int | None], Reply]


def open_download(
    file: StoredFile, request: Request, ahead: ReadAhead
) -> AbstractContextManager[IO[bytes]]:
    """A file that returns each byte exactly once, however often it has to reconnect.

    `request` connects, and may raise. Outages are retried, and any progress resets the count of
    attempts. If the file's size is known, its content must have that size. A file that
    `has_ranges` is fetched ahead, in blocks.
    """
    if not file.has_ranges:
        return io.BufferedReader(_Download(file, request, ahead.downloads, None), _BUFFER_BYTES)

    def fetch(start: int, stop: int, is_wanted: Callable[[], bool]) -> bytearray:
        data, filled = bytearray(stop - start), 0
        with _Download(file, request, ahead.downloads, stop) as download:
            download.seek(start)
            while filled < len(data) and is_wanted():
                filled += download.receive(memoryview(data)[filled:])
            if stop == file.size and is_wanted():
                download.receive(bytearray(1))  # This raises if the file has grown.
        return data

    return cast(IO[bytes], RangedFile(file.size or 0, fetch, ahead))


class _Download(RemoteFile):
    def __init__(
        self, file: StoredFile, request: Request, downloads: Downloads, stop: int | None
    ) -> None:
        self.name = file.name
        self._request = request
        self._downloads = downloads
        self._size = file.size
        self._stop = None if stop == file.size else stop
        self._reply: Reply | None = None
        self._has_version = bool(file.version)
        self._server = downloads.kept(tuple(str(file.url).split("/")[:3]), Server)
        # Where reading began, and the hash of all since.
        self._first, self._hash = 0, xxh3_64()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        before = self._position
        if super().seek(offset, whence) != before:
            self._disconnect()
            self._first, self._hash = self._position, xxh3_64()
        return self._position

    def close(self) -> None:
        self._disconnect()
        super().close()

    def readinto(self, buffer: Any) -> int:
        with self._downloads.waiting():
            return self.receive(buffer)

    def receive(self, buffer: Any) -> int:
        with read_errors(self.name):
            data = retried(
                partial(self._read_once, len(buffer)), self.name, self._downloads.reporter
            )
        self._downloads.note(received=len(data))
        self._position += len(data)
        if self._size is not None and data and self._position > self._size:
            raise changed(self.name)
        self._server.note_delivery()
        self._hash.update(data)
        buffer[: len(data)] = data
        return len(data)

    def _read_once(self, count: int) -> bytes:
        """A reply may promise only a part of the file. Another is then asked for."""
        try:
            while self._reply or self._size is None or self._position < self._size:
                is_new = not self._reply
                reply = self._reply or self._connect()
                if data := reply.read(count):
                    return data
                self._disconnect()
                is_short = self._position < (reply.stop or self._size or 0)
                # A new reply that brings nothing would be asked for again and again.
                if is_short or (is_new and self._size not in (None, self._position)):
                    raise self._incomplete(self._position)
                if self._size is None:
                    self._size = self._position
            return b""
        except BaseException:
            self._disconnect()
            raise

    def _connect(self) -> Reply:
        # Without a version, only reading it all again shows that the file is still the same.
        start = self._position if self._has_version else self._first
        reply = self._reply = self._server.connect(partial(self._request, start, self._stop))
        if reply.start > start:
            raise changed(self.name)
        if self._size is None:
            self._size = reply.size
        elif reply.size is not None and reply.size < self._size:
            raise self._incomplete(reply.size)
        elif reply.size not in (None, self._size):
            raise changed(self.name)
        self._skip_to_position(reply)
        return reply

    def _skip_to_position(self, reply: Reply) -> None:
        offset, again = reply.start, xxh3_64()
        while offset < self._position:
            if not (data := reply.read(min(self._position - offset, _BUFFER_BYTES))):
                raise self._incomplete(offset)
            again.update(data[max(self._first - offset, 0) :])
            offset += len(data)
            self._server.note_delivery()
        if reply.start <= self._first and again.digest() != self._hash.digest():
            raise changed(self.name)

    def _incomplete(self, end: int) -> ConnectionError:
        total = "" if self._size is None else f" of {self._size:,}"
        return ConnectionError(f"the download is incomplete: it ends after {end:,}{total} bytes")

    def _disconnect(self) -> None:
        reply, self._reply = self._reply, None
        if reply:
            reply.close()
            self._server.release()


@contextmanager
def read_errors(name: str) -> Iterator[None]:
    """Raise TokTrainError for any failure, so that no reader takes it for damage to skip."""
    try:
        yield
    except (TokTrainError, MemoryError):
        raise
    except Exception as error:  # Each file system has errors of its own.
        raise TokTrainError(f"{name}: cannot be read: {explain(error)}.") from None


@contextmanager
def lookup_errors(url: str) -> Iterator[None]:
    """Raise RecipeError if the address or the credentials are wrong, and TokTrainError if not."""
    try:
        yield
    except TokTrainError:
        raise
    except Exception as error:  # Each file system has errors of its own.
        status = status_of(error)
        if status in (404, 410) or (isinstance(error, FileNotFoundError) and not status):
            raise RecipeError(f"{url}: no such file or folder. Check the address.") from None
        is_users_to_fix = status or isinstance(error, ValueError | ImportError | PermissionError)
        kind = RecipeError if is_users_to_fix else TokTrainError
        advice = " Check the address and the credentials." if status in (401, 403) else ""
        raise kind(f"{url}: cannot be opened: {explain(error)}.{advice}") from None
