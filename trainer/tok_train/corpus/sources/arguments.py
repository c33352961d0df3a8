"""Resolves a corpus argument, in any of its forms, to a list of sources.

Every command and function takes the same forms: a path, a source's keys, an iterable of texts, a
list of sources, or a dict of any of those by name. A recipe's `corpus` is such a list already.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tok_train.corpus.sources.iterables import is_batch, looks_like_source
from tok_train.recipe.each import each_source
from tok_train.recipe.loading import LoadedRecipe, plain_values, validated
from tok_train.recipe.origin import Origin
from tok_train.recipe.source import SOURCE_KINDS, Source
from tok_train.recipe.yaml_reader import YamlDocument, read_yaml
from tok_train.runtime.errors import KeyProblem, RecipeError
from tok_train.runtime.text import quoted
from tok_train.transport import names_files

_PLACE_KEYS = {*SOURCE_KINDS, "texts"}


class CommandLineCorpus(list[str]):
    """The values of --corpus, each `[NAME=]PATH` or `[NAME=]{KEYS}`."""


class ByName(dict[str, Any]):
    """Corpora by name, even if a name is also a key of a source, such as `path`."""


@dataclass(frozen=True)
class GivenSource:
    """A source's keys, and where they were given."""

    keys: Source
    # Its name in messages and output files.
    label: str
    # The iterable that Python gave, for a source that names no place.
    texts: object = None
    # The recipe that it stands in, if any, and its number in the list of sources.
    origin: Origin | None = None
    number: int = 0
    # The documentation that an `each` beside it, or its own, left out.
    documentation: Sequence[str] = ()

    @property
    def folder(self) -> Path:
        """Where its relative paths start."""
        return self.origin.folder("corpus", self.number, self.keys.kind) if self.origin else Path()

    def error(self, message: str, key: str | None = None) -> RecipeError:
        """An error with the file and line of `key`; by default, of the key that names the place."""
        if not self.origin:
            return RecipeError(message)
        key = key or self.keys.kind
        place = ("corpus", self.number) if key == "texts" else ("corpus", self.number, key)
        return RecipeError(self.origin.message(KeyProblem(place, message)))

    @contextmanager
    def locating(self) -> Iterator[None]:
        try:
            yield
        except RecipeError as error:
            raise self.error(str(error)) from None


def resolve_corpus(corpus: Any, recipe: LoadedRecipe | None = None) -> list[GivenSource]:
    """The sources that `corpus` stands for; or the recipe's, if `corpus` is None.

    Texts go to the recipe's sources that name no place, if it has any. Any other `corpus` replaces
    the recipe's sources. The recipe's `holdout` applies to each source of running text without one.
    """
    given = _resolved(corpus, recipe)
    for number, one in enumerate(given):
        is_counted = one.keys.counts is not None or one.keys.format == "word-counts"
        if recipe and recipe.recipe.holdout and not (one.keys.holdout or is_counted):
            keys = one.keys.model_copy(update={"holdout": recipe.recipe.holdout})
            given[number] = replace(one, keys=keys)
    return given


def _resolved(corpus: Any, recipe: LoadedRecipe | None) -> list[GivenSource]:
    origin, sources = (recipe.origin, recipe.recipe.corpus) if recipe else (None, [])
    left_out = origin.documentation if origin else ()
    declared = [
        GivenSource(one, one.label, None, origin, n, left_out) for n, one in enumerate(sources)
    ]
    if corpus is None:
        return declared
    field = declared[0].keys.field if len(declared) == 1 else None
    entries = _entries(corpus, field)
    waiting = [one for one in declared if one.keys.kind == "texts"]
    if waiting and not any(isinstance(entry, str | os.PathLike | Mapping) for _, entry in entries):
        texts = [corpus] if len(waiting) == 1 else corpus
        names = [one.keys.name for one in waiting]
        if isinstance(corpus, Mapping) and Counter(names) == Counter(list(corpus)):
            texts = [corpus[name] for name in names]
        if not isinstance(texts, list | tuple) or len(texts) != len(waiting):
            raise RecipeError(
                f"the recipe has {len(waiting)} sources without a path, so `corpus` must be a "
                f"list of {len(waiting)} iterables, or a dict of them by the sources' names."
            )
        for index, one in enumerate(waiting):
            label = "corpus" if len(waiting) == 1 else f"corpus[{index}]"
            declared[one.number] = replace(one, texts=texts[index], label=label)
        return declared
    written = origin.document.written if origin else {}
    if any(key[:1] == ("corpus",) and one.is_from_set for key, one in written.items()):
        raise RecipeError(
            "--set or --vary changes the recipe's `corpus`, but --corpus replaces it. Give the "
            "keys with the text, as in --corpus '{path: a.txt, limit: 1GB}'. In Python, the "
            "recipe's sources can have a `name` and no path, and `corpus` their texts by name."
        )
    label = "corpus" if len(entries) == 1 else "corpus[{}]"
    return [
        one
        for number, (name, entry) in enumerate(entries)
        for one in _given(entry, name, label.format(number), field)
    ]


