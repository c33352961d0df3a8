"""Turns the parts that readers yield into chunks of about a batch each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from tok_train.corpus import documents
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.documents import Part, joined
from tok_train.corpus.selection import limited, sampled
from tok_train.recipe.source import Source

_MOST_PARTS = 1000


class Reader(Protocol):
    def parts(self) -> Iterator[Part]: ...


@dataclass(frozen=True)
class ReadingUnit:
    source: Source
    readers: Sequence[Reader]

    def chunks(self) -> Iterator[Chunk]:
        source = self.source
        parts: Iterable[Part] = (part for reader in self.readers for part in reader.parts())
        if source.sample is not None and source.sample < 1:
            parts = sampled(parts, source.sample, source.seed)
        if source.limit is not None:
            parts = limited(parts, source.limit)
        group: list[Part] = []
        size = 0
        for part in parts:
            group.append(part)
            size += part.size
            if 4 * size >= 3 * documents.BATCH_BYTES or len(group) == _MOST_PARTS:
                yield partial(_batch, group)
                group, size = [], 0
        if group:
            yield partial(_batch, group)


def _batch(parts: list[Part]) -> Batch:
    return joined([part.read() for part in parts]).batch(sum(part.progress for part in parts))
