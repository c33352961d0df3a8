"""The first pass over the corpus, and the advice when its words are too many to merge."""

import itertools
import json
import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
from tok_train.counting.mixing import whole_weights
from tok_train.counting.scheduling.checkpoint import Checkpoint
from tok_train.methods.method import Job
from tok_train.runtime.budget import TooLarge
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import MEGABYTE, byte_size
from tok_train.verification.gate import Refusal

# Larger than nearly any book.
_HUGE_DOCUMENT_BYTES = 1_000_000
# A run that starts from a count file has this much less memory free, since it loads pyarrow.
_COUNT_FILE_MEMORY = 100 * MEGABYTE


@contextmanager
def first_pass(job: Job, resources: Resources) -> Iterator[Counted]:
    """Count the corpus. If the block refuses, or finds it too large to merge, keep the counts.

    A count that takes long has a checkpoint, which the next run resumes from. A stream or a
    cluster has none, so its counts go to a count file.
    """
    start, sources = job.plan.start, job.inputs.text_sources.values()
    has_checkpoint = not resources.scheduler and all(one.identity for one in sources)
    keeps = bool(job.output) and job.counting is counting  # A sweep holds on to its own counts.
    saves = keeps and not has_checkpoint and not start.reads_text_twice
    with job.counting(job.inputs, job.plan.learning, resources) as counted:
        _check_caps(counted, job)
        try:
            yield replace(
                counted, is_reused=saves or (start.revises_merges and not start.reads_text_twice)
            )
        except TooLarge as excess:
            raise TokTrainError(_keep_counts(job, counted, excess)) from None
        except Refusal as refusal:
            if saves:
                path, flag = _save_counts(job, counted)
                refusal.advise(f"The counts are kept in {path}. To use them, add: {flag}")
            elif keeps and Checkpoint(counted.store, {}).exists:
                refusal.advise("The counts are kept: the next run with this -o resumes from them.")
            raise


def _check_caps(counted: Counted, job: Job) -> None:
    """`max_repeats` flattens all the counts of a huge text, such as stdin, that is one document."""
    for number, one in enumerate(counted.sources):
        size, left_out = one.stats.bytes, one.stats.repeated_bytes
        if size >= _HUGE_DOCUMENT_BYTES * one.stats.documents and left_out > size / 2:
            message = (
                f"`max_repeats` left out {left_out / size:.0%} of {one.label}, whose documents "
                f"average {byte_size(size // one.stats.documents)}. Count smaller documents, as "
                "with `documents: paragraph`, or remove that key."
            )
            if number in job.inputs.text_sources:
                raise RecipeError(message)
            job.reporter.warn(message)  # A count file's text may be gone.


def _keep_counts(job: Job, counted: Counted, excess: TooLarge) -> str:
    """Save the counts beside the output folder, if there is one, and say how to resume."""
    saves = job.inputs.text_sources and not job.plan.start.reads_text_twice
    direct = excess.fitting_count(excess.available)
    resumed = excess.fitting_count(excess.available - _COUNT_FILE_MEMORY)
    flags = []
    if fitting := (job.output and saves and resumed) or direct:
        least = max(math.ceil(fitting / whole_weights(counted.sources)[1]), 2)
        flags.append(f"--set model.min_word_count={least}")
        advice = f"With `min_word_count: {least}`, which leaves rarer words out, they would fit."
    else:
        advice = "No `min_word_count` would make them fit: give it more memory."
    if job.output and saves:
        path, flag = _save_counts(job, counted)
        if resumed or not direct:  # Otherwise the budget is enough only to count the text again.
            flags.append(flag)
        advice += f"\nThe counts are kept in {path}."
    how = f"\nTo resume, run the same command with: {' '.join(flags)}" if flags else ""
    return f"the corpus is too large: {counted.resources.budget.explain(excess)}\n{advice}{how}"


def _save_counts(job: Job, counted: Counted) -> tuple[Path, str]:
    """Write a count file beside the output folder. Returns it, and the flag that trains from it."""
    output = Path(job.output or "").absolute()
    numbers = itertools.chain([""], (f".{number}" for number in itertools.count(2)))
    paths = (output.with_name(f"{output.name}.counts{number}.parquet") for number in numbers)
    path = next(one for one in paths if not one.exists())
    counted.save(path)
    source = f"corpus={{counts: {json.dumps(str(path), ensure_ascii=False)}}}"
    return path, f"--set {shlex.quote(source)}"
