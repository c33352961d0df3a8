"""Opens the corpus of a command that reads each text once, such as `eval` or `prune`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.arguments import (
    CommandLineCorpus,
    GivenSource,
    resolve_corpus,
)
from tok_train.corpus.sources.opening import joined_sources, open_sources
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.source import TRAINING_KEYS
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
    # By corpus, its sources as they were given and as they were opened.
    members: dict[str, list[tuple[GivenSource, TextSource]]]
    # Those that the recipe gave, and its `mixing.temperature`.
    of_recipe: list[GivenSource]
    temperature: float


def open_corpora(
    corpus: Any, reporter: Reporter, options: Mapping[str, Any], to_compare: bool = False
) -> Corpora:
    """The sources of the `recipe` in `options`, and then those of `corpus`.

    `options` may also hold `field`, `documents` and `limit`, for sources that do not set them.
    `to_compare`: the caller weighs the sources by their mixing keys.
    """
    defaults = {key: options[key] for key in _SOURCE_KEYS if options.get(key) is not None}
    recipe = None if options.get("recipe") is None else load_recipe(options["recipe"])
    given = resolve_corpus(None, recipe, defaults) if recipe else []
    corpora = Corpora()
    corpora.members, corpora.of_recipe = {}, list(given)
    corpora.temperature = recipe.recipe.mixing.temperature if recipe else 1
    if recipe is not None and not given:
        raise RecipeError("the recipe has no `corpus`. Name the text with --corpus.")
    given += resolve_corpus(corpus, None, defaults)
    for one in given:
        _require_running_text(one, reporter, to_compare)
    is_single = len(given) == 1 and not recipe and not isinstance(corpus, CommandLineCorpus)
    names = [one.keys.name or ("corpus" if is_single else one.label) for one in given]
    if isinstance(corpus, CommandLineCorpus):
        typed = names[len(names) - len(corpus) :]
        if twice := next((name for name in typed if names.count(name) > 1), None):
            raise RecipeError(f"two corpora are called {quoted(twice)}. Name them: NAME=PATH.")
    members: dict[tuple[str, int | None], list[tuple[GivenSource, TextSource]]] = defaultdict(list)
    corpora.sources = _opened(given, reporter)
    for number, source in enumerate(corpora.sources):
        members[names[number], None if source.keys.name else number].append((given[number], source))
    for number, ((name, _), pairs) in enumerate(members.items(), 1):
        # Names can coincide once the secrets of their URLs are hidden.
        shown = redacted(name) + f" {number}" * (redacted(name) in corpora)
        corpora[shown], corpora.members[shown] = joined_sources([one for _, one in pairs]), pairs
    return corpora


def _require_running_text(given: GivenSource, reporter: Reporter, is_mixed: bool) -> None:
    keys, why = given.keys, "is for training only: this command reads each text once"
    if keys.counts is not None or keys.format == "word-counts":
        key = "format: word-counts" if keys.format else "counts"
        raise given.error(f"{given.label}: `{key}` {why}. Name the text itself with --corpus.")
    for key in TRAINING_KEYS:
        if not getattr(keys, key) or (is_mixed and key in ("weight", "share")):
            continue
        if not given.origin:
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
