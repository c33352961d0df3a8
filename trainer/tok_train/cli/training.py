"""The commands that start from a recipe: train, check, init and count."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import printable

if TYPE_CHECKING:
    from tok_train.training.job import Job

RecipePath = Annotated[Path, Argument(metavar="RECIPE", help="A YAML recipe.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a dotted key of the recipe to a YAML value."),
]
Threads = Annotated[
    int | None, Option(metavar="N", min=1, help="Default: the cores that it may use.")
]
Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="For the whole process, such as 8GB. Default: what is free."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Count on this Dask cluster.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")]


def _prepare(
    recipe: Path, settings: list[str] | None, quiet: bool = False, threads: int | None = None
) -> "Job":
    # Both are read when their libraries load: one for the slow path, one to start no idle threads.
    if threads:
        os.environ["RAYON_NUM_THREADS"] = str(threads)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tok_train.training.job import prepare

    return prepare(recipe, Reporter(quiet), settings or ())


def train(
    recipe: RecipePath,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Default: output.dir, or out/<name>."),
    ] = None,
    settings: Settings = None,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Train a tokenizer and write its folder."""
    started = time.monotonic()
    job = _prepare(recipe, settings, quiet, threads)
    from tok_train.cli.summaries import training_summary
    from tok_train.runtime.resources import RunOptions
    from tok_train.training.run import run_training

    folder = output or job.output or Path("out", str(job.blueprint.recipe.name).replace("/", "-"))
    result = run_training(
        job, folder, RunOptions(threads=threads, memory=memory, scheduler=scheduler, force=force)
    )
    if not quiet:
        print(
            printable(
                training_summary(result.manifest, folder, time.monotonic() - started), keep="\n"
            )
        )


def check(recipe: RecipePath, settings: Settings = None) -> None:
    """Validate a recipe, and print its id layout, its files and any warnings."""
    job = _prepare(recipe, settings)
    from tok_train.cli.summaries import check_report
    from tok_train.planning.review import review_corpus

    review_corpus(job.blueprint, job.inputs, job.reporter)
    print(printable(check_report(job), keep="\n"))


def init(
    template: Annotated[
        str | None,
        Argument(metavar="[TEMPLATE]", help="basic (the default), chat, code or llama2."),
    ] = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="TOKENIZER", help="Copy this tokenizer's pipeline and layout."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="RECIPE", help="- for stdout.")
    ] = Path("recipe.yaml"),
    force: Force = False,
) -> None:
    """Write a commented recipe."""
    if template and source:
        raise RecipeError("give a template or --from, not both.")
    if output.exists() and not force:
        raise RecipeError(f"{output} exists already. Add --force, or use another -o.")
    if source:
        from tok_train.planning.from_tokenizer import recipe_from

        text = recipe_from(source, Reporter())
    else:
        from tok_train.recipe.starters import starter_recipe

        text = starter_recipe(template or "basic")
    if str(output) == "-":
        print(text, end="")
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, encoding="utf-8")
    print(printable(f"Wrote {output}. Set its `corpus`, then run: tok-train check {output}"))


def count(
    recipe: RecipePath,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.parquet")],
    shard: Annotated[
        str, Option(metavar="I/N", help="Count one part of N; I counts from 0.")
    ] = "0/1",
    settings: Settings = None,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Count a recipe's words into a file, for `counts:` sources to train from."""
    job = _prepare(recipe, settings, quiet, threads)
    from tok_train.cli.summaries import sources_table
    from tok_train.counting.tasks import Shard
    from tok_train.runtime.resources import RunOptions
    from tok_train.training.run import run_count

    rows, sources = run_count(
        job,
        output,
        Shard.parse(shard),
        RunOptions(threads=threads, memory=memory, scheduler=scheduler, force=force),
    )
    if not quiet:
        print(sources_table(sources, with_shares=False))
        print(printable(f"Wrote {rows:,} word counts to {output}."))


COMMANDS: list[Callable[..., None]] = [train, check, init, count]
