"""The passes over the corpus: one, or two for `superwords`, or one that only saves its counts."""

import itertools
import json
import math
import shlex
from pathlib import Path

from tok_train.counting.corpus_count import Counted, counting
from tok_train.counting.mixing import whole_weights
from tok_train.counting.tasks import Shard
from tok_train.merging.cells import MOST_CELLS
from tok_train.merging.intake import TooLarge
from tok_train.merging.merger import compile_kernels
from tok_train.methods.learner import Learner
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import byte_size, round_up
from tok_train.training.job import Job
from tok_train.training.manifest import describe_sources
from tok_train.training.writing import output_memory


def run_passes(job: Job, resources: Resources, keep_at: Path) -> tuple[Learner, Json]:
    """Returns what was learned, and what the manifest says of the corpus."""
    blueprint, superwords = job.blueprint, job.blueprint.recipe.superwords
    compile_kernels()
    learner = Learner(blueprint, resources)
    resources.require(output_memory(blueprint), "to write a vocabulary of this size")
    with counting(job.inputs, blueprint.learning, resources) as counted:
        findings: Json = {"sources": describe_sources(counted.sources)}
        try:
            learner.learn(counted)
        except TooLarge as excess:
            raise TokTrainError(_keep_counts(job, counted, excess, resources, keep_at)) from None
    if superwords and job.second_inputs:
        with counting(job.second_inputs, blueprint.exported, resources, name="superwords") as again:
            _restore_mix(counted, again, superwords.sample or 1)
            findings["superword_sources"] = describe_sources(again.sources)
            try:
                learner.learn(again, superwords)
            except TooLarge as excess:
                fits = min(0.6 * excess.available / excess.needed, 0.9 * MOST_CELLS / excess.cells)
                sample = float(f"{fits * (superwords.sample or 1):.1g}")
                raise TokTrainError(
                    f"the second pass of `superwords` is too large: {_excess(excess, resources)} "
                    f"Set `superwords.sample: {sample:g}` or less."
                ) from None
    return learner, findings | {"bytes_per_token": round(learner.bytes_per_token, 3)}


def _restore_mix(first: Counted, second: Counted, sample: float) -> None:
    """Weigh each source of the second pass up to what it was in the first."""
    for number, (before, now) in enumerate(zip(first.ingredients, second.ingredients, strict=True)):
        size, seen = before.stats.bytes, now.stats.bytes
        if seen != size and (sample == 1 or not seen):
            raise TokTrainError(
                f"the second pass of `superwords` read {seen:,} of the {size:,} bytes of "
                f"{now.label}. It needs the same text twice, and a `sample` that leaves some."
            )
        now.weight = before.weight * size / seen if seen else before.weight
        second.sources[number] = (now, now.weight * seen)


def count_to_file(
    job: Job, resources: Resources, shard: Shard, path: Path
) -> tuple[int, list[Json]]:
    """Returns the number of rows, and what was read."""
    with counting(job.inputs, job.blueprint.learning, resources, shard) as counted:
        if shard.of == 1 and not any(one.stats.bytes for one in counted.ingredients):
            raise TokTrainError("the corpus holds no text. Check its paths and `field`.")
        return counted.save(path, resources), describe_sources(counted.sources)


def _excess(excess: TooLarge, resources: Resources) -> str:
    if excess.cells > MOST_CELLS:
        return f"its distinct words have {excess.cells:,} symbols; the limit is {MOST_CELLS:,}."
    total = resources.memory - excess.available + excess.needed
    return (
        f"merging its distinct words takes --memory {round_up(total)}, "
        f"and the budget is {byte_size(resources.memory)}."
    )


def _keep_counts(
    job: Job, counted: Counted, excess: TooLarge, resources: Resources, path: Path
) -> str:
    """Save the counts, and say how to go on from them."""
    flags = []
    if excess.fitting_count:
        least = max(math.ceil(excess.fitting_count / whole_weights(counted.ingredients)[1]), 2)
        flags.append(f"--set model.min_word_count={least}")
        advice = f"With `min_word_count: {least}`, which leaves rarer words out, they would fit."
    else:
        advice = "No `min_word_count` would make them fit: give it more memory."
    if job.inputs.plans and not job.blueprint.recipe.superwords:
        path = _unused(path)
        counted.save(path, resources)
        source = f"corpus={{counts: {json.dumps(str(path), ensure_ascii=False)}}}"
        flags.append(f"--set {shlex.quote(source)}")
        advice += f"\nThe counts are kept in {path}."
    going_on = f"\nTo go on, run the same command with: {' '.join(flags)}" if flags else ""
    return f"the corpus is too large: {_excess(excess, resources)}\n{advice}{going_on}"


def _unused(path: Path) -> Path:
    others = (path.with_suffix(f".{number}.parquet") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], others) if not name.exists())
