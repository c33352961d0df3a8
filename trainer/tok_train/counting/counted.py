"""What counting hands over: the words of each source, and the weight that each source has."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from pathlib import Path

from tok_train.corpus.batch import ReadStats
from tok_train.counting.inputs import Inputs
from tok_train.counting.mixing import WeightedSource, final_weights, tempered
from tok_train.counting.saved.markers import Markers
from tok_train.counting.scheduling.checkpoint import digest
from tok_train.counting.scheduling.progress import Progress, SourceProgress
from tok_train.counting.scheduling.tasks import Shard
from tok_train.counting.table.packed import PARTITIONS
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.summing import summed
from tok_train.counting.words import Words
from tok_train.recipe.source import Source
from tok_train.runtime.redaction import unsigned
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import MEGABYTE
from tok_train.runtime.versions import library_versions
from tok_train.tokenizer.pipeline import Pipeline

# The least memory that a thread is given for summing.
_SUMMING_MEMORY = 8 * MEGABYTE
# Fixed, so that a count file has the same bytes at any thread count.
_SAVED_RANGES = [range(first, first + 4) for first in range(0, PARTITIONS, 4)]


class Counted:
    """Made by `counting`, once all the text and count files are in the store."""

    def __init__(
        self,
        inputs: Inputs,
        pipeline: Pipeline,
        shard: Shard,
        store: TableStore,
        progress: Progress,
    ) -> None:
        self.store = store
        self._inputs, self._pipeline, self._shard = inputs, pipeline, shard
        markers = [found.markers for found in progress.sources.values()]
        self._markers = reduce(
            Markers.joined, markers, inputs.saved.markers if inputs.saved else Markers()
        )
        if shard.of > 1:
            # Shares can be turned into weights only when all the shards are known.
            self._saved = self.weighted_sources = [
                _as_read(source, progress.sources[n]) for n, source in enumerate(inputs.sources)
            ]
            self.sources = [(one, Fraction()) for one in self._saved]
            return
        mix = _Mix(inputs, progress)
        # A count file does not keep the temperature: the recipe that trains from it decides.
        self._saved = mix.stored
        # The sources by their number in the store. A count file adds one for each that it holds.
        self.weighted_sources = tempered(mix.stored, inputs.temperature)
        # The recipe's sources, for the manifest, with their weighted bytes.
        self.sources = mix.reported(self.weighted_sources)

    def words(self, weights: Mapping[int, int], resources: Resources) -> Iterator[Words]:
        """Each distinct word once, in no fixed order.

        `weights` maps the number of each wanted source to what its counts are multiplied by.
        """
        return summed(self.store.tables(weights), *_for_summing(resources))

    def save(self, path: Path, resources: Resources) -> int:
        """Write a count file, and return its number of rows."""
        self.store.spill()
        from tok_train.counting.saved.count_file import CountMetadata, write_counts

        corpus = digest(
            [unsigned(source.model_dump(exclude_defaults=True)) for source in self._inputs.sources],
            [(plan.files, plan.content_digest()) for plan in self._inputs.plans.values()],
        )
        metadata = CountMetadata(
            self._pipeline.description(),
            corpus,
            self._shard,
            self._saved,
            library_versions(),
            self._markers,
        )
        memory, threads = _for_summing(resources)
        parts = (
            (number, words)
            for number in range(len(self.weighted_sources))
            for words in summed(self.store.tables({number: 1}), memory, threads, _SAVED_RANGES)
        )
        return write_counts(path, metadata, parts, resources.workspace / "counts.partial")


def _for_summing(resources: Resources) -> tuple[int, int]:
    """The memory and the threads."""
    memory = max(resources.free_memory() // 4, _SUMMING_MEMORY)
    return memory, max(1, min(resources.threads, memory // _SUMMING_MEMORY))


def _as_read(source: Source, progress: SourceProgress) -> WeightedSource:
    declared = WeightedSource.of(source)
    return replace(declared, stats=progress.stats, repeated_bytes=progress.repeated_bytes)


class _Mix:
    """Applies the weight or share of each source of the recipe to the stored sources it takes."""

    def __init__(self, inputs: Inputs, progress: Progress) -> None:
        # Text is stored under its source's number; what count files hold goes after those.
        self.stored = [WeightedSource(source.label) for source in inputs.sources]
        self._members: list[list[int]] = [[] for _ in inputs.sources]
        for number, found in progress.sources.items():
            read = _as_read(inputs.sources[number], found)
            self.stored[number] = replace(read, weight=Fraction(1), share=None)
            self._members[number].append(number)
        for saved in inputs.saved.sources if inputs.saved else ():
            self._members[saved.owner].append(len(self.stored))
            self.stored.append(saved.source)

        declared = list(map(WeightedSource.of, inputs.sources))
        sizes = [_size(self.stored, numbers) for numbers in self._members]
        self._entries = [
            replace(entry, weight=weight)
            for entry, weight in zip(declared, final_weights(declared, sizes), strict=True)
        ]
        for entry, numbers in zip(self._entries, self._members, strict=True):
            for number in numbers:
                one = self.stored[number]
                self.stored[number] = replace(
                    one,
                    weight=one.weight * entry.weight,
                    name=entry.name or one.name,
                    ratio=entry.ratio or one.ratio,
                    has_share=entry.has_share or one.has_share,
                )

    def reported(self, final: list[WeightedSource]) -> list[tuple[WeightedSource, Fraction]]:
        """The recipe's sources with their weighted bytes. Count files give one for each name."""
        reported = []
        for entry, members in zip(self._entries, self._members, strict=True):
            for name in dict.fromkeys(final[number].name for number in members):
                numbers = [number for number in members if final[number].name == name]
                stats = ReadStats()
                for number in numbers:
                    stats.add(final[number].stats)
                before, size = _size(self.stored, numbers), _size(final, numbers)
                weight = entry.weight * size / before if before else entry.weight
                reported.append((replace(entry, stats=stats, weight=weight, name=name), size))
        return reported


def _size(sources: list[WeightedSource], numbers: list[int]) -> Fraction:
    return sum((sources[number].size for number in numbers), Fraction())
