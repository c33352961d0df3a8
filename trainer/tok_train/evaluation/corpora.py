"""The corpora of a command line, and their texts in groups of bounded size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tok_train.corpus.argument import exists, source_from
from tok_train.corpus.batch import ReadStats, SourcePlan
from tok_train.corpus.pieces import PIECE_BYTES, REACH
from tok_train.corpus.sources import plan_source
from tok_train.errors import RecipeError
from tok_train.recipe.schema import Source
from tok_train.reporting import Reporter, quoted

# Enough to keep a few cores busy. `tokenizers` needs some hundred bytes for each byte it encodes.
_GROUP_CHARACTERS = 3_000_000
_GROUP_TEXTS = 20_000


class Sequel(str):
    """A piece of a long document, other than its first."""


@dataclass(frozen=True)
class Corpus:
    name: str
    source: Source
    plan: SourcePlan

    def groups(self, stats: ReadStats, reporter: Reporter) -> Iterator[list[str]]:
        """Read the corpus once, and add what was read to `stats`."""
        group: list[str] = []
        size, last_length, damage = 0, 0, None
        with reporter.progress(self.name, self.plan.size, "B") as advance:
            for batch in self.plan.batches():
                stats.add(batch.stats)
                damage = damage or batch.damage
                has_sequels = len(batch.ends) > batch.stats.documents
                for text in filter(None, batch.texts()):
                    follows_cut = has_sequels and last_length >= PIECE_BYTES - REACH
                    group.append(Sequel(text) if follows_cut else text)
                    last_length = len(text.encode())
                    size += len(text)
                    if size >= _GROUP_CHARACTERS or len(group) >= _GROUP_TEXTS:
                        yield group
                        group, size = [], 0
                advance(batch.progress)
            if group:
                yield group
        if damage:
            reporter.warn(
                f"{self.name}: damaged records: {stats.skipped:,} skipped, "
                f"{stats.replaced:,} repaired. The first: {damage}"
            )


def plan_corpora(
    arguments: Sequence[str], defaults: Mapping[str, Any], reporter: Reporter
) -> list[Corpus]:
    """Find the files of each `[NAME=]PATH`. `defaults` are source keys for all of them."""
    sources: dict[str, Source] = {}
    for argument in arguments:
        name, place = _name_and_place(argument)
        source = source_from(place, defaults)
        name = name or source.label
        if name in sources:
            raise RecipeError(f"two corpora are called {quoted(name)}. Name them: NAME=PATH.")
        sources[name] = source
    if sum(source.path == "-" for source in sources.values()) > 1:
        raise RecipeError("stdin can be read only once. Give - for one corpus only.")
    return [
        Corpus(name, source, plan_source(source, Path(), reporter))
        for name, source in sources.items()
    ]


def _name_and_place(argument: str) -> tuple[str, str]:
    name, equals, place = argument.partition("=")
    # Partitioned data sets and URLs have = in their paths: data/lang=vi/part-0.parquet.
    if not equals or "/" in name or name.startswith("{") or exists(argument):
        name, place = "", argument
    if not place:
        raise RecipeError(f"--corpus {quoted(argument)} has no path. Write PATH or NAME=PATH.")
    return name, place
