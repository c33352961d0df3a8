"""Applies `sample` and `limit`. Both number the documents, so they read their chunks in order."""

import hashlib
import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count, groupby

import numpy as np
from numpy.typing import NDArray

from tok_train.corpus import batch, long_documents
from tok_train.corpus.batch import Batch, Chunk, Unit, joined, require_one_field
from tok_train.corpus.context import ReadContext
from tok_train.corpus.long_documents import Context
from tok_train.corpus.sources.files import FileReader
from tok_train.corpus.sources.holdout import one_side
from tok_train.recipe.source import Source
from tok_train.runtime.parallel import in_order
from tok_train.transport import Fetcher

_MOST_JOINED = 1000
# A `limit` is spread over at most this many files, which stays within the Hub's request limit.
_MOST_SPREAD = 1000
# Among more, each file that is chosen gives a part worth its requests, unless that makes too few.
_WORTHWHILE_BYTES, _FEWEST_SPREAD = 8 * 10**6, 64
# The parts of this many remote files are begun side by side, as each takes several round trips.
_BEGUN_AT_ONCE = 16


def reading_units(source: Source, groups: Iterable[Sequence[Unit]]) -> list[Unit]:
    """A unit for each group of one source's readers."""
    guessed: dict[str, str] = {}
    return [ReadingUnit(source, readers, guessed) for readers in groups]


