"""A text addressed by offset, whether it lies in a file or comes from a stream."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from tok_train.corpus import long_documents
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.containers.streams import BLOCK_BYTES, Stream
from tok_train.corpus.damage import Damage
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.errors import TokTrainError, reason
from tok_train.transport import OpenFile

# Past this offset a warning gives the offset: counting lines for each batch would be quadratic.
_COUNTED_FOR_WARNINGS = 16 << 20

# place(offset) names the file and the line that lie so many bytes into a chunk.
Place = Callable[[int], str]
Parse = Callable[[Bytes, Place], Batch]


class Window(Protocol):
    name: str
    # If set, the text ends early, with its last whole line.
    damage: Damage | None

    def reach(self, offset: int) -> int:
        """`offset`, or the size of the text if that is less."""

    def look(self, start: int, stop: int) -> bytes: ...

    def take(self, start: int, stop: int, parse: Parse) -> Chunk:
        """A chunk that parses these bytes. Afterwards `look` starts at `stop` - CONTEXT_BYTES."""


class FileWindow:
    """A plain local file. Its chunks read themselves, so threads do not wait for each other."""

    def __init__(self, file: OpenFile, skip: int, stops: bool, line_end: int) -> None:
        self._file = file
        self.name = file.stored.name
        self._skip = skip
        self._size = (file.stored.size or 0) - skip
        self._stops = stops
        self._line_end = line_end
        self.damage: Damage | None = None

    def reach(self, offset: int) -> int:
        return min(offset, self._size)

    def look(self, start: int, stop: int) -> bytes:
        self._file.seek(self._skip + start)
        return self._file.read(max(self.reach(stop) - start, 0))

    def take(self, start: int, stop: int, parse: Parse) -> Chunk:
        size, place = stop - start, partial(self._place, start)
        return Chunk(lambda: parse(self._load(start, size), place), size, size)

    def _load(self, start: int, size: int) -> Bytes:
        # Unlike a bytearray, this is not filled with zeros while holding the GIL.
        data = np.empty(size, np.uint8)
        try:
            with self._file.stored.open() as file:  # It raises if the file has changed.
                file.seek(self._skip + start)
                file.readinto(data.data)  # type: ignore[attr-defined]
        except OSError as error:
            raise TokTrainError(f"{self.name}: cannot be read: {reason(error)}.") from None
        return data

    def _place(self, start: int, offset: int) -> str:
        stop = start + offset
        if start > _COUNTED_FOR_WARNINGS and not self._stops:
            return f"{self.name}, offset {self._skip + stop:,}"
        blocks = (self._load(at, min(BLOCK_BYTES, stop - at)) for at in range(0, stop, BLOCK_BYTES))
        return f"{self.name}, line {1 + sum(_count(block, self._line_end) for block in blocks)}"


class StreamWindow:
    """A stream, of which only the part that is not yet taken is held."""

    def __init__(self, stream: Stream, name: str, line_end: int) -> None:
        self._line_end = line_end
        self.damage: Damage | None = None
        self._stream = stream
        self.name = name
        self._held = bytearray()
        # The offset of `_held`, and the offset and line up to which the text is handed over.
        self._base = 0
        self._taken = 0
        self._lines = 0
        self._ended = False

    def reach(self, offset: int) -> int:
        while not self._ended and self._base + len(self._held) < offset:
            try:
                block = self._stream.read(BLOCK_BYTES)
            except Damage as damage:
                self.damage, block = damage, b""
                del self._held[max(self._held.rfind(b"\n") + 1, self._taken - self._base) :]
            self._held += block
            self._ended = not block
        return min(offset, self._base + len(self._held))

    def look(self, start: int, stop: int) -> bytes:
        stop = self.reach(stop)
        return bytes(memoryview(self._held)[start - self._base : stop - self._base])

    def take(self, start: int, stop: int, parse: Parse) -> Chunk:
        data = np.frombuffer(self._held[start - self._base : stop - self._base], np.uint8)
        done = max(stop - long_documents.CONTEXT_BYTES - self._base, 0)
        del self._held[:done]
        self._base += done
        self._taken = stop
        before = self._lines
        self._lines += _count(data, self._line_end)

        def place(offset: int) -> str:
            return f"{self.name}, line {1 + before + _count(data[:offset], self._line_end)}"

        return Chunk(partial(parse, data, place), len(data))


def _count(data: Bytes, byte: int) -> int:
    return int(np.count_nonzero(data == byte))
