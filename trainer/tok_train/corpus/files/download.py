"""Reads a remote file completely, through failures of the connection, or raises an error."""

import io
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

from tok_train.corpus.files.failures import changed, read_errors
from tok_train.runtime.retries import retried

_BUFFER_BYTES = 1 << 16
# A resumed download reads this much again, to see that the file is still the same.
_OVERLAP_BYTES = 256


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
    version: str | None = None


# Asks for the bytes from an offset up to another, or to the end.
Request = Callable[[int, int | None], Reply]


def open_download(name: str, request: Request, size: int | None, in_ranges: bool) -> IO[bytes]:
    """A file that returns each byte exactly once, however often it has to reconnect.

    Args:
        name: The file's name in messages.
        request: Connects, and may raise. Outages are retried, anew after any progress.
        size: The size that was announced earlier, if any. The content must have it.
        in_ranges: Ask for little more than is read, for a reader that skips parts of the file.
    """
    return io.BufferedReader(_Download(name, request, size, in_ranges), _BUFFER_BYTES)


class _Download(io.RawIOBase):
    def __init__(self, name: str, request: Request, size: int | None, in_ranges: bool) -> None:
        self.name = name
        self._request = request
        self._size = size
        self._in_ranges = in_ranges
        self._version: str | None = None
        self._reply: Reply | None = None
        self._position = 0
        self._last_seek = 0
        # The bytes just before `_position`.
        self._overlap = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._position, self._size or 0)[whence]
        if offset < 0:
            raise OSError("the offset lies before the start of the file")
        if offset != self._position:
            self._disconnect()
            self._position = self._last_seek = offset
            self._overlap = b""
        return offset

    def close(self) -> None:
        self._disconnect()
        super().close()

    def readinto(self, buffer: Any) -> int:
        with read_errors(self.name):
            data = retried(partial(self._read_once, len(buffer)), self.name)
        self._position += len(data)
        if self._size is not None and data and self._position > self._size:
            raise changed(self.name)
        self._overlap = (self._overlap + data[-_OVERLAP_BYTES:])[-_OVERLAP_BYTES:]
        buffer[: len(data)] = data
        return len(data)

    def _read_once(self, count: int) -> bytes:
        try:
            if self._reply and (data := self._read_from(self._reply, count)):
                return data
            if self._size is not None and self._position >= self._size:
                return b""
            reply = self._connect(count)
            if data := self._read_from(reply, count):
                return data
            if self._position != self._size:
                raise self._incomplete(self._position)
            return b""
        except BaseException:
            self._disconnect()
            raise

    def _read_from(self, reply: Reply, count: int) -> bytes:
        """Returns nothing once the reply has delivered all that it promised."""
        if data := reply.read(count):
            return data
        self._disconnect()
        if self._position < (reply.stop or self._size or 0):
            raise self._incomplete(self._position)
        if self._size is None:
            self._size = self._position
        return b""

    def _connect(self, count: int) -> Reply:
        start = self._position - len(self._overlap)
        # The longer a reader goes on without skipping, the more is requested at once.
        stop = self._position + max(count, (self._position - self._last_seek) // 4)
        reply = self._reply = self._request(start, stop if self._in_ranges else None)
        self._version = self._version or reply.version
        if reply.version not in (None, self._version) or reply.start > start:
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
        offset, skipped = reply.start, b""
        while offset < self._position:
            if not (data := reply.read(min(self._position - offset, _BUFFER_BYTES))):
                raise self._incomplete(offset)
            offset += len(data)
            skipped = (skipped + data)[-_OVERLAP_BYTES:]
        if not skipped.endswith(self._overlap):
            raise changed(self.name)

    def _incomplete(self, end: int) -> ConnectionError:
        total = "" if self._size is None else f" of {self._size:,}"
        return ConnectionError(f"the download is incomplete: it ends after {end:,}{total} bytes")

    def _disconnect(self) -> None:
        if self._reply:
            self._reply.close()
        self._reply = None
