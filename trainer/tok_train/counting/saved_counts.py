"""`counts:` sources: finds their files, checks that they belong together, and adds them up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tok_train.corpus.batch import ReadStats
from tok_train.corpus.files import StoredFile, find_files
from tok_train.counting.count_files import CountMetadata, read_counts, read_metadata
from tok_train.counting.mixing import WeightedSource, final_weights
from tok_train.counting.store import RunStore
from tok_train.counting.table import WordTable
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter


@dataclass
class CountFile:
    file: StoredFile
    metadata: CountMetadata
    # The number of the recipe's source that names it.
    source: int


class SavedCounts:
    def __init__(
        self,
        places: Mapping[int, tuple[list[str], Path]],
        pipeline: Json,
        tokenizers_version: str,
        reporter: Reporter,
    ) -> None:
        """`places` has the patterns of each `counts:` source, and the folder they start from."""
        self.files = [
            CountFile(file, read_metadata(file), source)
            for source, (patterns, folder) in places.items()
            for pattern in patterns
            for file in find_files(pattern, folder)
        ]
        for one in self.files:
            if parts := [
                part for part in pipeline if one.metadata.pipeline.get(part) != pipeline[part]
            ]:
                raise RecipeError(
                    f"{one.file.name} was counted with another pipeline: it differs in "
                    f"{' and '.join(parts)}. Make the recipe match it, or count again."
                )
            if (version := one.metadata.versions["tokenizers"]) != tokenizers_version:
                reporter.warn(
                    f"counts were made with tokenizers {version}, not {tokenizers_version}. "
                    "The two may split characters that are new in Unicode differently."
                )
        self._corpora = _whole_corpora(self.files)

    def sources(self, source: int) -> list[WeightedSource]:
        """What one `counts:` source holds, with the weights that it was counted with."""
        return [one for _, _, one in self._leaves(source)]

    def load(self, source: int, first: int, store: RunStore, memory: int) -> Iterator[int]:
        """Store what a `counts:` source holds under numbers from `first`. Yields file sizes."""
        numbers = {leaf[:2]: n for n, leaf in enumerate(self._leaves(source), first)}
        current, table = -1, WordTable(0, partial(store.add, -1))
        for corpus, shards in enumerate(self._corpora):
            for one in (one for one in shards if one.source == source):
                for inner, words in read_counts(one.file, one.metadata):
                    if numbers[corpus, inner] != current:
                        store.add(current, table.drain())
                        current = numbers[corpus, inner]
                        table = WordTable(memory, partial(store.add, current))
                    table.add_counted(words)
                    if store.needs_compacting:
                        store.compact(memory)
                yield one.file.size or 0
        store.add(current, table.drain())

    def _leaves(self, source: int) -> Iterator[tuple[int, int, WeightedSource]]:
        for corpus, shards in enumerate(self._corpora):
            declared = shards[0].metadata.sources
            sizes = [_total(shards, inner).bytes for inner in range(len(declared))]
            if own := [one for one in shards if one.source == source]:
                for inner, weight in enumerate(final_weights(declared, sizes)):
                    stats = _total(own, inner)
                    yield (
                        corpus,
                        inner,
                        replace(declared[inner], stats=stats, weight=weight, share=None),
                    )


def _total(shards: list[CountFile], inner: int) -> ReadStats:
    total = ReadStats()
    for one in shards:
        total.add(one.metadata.sources[inner].stats)
    return total


def _whole_corpora(files: list[CountFile]) -> list[list[CountFile]]:
    """The files grouped by corpus, each with all its shards, once."""
    corpora: dict[object, dict[int, CountFile]] = defaultdict(dict)
    divisions: dict[str, CountFile] = {}
    for one in files:
        metadata, shard = one.metadata, one.metadata.shard
        # Whole files are told apart by content: stdin has the same name each time.
        shards = corpora[metadata.corpus if shard.of > 1 else metadata.content]
        rival = divisions.setdefault(metadata.corpus, one)
        if rival.metadata.shard.of != shard.of:
            raise RecipeError(
                f"{rival.file.name} and {one.file.name} count the same corpus, as 1 of "
                f"{rival.metadata.shard.of} and as 1 of {shard.of} shards. Keep one set."
            )
        if shard.number in shards:
            raise RecipeError(
                f"shard {shard.number}/{shard.of} is given twice: {shards[shard.number].file.name} "
                f"and {one.file.name}. Remove one; `weight: 2` counts a source twice."
            )
        shards[shard.number] = one
    for shards in corpora.values():
        some = next(iter(shards.values()))
        count = some.metadata.shard.of
        if len(shards) < count:
            absent = [f"{n}/{count}" for n in range(min(count, len(shards) + 5)) if n not in shards]
            raise RecipeError(
                f"{count - len(shards)} of the {count} shards that go with {some.file.name} are "
                f"missing: {', '.join(absent[:5])}. Count them with --shard, from the same recipe, "
                "files and version of tok-train."
            )
    return [list(shards.values()) for shards in corpora.values()]
