"""The result of counting: the words of each source, and the weight that each source has."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tok_train.counting.inputs import Inputs
from tok_train.counting.markers import Markers
from tok_train.counting.mixing import WeightedSource, describe_sources, tempered, whole_weights
from tok_train.counting.scheduling.division import Shard
from tok_train.counting.table.packed import PARTITIONS
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.summing import summed
from tok_train.counting.words import Words
from tok_train.runtime.json_files import Json
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import MEGABYTE
from tok_train.tokenizer.pipeline import Pipeline

# The least memory that a thread is given for summing.
_SUMMING_MEMORY = 8 * MEGABYTE
# Fixed, so that a count file has the same bytes at any thread count.
_SAVED_RANGES = [range(first, first + 4) for first in range(0, PARTITIONS, 4)]


@dataclass(frozen=True)
class Counted:
    """Made by `counting`, once all the text and count files are in the store."""

    inputs: Inputs
    pipeline: Pipeline
    resources: Resources
    shard: Shard
    store: TableStore
    markers: Markers
    # Before the temperature, which a count file leaves to the recipe that trains from it.
    # A shard's sources still have their shares: only all shards together can tell the weights.
    untempered: list[WeightedSource]
    # Whether the words are needed again after merging has taken them.
    is_reused: bool = False

    @cached_property
    def sources(self) -> list[WeightedSource]:
        return tempered(self.untempered, self.inputs.temperature)

    def describe_sources(self) -> list[Json]:
        """What was read from each source, for the manifest and the summary."""
        if self.shard.of == 1:
            return describe_sources(self.inputs.entries, self.sources)
        rows = describe_sources(self.inputs.entries, self.untempered)
        return [row | {"share": 0.0} for row in rows]

    def words(self, sources: Iterable[int] | None = None) -> Iterator[Words]:
        """Each distinct word of these sources, or of all, once and in no fixed order.

        The counts are weighted by `whole_weights`.
        """
        weights, _ = whole_weights(self.sources)
        wanted = {n: weights[n] for n in (range(len(weights)) if sources is None else sources)}
        return summed(self.store.tables(wanted), *self._for_summing())

    @contextmanager
    def handing_over(self) -> Iterator[int]:
        """For a block that copies the `words`. Yields the memory that is free after the block.

        Unless `is_reused`, the counts in memory are dropped once the block has succeeded.
        """
        if self.store.held_bytes > self.resources.budget.free() // 4:
            self.store.spill(self.resources.threads)
        yield self.resources.budget.free() + (0 if self.is_reused else self.store.held_bytes)
        if not self.is_reused:
            self.store.clear()

    def save(self, path: Path) -> int:
        """Write a count file, and return its number of rows."""
        self.store.spill()  # This makes room for pyarrow.
        from tok_train.counting.saved.count_file import CountMetadata, write_counts

        metadata = CountMetadata(
            self.pipeline.description(),
            self.inputs.corpus_identity(),
            self.shard,
            self.untempered,
            self.markers,
        )
        memory, threads = self._for_summing()
        parts = (
            (number, words)
            for number in range(len(self.untempered))
            for words in summed(self.store.tables({number: 1}), memory, threads, _SAVED_RANGES)
        )
        return write_counts(path, metadata, parts)

    def _for_summing(self) -> tuple[int, int]:
        """The memory and the threads."""
        memory = max(self.resources.budget.free() // 4, _SUMMING_MEMORY)
        return memory, max(1, min(self.resources.threads, memory // _SUMMING_MEMORY))
