"""Downloads the parts of remote files that readers will need next, on several connections.

One connection is much slower than counting. `python -m benchmarks streaming` measures this.
"""

import io
import sys
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from tok_train.runtime.budget import Allowance
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.sizes import byte_size

T = TypeVar("T")
# fetch(start, stop, is_wanted): those bytes of a file. It may stop early once they are not wanted.
Fetch = Callable[[int, int, Callable[[], bool]], bytes | bytearray]

CONNECTIONS = 32
# A file of up to this size is fetched in one request.
SMALL_FILE_BYTES = 1 << 20
# The first request for a larger file: enough to tell its format.
HEAD_BYTES = 1 << 16
# A block is one request. At this size, its round trip is a small part of its time.
_BLOCK_BYTES = 4 << 20
_SMALLEST_BLOCK_BYTES = 1 << 18
# How far ahead of one reader the downloads run.
_MOST_BYTES_AHEAD = 64 << 20
_MOST_BLOCKS_AHEAD = 16
# Two ranges with less than this between them share a request.
_LARGEST_GAP = 1 << 14
# A block that was not read to its end is dropped once the reader is this many blocks further.
_BLOCKS_KEPT_BEHIND = 8
_SECONDS_BETWEEN_REPORTS = 2


class Downloads:
    """What all the downloads of a run share. `memory` bounds what is fetched ahead."""

    def __init__(self, reporter: Reporter, memory: Allowance | None = None) -> None:
        self.reporter = reporter
        self.memory = memory or Allowance(2 * _MOST_BYTES_AHEAD)
        self.connections = threading.Semaphore(CONNECTIONS)
        self._kept: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        # Since the last report.
        self._since, self._bytes, self._seconds_waited = time.monotonic(), 0, 0.0

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """One object for all threads, such as a session or a file's signed address."""
        with self._lock:
            if key not in self._kept:
                self._kept[key] = make()
            found: T = self._kept[key]
            return found

    def note(self, received: int = 0, seconds_waited: float = 0) -> None:
        """Keep the progress bar told whether readers wait for the network."""
        with self._lock:
            self._bytes += received
            self._seconds_waited += seconds_waited
            if (seconds := time.monotonic() - self._since) >= _SECONDS_BETWEEN_REPORTS:
                state = "waiting for it" if self._seconds_waited > seconds / 4 else "keeping up"
                self.reporter.show_status(f"network {byte_size(self._bytes / seconds)}/s, {state}")
                self._since, self._bytes, self._seconds_waited = time.monotonic(), 0, 0.0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.note(seconds_waited=time.monotonic() - started)


class ReadAhead:
    """How far the downloads may run ahead of one reader, which takes one file after another."""

    def __init__(self, downloads: Downloads) -> None:
        self.downloads = downloads
        # With a `limit`: the bytes of text that are still wanted, and those that were read.
        self.text_wanted: int | None = None
        self.text_read = 0
        self.stored_read = 0

    @property
    def room(self) -> int:
        """In stored bytes. Near a limit, it is what the rest of the text is expected to take."""
        if self.text_wanted is None:
            return _MOST_BYTES_AHEAD
        # Until some text has been read, assume that it is compressed very well.
        stored_per_byte = self.stored_read / self.text_read if self.text_read else 1 / 8
        return min(int(self.text_wanted * stored_per_byte), _MOST_BYTES_AHEAD)


@dataclass(eq=False)
class _Block:
    start: int
    stop: int
    # How many of its bytes are still expected to be read.
    unread: int
    # Its place in the order of reading.
    number: int = 0
    content: Future[bytes | bytearray] | None = None
    # What it has taken of the memory for downloads.
    claimed: int = 0


class RemoteFile(io.RawIOBase):
    """A file whose position is only a number: seeking sends no request."""

    _size: int | None
    _position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._position, self._size or 0)[whence]
        if offset < 0:
            raise OSError("the offset lies before the start of the file")
        self._position = offset
        return offset


