"""The `corpus=` argument in Python: texts, sources, or several of either."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from tok_train.corpus.sources.iterables import is_batch, looks_like_source
from tok_train.recipe.source import Source
from tok_train.recipe.yaml_reader import YamlDocument, read_yaml
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import nearest, quoted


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


def exists(place: str) -> bool:
    return os.path.exists(place)  # noqa: PTH110  (Path.exists raises on a name that is too long)


def source_from(place: str | Mapping[str, Any], defaults: Mapping[str, Any]) -> Source:
    """A source to read once, as `eval` and `verify` do.

    Args:
        place: A path, a source's keys, or those keys as YAML in braces.
        defaults: Keys from options such as `--field`, where `place` does not set them.
    """
    if isinstance(place, Mapping):
        name, keys = "corpus", dict(place)
    else:
        name = f"--corpus {quoted(redacted(place))}"
        is_yaml = place.startswith("{") and ": " in place and not exists(place)
        keys = _yaml_keys(place, name) if is_yaml else {"path": place}
    refused = [key for key in ("counts", "weight", "share") if key in keys]
    if refused or keys.get("format") == "word-counts":
        raise RecipeError(
            f"{name}: `{[*refused, 'format: word-counts'][0]}` is for training only. "
            "This reads the text of a path, dataset or generator, once."
        )
    if "path" not in keys:
        defaults = {key: value for key, value in defaults.items() if key != "documents"}
    return validated_source(keys, name, defaults)


def _yaml_keys(text: str, name: str) -> dict[str, Any]:
    try:
        document = read_yaml(text, name)
    except RecipeError:
        document = YamlDocument()
    if not isinstance(document.value, dict):
        raise RecipeError(
            f"{name} is not a YAML mapping. Write it like '{{path: a.txt, encoding: latin-1}}'."
        )
    try:
        Source.model_validate(document.value)
    except ValidationError as error:
        # As in a recipe: where text is due, an unquoted 2024 or no is that text.
        for fault in error.errors():
            written = document.written.get(key := fault["loc"][:1])
            if fault["type"] in ("string_type", "list_type") and written and written.plain:
                document.value[key[0]] = written.source
    return document.value


def validated_source(
    keys: Mapping[str, Any], name: str, defaults: Mapping[str, Any] | None = None
) -> Source:
    """Raises a RecipeError that starts with `name`."""
    plain = {
        key: os.fspath(one) if isinstance(one, os.PathLike) else one for key, one in keys.items()
    }
    try:
        return Source.model_validate({**(defaults or {}), **plain})
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]) if fault["loc"] else ""
        reason = fault["msg"].removeprefix("Value error, ") + "."
        if fault["type"] == "extra_forbidden":
            reason = f"a source has no such key. {nearest(key, Source.model_fields)}"
        if key and key not in keys:
            raise RecipeError(f"--{key}: {reason}") from None
        raise RecipeError(f"{name}: {key}: {reason}" if key else f"{name}: {reason}") from None
