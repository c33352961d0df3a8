"""The `corpus=` argument in Python: texts, sources, or several of either."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tok_train.corpus.argument import validated_source
from tok_train.corpus.iterables import is_batch, looks_like_source
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError


class Given(NamedTuple):
    sources: list[Source]
    # The texts of the sources that come from Python, by their number.
    texts: dict[int, object]
    # Whether the sources are the recipe's, so that paths are relative to it.
    is_in_recipe: bool = True


def resolve_corpus(corpus: Any, sources: list[Source]) -> Given:
    """Combine `corpus` with the recipe's `sources`.

    If some of those name no place, `corpus` has their texts. Otherwise it replaces them all.
    """
    if corpus is None:
        return Given(sources, {})
    waiting = [number for number, source in enumerate(sources) if source.kind == "texts"]
    if len(waiting) == 1:
        return _named(sources, {waiting[0]: corpus}, is_in_recipe=True)
    if waiting:
        is_list = isinstance(corpus, list | tuple) and len(corpus) == len(waiting)
        if not is_list:
            raise RecipeError(
                f"the recipe has {len(waiting)} sources without a path, so `corpus` must be a "
                f"list of {len(waiting)} iterables."
            )
        return _named(sources, dict(zip(waiting, corpus, strict=True)), is_in_recipe=True)

    field = sources[0].field if len(sources) == 1 else None
    entries = corpus if isinstance(corpus, list | tuple) else [corpus]
    # Plain iterables are sources only if all are: among texts, one is a damaged record.
    if not entries or not (
        any(_is_source(entry, field) for entry in entries[:100])
        or (entries is corpus and all(map(_is_stream, entries)))
    ):
        entries = [{"texts": corpus}]
    sources, texts = [], {}
    for number, entry in enumerate(entries):
        if isinstance(entry, str | os.PathLike):
            keys: dict[str, Any] = {"path": entry}
        else:
            keys = dict(entry) if isinstance(entry, Mapping) else {"texts": entry}
        name = f"`corpus[{number}]`"
        if "texts" in keys:
            texts[number] = keys.pop("texts")
            keys.setdefault("field", field)
        sources.append(validated_source({k: v for k, v in keys.items() if v is not None}, name))
        if (number in texts) != (sources[-1].kind == "texts"):
            raise RecipeError(f"{name} needs exactly one of texts, path, dataset and generator.")
    return _named(sources, texts, is_in_recipe=False)


def _is_source(entry: object, field: list[str] | None) -> bool:
    return isinstance(entry, Mapping) and looks_like_source(entry, field)


def _is_stream(entry: object) -> bool:
    """An iterable other than a text, a row, or a batch of them."""
    is_item = isinstance(entry, str | bytes | Mapping) or is_batch(entry)
    return isinstance(entry, Iterable) and not is_item


def _named(sources: list[Source], texts: dict[int, object], is_in_recipe: bool) -> Given:
    """Texts from Python are reported as a generator called `corpus`, or `corpus[N]`."""
    sources = list(sources)
    for index, number in enumerate(texts):
        position = index if is_in_recipe else number
        label = "corpus" if len(texts if is_in_recipe else sources) == 1 else f"corpus[{position}]"
        sources[number] = sources[number].model_copy(update={"generator": label})
    return Given(sources, texts, is_in_recipe)
