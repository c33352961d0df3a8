"""Applies `sample` and `limit`. Both number the documents, so they read their chunks in order."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tok_train.corpus import batch, long_documents
from tok_train.corpus.batch import Batch, Chunk, Unit, joined
from tok_train.corpus.context import ReadContext
from tok_train.corpus.long_documents import Context
from tok_train.recipe.source import Source

_MOST_JOINED = 1000


@dataclass(frozen=True)
class ReadingUnit:
    """Reads with each of `readers` in turn, selects the documents, and joins small chunks."""

    source: Source
    readers: Sequence[Unit]

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        source = self.source
        chunks: Iterable[Chunk] = (
            chunk for reader in self.readers for chunk in reader.chunks(context)
        )
        if source.sample is not None and source.sample < 1:
            chunks = sampled(chunks, source.sample, source.seed)
        if source.limit is not None:
            chunks = limited(chunks, source.limit)
        group: list[Chunk] = []
        size = 0
        for chunk in chunks:
            group.append(chunk)
            size += chunk.size
            if 4 * size >= 3 * batch.BATCH_BYTES or len(group) == _MOST_JOINED:
                yield _as_one(group, size)
                group, size = [], 0
        if group:
            yield _as_one(group, size)


def _as_one(chunks: list[Chunk], size: int) -> Chunk:
    progress = sum(chunk.progress for chunk in chunks)
    return Chunk(lambda: joined([chunk() for chunk in chunks]), size, progress)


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


def limited(chunks: Iterable[Chunk], limit: int) -> Iterator[Chunk]:
    """The first `limit` bytes of text at most. Progress is counted in those bytes."""
    left = limit
    for chunk in chunks:
        found = chunk()
        if len(found.text) >= left:
            yield _first_bytes(found, left).as_chunk(left)
            return
        left -= len(found.text)
        yield found.as_chunk(len(found.text))
    yield Chunk(Batch, 0, left)


def _first_bytes(found: Batch, size: int) -> Batch:
    """The document that crosses the limit loses its rest, from the word that crosses it."""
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
