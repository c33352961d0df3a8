"""How the reading of a corpus is divided among shards or cluster workers."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from tok_train.corpus.batch import Chunk, TextSource, Unit
from tok_train.runtime.errors import RecipeError

# Shards, checkpoints and cluster workers pick their text by the numbers of units and chunks, so
# they fit together only if they number them alike. Raise this with any change to how sources are
# divided into units, units into chunks, or chunks among shards. A test pins the present division.
DIVISION_VERSION = 5

# Consecutive chunks of a unit, with their numbers, that one thread counts.
Group = Iterator[tuple[int, Chunk]]


class Shard(NamedTuple):
    """Part `number` of `of` parts, counted from 0."""

    number: int = 0
    of: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not match or int(match[1]) >= int(match[2]):
            raise RecipeError(f"--shard {text}: write I/N with I from 0 to N-1, such as 0/8.")
        return cls(int(match[1]), int(match[2]))


@dataclass(frozen=True)
class Stripe:
    """The part of a unit that one shard counts: every `place.of`-th chunk."""

    source: int
    unit_number: int
    unit: Unit
    place: Shard
    # Iterators from the user, such as database cursors, may work only in the calling thread.
    stays_on_caller: bool
    max_repeats: int | None

    @property
    def key(self) -> str:
        return f"{self.source} {self.unit_number} {self.place.number}"

    def groups(self, chunks: Iterator[Chunk], first: int) -> Iterator[Group]:
        """This stripe's share of the unit's `chunks`, from number `first` on.

        A group is one chunk. With `max_repeats`, it is extended so that it holds whole documents.
        Read each group to its end before asking for the next.
        """
        numbered = islice(enumerate(chunks), first, None)
        alone = ((number, iter([(number, chunk)])) for number, chunk in numbered)
        for number, group in _linked(numbered, first) if self.max_repeats else alone:
            if number >= first and number % self.place.of == self.place.number:
                yield group


def _linked(chunks: Group, first: int) -> Iterator[tuple[int, Group]]:
    """Group chunks by the number of the latest one that begins with a new document.

    The chunks must be read to tell. After a resume, the chunks before the first such one get the
    number -1, since they were counted with their document.
    """
    latest = -1 if first else 0

    def read() -> Group:
        nonlocal latest
        for number, chunk in chunks:
            batch = chunk()
            if len(batch.ends) and 0 not in batch.continuations:
                latest = number
            yield number, batch.as_chunk(batch.progress)

    return groupby(read(), lambda _: latest)


def divide(
    text_sources: Mapping[int, TextSource], shards: int, download_once: bool = False
) -> list[list[Stripe]]:
    """The stripes of each shard.

    If a source has fewer units than there are shards, several shards share a unit: each reads
    through all of it and counts its own stripe of the chunks. With `download_once`, the units of
    a remote source are never shared, even if that leaves shards idle.
    """
    every = []
    for source, opened in text_sources.items():
        is_shared = not (download_once and opened.is_remote)
        parts = math.ceil(shards / max(len(opened.units), 1)) if is_shared else 1
        on_caller = not opened.repeatable or (opened.identity is None and len(opened.units) == 1)
        every += [
            Stripe(source, number, unit, Shard(n, parts), on_caller, opened.keys.max_repeats)
            for number, unit in enumerate(opened.units)
            for n in range(parts)
        ]
    return [every[shard::shards] for shard in range(shards)]
