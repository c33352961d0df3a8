"""Units, chunks and batches: the steps from any source to its text.

A source is divided into units, which can be read independently. A unit yields chunks, in order.
Calling a chunk does the rest of the reading, on any thread, and returns a batch of documents.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tok_train.corpus import long_documents
from tok_train.corpus.context import ReadContext
from tok_train.corpus.long_documents import Context
from tok_train.recipe.source import Source
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel
from tok_train.runtime.reporting import Reporter
from tok_train.splitting.pieces import copy_bytes
from tok_train.transport import StoredFile

# The text that a batch aims at: enough that the GIL is held for a small part of its time.
BATCH_BYTES = 2 << 20
_MOST_WARNINGS = 3


@dataclass
class ReadStats:
    """What was read. Sums are the same in any order, so threads cannot change them."""

    documents: int = 0
    bytes: int = 0
    skipped: int = 0
    replaced: int = 0
    # The fields of records that were read, sorted.
    fields: list[str] = field(default_factory=list)
    # The first few, in sorted order, of the warnings that readers gave.
    warnings: list[str] = field(default_factory=list)
    # If a `limit` left some files unopened: how many were read, and how many there are.
    files_read: int = 0
    files_found: int = 0
    # How many files were left out, by the reason.
    left_out: dict[str, int] = field(default_factory=dict)
    # The bytes of the words that `max_repeats` left out.
    repeated_bytes: int = 0
    # The sum of `Batch.progress`. Unlike the rest, it depends on how the text is stored.
    progress: int = field(default=0, compare=False)
    # The unit, the chunk and the description of the earliest skipped or replaced record.
    damage: tuple[int, int, str] | None = None

    @classmethod
    def total(cls, parts: Iterable["ReadStats"]) -> "ReadStats":
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: "ReadStats") -> None:
        self.documents += other.documents
        self.bytes += other.bytes
        self.skipped += other.skipped
        self.replaced += other.replaced
        self.files_read += other.files_read
        self.files_found += other.files_found
        if other.left_out:
            self.left_out = dict(sorted((Counter(self.left_out) + Counter(other.left_out)).items()))
        self.repeated_bytes += other.repeated_bytes
        self.progress += other.progress
        self.fields = sorted({*self.fields, *other.fields})
        self.warnings = sorted({*self.warnings, *other.warnings})[:_MOST_WARNINGS]
        self.damage = min(filter(None, (self.damage, other.damage)), default=None)

    def summary(self) -> dict[str, object]:
        """For the manifest. The last four keys are there only where they apply."""
        always = {key: vars(self)[key] for key in ("documents", "bytes", "skipped", "replaced")}
        others = {
            key: vars(self)[key] for key in ("fields", "files_read", "files_found", "left_out")
        }
        return always | {key: value for key, value in others.items() if value}

    def require_text(self, label: str, names_field: bool) -> None:
        """For all that was read of one source. Raises if that is nothing, or not of one field."""
        if not self.bytes:
            raise TokTrainError(
                f"{label} holds no text. Check its path, `field` and `sample`, or remove it."
            )
        if not names_field:
            require_one_field(label, dict.fromkeys(self.fields, "some files"))

    def warn(self, label: str, reporter: Reporter) -> None:
        """Give the readers' warnings, and one for all the damaged records."""
        for warning in self.warnings:
            reporter.warn(warning)
        if self.skipped or self.replaced or self.damage:
            reporter.warn(
                f"{label}: damaged records: {self.skipped:,} skipped, {self.replaced:,} with "
                "characters replaced." + (f" The first: {self.damage[2]}" if self.damage else "")
            )


