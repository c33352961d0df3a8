"""Many small files of plain text, read together.

A file that is surely ordinary UTF-8 text goes straight into a batch, and only the others go through
`FileReader`. The result is the same, and files of 4 kB are read about 7 times as fast.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from tok_train.corpus import batch, long_documents
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.containers.unwrapping import FileReader
from tok_train.corpus.context import ReadContext
from tok_train.corpus.detection import file_formats
from tok_train.recipe.source import Source
from tok_train.transport import StoredFile

# Fewer files are not worth compiling a kernel for.
_FEWEST_FILES = 200
_HONOURED_KEYS = ("format", "newlines", "on_error", "max_repeats", "seed")


def can_read_together(source: Source, files: int) -> bool:
    """Whether the source has many files, and reads a text file whole, as one UTF-8 document."""
    is_plain = source.format in (None, "text") and source.uses_only(_HONOURED_KEYS)
    return is_plain and files >= _FEWEST_FILES and os.name == "posix"


@dataclass(frozen=True)
class SmallFiles:
    """Reads files of any format, for a source that `can_read_together`."""

    source: Source
    files: Sequence[StoredFile]

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        for is_small, files in groupby(self.files, self._may_be_small_text):
            yield from (self._together if is_small else self._one_by_one)(list(files), context)

    def _may_be_small_text(self, file: StoredFile) -> bool:
        is_small = not file.url and 0 < (file.size or 0) <= long_documents.PIECE_BYTES
        return is_small and file_formats.is_named_as_text(file.name, self.source)

    def _one_by_one(self, files: list[StoredFile], context: ReadContext) -> Iterator[Chunk]:
        """The ordinary way, which also reports anything that is wrong with a file."""
        for file in files:
            yield from FileReader(self.source, file, 0).chunks(context)

    def _together(self, files: list[StoredFile], context: ReadContext) -> Iterator[Chunk]:
        from tok_train.corpus.parsing import file_kernel, utf8  # They import numba.

        paths = bytearray(os.fsencode("".join(f"{file.location}\0" for file in files)))
        bounds = np.cumsum([0, *(file.size or 0 for file in files)], dtype=np.int64)
        text, is_plain = np.empty(bounds[-1] + 1, np.uint8), np.empty(len(files), np.uint8)
        detects = self.source.format is None
        file_kernel.read_files(np.frombuffer(paths, np.uint8), bounds[1:], text, detects, is_plain)
        starts = np.take(text, bounds[:-1, None] + np.arange(3), mode="clip").view("S3")[:, 0]
        is_plain[np.isin(starts, file_formats.PRINTABLE_MAGIC)] = 0
        # Runs of files that are all plain or all not, and of about a batch at most.
        changes = np.diff(is_plain) | np.diff(bounds[:-1] // batch.BATCH_BYTES)
        for first, stop in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(files)]):
            run = Batch(
                text[bounds[first] : bounds[stop]], bounds[first + 1 : stop + 1] - bounds[first]
            )
            if not is_plain[first] or not utf8.is_utf8(run.text):
                yield from self._one_by_one(files[first:stop], context)
                continue
            stored = len(run.text)
            if self.source.newlines == "lf" and ord("\r") in run.text:
                run = Batch.of([one.encode().replace(b"\r\n", b"\n") for one in run.texts()])
            run.files = [(index, file.name) for index, file in enumerate(files[first:stop])]
            yield run.as_chunk(stored)
