"""A run from end to end: check, count, merge, lay out, write."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tok_train.counting.tasks import Shard
from tok_train.recipe.schema import Recipe
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import RunOptions
from tok_train.storage.output_folder import OutputFolder, claim_folder, workspace
from tok_train.training.job import Job, prepare

# Disk space for the standard files, for each id.
_FILE_BYTES_PER_ID = 60


@dataclass(frozen=True)
class Result:
    """A trained tokenizer. `output` is the folder that holds its files, if they were written."""

    tokenizer: Tokenizer = field(repr=False)
    manifest: dict[str, Any] = field(repr=False)
    output: Path | None


def train(
    recipe: str | os.PathLike[str] | Mapping[str, Any] | Recipe,
    corpus: Iterable[Any] | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    threads: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Result:
    """Train the tokenizer that `recipe` describes.

    `corpus` takes the place of the recipe's sources. Files are written only if `output`, or the
    recipe's `output.dir`, names a folder. The other arguments are the command's flags.
    Raises RecipeError for a wrong recipe, and TokTrainError if the work fails.
    """
    job = prepare(recipe, Reporter(quiet), corpus=corpus)
    folder = job.output if output is None else Path(output)
    return run_training(
        job, folder, RunOptions(threads=threads, memory=memory, scheduler=scheduler, force=force)
    )


def run_training(job: Job, output: Path | None, options: RunOptions) -> Result:
    room = _FILE_BYTES_PER_ID * job.blueprint.layout.size
    with (
        _destination(output, options.force, room) as (folder, scratch),
        options.resources(scratch, job.reporter) as resources,
        job.blueprint.origin.locating(),
    ):
        from tok_train.training.passes import run_passes
        from tok_train.training.writing import assemble

        keep_at = output.expanduser().absolute() if output else Path(str(job.blueprint.recipe.name))
        learner, findings = run_passes(
            job, resources, keep_at.with_name(f"{keep_at.name}.counts.parquet")
        )
        tokenizer, manifest = assemble(job, learner, findings, folder, resources)
    return Result(tokenizer, manifest, output)


@contextmanager
def _destination(
    output: Path | None, force: bool, room: int
) -> Iterator[tuple[OutputFolder | None, Path]]:
    if output is None:
        with tempfile.TemporaryDirectory(prefix="tok-train-") as scratch:
            yield None, Path(scratch)
    else:
        with claim_folder(output, force, room) as folder:
            yield folder, folder.workspace


def run_count(job: Job, output: Path, shard: Shard, options: RunOptions) -> tuple[int, list[Json]]:
    """Write a count file. Returns its number of rows, and what was read."""
    if output.is_dir():
        raise RecipeError(f"{output} is a folder. Give -o a file name, such as counts.parquet.")
    if output.exists() and not options.force:
        raise RecipeError(f"{output} exists already. Add --force, or use another -o.")
    if options.scheduler and shard.of > 1:
        raise RecipeError("a cluster divides the work itself. Give --scheduler or --shard.")
    with (
        workspace(output.resolve()) as scratch,
        options.resources(scratch, job.reporter) as resources,
    ):
        from tok_train.training.passes import count_to_file

        return count_to_file(job, resources, shard, output.resolve())
