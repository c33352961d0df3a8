"""`counts:` sources: finds their files, checks that they belong together, and loads them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path

import tokenizers

from tok_train.corpus.batch import ReadStats
from tok_train.corpus.files import StoredFile, find_files
from tok_train.counting.mixing import WeightedSource, final_weights
from tok_train.counting.saved.count_file import CountMetadata, read_counts, read_metadata
from tok_train.counting.saved.markers import Markers
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.word_table import WordTable
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.pipeline import Pipeline


@dataclass(eq=False)
class CountFile:
    file: StoredFile
    metadata: CountMetadata
    # The numbers of the recipe's sources that name it.
    named_by: list[int] = field(default_factory=list)


@dataclass
class SavedSource:
    """One of the sources that a corpus was counted with."""

    # The number of the recipe's source that takes it.
    owner: int
    # With the weight that it was counted with.
    source: WeightedSource
    # Its rows are those with this number in these files.
    number: int
    files: list[CountFile]


class SavedCounts:
    """What the `counts:` sources of a recipe hold. Raises RecipeError if it cannot be used."""

    def __init__(
        self, entries: Mapping[int, tuple[Source, Path]], pipeline: Pipeline, reporter: Reporter
    ) -> None:
        """`entries` has each `counts:` source by its number, and the folder its paths start in."""
        self.files = _find(entries)
        self._selected: dict[int, str] = {}
        for number, (source, _) in entries.items():
            own = [one for one in self.files if number in one.named_by]
            for one in own:
                allows = source.allow_changed_tokens
                check_pipeline(one.file.name, one.metadata, pipeline, allows, reporter)
            if source.name and _selects(source.name, own):
                self._selected[number] = source.name
        saved = (one for shards in _whole_corpora(self.files) for one in self._of(shards, reporter))
        self.sources = sorted(saved, key=lambda one: one.owner)

    @property
    def markers(self) -> Markers:
        return reduce(Markers.joined, (one.metadata.markers for one in self.files))

    def load(
        self, first: int, store: TableStore, memory: int, advance: Callable[[int], None]
    ) -> None:
        """Store `self.sources` under the numbers from `first`. `advance` gets each file's size."""
        numbers = {
            (file, saved.number): number
            for number, saved in enumerate(self.sources, first)
            for file in saved.files
        }
        current, table = -1, WordTable(0, partial(store.add, -1))
        for one in self.files:
            for inner, words in read_counts(one.file, one.metadata):
                if (number := numbers.get((one, inner))) is None:
                    continue
                if number != current:
                    store.add(current, table.drain())
                    current, table = number, WordTable(memory, partial(store.add, number))
                table.add_counted(words)
                if store.needs_compacting:
                    store.compact(memory)
            advance(one.file.size or 0)
        store.add(current, table.drain())

    def _of(self, shards: list[CountFile], reporter: Reporter) -> Iterator[SavedSource]:
        """The sources of one corpus, as the recipe's sources take them."""
        declared = shards[0].metadata.sources
        sizes = [_total(shards, number).stats.bytes for number in range(len(declared))]
        left_out = []
        for number, weight in enumerate(final_weights(declared, sizes)):
            by_owner = defaultdict(list)
            for one in shards:
                by_owner[self._owner(one, declared[number].name)].append(one)
            for owner, files in by_owner.items():
                total = _total(files, number)
                if owner is None:
                    left_out.append(total.name or total.label)
                else:
                    yield SavedSource(
                        owner, replace(total, weight=weight, share=None), number, files
                    )
        if left_out:
            reporter.note(
                f"{shards[0].file.name}: no source takes {some_of(dict.fromkeys(left_out))}. "
                "A `counts` source without a `name` would take the rest."
            )

    def _owner(self, file: CountFile, name: str | None) -> int | None:
        """The recipe's source that selects this name, or else the one that takes the rest."""
        by_name = [n for n in file.named_by if name and self._selected.get(n) == name]
        owners = by_name or [n for n in file.named_by if n not in self._selected]
        if len(owners) > 1:
            what = f"{quoted(name)} of {file.file.name}" if name else file.file.name
            raise RecipeError(
                f"{what} is given twice. Remove one; `weight: 2` counts a source twice."
            )
        return owners[0] if owners else None


def _find(entries: Mapping[int, tuple[Source, Path]]) -> list[CountFile]:
    files: dict[str, CountFile] = {}
    for number, (source, folder) in entries.items():
        for pattern in source.counts or ():
            for file in find_files(pattern, folder):
                if file.location not in files:
                    files[file.location] = CountFile(file, read_metadata(file))
                files[file.location].named_by.append(number)
    return list(files.values())


def _selects(name: str, files: list[CountFile]) -> bool:
    """Whether `name` picks some of what the files hold. Otherwise it is a new name for all."""
    names = {source.name for one in files for source in one.metadata.sources}
    if name not in names and len(names) > 1:
        raise RecipeError(
            f"{files[0].file.name} holds no source named {quoted(name)}. "
            f"Use one of its names ({some_of(sorted(filter(None, names)))}), or remove `name`."
        )
    return name in names


def _total(shards: list[CountFile], number: int) -> WeightedSource:
    parts = [one.metadata.sources[number] for one in shards]
    stats = ReadStats()
    for part in parts:
        stats.add(part.stats)
    return replace(parts[0], stats=stats, repeated_bytes=sum(p.repeated_bytes for p in parts))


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


_TOKENS = "special and added tokens"


def check_pipeline(
    name: str, saved: CountMetadata, pipeline: Pipeline, allows_tokens: bool, reporter: Reporter
) -> None:
    """Raise RecipeError unless they are, or only tokens differ and `allows_tokens` is set."""
    now = pipeline.description()
    if parts := [part for part in now if part != _TOKENS and saved.pipeline.get(part) != now[part]]:
        raise RecipeError(
            f"{name} was counted with another pipeline: it differs in {' and '.join(parts)}. "
            "Make the recipe match it, or count again."
        )
    if doubt := _doubt(saved.pipeline[_TOKENS], now[_TOKENS], saved.markers, pipeline):
        problem = f"{name} was counted with another pipeline: it differs in {_TOKENS}, and {doubt}."
        if not allows_tokens:
            raise RecipeError(
                f"{problem} Count again, or add `allow_changed_tokens: true` to this source to "
                "accept merges that may differ from those of a direct run."
            )
        reporter.note(f"{problem} The merges may differ from those of a direct run.")
    if (version := saved.versions["tokenizers"]) != tokenizers.__version__:
        reporter.warn(
            f"counts were made with tokenizers {version}, not {tokenizers.__version__}. "
            "The two may split characters that are new in Unicode differently."
        )


def _doubt(before: list[Json], now: list[Json], markers: Markers, pipeline: Pipeline) -> str | None:
    """Why the change of tokens may have changed the words, or None if it cannot have."""
    old, new = ({token["content"]: token for token in tokens} for tokens in (before, now))
    for content in sorted(old.keys() | new.keys()):
        if old.get(content) == new.get(content):
            continue
        # Markers are found in raw text, and stripping changes how long documents are cut.
        is_plain = not any(
            token["lstrip"] or token["rstrip"] or (token["normalized"] and pipeline.normalizers)
            for token in (old.get(content), new.get(content))
            if token
        )
        if is_held := markers.holds(content):
            return f"the corpus holds {quoted(content)}"
        if is_held is None or not is_plain:
            return f"the corpus may hold {quoted(content)}"
    return None
