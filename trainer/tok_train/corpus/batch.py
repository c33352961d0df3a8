"""What every source is reduced to.

A source is planned as units, which can be read independently. A unit yields chunks, in order.
Calling a chunk does the rest of the reading, on any thread, and returns a batch of documents.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tok_train.corpus import long_documents
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.reporting import Reporter

# The text that a batch aims at: enough that the GIL is held for a small part of its time.
BATCH_BYTES = 2 << 20


@dataclass
class ReadStats:
    """What was read. Sums are the same in any order, so threads cannot change them."""

    documents: int = 0
    bytes: int = 0
    skipped: int = 0
    replaced: int = 0

    def add(self, other: "ReadStats") -> None:
        self.documents += other.documents
        self.bytes += other.bytes
        self.skipped += other.skipped
        self.replaced += other.replaced

    def warn_of_damage(self, label: str, first: str | None, reporter: Reporter) -> None:
        """Warn of the records that `on_error` let pass. `first` describes the earliest."""
        if self.skipped or self.replaced or first:
            reporter.warn(
                f"{label}: damaged records: {self.skipped:,} skipped, {self.replaced:,} with "
                "characters replaced." + (f" The first: {first}" if first else "")
            )


@dataclass
class Batch:
    """Documents laid end to end as valid UTF-8. A long document is here as several pieces.

    >>> batch = Batch.of([b"one", b"two words"])
    >>> batch.ends.tolist(), list(batch.texts()), batch.stats.documents
    ([3, 12], ['one', 'two words'], 2)
    """

    # Contiguous and writable, so that kernels see one array type.
    text: Bytes = field(default_factory=lambda: np.empty(0, np.uint8))
    # The end of each document or piece. It never decreases, and stops at `len(text)`.
    ends: Int64s = field(default_factory=lambda: np.empty(0, np.int64))
    # Indexes into `ends` of the pieces that are not the first of their document.
    continuations: list[int] = field(default_factory=list)
    skipped: int = 0
    replaced: int = 0
    # Where and what the first skipped or replaced record was.
    damage: str | None = None
    # This batch's part of `SourcePlan.size`, for the progress bar.
    progress: int = 0

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> "Batch":
        ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))
        return cls(np.frombuffer(bytearray().join(texts), np.uint8), ends)

    @property
    def stats(self) -> ReadStats:
        documents = len(self.ends) - len(self.continuations)
        return ReadStats(documents, len(self.text), self.skipped, self.replaced)

    def texts(self) -> Iterator[str]:
        view, start = self.text.data, 0
        for end in self.ends.tolist():
            yield str(view[start:end], "utf-8")
            start = end

    def cut(self) -> "Batch":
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

    def starts_document(self) -> NDArray[np.bool_]:
        """For each entry, whether a document starts with it."""
        starts = np.ones(len(self.ends), np.bool_)
        starts[self.continuations] = False
        return starts

    def chunks(self) -> Iterator["Chunk"]:
        """This text in portions of about BATCH_BYTES, so that threads share a very long one."""
        if len(self.text) <= 2 * BATCH_BYTES:
            yield self.as_chunk()
            return
        borders = np.flatnonzero(np.diff(self.ends // BATCH_BYTES)) + 1
        continues = ~self.starts_document()
        for first, stop in pairwise([0, *borders.tolist(), len(self.ends)]):
            start = self.ends[first - 1] if first else 0
            yield replace(
                Batch() if first else self,  # Only the first portion reports the damage.
                text=self.text[start : self.ends[stop - 1]],
                ends=self.ends[first:stop] - start,
                continuations=np.flatnonzero(continues[first:stop]).tolist(),
            ).as_chunk()

    def as_chunk(self, progress: int = 0) -> "Chunk":
        return Chunk(lambda: self, len(self.text), progress)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) < 2:
        return batches[0] if batches else Batch()
    result = Batch(np.concatenate([batch.text for batch in batches]))
    ends, size, entries = [], 0, 0
    for batch in batches:
        ends.append(batch.ends + size)
        result.continuations += [entries + index for index in batch.continuations]
        result.skipped += batch.skipped
        result.replaced += batch.replaced
        result.damage = result.damage or batch.damage
        size += len(batch.text)
        entries += len(batch.ends)
    result.ends = np.concatenate(ends)
    return result


class Chunk(NamedTuple):
    """A batch still to be read. Any thread may call it once, even if its file is closed."""

    load: Callable[[], Batch]
    # About how many bytes of text it holds.
    size: int
    # The stored bytes that it stands for.
    progress: int = 0
    # The number of its file in the source.
    file: int = 0

    def __call__(self) -> Batch:
        batch = self.load()
        batch.progress = self.progress
        return batch


class Unit(Protocol):
    """A part of a source that can be read without the others. It can be pickled.

    It yields the same chunks in the same order on every machine: shards and resumed runs pick
    chunks by their number. One thread at a time advances the iterator, but not always the same.
    """

    def chunks(self) -> Iterator[Chunk]: ...


@dataclass
class SourcePlan:
    """A source whose files have been found, and of which nothing has been trained on yet."""

    # The source as the recipe names it.
    label: str
    units: Sequence[Unit]
    # The sum of all `Batch.progress`, if it is known.
    size: int | None = None
    # Name and stored size of each file, in reading order.
    files: list[tuple[str, int]] = field(default_factory=list)
    # Changes when the data may have changed. None: that cannot be told, so it is never resumed.
    identity: str | None = None
    # False for stdin and iterators: they can be read once, and only in this process.
    repeatable: bool = True
    # True if reading it downloads something.
    is_remote: bool = False
    # A digest of bytes from all over the source. Unlike `identity`, it is equal for a copy.
    content_digest: Callable[[], str] = str

    def batches(self) -> Iterator[Batch]:
        """The whole source, in order, on the calling thread."""
        return (chunk() for unit in self.units for chunk in unit.chunks())

    def read(self, label: str, reporter: Reporter) -> Iterator[Batch]:
        """`batches`, with a progress bar and, at the end, a warning about damaged records."""
        stats, damage = ReadStats(), None
        with reporter.progress(label, self.size, "B") as advance:
            for batch in self.batches():
                stats.add(batch.stats)
                damage = damage or batch.damage
                yield batch
                advance(batch.progress)
        stats.warn_of_damage(label, damage, reporter)
