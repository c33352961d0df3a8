"""The corpora of a command line, and their texts in groups of bounded size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tok_train.corpus.argument import exists, source_from
from tok_train.corpus.batch import SourcePlan
from tok_train.corpus.sources import plan_source
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted

# Enough to keep a few cores busy. `tokenizers` needs some hundred bytes for each byte it encodes.
_GROUP_CHARACTERS = 3_000_000
_GROUP_TEXTS = 20_000


class Continuation(str):
    """A piece of a long document, other than its first."""


@dataclass(frozen=True)
class Corpus:
    name: str
    source: Source
    plan: SourcePlan

    def groups(self, reporter: Reporter) -> Iterator[list[str]]:
        """Read the corpus once."""
        group: list[str] = []
        size = 0
        for batch in self.plan.read(self.name, reporter):
            for index, text in enumerate(batch.texts()):
                if text:
                    group.append(Continuation(text) if index in batch.continuations else text)
                    size += len(text)
                if size >= _GROUP_CHARACTERS or len(group) >= _GROUP_TEXTS:
                    yield group
                    group, size = [], 0
        if group:
            yield group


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
