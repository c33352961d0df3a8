"""`Content`, which a reader is given: one file's bytes, as a stream, by offset or seekable."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

from tok_train.corpus import batch
from tok_train.corpus.containers.streams import BLOCK_BYTES, Stream
from tok_train.corpus.context import ReadContext
from tok_train.corpus.detection import file_formats
from tok_train.corpus.parsing.walking import WHOLE_FILE, Stretch
from tok_train.corpus.parsing.windows import FileWindow, StreamWindow, Window, changed
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError, reason
from tok_train.transport import StoredFile
from tok_train.transport.names import is_web
from tok_train.transport.read_ahead import HEAD_BYTES, RangedFile, ReadAhead


class OpenFile:
    """An open file that counts the bytes read. Its errors stop the run, whatever `on_error` is."""

    def __init__(self, stored: StoredFile, file: IO[bytes]) -> None:
        self.stored = stored
        self.file = file
        self.bytes_read = 0

    def read(self, size: int = -1) -> bytes:
        try:
            data = self.file.read(size)
        except Exception as error:
            raise _unreadable(self.stored, error) from None
        self.bytes_read += len(data)
        return data

    def blocks(self) -> Iterator[bytes]:
        # Making room for a whole block costs more than reading a small file does.
        size = self.stored.size
        yield self.read(min(size or BLOCK_BYTES, HEAD_BYTES if self.stored.url else BLOCK_BYTES))
        # The first block tells the format. A reader that asks for more goes on to the end.
        self.expect([[(self.bytes_read, size or 0)]])
        if first := self.read(1):
            yield first
            yield from iter(partial(self.read, BLOCK_BYTES), b"")

    def expect(self, groups: Iterable[Sequence[tuple[int, int]]]) -> None:
        """Let a remote file fetch ahead: see `RangedFile.expect`."""
        if isinstance(self.file, RangedFile):
            self.file.expect(groups)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


def _unreadable(stored: StoredFile, error: Exception) -> TokTrainError:
    if isinstance(error, TokTrainError):
        return error
    return TokTrainError(f"{stored.name}: cannot be read: {reason(error)}.")


@contextmanager
def open_file(stored: StoredFile, ahead: ReadAhead | None = None) -> Iterator[OpenFile]:
    with ExitStack() as stack:
        try:
            file = stack.enter_context(stored.open(ahead))
        except Exception as error:
            raise _unreadable(stored, error) from None
        yield OpenFile(stored, file)


@dataclass
class Content:
    """A stored file, what a compressed file holds, or a member of an archive."""

    name: str
    stream: Stream
    source: Source
    context: ReadContext
    # Set while the stream's bytes are those of the stored file.
    opened: OpenFile | None = None
    # The part to read. Only a file that `is_divisible` is read in several.
    stretch: Stretch = WHOLE_FILE
    # The encoding that the text was stored in, and the length of its byte order mark.
    encoding: str = "utf-8"
    mark_bytes: int = 0
    # For a dataset's Parquet file: the columns and types that the dataset declares.
    schema: Any = None

    def head(self) -> bytes:
        """The next bytes, enough to tell the format by. They stay in the stream."""
        return self.stream.peek(file_formats.HEAD_BYTES)

    def through(self, stream: Stream) -> "Content":
        """The same file, decompressed or translated by `stream`."""
        return replace(self, stream=stream, opened=None)

    def with_lf_for_cr(self) -> "Content":
        """For a file whose lines end with a bare CR."""
        return self.through(Stream(block.replace(b"\r", b"\n") for block in self.stream.blocks()))

    @contextmanager
    def window(self) -> Iterator[Window]:
        """The text by offset. Threads read the windows of a large local file themselves."""
        opened = self.opened
        size = opened.stored.size if opened and not opened.stored.url else None
        if opened and size and size > batch.BATCH_BYTES:
            stops = self.source.on_error == "stop"
            yield FileWindow(opened.file, self.name, size, self.mark_bytes, stops)
            return
        if self.stretch != WHOLE_FILE:
            raise changed(self.name)
        window = StreamWindow(self.stream, self.name)
        yield window
        if window.damage:
            raise window.damage

    @contextmanager
    def seekable(self, expects_ranges: bool = False) -> Iterator[Any]:
        """Parquet and zip have their index at the end, so a stream goes to a temporary file.

        So does a file on a web server, unless its reader announces the ranges that it will read.
        """
        if self.opened and (stored := self.opened.stored).size is not None:
            is_on_web = is_web(stored.url or "") and not stored.commit
            if not is_on_web or (stored.has_ranges and expects_ranges):
                self.opened.file.seek(0)
                yield self.opened
                return
        with tempfile.TemporaryFile() as copy:
            try:
                shutil.copyfileobj(self.stream, copy)
                copy.seek(0)
            except OSError as error:
                raise TokTrainError(
                    f"{self.name} must be copied to {tempfile.gettempdir()} to be read, which "
                    f"failed: {reason(error)}. Set TMPDIR to a folder with room."
                ) from None
            yield copy
