"""Opens the corpus of a command that reads each text once, such as `eval` or `prune`."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.arguments import (
    CommandLineCorpus,
    GivenSource,
    resolve_corpus,
)
from tok_train.corpus.sources.opening import joined_sources, open_sources
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.source import HOLDOUT_KEYS, TRAINING_KEYS, HeldOut, Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted

_SOURCE_KEYS = ("field", "documents", "limit")
_RECIPE_START = re.compile(rb"^(vocab_size|extends):", re.MULTILINE)


class Corpora(dict[str, TextSource]):
    """The corpora by name. Sources with the same `name` are one corpus."""

    # Each source by itself.
    sources: list[TextSource]
    # The same as they were given, of which the first `from_recipe` are the recipe's.
    given: list[GivenSource]
    from_recipe: int
    temperature: float
    # By corpus, the numbers of its sources.
    members: dict[str, list[int]]


def open_corpora(
    corpus: Any,
    reporter: Reporter,
    options: Mapping[str, Any],
    to_compare: bool = False,
    is_mixed: bool = False,
) -> Corpora:
    """The sources of the `recipe` in `options`, and then those of `corpus`.

    `options` may also hold `field`, `documents` and `limit`, for sources that do not set them.
    Its `texts` are the recipe's training text from Python. A source with a `holdout` gives its
    training text; but `to_compare`, its held-out text. Then, or if `is_mixed`, the caller weighs
    the sources by the mixing keys.
    """
    defaults = {key: options[key] for key in _SOURCE_KEYS if options.get(key) is not None}
    recipe = None if options.get("recipe") is None else load_recipe(options["recipe"])
    given = resolve_corpus(options.get("texts"), recipe, defaults) if recipe else []
    if recipe is not None and not given:
        raise RecipeError("the recipe has no `corpus`. Name the text with --corpus.")
    corpora = Corpora()
    corpora.members, corpora.from_recipe = {}, len(given)
    corpora.temperature = recipe.recipe.mixing.temperature if recipe else 1
    given += resolve_corpus(corpus, None, defaults)
    for number, one in enumerate(given):
        _require_running_text(one, reporter, to_compare or is_mixed, number < corpora.from_recipe)
    is_single = len(given) == 1 and not recipe and not isinstance(corpus, CommandLineCorpus)
    names = [one.keys.name or ("corpus" if is_single else one.label) for one in given]
    if isinstance(corpus, CommandLineCorpus):
        typed = names[corpora.from_recipe :]
        if twice := next((name for name in typed if names.count(name) > 1), None):
            raise RecipeError(f"two corpora are called {quoted(twice)}. Name them: NAME=PATH.")
    members: dict[tuple[str, int | None], list[int]] = defaultdict(list)
    # The sources as training reads them, without the options.
    plain = resolve_corpus(options.get("texts"), recipe) if recipe else []
    plain += resolve_corpus(corpus)
    read = [
        replace(one, keys=_held_out(one.keys, own.keys.limit))
        if to_compare and one.keys.holdout
        else one
        for one, own in zip(given, plain, strict=True)
    ]
    corpora.given, corpora.sources = given, _opened(read, reporter)
    if to_compare or is_mixed:
        _keep_to_training(corpora, plain[: corpora.from_recipe])
    for number, source in enumerate(corpora.sources):
        members[names[number], None if source.keys.name else number].append(number)
    for place, ((name, _), numbers) in enumerate(members.items(), 1):
        # Names can coincide once the secrets of their URLs are hidden.
        shown = redacted(name) + f" {place}" * (redacted(name) in corpora)
        corpora[shown] = joined_sources([corpora.sources[number] for number in numbers])
        corpora.members[shown] = numbers
    return corpora


def _keep_to_training(corpora: Corpora, trained: list[GivenSource]) -> None:
    """Options must change neither which text is held out, nor the mixture, from `trained`."""
    are_sized = sum(not one.keys.share for one in trained) > 1
    for one, given, source in zip(trained, corpora.given, corpora.sources, strict=False):
        is_changed = any(getattr(one.keys, key) != getattr(given.keys, key) for key in HOLDOUT_KEYS)
        if is_changed and source.keys.is_held_out:
            raise RecipeError(
                "the held-out text must be read as training reads it. In place of --documents and "
                "--field, give the recipe's sources those keys, and train with them."
            )
        source.is_excerpt = are_sized and not one.keys.share and one.keys.limit != given.keys.limit
        if source.is_excerpt and not source.can_read_twice:
            raise RecipeError(
                f"the mixture follows the size of {source.label}, which can be read only once. "
                "Leave --limit out, or give that source a `share`."
            )


def _held_out(keys: Source, own_limit: int | None) -> HeldOut:
    """All the held-out text in what training goes through; without `own_limit`, up to `--limit`."""
    limit = keys.limit
    if own_limit:
        limit = math.ceil(own_limit * (keys.holdout or 1) / (keys.sample or 1))
    changed = dict(keys) | {"limit": limit, "sample": None, "max_repeats": None}
    return HeldOut.model_construct(keys.model_fields_set, **changed)


def _require_running_text(
    given: GivenSource, reporter: Reporter, is_mixed: bool, is_from_recipe: bool
) -> None:
    keys, why = given.keys, "is for training only: this command reads each text once"
    if keys.counts is not None or keys.format == "word-counts":
        key = "format: word-counts" if keys.format else "counts"
        raise given.error(f"{given.label}: `{key}` {why}. Name the text itself with --corpus.")
    for key in TRAINING_KEYS:
        if not getattr(keys, key) or (is_mixed and key in ("weight", "share")):
            continue
        if not is_from_recipe:
            raise RecipeError(f"{given.label}: `{key}` {why}. Remove the key.")
        reporter.note(f"`{key}` {why}.")


def _opened(given: list[GivenSource], reporter: Reporter) -> list[TextSource]:
    sources = open_sources(given, reporter)
    for source in sources:
        if source.label.lower().endswith((".yaml", ".yml")) and not source.keys.format:
            for file in (file for file in source.files if not file.is_swept and file.size):
                with file.open() as opened:
                    if _RECIPE_START.search(opened.read(1 << 16)):
                        raise RecipeError(
                            f"{file.name} is a recipe. To read its sources, give it as --recipe. "
                            f"To read the YAML itself: '{{path: {file.name}, format: text}}'."
                        )
    return sources
