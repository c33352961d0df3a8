"""Opens the corpus of a command that reads each text once, such as `eval` or `prune`."""

import re
from collections import defaultdict
from typing import Any

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.arguments import CommandLineCorpus as CommandLineCorpus
from tok_train.corpus.sources.arguments import (
    GivenSource,
    refuse_splits_and_columns,
    resolve_corpus,
)
from tok_train.corpus.sources.opening import joined_sources, open_sources
from tok_train.recipe.loading import RecipeLike, load_recipe
from tok_train.recipe.source import TRAINING_KEYS
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted

# The releases before 0.2 accepted these, so a command that only measures warns of them instead.
_TOLERATED_KEYS = ("ratio", "max_repeats")
_RECIPE_START = re.compile(rb"^(vocab_size|extends):", re.MULTILINE)


def open_corpora(
    corpus: Any, recipe: RecipeLike | None, reporter: Reporter, **options: Any
) -> dict[str, TextSource]:
    """The corpora by name. Sources with the same `name` are one corpus."""
    given = _given(corpus, recipe, reporter, _TOLERATED_KEYS, options)
    is_single = len(given) == 1 and not recipe and not isinstance(corpus, CommandLineCorpus)
    names = [one.keys.name or ("corpus" if is_single else one.label) for one in given]
    if isinstance(corpus, CommandLineCorpus):
        typed = names[len(names) - len(corpus) :]
        if twice := next((name for name in typed if names.count(name) > 1), None):
            raise RecipeError(f"two corpora are called {quoted(twice)}. Name them: NAME=PATH.")
    members: dict[tuple[str, int | None], list[TextSource]] = defaultdict(list)
    for number, source in enumerate(_opened(given, reporter)):
        members[names[number], None if source.keys.name else number].append(source)
    corpora: dict[str, TextSource] = {}
    for number, ((name, _), sources) in enumerate(members.items(), 1):
        # Names can coincide once the secrets of their URLs are hidden.
        shown = redacted(name)
        corpora[f"{shown} {number}" if shown in corpora else shown] = joined_sources(sources)
    return corpora


def open_corpus(
    corpora: list[Any],
    recipe: RecipeLike | None,
    reporter: Reporter,
    tolerated: tuple[str, ...] = _TOLERATED_KEYS,
    **options: Any,
) -> list[TextSource]:
    """The sources of the recipe and of all `corpora`, for a command that ignores names."""
    given = _given(None, recipe, reporter, tolerated, options)
    for corpus in corpora:
        refuse_splits_and_columns(corpus)
        given += _given(corpus, None, reporter, tolerated, options)
    return _opened(given, reporter)


def _given(
    corpus: Any,
    recipe: RecipeLike | None,
    reporter: Reporter,
    tolerated: tuple[str, ...],
    options: dict[str, Any],
) -> list[GivenSource]:
    """The recipe's sources, and then those of `corpus`. `options` are `field` and the like."""
    defaults = {key: value for key, value in options.items() if value is not None}
    given = resolve_corpus(None, load_recipe(recipe), defaults) if recipe is not None else []
    if recipe is not None and not given:
        raise RecipeError("the recipe has no `corpus`. Name the text with --corpus.")
    given += resolve_corpus(corpus, None, defaults)
    for one in given:
        _require_running_text(one, tolerated, reporter)
    return given


def _require_running_text(
    given: GivenSource, tolerated: tuple[str, ...], reporter: Reporter
) -> None:
    keys, why = given.keys, "is for training only: this command reads each text once"
    if keys.counts is not None or keys.format == "word-counts":
        key = "format: word-counts" if keys.format else "counts"
        raise given.error(f"{given.label}: `{key}` {why}. Name the text itself with --corpus.")
    for key in (key for key in TRAINING_KEYS if getattr(keys, key)):
        if given.origin:
            reporter.note(f"`{key}` {why}.")
        elif key in tolerated:
            reporter.warn(f"{given.label}: `{key}` {why}. It has no effect here.")
        else:
            raise RecipeError(f"{given.label}: `{key}` {why}. Remove the key.")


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
