"""The command that trains variants of a recipe and compares them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tok_train.api.arguments import CorpusLike, PathLike, as_path, file_errors, open_folder
from tok_train.api.evaluation import prepare_evaluation
from tok_train.evaluation.variants import SweepResult, Variant, unbeaten
from tok_train.evaluation.variants import sweep_summary as sweep_summary
from tok_train.recipe.loading import RecipeLike
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.training.sweep import Sweep, variants_of
from tok_train.training.sweep import parse_vary as parse_vary

# The most variants that are evaluated together, on text that cannot be read again.
_MOST_AT_ONCE = 8


@file_errors()
def sweep(
    recipe: RecipeLike,
    output: PathLike,
    *,
    vary: Mapping[str, Sequence[Any]],
    corpora: CorpusLike | None = None,
    parallel: PathLike | None = None,
    corpus_recipe: RecipeLike | None = None,
    field: str | list[str] | None = None,
    documents: str | None = None,
    limit: int | str | None = None,
    fit: CorpusLike | None = None,
    model_size: float | str | None = None,
    hidden_size: int | None = None,
    html: PathLike | None = None,
    settings: Sequence[str] = (),
    threads: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    quiet: bool = False,
) -> SweepResult:
    """Train every combination of the varied keys, and evaluate the variants together.

    Args:
        recipe: As for `train`.
        output: Gets a folder for each variant. One that is up to date is not trained again.
        vary: The values of each dotted key, such as `{"vocab_size": [32_000, 64_000]}`.
        corpus_recipe: The `recipe` of `evaluate`: also evaluate on this recipe's sources.
        settings: Changes for all the variants, each KEY=VALUE as for `--set`.
        memory: The budget for training. The evaluation holds one variant at a time.
        force: Train every variant again, and replace folders that no sweep wrote.

    The other arguments are those of `evaluate` and `train`.

    Returns:
        `.variants`, `.evaluation` and `.warnings`: see docs/reference/evaluation.md.
    """
    reporter, folder, variants = Reporter(quiet), as_path("output", output), variants_of(vary)
    options = RunOptions(threads=threads, memory=memory, scheduler=scheduler, force=force)
    evaluation = prepare_evaluation(
        reporter,
        corpora,
        parallel=parallel,
        recipe=corpus_recipe,
        fit=fit,
        model_size=model_size,
        hidden_size=hidden_size,
        html=html,
        threads=threads,
        field=field,
        documents=documents,
        limit=limit,
    )
    if not evaluation.can_read_twice and len(variants) > _MOST_AT_ONCE:
        raise RecipeError(
            f"stdin or an iterator can be read only once, so all {len(variants)} variants would "
            f"be in memory together. Save that text to a file, or keep to {_MOST_AT_ONCE} variants."
        )
    Sweep(recipe, settings, variants, folder, options, reporter).train()
    shown = {variant.name: redacted(variant.settings) for variant in variants}
    folders = (open_folder(folder.expanduser() / name, reporter, name) for name in shown)
    # One at a time, so that memory does not grow with the number of variants.
    groups = ([one] for one in folders) if evaluation.can_read_twice else [list(folders)]
    results = evaluation.run(groups, shown)
    marked = unbeaten(results)
    return SweepResult(
        [Variant(name, folder / name, values, name in marked) for name, values in shown.items()],
        results,
        warnings=reporter.warnings,
    )
