"""Everything that can be refused before the work starts."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tok_train.corpus.batch import SourcePlan
from tok_train.corpus.sources import plan_source
from tok_train.counting.inputs import Inputs, find_inputs, given_inputs
from tok_train.planning.plan import Blueprint
from tok_train.planning.review import review_recipe
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.schema import Recipe
from tok_train.recipe.source import Source
from tok_train.runtime.errors import KeyProblem, RecipeError
from tok_train.runtime.reporting import Reporter

_OLD_TEXT_LIMIT = 2_000_000
# `superwords.sample` leaves smaller sources whole: their few pieces make a poor sample.
_READ_WHOLE = 8_000_000


@dataclass
class Job:
    blueprint: Blueprint
    reporter: Reporter
    inputs: Inputs
    # For the second pass of `superwords`.
    second_inputs: Inputs | None = None
    # For `base.old_text`.
    old_text: SourcePlan | None = None

    @property
    def output(self) -> Path | None:
        """The folder that the recipe names."""
        given = self.blueprint.recipe.output.dir
        return (
            self.blueprint.origin.folder("output", "dir") / Path(given).expanduser()
            if given
            else None
        )


def prepare(
    given: str | os.PathLike[str] | Mapping[str, Any] | Recipe,
    reporter: Reporter,
    settings: Sequence[str] = (),
    corpus: Iterable[Any] | None = None,
) -> Job:
    recipe, origin = load_recipe(given, settings)
    sources = recipe.corpus
    if corpus is not None:
        recipe = recipe.model_copy(update={"corpus": []})
    with origin.locating():
        blueprint = Blueprint(recipe, origin)
        review_recipe(blueprint, reporter)

        def find(sample: float | None = None) -> Inputs:
            if corpus is not None:
                return given_inputs(corpus, sources, sample)
            sampled = list(sources)
            if sample is not None and sample < 1:
                for number, plan in job.inputs.plans.items():
                    if plan.size is None or plan.size > _READ_WHOLE:
                        sampled[number] = _sampled(sources[number], sample)
            return find_inputs(sampled, origin, blueprint.learning, reporter)

        job = Job(blueprint, reporter, find())
        if recipe.superwords:
            plans = job.inputs.plans.values()
            if isinstance(corpus, Iterator) or (
                corpus is None and not all(plan.repeatable for plan in plans)
            ):
                raise KeyProblem(
                    ("superwords",),
                    "this reads the corpus twice, and stdin, a pipe or an iterator can be read "
                    "only once. Save the text to a file, or pass a list.",
                )
            job.second_inputs = find(recipe.superwords.sample)
        if recipe.base and recipe.base.old_text:
            key = ("base", "old_text")
            try:
                source = Source(path=recipe.base.old_text, limit=_OLD_TEXT_LIMIT)
                job.old_text = plan_source(source, origin.folder(*key), reporter)
            except RecipeError as error:
                raise KeyProblem(key, str(error)) from None
    return job


def _sampled(source: Source, fraction: float) -> Source:
    limit = source.limit and max(int(source.limit * fraction), 1)
    return source.model_copy(update={"sample": (source.sample or 1) * fraction, "limit": limit})
