"""Small local files of plain text, which go straight into a batch.

Any other file goes through `FileReader`, which gives the same result, several times more slowly.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from tok_train.corpus import batch, long_documents
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.context import ReadContext
from tok_train.corpus.damage import Damage
from tok_train.corpus.detection.file_formats import HEAD_BYTES, PLAIN_TEXT, NotText, identify
from tok_train.corpus.parsing import utf8
from tok_train.corpus.sources.files import FileReader
from tok_train.recipe.source import Source
from tok_train.transport import StoredFile

# With any other key, a text file may not be one document in UTF-8.
HONOURED_KEYS = ("format", "newlines", "on_error", "max_repeats", "seed", "holdout")
_CR = ord("\r")
_READ_BINARY = os.O_RDONLY | getattr(os, "O_BINARY", 0)
# Two threads would hand the GIL over at every system call, and take nearly twice as long.
_reading = threading.Lock()
# A longer wait means slow storage, where reading side by side pays.
_PATIENCE_SECONDS = 0.05


@dataclass(frozen=True)
class SmallFiles:
    """Reads files of any size and format, for a source that uses only HONOURED_KEYS."""

    source: Source
    files: Sequence[StoredFile]

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        number = 0
        while number < len(self.files):
            texts = self._plain_run(number)
            yield from self._together(texts, context)
            number += len(texts)
            if number < len(self.files) and sum(map(len, texts.values())) < batch.BATCH_BYTES:
                yield from FileReader(self.source, self.files[number], 0).chunks(context)
                number += 1

    def _plain_run(self, first: int) -> dict[int, bytes]:
        """By number, the files from `first` on, until one is not plain or they fill a batch."""
        texts, size = {}, 0
        with ExitStack() as turn:
            if _reading.acquire(timeout=_PATIENCE_SECONDS):
                turn.callback(_reading.release)
            for number in range(first, len(self.files)):
                if size >= batch.BATCH_BYTES or not (text := self._plain_text(self.files[number])):
                    break
                texts[number], size = text, size + len(text)
        return texts

    def _plain_text(self, file: StoredFile) -> bytes | None:
        """The file's content, if it is small and plain. `FileReader` reports any problem."""
        if file.url or not file.size or file.size > long_documents.PIECE_BYTES:
            return None
        try:
            descriptor = os.open(file.location, _READ_BINARY)  # `open` takes twice as long.
            try:
                text = os.read(descriptor, file.size + 1)
            finally:
                os.close(descriptor)
            kind = identify(text[:HEAD_BYTES], file.name, self.source, file.is_swept)
        except (OSError, Damage, NotText):
            return None
        is_whole = len(text) == file.size
        if kind == PLAIN_TEXT and is_whole and not long_documents.is_inside_character(text[0]):
            return text
        return None

    def _together(self, texts: dict[int, bytes], context: ReadContext) -> Iterator[Chunk]:
        documents = list(texts.values())
        if self.source.newlines == "lf":  # Looking for one byte is much quicker than replacing two.
            documents = [one.replace(b"\r\n", b"\n") if _CR in one else one for one in documents]
        found = Batch.of(documents)
        if not utf8.is_utf8(found.text):
            for number in texts:
                yield from FileReader(self.source, self.files[number], 0).chunks(context)
        elif texts:
            found.files = [(index, self.files[number].name) for index, number in enumerate(texts)]
            yield found.as_chunk(sum(map(len, texts.values())))
