"""Many small files of plain text, read together.

Taking a file through every layer of `FileReader` costs far more than counting a few kilobytes of
words. So a file that is surely ordinary UTF-8 text goes straight into a batch, and only the others
take the long way. The result is the same.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tok_train.corpus import batch, forms, long_documents
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.files import StoredFile
from tok_train.corpus.reading import FileReader
from tok_train.recipe.source import Source

_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def can_read_together(source: Source) -> bool:
    """Whether each file of plain text is read whole, as one document in UTF-8."""
    is_plain = source.format in (None, "text") and source.documents == "file"
    keys = (source.encoding, source.sample, source.limit)
    return is_plain and all(key is None for key in keys)


@dataclass(frozen=True)
class SmallFiles:
    """Files of any kind, of a source that `can_read_together`."""

    source: Source
    files: Sequence[StoredFile]

    def chunks(self) -> Iterator[Chunk]:
        texts: list[bytes] = []
        names: list[str] = []
        stored = 0
        for file in self.files:
            if (text := self._plain_text(file)) is not None:
                texts.append(text)
                names.append(file.name)
                stored += file.size or 0
            if texts and (text is None or stored >= batch.BATCH_BYTES):
                yield _chunk(texts, names, stored)
                texts, names, stored = [], [], 0
            if text is None:
                yield from FileReader(self.source, file, 0).chunks()
        if texts:
            yield _chunk(texts, names, stored)

    def _plain_text(self, file: StoredFile) -> bytes | None:
        """None leaves the file, and anything that is wrong with it, to `FileReader`."""
        size = file.size
        if file.url or not size or size > long_documents.PIECE_BYTES:
            return None
        if not forms.is_named_as_text(file.name, self.source):
            return None
        try:
            descriptor = os.open(file.location, _READ_ONLY)
            try:
                data = os.read(descriptor, size + 1)
            finally:
                os.close(descriptor)
            if not data.isascii():
                data.decode()
        except (OSError, UnicodeDecodeError):
            return None
        if len(data) != size or not forms.is_surely_text(data, file.name, self.source):
            return None
        return (
            data.replace(b"\r\n", b"\n") if self.source.newlines == "lf" and b"\r" in data else data
        )


def _chunk(texts: list[bytes], names: list[str], stored: int) -> Chunk:
    found = Batch.of(texts)
    found.files = list(enumerate(names))
    return found.as_chunk(stored)
