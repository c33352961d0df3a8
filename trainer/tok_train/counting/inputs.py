"""All the sources of a run, found and checked, but not yet read."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import tokenizers

from tok_train.corpus.batch import SourcePlan
from tok_train.corpus.sources import plan_iterable, plan_source
from tok_train.counting.mixing import check_shares
from tok_train.recipe.loading import Origin
from tok_train.recipe.source import Source
from tok_train.runtime.errors import KeyProblem, RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.pipeline import Pipeline

if TYPE_CHECKING:
    from tok_train.counting.saved_counts import SavedCounts


@dataclass
class Inputs:
    sources: list[Source]
    # For the sources of text, by their number.
    plans: dict[int, SourcePlan]
    saved: "SavedCounts | None" = None


def find_inputs(
    sources: list[Source], origin: Origin, pipeline: Pipeline, reporter: Reporter
) -> Inputs:
    if not sources:
        raise KeyProblem(("corpus",), "this key is required. Name a file, a folder or a glob.")
    check_shares(sources)
    inputs, counts = Inputs(sources, {}), {}
    for number, source in enumerate(sources):
        key = ("corpus", number, source.kind)
        if source.counts is not None:
            if not source.counts:
                raise KeyProblem(key, "name at least one count file.")
            counts[number] = (source.counts, origin.folder(*key))
            continue
        if source.path == "-" and any(other.path == "-" for other in sources[:number]):
            raise KeyProblem(key, "stdin can be read only once. Use `weight` instead.")
        try:
            inputs.plans[number] = plan_source(source, origin.folder(*key), reporter)
        except RecipeError as error:
            raise KeyProblem(key, str(error)) from None
    if counts:
        from tok_train.counting.saved_counts import SavedCounts

        try:
            inputs.saved = SavedCounts(
                counts, pipeline.description(), tokenizers.__version__, reporter
            )
        except RecipeError as error:
            raise KeyProblem(("corpus", min(counts), "counts"), str(error)) from None
    return inputs


def _is_file_name(item: object) -> bool:
    is_like_one = isinstance(item, str) and ("." in item or "/" in item)
    return isinstance(item, os.PathLike) or (is_like_one and os.path.isfile(str(item)))  # noqa: PTH113


def given_inputs(texts: object, sources: list[Source], sample: float | None) -> Inputs:
    """Texts from Python take the place of the recipe's sources, and keep their `field`."""
    if isinstance(texts, list | tuple) and texts and all(map(_is_file_name, texts)):
        raise RecipeError(
            "`corpus` takes the texts themselves, and these are names of files. "
            "Put paths in the recipe: {'corpus': [...]}."
        )
    plan = plan_iterable(texts, sources[0].field if len(sources) == 1 else None, sample)
    return Inputs([Source(generator=plan.label)], {0: plan})
