"""The result of counting: the words of each source, and the weight that each source has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tok_train.corpus.batch import ReadStats
from tok_train.counting.inputs import Inputs
from tok_train.counting.markers import Markers
from tok_train.counting.mixing import WeightedSource, tempered, whole_weights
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
        """The `sources` of a manifest: a row for each entry, or each name that its counts hold."""
        is_whole, entries = self.shard.of == 1, self.inputs.entries
        sources = self.sources if is_whole else self.untempered
        rows: dict[tuple[int, str | None], list[WeightedSource]] = defaultdict(list)
        for one in sources:
            rows[one.entry, one.name].append(one)
        total = sum(one.size for one in sources) or 1
        described = []
        for (entry, _), members in rows.items():
            first, size = members[0], sum(one.size for one in members)
            saved_size = sum(one.saved_weight * one.stats.bytes for one in members)
            weight = size / saved_size if saved_size else first.weight / first.saved_weight
            row = _provenance(entries[entry].label, members) | {"weight": float(weight)}
            row["share"] = round(float(size / total), 6) if is_whole else 0.0
            if "counts" in entries[entry].keys:
                row["counted_from"] = [
                    _provenance(one.label, [one]) | {"keys": one.keys} for one in members
                ]
            described.append(row)
        return described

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


def _provenance(label: str, members: Sequence[WeightedSource]) -> Json:
    """What was read of some sources that have one name."""
    commits = ", ".join(dict.fromkeys(one.commit for one in members if one.commit))
    names = {"source": label, "name": members[0].name, "commit": commits}
    return {
        **{key: value for key, value in names.items() if value},
        **ReadStats.total(one.stats for one in members).summary(),
        "digest": f"{sum(one.digest for one in members) % 2**64:016x}",
    }
