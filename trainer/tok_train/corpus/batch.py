"""What every source is reduced to: units of work, which yield chunks, which become batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.reporting import Reporter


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
        """Tell of the records that `on_error` let pass. `first` describes the earliest."""
        if self.skipped or self.replaced or first:
            reporter.warn(
                f"{label}: damaged records: {self.skipped:,} skipped, {self.replaced:,} with "
                "characters replaced." + (f" The first: {first}" if first else "")
            )


@dataclass
class Batch:
    """Documents laid end to end as valid UTF-8. A long document is here as several pieces.

    `text` is contiguous and writable, so that kernels see one array type. `ends` holds the end of
    each document or piece; it never decreases, and its last entry is `len(text)`.
    """

    text: Bytes
    ends: Int64s
    stats: ReadStats
    # This batch's part of `SourcePlan.size`, for the progress bar.
    progress: int = 0
    # Where and what the first skipped or replaced record was.
    damage: str | None = None
    # Indexes into `ends` of the pieces that are not the first of their document.
    continuations: Sequence[int] = ()

    def texts(self) -> Iterator[str]:
        view, start = self.text.data, 0
        for end in self.ends.tolist():
            yield str(view[start:end], "utf-8")
            start = end


# The part of reading that any thread may do, at any time after the chunk was yielded.
Chunk = Callable[[], Batch]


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