def require_one_field(label: str, guessed: dict[str, str]) -> None:
    """`guessed` has each field that was taken for a source's text, and the file where it was."""
    if len({name.strip().casefold() for name in guessed}) > 1:
        places = ", but ".join(f"{name!r} in {file}" for name, file in sorted(guessed.items()))
        raise TokTrainError(
            f"{label}: the text seems to be the field {places}. Leave out a file that is not text, "
            "or give each kind of file a source of its own, with its `field`."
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
    # Indexes into `ends` of the pieces (all in `contexts`) that do not start their document.
    continuations: list[int] = field(default_factory=list)
    # For each piece of a long document, by its index: the text on either side of it.
    contexts: dict[int, Context] = field(default_factory=dict)
    # How often each entry counts, if not once.
    counts: Int64s | None = None
    # The first entry of each file or archive member, and its name.
    files: Sequence[tuple[int, str]] = ()
    # The reader's part of `stats`: fields, warnings, damaged records and unopened files.
    noted: ReadStats = field(default_factory=ReadStats)
    # Where and what the first skipped or replaced record was.
    damage: str | None = None
    # This batch's part of `TextSource.size`, for the progress bar.
    progress: int = 0

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> "Batch":
        ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))
        return cls(np.frombuffer(bytearray().join(texts), np.uint8), ends)

    @classmethod
    def of_piece(cls, text: Bytes, context: Context) -> "Batch":
        """One piece of a document, or all of it if there is nothing on either side."""
        contexts = {0: context} if any(context) else {}
        return cls(text, np.array([len(text)], np.int64), [0] if context.before else [], contexts)

    @property
    def stats(self) -> ReadStats:
        documents, size = len(self.ends) - len(self.continuations), len(self.text)
        if self.counts is not None:
            counts = self.counts.astype(object)  # Python's integers cannot overflow.
            documents = int(counts[self.starts_document()].sum())
            size = int(counts @ np.diff(self.ends, prepend=0).astype(object))
        return ReadStats.total([ReadStats(documents, size, progress=self.progress), self.noted])

    def stats_at(self, unit: int, chunk: int) -> ReadStats:
        """`stats`, with any damage tagged by the numbers of this batch's unit and chunk."""
        return replace(self.stats, damage=(unit, chunk, self.damage) if self.damage else None)

    def without_damage(self) -> "Batch":
        """For a part of a batch whose damage another part reports."""
        return replace(
            self, noted=replace(self.noted, skipped=0, replaced=0, left_out={}), damage=None
        )

    def texts(self) -> Iterator[str]:
        view, start = self.text.data, 0
        for end in self.ends.tolist():
            yield str(view[start:end], "utf-8")
            start = end

    def cut(self) -> "Batch":
        """Cut the long documents into pieces. Every entry must be a whole document."""
        if len(self.text) <= long_documents.PIECE_BYTES:
            return self
        lengths = np.diff(self.ends, prepend=0)
        for index in np.flatnonzero(lengths > long_documents.PIECE_BYTES).tolist():
            first = index + len(self.continuations)
            origin, end = int(self.ends[first] - lengths[index]), int(self.ends[first])
            if cuts := long_documents.cuts(self._look, origin, end):
                for entry, piece in enumerate(pairwise([origin, *cuts, end]), first):
                    self.contexts[entry] = long_documents.context(self._look, origin, *piece, end)
                self.continuations += range(first + 1, first + 1 + len(cuts))
                self.ends = np.insert(self.ends, first, cuts)
                if self.counts is not None:
                    self.counts = np.insert(self.counts, [first] * len(cuts), self.counts[first])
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
        for first, stop in pairwise([0, *borders.tolist(), len(self.ends)]):
            portion = self.select(np.arange(first, stop))
            yield (portion.without_damage() if first else portion).as_chunk()

    def select(self, indexes: Int64s) -> "Batch":
        """Only these entries, which are in rising order."""
        if len(indexes) and indexes[-1] - indexes[0] == len(indexes) - 1:
            start = self.ends[indexes[0] - 1] if indexes[0] else 0
            text, ends = self.text[start : self.ends[indexes[-1]]], self.ends[indexes] - start
        else:
            indexes = indexes.astype(np.int64, copy=False)
            text, ends = np.empty_like(self.text), np.empty_like(indexes)
            text.resize(_gather(self.text, self.ends, indexes, text, ends), refcheck=False)
        places = np.flatnonzero(np.isin(indexes, list(self.contexts)))
        pieces = dict(zip(indexes[places].tolist(), places.tolist(), strict=True))
        firsts = np.searchsorted(indexes, [first for first, _ in self.files]).tolist()
        files = {first: name for first, (_, name) in zip(firsts, self.files, strict=True)}
        return replace(
            self,
            files=[(first, name) for first, name in files.items() if first < len(indexes)],
            text=text,
            ends=ends,
            continuations=[pieces[old] for old in self.continuations if old in pieces],
            contexts={new: self.contexts[old] for old, new in pieces.items()},
            counts=None if self.counts is None else self.counts[indexes],
        )

    def as_chunk(self, progress: int = 0) -> "Chunk":
        return Chunk(lambda: self, len(self.text), progress)