class RangedFile(RemoteFile):
    """A remote file that is fetched in blocks. The constructor requests the first one.

    Any part can be read, but only two things are fetched ahead: what `expect` has announced, and
    the rest of a file that is read straight on from its first block.
    """

    def __init__(self, size: int, fetch: Fetch, ahead: ReadAhead) -> None:
        self._size: int = size
        self._fetch, self._ahead = fetch, ahead
        self._started: list[_Block] = []
        # The latest read that was not expected.
        self._stray = _Block(0, 0, 0)
        self._has_expected = False
        self._is_small = size <= SMALL_FILE_BYTES
        self._plan([_Block(0, size if self._is_small else HEAD_BYTES, sys.maxsize)])

    def expect(self, groups: Iterable[Sequence[tuple[int, int]]]) -> None:
        """Announce the byte ranges that will be read next. No two may overlap.

        The groups are read in order. The ranges of one group are read side by side, as the columns
        of a row group are.
        """
        self._has_expected = True
        if self._is_small:
            return
        # A block is smaller in a small file, which then gets several connections; and near a limit.
        for_file = max(self._size // 8, SMALL_FILE_BYTES)
        step = min(_BLOCK_BYTES, for_file, max(self._ahead.room // 4, _SMALLEST_BLOCK_BYTES))
        blocks: list[_Block] = []
        for group in groups:
            pieces = sorted(
                ((first - start) / (stop - start), first, min(first + step, stop, self._size))
                for start, stop in group
                for first in range(start, min(stop, self._size), step)
            )
            for _, start, stop in pieces:
                last = blocks[-1] if blocks else None
                if last and 0 <= start - last.stop <= _LARGEST_GAP and stop - last.start <= step:
                    last.stop, last.unread = stop, last.unread + stop - start
                else:
                    blocks.append(_Block(start, stop, stop - start, len(blocks)))
        self._plan(blocks)

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._position + size, self._size)
        parts = []
        while self._position < stop:
            block = self._block_at(self._position, stop)
            part = memoryview(self._content_of(block))[self._position - block.start :]
            parts.append(part[: stop - self._position])
            self._position += len(parts[-1])
            self._ahead.stored_read += len(parts[-1])
            block.unread -= len(parts[-1])
            if block.unread <= 0:
                self._drop(block)
        return b"".join(parts)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._plan([])
        super().close()

    def _plan(self, blocks: list[_Block]) -> None:
        for block in list(self._started):
            self._drop(block)
        self._in_order = [block for block in blocks if block.start < block.stop]
        self._by_start = sorted(self._in_order, key=lambda block: block.start)
        # The numbers of the furthest block that was read, and of the next one to start.
        self._reached = self._next = 0
        self._fetch_ahead()

    def _block_at(self, position: int, stop: int) -> _Block:
        if position == HEAD_BYTES and not (self._stray.stop or self._has_expected):
            self.expect([[(position, self._size)]])
        index = bisect_right(self._by_start, position, key=lambda block: block.start)
        if index and position < (block := self._by_start[index - 1]).stop:
            self._reached = max(self._reached, block.number)
            for old in list(self._started):
                is_passed = old.number < self._reached - _BLOCKS_KEPT_BEHIND
                if is_passed and old is not block:
                    self._drop(old)
            return block
        stray = self._stray
        if not stray.start <= position < stray.stop:
            # Reads that follow each other, as in a zip file, get ever larger requests.
            size = 2 * (stray.stop - stray.start) if position == stray.stop else HEAD_BYTES
            stop = min(max(stop, position + min(size, _BLOCK_BYTES)), self._size)
            self._drop(stray)
            self._stray = _Block(position, stop, sys.maxsize, sys.maxsize)
        return self._stray

    def _content_of(self, block: _Block) -> bytes | bytearray:
        # What a reader waits for is fetched even without free memory or a free connection.
        content = block.content or self._start(block, has_connection=False)
        self._fetch_ahead()
        while not content.done():
            with self._ahead.downloads.waiting():
                wait([content], _SECONDS_BETWEEN_REPORTS)
        return content.result()

    def _fetch_ahead(self) -> None:
        downloads, room = self._ahead.downloads, self._ahead.room
        self._next = max(self._next, self._reached)
        while self._next < min(len(self._in_order), self._reached + _MOST_BLOCKS_AHEAD):
            block = self._in_order[self._next]
            if not block.content and block.unread > 0:
                size = block.stop - block.start
                unread = sum(min(one.unread, one.stop - one.start) for one in self._started)
                if unread >= room or not downloads.memory.take(size):
                    return
                if not downloads.connections.acquire(blocking=False):
                    downloads.memory.give_back(size)
                    return
                block.claimed = size
                self._start(block, has_connection=True)
            self._next += 1

    def _start(self, block: _Block, has_connection: bool) -> Future[bytes | bytearray]:
        content = block.content = Future[bytes | bytearray]()
        fetch, downloads = self._fetch, self._ahead.downloads

        def download() -> None:
            try:
                content.set_result(fetch(block.start, block.stop, lambda: block.content is content))
            except BaseException as error:
                content.set_exception(error)
            finally:
                if has_connection:
                    downloads.connections.release()

        self._started.append(block)
        # A daemon, since it may be blocked on the network when the user gives up.
        threading.Thread(target=download, daemon=True).start()
        return content

    def _drop(self, block: _Block) -> None:
        if block.content:
            self._started.remove(block)
            self._ahead.downloads.memory.give_back(block.claimed)
            block.content, block.claimed = None, 0
