"""The command that trains variants of a recipe, and chooses among them."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import (
    AS_GIVEN,
    ComparisonOptions,
    CorpusLike,
    PathLike,
    RecipeLike,
    Tokenizers,
    TrainingOptions,
)
from tok_train.corpus.sources.arguments import resolve_corpus
from tok_train.evaluation.choice import Goal
from tok_train.evaluation.run import Evaluation, named_folders
from tok_train.evaluation.variants import SweepResult, Variant
from tok_train.recipe.settings import Settings
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.sweeping.training import Sweep
from tok_train.sweeping.variants import training_command, variants_of

_HOLDOUT = "holdout=0.01"


class _SweepOptions(ComparisonOptions, TrainingOptions):
    pass


@command
def sweep(
    reporter: Reporter,
    recipe: RecipeLike,
    output: PathLike,
    *,
    vary: Annotated[Mapping[str, Sequence[Any]], AS_GIVEN],
    corpus: CorpusLike | None = None,
    corpora: CorpusLike | None = None,
    corpus_recipe: RecipeLike | None = None,
    settings: Settings = (),
    require: str | Sequence[str] = (),
    minimize: str | None = None,
    tolerance: float | str = "1%",
    baseline: Tokenizers | None = None,
    inexact: bool = False,
    **options: Unpack[_SweepOptions],
) -> SweepResult:
    """Train every combination of the varied keys, measure the variants, and choose one.

    Args:
        recipe, corpus: As for `train`.
        output: Gets a folder for each variant. One that is up to date is not trained again.
        vary: The values of each dotted key, such as `{"vocab_size": [32_000, 64_000]}`.
        corpora: As for `evaluate`. By default, the text that the recipe's `holdout` keeps back.
        corpus_recipe: The `recipe` of `evaluate`: also evaluate on this recipe's sources.
        settings: Changes for all the variants, as `set` of `train`.
        require: What the choice must meet, such as "worst_language<=1.8".
        minimize: By default "flops_per_byte" with `model_size`, and otherwise "tokens".
        tolerance: Figures this close are tied. Of tied variants, the smallest is chosen.
        baseline, inexact: Tokenizers, as for `evaluate`, that are measured but never chosen.
    """
    folder, variants = Path(output), variants_of(vary)
    changes = [settings] if isinstance(settings, Mapping) else list(settings)
    training = Sweep(recipe, changes, corpus, variants, folder, options, reporter)
    if corpora is None and corpus_recipe is None:
        run = _on_held_out_text(training, options)
    else:
        run = Evaluation(reporter, corpora, {**options, "recipe": corpus_recipe})
    goal = Goal.parse([require] if isinstance(require, str) else require, minimize, tolerance, run)
    baselines = [] if baseline is None else named_folders(baseline, reporter, inexact)
    by_name = {variant.name: variant for variant in variants}
    if both := by_name.keys() & {one.name for one in baselines}:
        raise RecipeError(f"a baseline and a variant are both called {min(both)}. Rename one.")
    groups = training.check([one.directory for one in baselines if one.directory])

    with run.keeping_text():
        training.train(groups)
        trained = {one.name: folder / one.folder for one in variants if not one.refusal}
        folders = (open_folder(path, reporter, name) for name, path in trained.items())
        # One at a time, so that memory does not grow with the number of variants.
        results = run.measure(([one] for one in chain(folders, baselines)), candidates=trained)
    listed = [Variant(one.name, trained.get(one.name), redacted(one.settings)) for one in variants]
    result = SweepResult(listed, results, goal)
    refused = {one.name: one.refusal for one in variants if one.refusal}
    result.choose(refused, lambda one, other: by_name[one].differs_only_in_seeds(by_name[other]))
    if result.choice:
        path = os.fspath(recipe) if isinstance(recipe, str | os.PathLike) else None
        chosen = [*training.settings, *by_name[result.choice].changes]
        result.command = training_command(path if corpus is None else None, chosen)
    if run.page:
        run.page.write(results, recipe, result)
    return result


def _on_held_out_text(training: Sweep, options: Mapping[str, Any]) -> Evaluation:
    """Or on the parallel text alone, if the recipe holds nothing out."""
    reporter, recipe = training.reporter, training.common_recipe()
    given = resolve_corpus(training.corpus, recipe)
    if not any(one.keys.holdout for one in given):
        if options.get("parallel") is not None or any(one.keys.counts for one in given):
            return Evaluation(reporter, None, options)
        reporter.note(f"there is no other text to measure on, so the sweep sets {_HOLDOUT}.")
        training.settings = [*training.settings, _HOLDOUT]
        recipe = training.common_recipe()
    run = Evaluation(reporter, None, {**options, "recipe": recipe, "texts": training.corpus})
    for source in (one.text for one in run.corpora.sources if not one.text.can_read_twice):
        raise RecipeError(
            f"{source.label} can be read only once, but its held-out text is read before training. "
            "Save it to a file or give a list; or measure on a --corpus."
        )
    training.require_held_out([one.given for one in run.corpora.sources])
    return run
