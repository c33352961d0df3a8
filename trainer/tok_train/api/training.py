"""The commands that start from a recipe: train, check and count."""

from tok_train.api.arguments import CorpusLike, PathLike, as_path, file_errors
from tok_train.counting.scheduling.division import Shard
from tok_train.recipe.loading import RecipeLike, load_recipe
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.training.checking import check_job
from tok_train.training.results import CheckResult, CountResult
from tok_train.training.results import Result as Result
from tok_train.training.run import Run


@file_errors()
def train(
    recipe: RecipeLike,
    corpus: CorpusLike | None = None,
    output: PathLike | None = None,
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Result:
    """Train the tokenizer that a recipe describes.

    Args:
        recipe: The path of a YAML recipe, a dict of its keys, or a `Recipe`.
        corpus: In place of the recipe's sources: an iterable of strings, a path, a dict of a
            source's keys, a dict of those by name, or a list of sources, where `texts` can stand
            for `path`: `[{"texts": rows, "share": 0.3}, {"path": "data/"}]`.
        output: The folder to write, by default `output.dir`. With neither, nothing is written.
        threads: By default, the cores that the process may use.
        memory: A budget for the whole process, in bytes or like "8GB". By default, what is free.
        scheduler: The address of a Dask cluster to count on.
        force: Replace an existing output.
        quiet: Print warnings only, without notes or progress bars.

    Raises:
        RecipeError: The recipe or an argument is wrong.
        TokTrainError: The work failed.
    """
    options = RunOptions(threads=threads, memory=memory, scheduler=scheduler, force=force)
    loaded = load_recipe(recipe)
    folder = loaded.output if output is None else as_path("output", output)
    return Run(loaded, Reporter(quiet), corpus, folder).train(options)


@file_errors()
def check(recipe: RecipeLike, *, quiet: bool = False) -> CheckResult:
    """Validate a recipe without training, and return its id layout, files and warnings.

    It reads the start of a few local files, and runs no generator. A recipe that would not train
    raises RecipeError. The arguments are those of `train`.
    """
    return check_job(Run(load_recipe(recipe), Reporter(quiet), is_only_checked=True).job)


@file_errors()
def count(
    recipe: RecipeLike,
    output: PathLike,
    *,
    corpus: CorpusLike | None = None,
    shard: str = "0/1",
    threads: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    quiet: bool = False,
) -> CountResult:
    """Count a recipe's words into a file, for `counts:` sources to train from.

    Args:
        output: The Parquet file to write.
        shard: "I/N" counts part I of N, counting from 0.

    The other arguments, and the errors, are those of `train`.
    """
    options = RunOptions(threads=threads, memory=memory, scheduler=scheduler, force=force)
    run = Run(load_recipe(recipe), Reporter(quiet), corpus)
    return run.count(as_path("output", output), Shard.parse(str(shard)), options)