@dataclass(frozen=True)
class ReadingUnit:
    """Reads with each of `readers` in turn, selects the documents, and joins small chunks."""

    source: Source
    readers: Sequence[Unit]
    # Shared by the units of a source: each field that was guessed, and the first file that had it.
    guessed: dict[str, str] = field(default_factory=dict)

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        with context.fetcher.branch() as fetcher:
            context, limit = replace(context, fetcher=fetcher), self.source.limit
            if limit is None:
                yield from self._joined(self._sampled(self._in_turn(context, [])))
            elif self.source.spread and len(self.readers) > 1:
                yield from self._joined(self._spread(context, limit))
            else:
                yield from self._joined(self._first(context, limit))

    def _in_turn(self, context: ReadContext, begun: list[Unit]) -> Iterator[Chunk]:
        """The chunks of all readers. Each reader is added to `begun` when its turn comes."""
        files = deque(one.stored for one in self.readers if isinstance(one, FileReader))
        for reader in self.readers:
            begun.append(reader)
            if files:
                context.fetcher.expect_files(files)
                files.popleft()
            yield from reader.chunks(context)

    def _sampled(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        if self.source.holdout:
            chunks = one_side(chunks, self.source.holdout, self.source.is_held_out)
        fraction = self.source.sample or 1
        return sampled(chunks, fraction, self.source.seed) if fraction < 1 else chunks

    def _first(self, context: ReadContext, limit: int) -> Iterator[Chunk]:
        """The first `limit` bytes of text. Progress is counted in those bytes."""
        begun: list[Unit] = []
        part = _Part(limit)
        yield from part.of(self._sampled(self._in_turn(context, begun)), context.fetcher)
        yield self._end(len(begun), part.room)

    def _end(self, files_read: int, unused: int) -> Chunk:
        """The last chunk under a `limit`, of which `unused` bytes are left."""
        end = Batch()
        if files_read < len(self.readers):
            end.noted.files_read, end.noted.files_found = files_read, len(self.readers)
        return end.as_chunk(unused)

    def _spread(self, context: ReadContext, limit: int) -> Iterator[Chunk]:
        """Equal parts of evenly spaced files. If those hold too little, other such files follow."""
        total, files_read = len(self.readers), 0
        worthwhile = min(max(limit // _WORTHWHILE_BYTES, _FEWEST_SPREAD), _MOST_SPREAD)
        wanted = total if total <= _MOST_SPREAD else worthwhile

        def turn(number: int) -> int:
            return number * wanted % total // wanted

        for _, group in groupby(sorted(range(total), key=turn), turn):
            numbers = sorted(group, key=self._stored_size)
            limit = yield from self._equal_parts(numbers, context, limit)
            files_read += len(numbers)
            if not limit:
                break
        yield self._end(files_read, limit)

    def _stored_size(self, number: int) -> int:
        """A pipe counts as the largest, since it cannot be asked for more later."""
        reader = self.readers[number]
        if not isinstance(reader, FileReader):
            return 0
        return sys.maxsize if reader.stored.is_pipe else reader.stored.size or 0

    def _equal_parts(
        self, numbers: list[int], context: ReadContext, left: int
    ) -> Generator[Chunk, None, int]:
        """`left` bytes from these readers, smallest first. Returns what they lack together.

        What a short file lacks comes from the later ones. A further round, which skips the text
        that was taken, is needed only if a file holds less text than its size suggests.
        """
        taken, has_lacked = dict.fromkeys(numbers, 0), True
        # A download without ranges would hold its connection while it waits for its turn.
        readers = (self.readers[number] for number in numbers)
        is_remote = all(isinstance(one, FileReader) and one.stored.has_ranges for one in readers)
        while taken and has_lacked:
            has_lacked = is_cut = False
            with ExitStack() as stack:
                begin = partial(self._begin, context, stack, is_remote * left // len(taken))
                begun = in_order(begin, list(taken), _BEGUN_AT_ONCE if is_remote else 1)
                for waiting, (number, fetcher, chunks) in zip(count(len(taken), -1), begun):
                    part = _Part(left // waiting, skipped=taken[number])
                    left -= part.room
                    if part.room:
                        yield from part.of(self._sampled(chunks), fetcher)
                    left += part.room
                    taken[number] = part.end
                    if part.room or self._stored_size(number) == sys.maxsize:
                        del taken[number]
                    has_lacked |= is_cut and part.room > 0
                    is_cut |= not part.room
        return left

    def _begin(
        self, context: ReadContext, stack: ExitStack, wanted: int, number: int
    ) -> tuple[int, Fetcher, Iterator[Chunk]]:
        """A reader's chunks, of which the first are fetched now, if any text is `wanted`."""
        fetcher = stack.enter_context(context.fetcher.branch())
        # Before any text has come, a fetcher asks for too little, in too many small requests.
        fetcher.expect_text(3 * max(wanted, batch.BATCH_BYTES))
        chunks, first = self.readers[number].chunks(replace(context, fetcher=fetcher)), []
        wanted = min(wanted, batch.BATCH_BYTES // 2)
        while wanted > 0 and (chunk := next(chunks, None)):
            first.append(chunk)
            wanted -= chunk.size
        return number, fetcher, chain(first, chunks)

    def _joined(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        group: list[Chunk] = []
        size = 0
        for chunk in chunks:
            group.append(chunk)
            size += chunk.size
            if 4 * size >= 3 * batch.BATCH_BYTES or len(group) == _MOST_JOINED:
                yield self._as_one(group, size)
                group, size = [], 0
        if group:
            yield self._as_one(group, size)

    def _as_one(self, chunks: list[Chunk], size: int) -> Chunk:
        progress = sum(chunk.progress for chunk in chunks)
        return Chunk(lambda: joined(list(map(self._load, chunks))), size, progress)

    def _load(self, chunk: Chunk) -> Batch:
        found = chunk()
        if found.noted.fields and found.files and not self.source.field:
            self.guessed.setdefault(found.noted.fields[0], found.files[0][1])
            require_one_field(self.source.label, dict(self.guessed))
        return found


def sampled(chunks: Iterable[Chunk], fraction: float, seed: int) -> Iterator[Chunk]:
    """Keep each document or piece by a hash of the seed, its file's number and its own."""
    file, entries = None, 0
    # Whether a piece of the document that is being read has been kept.
    is_counted = False
    for chunk in chunks:
        if chunk.file != file:
            file, entries = chunk.file, 0
        found = chunk()
        keep = _draws(seed, chunk.file, entries, len(found.ends)) < fraction
        entries += len(found.ends)
        if len(keep):
            owners = np.cumsum(found.starts_document())
            kept_owners = owners[keep]
            is_continuation = np.diff(kept_owners, prepend=0 if is_counted else -1) == 0
            is_counted = bool(owners[-1] in kept_owners[-1:] or (is_counted and not owners[-1]))
            found = found.select(np.flatnonzero(keep))
            found.continuations = np.flatnonzero(is_continuation).tolist()
        yield found.as_chunk(chunk.progress)


def _draws(seed: int, file: int, first: int, count: int) -> NDArray[np.float64]:
    """Numbers in [0, 1) from SplitMix64, spelled out since NumPy's streams may change."""
    key = hashlib.blake2b(f"{seed} {file}".encode(), digest_size=8).digest()
    state = np.arange(first, first + count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state += np.uint64(int.from_bytes(key, "little"))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)).astype(np.float64) / 2**53


class _Part:
    """The next `room` bytes of a text at most, after the first `skipped` bytes."""

    def __init__(self, room: int, skipped: int = 0) -> None:
        # Falls as the text is read. It stays above 0 only if the text ends.
        self.room = room
        # `end` is how far into the text the part reaches.
        self.skipped = self.end = skipped

    def of(self, chunks: Iterable[Chunk], fetcher: Fetcher) -> Iterator[Chunk]:
        fetcher.expect_text(self.skipped + self.room)
        for chunk in chunks:
            found = chunk()
            size = len(found.text)
            if self.skipped:
                found, self.skipped = _after_bytes(found, self.skipped), max(self.skipped - size, 0)
            progress = min(len(found.text), self.room)
            if len(found.text) >= self.room:
                found = _first_bytes(found, self.room)
            self.room, self.end = self.room - progress, self.end + len(found.text)
            fetcher.expect_text(self.skipped + self.room, size)
            yield found.as_chunk(progress)
            if not self.room:
                return


def _after_bytes(found: Batch, size: int) -> Batch:
    """The rest of a batch whose first `size` bytes, and whose damage, were counted earlier."""
    first = int(np.searchsorted(found.ends, size, side="right"))
    rest = found.select(np.arange(first, len(found.ends)))
    if surplus := len(rest.text) - max(len(found.text) - size, 0):
        rest.text, rest.ends = rest.text[surplus:], rest.ends - surplus
        rest.contexts.pop(0, None)
    # What is left of a document that was cut counts as a document of its own.
    rest.continuations = [index for index in rest.continuations if index]
    return rest.without_damage()


def _first_bytes(found: Batch, size: int) -> Batch:
    """The first `size` bytes of a batch at most. The last document is cut before a word."""
    last = int(np.searchsorted(found.ends, size))
    start, stop = int(found.ends[last - 1]) if last else 0, size
    if found.ends[last] > size:
        first = max(start, size - long_documents.REACH)
        near = found.text[first : size + 1].tobytes()
        word = max(near.rfind(b" "), near.rfind(b"\n", 0, -1) + 1)
        stop = first + word if word > 0 else size
        while long_documents.is_inside_character(int(found.text[stop])):
            stop -= 1
    kept = found.select(np.arange(last + (stop > start)))
    if stop > start:
        kept.text, kept.ends[last] = kept.text[:stop], stop
        if last in kept.contexts and stop < found.ends[last]:
            kept.contexts[last] = Context(kept.contexts[last].before)
    return kept
