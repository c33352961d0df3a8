"""What counting hands over: the words of each source, and the weight that each source has."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from tok_train.corpus.batch import ReadStats
from tok_train.counting.checkpoint import digest
from tok_train.counting.inputs import Inputs
from tok_train.counting.mixing import WeightedSource, final_weights
from tok_train.counting.runs import PARTITIONS
from tok_train.counting.store import RunStore
from tok_train.counting.summing import summed
from tok_train.counting.tasks import Shard
from tok_train.counting.words import Words
from tok_train.runtime.redaction import unsigned
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import MEGABYTE
from tok_train.runtime.versions import library_versions
from tok_train.tokenizer.pipeline import Pipeline

# The least memory that a thread is given for summing.
_SUMMING_MEMORY = 8 * MEGABYTE
# Fixed, so that a count file has the same bytes at any thread count.
_SAVED_RANGES = [range(first, first + 4) for first in range(0, PARTITIONS, 4)]


@dataclass
class Counted:
    pipeline: Pipeline
    store: RunStore
    # The sources by their number in the store. A count file adds one for each that it holds.
    ingredients: list[WeightedSource]
    # The recipe's sources, for the manifest, with their weighted bytes.
    sources: list[tuple[WeightedSource, Fraction]]
    inputs: Inputs
    shard: Shard

    def words(self, weights: Mapping[int, int], resources: Resources) -> Iterator[Words]:
        """Each distinct word once, in no fixed order.

        `weights` maps the number of each wanted source to what its counts are multiplied by.
        """
        return summed(self.store.runs(weights), *_for_summing(resources))

    def save(self, path: Path, resources: Resources) -> int:
        """Write a count file, and return its number of rows."""
        self.store.spill()
        from tok_train.counting.count_files import CountMetadata, write_counts

        corpus = digest(
            [unsigned(source.model_dump(exclude_defaults=True)) for source in self.inputs.sources],
            [(plan.files, plan.content_digest()) for plan in self.inputs.plans.values()],
        )
        metadata = CountMetadata(
            self.pipeline.description(), corpus, self.shard, self.ingredients, library_versions()
        )
        memory, threads = _for_summing(resources)
        parts = (
            (number, words)
            for number in range(len(self.ingredients))
            for words in summed(self.store.runs({number: 1}), memory, threads, _SAVED_RANGES)
        )
        return write_counts(path, metadata, parts, resources.workspace / "counts.partial")


def _for_summing(resources: Resources) -> tuple[int, int]:
    """The memory and the threads."""
    memory = max(resources.free_memory() // 4, _SUMMING_MEMORY)
    return memory, max(1, min(resources.threads, memory // _SUMMING_MEMORY))


def weigh(
    inputs: Inputs, stored: list[WeightedSource], members: list[range]
) -> list[tuple[WeightedSource, Fraction]]:
    """Multiply the weights in `stored` by those that the recipe's weights and shares come to.

    `members` has the numbers in `stored` of each of the recipe's sources. Returns the recipe's
    sources with their weighted bytes.
    """
    groups = [[stored[number] for number in numbers] for numbers in members]
    sources = [WeightedSource.of(source, ReadStats()) for source in inputs.sources]
    sizes = [sum((one.weight * one.stats.bytes for one in group), Fraction()) for group in groups]
    weights = final_weights(sources, sizes)
    for source, weight, group in zip(sources, weights, groups, strict=True):
        for one in group:
            source.stats.add(one.stats)
            one.weight *= weight
            one.name, one.ratio = source.name or one.name, source.ratio or one.ratio
    return [
        (replace(source, weight=weight), weight * size)
        for source, weight, size in zip(sources, weights, sizes, strict=True)
    ]
