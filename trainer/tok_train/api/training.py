"""The commands that start from a recipe: train, check and count."""

from pathlib import Path
from typing import Unpack

from tok_train.api.command import command
from tok_train.api.options import (
    CorpusLike,
    Options,
    PathLike,
    RecipeLike,
    TrainingOptions,
)
from tok_train.counting.scheduling.division import Shard
from tok_train.recipe.loading import load_recipe
from tok_train.recipe.settings import Settings
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.training.checking import check_job
from tok_train.training.results import CheckResult, CountResult, Result
from tok_train.training.run import Run


@command
def train(
    reporter: Reporter,
    recipe: RecipeLike,
    corpus: CorpusLike | None = None,
    output: PathLike | None = None,
    *,
    set: Settings | None = None,
    **options: Unpack[TrainingOptions],
) -> Result:
    """Train the tokenizer that a recipe describes.

    Args:
        recipe: The path of a YAML recipe, a dict of its keys, or a `Recipe`.
        corpus: In place of the recipe's sources: an iterable of strings, a path, a dict of a
            source's keys, a dict of those by name, or a list of sources, where `texts` can stand
            for `path`: `[{"texts": rows, "share": 0.3}, {"path": "data/"}]`.
        output: The folder to write, by default `output.dir`. With neither, nothing is written.
        set: Changes to the recipe: `{"model.min_frequency": 2}`, or texts like "vocab_size=300".

    Raises:
        RecipeError: The recipe or an argument is wrong.
        TokTrainError: The work failed.
    """
    loaded = load_recipe(recipe, set)
    folder = loaded.output if output is None else Path(output)
    return Run(loaded, reporter, corpus, folder).train(RunOptions.of(options))


@command
def check(
    reporter: Reporter,
    recipe: RecipeLike,
    *,
    set: Settings | None = None,
    **options: Unpack[Options],
) -> CheckResult:
    """Validate a recipe without training, and return its id layout, files and warnings.

    It reads the start of a few local files, and runs no generator. A recipe that would not train
    raises RecipeError. The arguments are those of `train`.
    """
    return check_job(Run(load_recipe(recipe, set), reporter, is_only_checked=True).job)


@command
def count(
    reporter: Reporter,
    recipe: RecipeLike,
    output: PathLike,
    *,
    corpus: CorpusLike | None = None,
    set: Settings | None = None,
    shard: str = "0/1",
    **options: Unpack[TrainingOptions],
) -> CountResult:
    """Count a recipe's words into a file, for `counts:` sources to train from.

    Args:
        output: The Parquet file to write.
        shard: "I/N" counts part I of N, counting from 0.

    The other arguments, and the errors, are those of `train`.
    """
    run = Run(load_recipe(recipe, set), reporter, corpus)
    return run.count(Path(output), Shard.parse(shard), RunOptions.of(options))
