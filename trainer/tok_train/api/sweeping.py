"""The command that trains variants of a recipe and compares them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.evaluation import prepare_evaluation
from tok_train.api.options import (
    AS_GIVEN,
    ComparisonOptions,
    CorpusLike,
    PathLike,
    RecipeLike,
    TrainingOptions,
)
from tok_train.evaluation.variants import SweepResult, Variant, unbeaten
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.training.sweep import Sweep, variants_of

# The most variants that are evaluated together, on text that cannot be read again.
_MOST_AT_ONCE = 8


class _SweepOptions(ComparisonOptions, TrainingOptions):
    pass


@command
def sweep(
    reporter: Reporter,
    recipe: RecipeLike,
    output: PathLike,
    *,
    vary: Annotated[Mapping[str, Sequence[Any]], AS_GIVEN],
    corpora: CorpusLike | None = None,
    corpus_recipe: RecipeLike | None = None,
    settings: Sequence[str] = (),
    **options: Unpack[_SweepOptions],
) -> SweepResult:
    """Train every combination of the varied keys, and evaluate the variants together.

    Args:
        recipe: As for `train`.
        output: Gets a folder for each variant. One that is up to date is not trained again.
        vary: The values of each dotted key, such as `{"vocab_size": [32_000, 64_000]}`.
        corpora: As for `evaluate`.
        corpus_recipe: The `recipe` of `evaluate`: also evaluate on this recipe's sources.
        settings: Changes for all the variants, each KEY=VALUE as for `--set`.
    """
    folder, variants = Path(output), variants_of(vary)
    evaluation = prepare_evaluation(reporter, corpora, {**options, "recipe": corpus_recipe})
    if not evaluation.can_read_twice and len(variants) > _MOST_AT_ONCE:
        raise RecipeError(
            f"stdin or an iterator can be read only once, so all {len(variants)} variants would "
            f"be in memory together. Save that text to a file, or keep to {_MOST_AT_ONCE} variants."
        )
    Sweep(recipe, settings, variants, folder, RunOptions.of(options), reporter).train()
    shown = {variant.name: redacted(variant.settings) for variant in variants}
    folders = (open_folder(folder / name, reporter, name) for name in shown)
    # One at a time, so that memory does not grow with the number of variants.
    groups = ([one] for one in folders) if evaluation.can_read_twice else [list(folders)]
    results = evaluation.run(groups, shown)
    marked = unbeaten(results)
    return SweepResult(
        [Variant(name, folder / name, values, name in marked) for name, values in shown.items()],
        results,
    )
