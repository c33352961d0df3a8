"""Small local files of plain text, which go straight into a batch.

Any other file goes through `FileReader`, which gives the same result, several times more slowly.
"""

import os
from collections.abc import Iterator, Sequence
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


@dataclass(frozen=True)
class SmallFiles:
    """Reads files of any size and format, for a source that uses only HONOURED_KEYS."""

    source: Source
    files: Sequence[StoredFile]

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        waiting: dict[int, bytes] = {}
        size = 0
        for number, file in enumerate(self.files):
            if text := self._plain_text(file):
                waiting[number] = text
                size += len(text)
            if not text or size >= batch.BATCH_BYTES or number == len(self.files) - 1:
                yield from self._together(waiting, context)
                waiting, size = {}, 0
            if not text:
                yield from FileReader(self.source, file, 0).chunks(context)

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