def refuse_splits_and_columns(corpus: Any) -> None:
    """Refuse a dict of splits or columns, whose test split or labels would be read as text."""
    if not isinstance(corpus, Mapping) or not _PLACE_KEYS.isdisjoint(corpus):
        return
    lengths = [len(one) for one in corpus.values() if is_batch(one)]
    is_table = "text" in corpus or (len(lengths) > 1 and len(set(lengths)) == 1)
    if is_table or type(corpus).__module__.startswith("datasets."):
        raise RecipeError(
            "`corpus` is a mapping that looks like a table's columns or a dataset's splits. Give "
            "the one value that holds the text, or a list of sources: [{'texts': ...}, ...]."
        )


def _entries(corpus: Any, field: list[str] | None) -> list[tuple[str | None, Any]]:
    """Each source's name, if it was given one, with its path, its keys or its texts."""
    if isinstance(corpus, CommandLineCorpus):
        return list(map(_name_and_place, corpus))
    if isinstance(corpus, Mapping):
        is_source = not corpus or not _PLACE_KEYS.isdisjoint(corpus)
        if isinstance(corpus, ByName) or not is_source:
            return list(corpus.items())
    elif isinstance(corpus, list | tuple) and corpus:
        has_source = any(
            isinstance(entry, Mapping) and looks_like_source(entry, field) for entry in corpus[:100]
        )
        # Iterables are sources only if all entries are: among texts, one is a damaged record.
        if has_source or all(map(_is_stream, corpus)):
            return [(None, entry) for entry in corpus]
    return [(None, corpus)]


def _is_stream(entry: object) -> bool:
    """An iterable other than a text, a row, or a batch of them."""
    is_item = isinstance(entry, str | bytes | Mapping) or is_batch(entry)
    return isinstance(entry, Iterable) and not is_item


def _name_and_place(argument: str) -> tuple[str | None, str]:
    name, equals, place = argument.partition("=")
    # Partitioned data sets and URLs have = in their paths: data/lang=vi/part-0.parquet.
    if not equals or "/" in name or name.startswith("{") or names_files(argument):
        return None, argument
    if not place:
        raise RecipeError(f"--corpus {quoted(argument)} has no path. Write PATH or NAME=PATH.")
    return name or None, place


def _given(
    entry: Any, name: str | None, label: str, field: list[str] | None
) -> Iterator[GivenSource]:
    """`label` stands for an entry without a path. `field` is the recipe's, which texts keep."""
    shown = f"`{label}`"
    if isinstance(entry, str | os.PathLike):
        if not (place := os.fspath(entry)):
            raise RecipeError("--corpus is empty. Name a file, a folder or a glob.")
        shown = f"--corpus {quoted(place)}"
        is_yaml = place.startswith("{") and ": " in place and not names_files(place)
        document = _yaml_keys(place, shown) if is_yaml else YamlDocument({"path": place})
    else:
        document = YamlDocument(dict(entry) if isinstance(entry, Mapping) else {"texts": entry})
    keys = document.value
    if (texts := keys.pop("texts", None)) is not None:
        keys.setdefault("field", field)
    if name is not None:
        keys["name"] = str(name)
    left_out: list[str] = []
    keys = plain_values({key: value for key, value in keys.items() if value is not None})
    for each in each_source(keys, left_out):
        source = validated(Source, Origin(document=replace(document, value=each), label=shown))
        if (texts is None) == (source.kind == "texts"):
            raise RecipeError(f"{shown} needs exactly one of texts, path, dataset and generator.")
        yield GivenSource(
            source, source.label if texts is None else label, texts, documentation=left_out
        )


def _yaml_keys(text: str, shown: str) -> YamlDocument:
    with suppress(RecipeError):
        if isinstance((document := read_yaml(text, shown)).value, dict):
            return document
    raise RecipeError(
        f"{shown} is not a YAML mapping. Write it like '{{path: a.txt, encoding: latin-1}}'."
    )
