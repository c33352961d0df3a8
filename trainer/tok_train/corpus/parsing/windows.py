"""A text addressed by offset, whether it lies in a file or comes from a stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import numpy as np

from tok_train.corpus import batch, long_documents
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.containers.streams import BLOCK_BYTES
from tok_train.corpus.damage import Damage
from tok_train.corpus.parsing import utf8
from tok_train.corpus.parsing.content import WHOLE_FILE, Content
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.errors import file_errors
from tok_train.transport import OpenFile, changed

# Past this offset a warning gives the offset: counting lines for each batch would be quadratic.
_COUNTED_FOR_WARNINGS = 16 << 20

# place(offset) names the file and the line that lie so many bytes into a chunk.
Place = Callable[[int], str]
Parse = Callable[[Bytes, Place], Batch]


class Window(Protocol):
    content: Content
    # If set, the text ends early, with its last whole line.
    damage: Damage | None

    def reach(self, offset: int) -> int:
        """`offset`, or the size of the text if that is less."""

    def look(self, start: int, stop: int) -> bytes: ...

    def take(self, start: int, stop: int, parse: Parse) -> Chunk:
        """A chunk that parses these bytes. Afterwards `look` starts at `stop` - CONTEXT_BYTES."""


@contextmanager
def open_window(content: Content, line_end: int = ord("\n")) -> Iterator[Window]:
    """The text by offset. `line_end` is the byte by which errors count lines."""
    opened = content.opened
    if opened and not opened.stored.url and (opened.stored.size or 0) > batch.BATCH_BYTES:
        yield _FileWindow(content, opened, line_end)
        return
    if content.span != WHOLE_FILE:
        raise changed(content.name)
    window = _StreamWindow(content, line_end)
    yield window
    if window.damage:
        raise window.damage


class _FileWindow:
    """A large local file. Its chunks read themselves, so threads do not wait for each other."""

    def __init__(self, content: Content, file: OpenFile, line_end: int) -> None:
        self.content, self._file, self._line_end = content, file, line_end
        self._skip = content.kind.mark_bytes
        self._size = (file.stored.size or 0) - self._skip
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
        # Reading raises if the file has changed.
        with file_errors(self.content.name), self._file.stored.open() as file:
            file.seek(self._skip + start)
            file.readinto(data.data)  # type: ignore[attr-defined]
        return data

    def _place(self, start: int, offset: int) -> str:
        name, stop = self.content.name, start + offset
        if start > _COUNTED_FOR_WARNINGS and self.content.source.on_error != "stop":
            return f"{name}, offset {self._skip + stop:,}"
        blocks = (self._load(at, min(BLOCK_BYTES, stop - at)) for at in range(0, stop, BLOCK_BYTES))
        return f"{name}, line {1 + sum(utf8.count(block, self._line_end) for block in blocks)}"


class _StreamWindow:
    """A stream, of which only the part that is not yet taken is held."""

    def __init__(self, content: Content, line_end: int) -> None:
        self.content, self._line_end = content, line_end
        self.damage: Damage | None = None
        self._held = bytearray()
        # The offset of `_held`, and the offset and line up to which the text is handed over.
        self._base = 0
        self._taken = 0
        self._lines = 0
        self._ended = False

    def reach(self, offset: int) -> int:
        while not self._ended and self._base + len(self._held) < offset:
            try:
                block = self.content.stream.read(BLOCK_BYTES)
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
        name, before = self.content.name, self._lines
        self._lines += utf8.count(data, self._line_end)

        def place(offset: int) -> str:
            return f"{name}, line {1 + before + utf8.count(data[:offset], self._line_end)}"

        return Chunk(partial(parse, data, place), len(data))
