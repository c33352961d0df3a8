"""The commands that start from a recipe: train, check, init, count, rebuild and schema."""

import json
import os
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tok_train import api
from tok_train.cli.options import (
    AsJson,
    Force,
    Memory,
    Quiet,
    RecipePath,
    Scheduler,
    Settings,
    Strict,
    Threads,
    print_result,
)
from tok_train.cli.summaries import check_summary, sources_table, training_summary
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import printable


def _limit_library_threads(threads: int | None) -> None:
    """Call this before the libraries are imported, which is when they read these variables."""
    if threads:
        os.environ["RAYON_NUM_THREADS"] = str(threads)  # Those of `tokenizers`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start idle threads.


def train(
    recipe: RecipePath,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Where to write. Default: output.dir, or out/<name>.",
        ),
    ] = None,
    settings: Settings = None,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    force: Force = False,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Train a tokenizer and write its folder."""
    started = time.monotonic()
    _limit_library_threads(threads)
    loaded = api.load_recipe(recipe, settings or ())
    folder = output or loaded.output or Path("out", str(loaded.recipe.name).replace("/", "-"))
    result = api.train(
        loaded,
        output=folder,
        threads=threads,
        memory=memory,
        scheduler=scheduler,
        force=force,
        quiet=quiet,
    )
    if as_json or not quiet:
        print_result(result, training_summary(result, time.monotonic() - started), as_json)


def check(
    recipe: RecipePath, settings: Settings = None, as_json: AsJson = False, strict: Strict = False
) -> None:
    """Validate a recipe, and print its id layout and input files."""
    result = api.check(api.load_recipe(recipe, settings or ()))
    print_result(result, check_summary(result), as_json, strict)


def init(
    template: Annotated[
        str | None,
        Argument(metavar="[TEMPLATE]", help="basic (the default), chat, code, dna or llama2."),
    ] = None,
    source: Annotated[
        str | None,
        Option("--from", metavar="TOKENIZER", help="Copy this tokenizer's pipeline and layout."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="RECIPE", help="The file to write, or - for stdout.")
    ] = Path("recipe.yaml"),
    force: Force = False,
) -> None:
    """Write a commented recipe."""
    if output.exists() and not force:
        raise RecipeError(f"{output} exists already. Add --force, or use another -o.")
    text = api.init(template, source)
    if str(output) == "-":
        print(text, end="")
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, encoding="utf-8")
    print(printable(f"Wrote {output}. Set its `corpus`, then run: tok-train check {output}"))


def count(
    recipe: RecipePath,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.parquet", help="The count file to write.")
    ],
    shard: Annotated[
        str, Option(metavar="I/N", help="Count one part of N; I counts from 0.")
    ] = "0/1",
    settings: Settings = None,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    force: Force = False,
    quiet: Quiet = False,
    as_json: AsJson = False,
) -> None:
    """Save a recipe's word counts, to train from them many times."""
    _limit_library_threads(threads)
    result = api.count(
        api.load_recipe(recipe, settings or ()),
        output,
        shard=shard,
        threads=threads,
        memory=memory,
        scheduler=scheduler,
        force=force,
        quiet=quiet,
    )
    if as_json or not quiet:
        table = sources_table(result.sources, with_shares=False)
        print_result(result, f"{table}\nWrote {result.rows:,} word counts to {output}.", as_json)


def rebuild(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A folder that tok-train trained.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Keep the rebuilt folder here.")
    ] = None,
    recipe_dir: Annotated[
        Path, Option(metavar="DIR", help="The folder that the recipe was in, for its paths.")
    ] = Path(),
    settings: Settings = None,
    run_generators: Annotated[
        bool, Option("--run-generators", help="Let the recipe's Python code run.")
    ] = False,
    threads: Threads = None,
    memory: Memory = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a folder again from its manifest, and compare the files."""
    _limit_library_threads(threads)
    result = api.rebuild(
        folder,
        output,
        recipe_dir=recipe_dir,
        set=settings or (),
        run_generators=run_generators,
        threads=threads,
        memory=memory,
        force=force,
    )
    lines = [
        f"the same, byte for byte: {', '.join(result.same) or 'no file'}",
        *(f"not checked: {one}" for one in result.unchecked),
        *(f"differs: {one}" for one in result.differences),
        f"{folder} {'follows' if result.ok else 'does not follow'} from its manifest.",
    ]
    print_result(result, "\n".join(map(printable, lines)), as_json)
    if not result.ok:
        raise Exit(1)


def schema() -> None:
    """Print the JSON Schema of recipes, for editors."""
    print(json.dumps(api.recipe_schema(), indent=2))
