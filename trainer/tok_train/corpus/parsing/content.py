"""`Content`, which a reader is given: one file's bytes, as a stream or seekable."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tok_train.corpus import long_documents
from tok_train.corpus.containers.streams import Stream
from tok_train.corpus.context import ReadContext
from tok_train.corpus.detection.file_formats import HEAD_BYTES, PLAIN_TEXT, FileKind
from tok_train.recipe.source import Source
from tok_train.runtime.errors import file_errors
from tok_train.transport import OpenFile


class Span(NamedTuple):
    """The bytes of a file in which a unit's documents, pieces or row groups start."""

    start: int = 0
    stop: int = sys.maxsize


WHOLE_FILE = Span()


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
    span: Span = WHOLE_FILE
    # For a dataset's Parquet file: the columns and types that the dataset declares.
    schema: Any = None
    kind: FileKind = PLAIN_TEXT

    def head(self) -> bytes:
        """The next bytes, enough to tell the format by. They stay in the stream."""
        return self.stream.peek(HEAD_BYTES) or self.stream.read(1)  # This raises any damage.

    def through(self, stream: Stream) -> "Content":
        """The same file, decompressed or translated by `stream`."""
        return replace(self, stream=stream, opened=None)

    def needs_lf_first(self) -> bool:
        """Whether CRLF must become LF before long documents are cut, as CRs would move the cuts."""
        if self.source.newlines == "keep" or self.source.documents == "line":
            return False
        return b"\r" in (head := self.stream.peek(long_documents.PIECE_BYTES)) and b"\r\n" in head

    @contextmanager
    def seekable(self, expects_ranges: bool = False) -> Iterator[Any]:
        """The file, or else a temporary copy: Parquet and zip have their index at the end."""
        if self.opened and self.opened.can_seek(expects_ranges):
            self.opened.file.seek(0)
            yield self.opened
            return
        advice = "It is read from a copy. Set TMPDIR to a folder with room."
        with tempfile.TemporaryFile() as copy:
            with file_errors(self.name, f"copied to {tempfile.gettempdir()}", advice):
                shutil.copyfileobj(self.stream, copy)
                copy.seek(0)
            yield copy