@kernel
def _gather(text: Bytes, ends: Int64s, indexes: Int64s, new_text: Bytes, new_ends: Int64s) -> int:
    """Copy these entries, neighbours as one run. Returns their size."""
    copied = run = end = 0
    for number in range(len(indexes)):
        index = at(indexes, number)
        start = at(ends, index - 1) if index else 0
        if start != end:
            copied, run = copy_bytes(text, run, end, new_text, copied), start
        end = at(ends, index)
        put(new_ends, number, copied + end - run)
    return copy_bytes(text, run, end, new_text, copied)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) < 2:
        return batches[0] if batches else Batch()
    result = Batch(np.concatenate([batch.text for batch in batches]))
    files: list[tuple[int, str]] = []
    ends, size, entries = [], 0, 0
    for batch in batches:
        ends.append(batch.ends + size)
        if batch.continuations or batch.contexts:
            result.continuations += [entries + index for index in batch.continuations]
            result.contexts |= {entries + index: near for index, near in batch.contexts.items()}
        files += [(entries + first, name) for first, name in batch.files]
        result.noted.add(batch.noted)
        result.damage = result.damage or batch.damage
        size += len(batch.text)
        entries += len(batch.ends)
    result.ends, result.files = np.concatenate(ends), files
    if any(batch.counts is not None for batch in batches):
        counts = [np.ones_like(one.ends) if one.counts is None else one.counts for one in batches]
        result.counts = np.concatenate(counts)
    return result


class Chunk(NamedTuple):
    """A batch still to be read. Any thread may call it once, even if its file is closed."""

    load: Callable[[], Batch]
    # About how many bytes of text it holds.
    size: int
    # The stored bytes that it stands for.
    progress: int = 0
    # The number of its file in the source, and the name of that file or archive member.
    file: int = 0
    name: str = ""

    def __call__(self) -> Batch:
        batch = self.load()
        batch.progress = self.progress
        if self.name and len(batch.ends):
            batch.files = [(0, self.name)]
        return batch


class Unit(Protocol):
    """A part of a source that can be read without the others. It can be pickled.

    It yields the same chunks in the same order on every machine: shards and resumed runs pick
    chunks by their number. One thread at a time advances the iterator, but not always the same.
    """

    def chunks(self, context: ReadContext) -> Iterator[Chunk]: ...


@dataclass
class TextSource:
    """A source whose files have been found and divided into units, but not read."""

    # The source as the recipe names it.
    label: str
    keys: Source
    # Makes the units from the keys, so `replace(source, keys=...)` divides the same files anew.
    divide: Callable[[Source], Sequence[Unit]]
    # In reading order.
    files: Sequence[StoredFile] = ()
    # The size of all the files, if it is known.
    stored_size: int | None = None
    # Changes when the data may have changed. None if that cannot be told, so it is never resumed.
    identity: str | None = None
    # False for stdin and Python's iterables, which only this process can read.
    repeatable: bool = True
    # False for stdin and iterators.
    can_read_twice: bool = True
    # True if reading it downloads something.
    is_remote: bool = False
    # For files on the Hugging Face Hub: the commit that they are read from.
    commit: str | None = None
    # A digest of bytes from all over the source. Unlike `identity`, it is equal for a copy.
    content_digest: Callable[[], str] = str
    # The names that it matches but does not read, by the reason. Readers may leave out more.
    left_out: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.units = self.divide(self.keys)

    @property
    def size(self) -> int | None:
        """The sum of all `Batch.progress`, if it is known."""
        return self.keys.limit or self.stored_size

    def batches(self, context: ReadContext | None = None) -> Iterator[Batch]:
        """The whole source, in order, on the calling thread."""
        context = context or ReadContext.of()
        return (chunk() for unit in self.units for chunk in unit.chunks(context))

    def read(self, label: str, reporter: Reporter) -> Iterator[Batch]:
        """`batches`, with a progress bar and the warnings, for commands other than training."""
        stats = ReadStats()
        with reporter.progress(label, self.size, "B") as advance:
            for number, batch in enumerate(self.batches(ReadContext.of(reporter))):
                stats.add(batch.stats_at(0, number))
                yield batch
                advance(batch.progress)
        stats.warn(label, reporter)
