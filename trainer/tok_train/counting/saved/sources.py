"""`counts:` sources: finds their files, checks that they belong together, and loads them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import tokenizers

from tok_train.corpus.batch import ReadStats
from tok_train.corpus.sources.arguments import GivenSource
from tok_train.counting.markers import Markers
from tok_train.counting.mixing import WeightedSource, final_weights
from tok_train.counting.saved.count_file import CountMetadata, read_counts, read_metadata
from tok_train.counting.table.store import TableStore
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.pipeline import Pipeline
from tok_train.transport import StoredFile, find_files

# A key of `Pipeline.description`.
_TOKENS = "special and added tokens"


@dataclass(eq=False)
class CountFile:
    file: StoredFile
    metadata: CountMetadata
    # The numbers of the recipe's sources that name it.
    named_by: list[int] = field(default_factory=list)


class SavedCounts:
    """What the `counts:` sources of a recipe hold. Raises RecipeError if it cannot be used."""

    def __init__(
        self, entries: Mapping[int, GivenSource], pipeline: Pipeline, reporter: Reporter
    ) -> None:
        """`entries` has each `counts:` source by its number in the recipe."""
        self._entries = {n: WeightedSource.declared(one, n) for n, one in entries.items()}
        # The name that an entry picks from its files, if it picks one.
        self._selected: dict[int, str] = {}
        with entries[min(entries)].locating():
            self.files = _find(entries)
            for number, given in entries.items():
                own = [one for one in self.files if number in one.named_by]
                for one in own:
                    allows = given.keys.allow_changed_tokens
                    _check_pipeline(one.file.name, one.metadata, pipeline, allows, reporter)
                if given.keys.name and _selects(given.keys.name, own):
                    self._selected[number] = given.keys.name
            corpora = _whole_corpora(self.files)
            found = [one for shards in corpora for one in self._sources_of(shards, reporter)]
        found.sort(key=lambda one: one[0].entry)
        self.sources = [source for source, _ in found]
        # By a file and the `source` number of its rows: the index in `sources` that takes them.
        self._indexes = {rows: index for index, (_, taken) in enumerate(found) for rows in taken}

    @property
    def markers(self) -> Markers:
        return reduce(Markers.joined, (one.metadata.markers for one in self.files))

    def load(
        self, numbers: list[int], store: TableStore, memory: int, advance: Callable[[int], None]
    ) -> None:
        """Store the words of `sources` under these `numbers`. `advance` gets each file's size."""
        current, table = -1, store.new_table(-1, 0)
        for one in self.files:
            for inner, words in read_counts(one.file, one.metadata):
                if (index := self._indexes.get((one, inner))) is None:
                    continue
                if (number := numbers[index]) != current:
                    table.flush()
                    current, table = number, store.new_table(number, memory)
                table.add_counted(words)
                if store.needs_compacting:
                    store.compact(memory)
            advance(one.file.size or 0)
        table.flush()

    def _sources_of(
        self, shards: list[CountFile], reporter: Reporter
    ) -> Iterator[tuple[WeightedSource, list[tuple[CountFile, int]]]]:
        """The sources of one corpus that the recipe takes, each with where its rows are."""
        declared = shards[0].metadata.sources
        sizes = [_total(shards, number).stats.bytes for number in range(len(declared))]
        if len(shards) > 1 and shards[0].metadata.format_version >= 4:  # No shard saw it all.
            for number, source in enumerate(declared):
                _total(shards, number).stats.require_text(source.label, "field" in source.keys)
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
                    taken = total.taken_by(self._entries[owner], weight)
                    yield taken, [(file, number) for file in files]
        if left_out:
            reporter.note(
                f"{shards[0].file.name}: no source takes {some_of(dict.fromkeys(left_out))}. "
                "A `counts` source without a `name` would take the rest."
            )

    def _owner(self, file: CountFile, name: str | None) -> int | None:
        """The number of the `counts:` source that picks this name, or else takes all others."""
        by_name = [n for n in file.named_by if name and self._selected.get(n) == name]
        owners = by_name or [n for n in file.named_by if n not in self._selected]
        if len(owners) > 1:
            what = f"{quoted(name)} of {file.file.name}" if name else file.file.name
            raise RecipeError(
                f"{what} is given twice. Remove one; `weight: 2` counts a source twice."
            )
        return owners[0] if owners else None


def _find(entries: Mapping[int, GivenSource]) -> list[CountFile]:
    files: dict[object, CountFile] = {}
    for number, given in entries.items():
        if not given.keys.counts:
            raise RecipeError("name at least one count file.")
        for pattern in given.keys.counts:
            for file in find_files(pattern, given.folder):
                if file.address not in files:
                    files[file.address] = CountFile(file, read_metadata(file))
                files[file.address].named_by.append(number)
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
    return replace(parts[0], stats=ReadStats.total(part.stats for part in parts))


def _whole_corpora(files: list[CountFile]) -> list[list[CountFile]]:
    """The files grouped by corpus. Raises RecipeError if a shard is missing or given twice."""
    corpora: dict[object, dict[int, CountFile]] = defaultdict(dict)
    divisions: dict[str, CountFile] = {}
    for one in files:
        metadata, shard = one.metadata, one.metadata.shard
        # Whole files are told apart by content: stdin has the same name each time.
        shards = corpora[(metadata.corpus, metadata.division) if shard.of > 1 else metadata.content]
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
            _refuse_other_releases(some, files)
            absent = [f"{n}/{count}" for n in range(min(count, len(shards) + 5)) if n not in shards]
            raise RecipeError(
                f"{count - len(shards)} of the {count} shards that go with {some.file.name} are "
                f"missing: {', '.join(absent[:5])}. Count them with --shard, from the same recipe, "
                "files and version of tok-train."
            )
    return [list(shards.values()) for shards in corpora.values()]


def _refuse_other_releases(shard: CountFile, files: list[CountFile]) -> None:
    """Explain missing shards, if the others come from another release."""

    def release(one: CountFile) -> str:
        return f"version {one.metadata.versions['tok-train']}, division {one.metadata.division}"

    for other in files:
        if other.metadata.shard.of == shard.metadata.shard.of and release(other) != release(shard):
            raise RecipeError(
                f"{shard.file.name} ({release(shard)}) and {other.file.name} ({release(other)}) "
                "come from releases of tok-train that may divide a corpus differently, so they "
                "cannot be added up. Count all the shards with one release."
            )


def _check_pipeline(
    name: str, saved: CountMetadata, pipeline: Pipeline, allows_tokens: bool, reporter: Reporter
) -> None:
    """Refuse words that `pipeline` would cut differently.

    With `allows_tokens`, changed special or added tokens only get a note.
    """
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
