"""Text on its way from a reader to a batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tok_train.corpus import long_documents
from tok_train.corpus.batch import Batch, ReadStats
from tok_train.runtime.arrays import Bytes, Int64s

# The text that a batch aims at: enough that the GIL is held for a small part of its time.
BATCH_BYTES = 2 << 20


@dataclass
class Documents:
    """Valid UTF-8, where each document or piece ends in it, and the damage met on the way."""

    text: Bytes = field(default_factory=lambda: np.empty(0, np.uint8))
    ends: Int64s = field(default_factory=lambda: np.empty(0, np.int64))
    # Indexes into `ends` of the pieces that are not the first of their document.
    continuations: list[int] = field(default_factory=list)
    skipped: int = 0
    replaced: int = 0
    damage: str | None = None

    def cut(self) -> "Documents":
        """Cut the long documents into pieces. Every entry must be a whole document."""
        # A few ends usually rule a long document out.
        step = max(len(self.ends) // 4, 1)
        samples = [0, *self.ends[::step].tolist(), len(self.text)]
        if all(end - start <= long_documents.PIECE_BYTES for start, end in pairwise(samples)):
            return self
        lengths = np.diff(self.ends, prepend=0)
        before: list[int] = []
        places: list[int] = []
        for index in np.flatnonzero(lengths > long_documents.PIECE_BYTES).tolist():
            end = int(self.ends[index])
            found = long_documents.cuts(self._look, end - int(lengths[index]), end)
            before += [index] * len(found)
            places += found
        if places:
            self.ends = np.insert(self.ends, before, places)
            self.continuations = [index + added for added, index in enumerate(before, 1)]
        return self

    def _look(self, start: int, stop: int) -> bytes:
        return self.text[start:stop].tobytes()

    def openings(self) -> NDArray[np.bool_]:
        """For each entry, whether a document starts with it."""
        opens = np.ones(len(self.ends), np.bool_)
        opens[self.continuations] = False
        return opens

    def parts(self) -> Iterator["Part"]:
        """These documents in portions of about a batch, so that threads share a very long one."""
        if len(self.text) <= 2 * BATCH_BYTES:
            yield self.whole()
            return
        borders = np.flatnonzero(np.diff(self.ends // BATCH_BYTES)) + 1
        opens = self.openings()
        for first, stop in pairwise([0, *borders.tolist(), len(self.ends)]):
            start = self.ends[first - 1] if first else 0
            portion = Documents(
                self.text[start : self.ends[stop - 1]],
                self.ends[first:stop] - start,
                np.flatnonzero(~opens[first:stop]).tolist(),
            )
            if not first:
                portion.skipped, portion.replaced = self.skipped, self.replaced
                portion.damage = self.damage
            yield portion.whole()

    def whole(self) -> "Part":
        return Part(lambda: self, len(self.text))

    def batch(self, progress: int) -> Batch:
        documents = len(self.ends) - len(self.continuations)
        stats = ReadStats(documents, len(self.text), self.skipped, self.replaced)
        ends = self.ends if len(self.ends) else np.zeros(1, np.int64)
        return Batch(self.text, ends, stats, progress, self.damage, self.continuations)


def joined(several: Sequence[Documents]) -> Documents:
    if len(several) < 2:
        return several[0] if several else Documents()
    result = Documents(np.concatenate([documents.text for documents in several]))
    ends, size, entries = [], 0, 0
    for documents in several:
        ends.append(documents.ends + size)
        result.continuations += [entries + index for index in documents.continuations]
        result.skipped += documents.skipped
        result.replaced += documents.replaced
        result.damage = result.damage or documents.damage
        size += len(documents.text)
        entries += len(documents.ends)
    result.ends = np.concatenate(ends)
    return result


class Part(NamedTuple):
    """What a reader yields: work that any thread may do later, even after the file is closed."""

    read: Callable[[], Documents]
    # About how many bytes of text it holds.
    size: int
    # The stored bytes that it stands for.
    progress: int = 0
    # The number of its file in the source.
    file: int = 0
