"""Applies `sample` and `limit` to what readers yield, and joins small chunks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tok_train.corpus import batch
from tok_train.corpus.batch import Chunk, Unit, joined
from tok_train.corpus.selection import limited, sampled
from tok_train.recipe.source import Source

_MOST_JOINED = 1000


@dataclass(frozen=True)
class ReadingUnit:
    source: Source
    readers: Sequence[Unit]

    def chunks(self) -> Iterator[Chunk]:
        source = self.source
        chunks: Iterable[Chunk] = (chunk for reader in self.readers for chunk in reader.chunks())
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
