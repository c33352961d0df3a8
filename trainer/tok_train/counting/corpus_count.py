"""Counts all the sources of a run, within its memory budget."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from hashlib import sha256
from pathlib import Path

from tok_train.corpus.batch import ReadStats
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.inputs import Inputs
from tok_train.counting.mixing import WeightedSource, final_weights
from tok_train.counting.progress import Checkpoint, Progress
from tok_train.counting.runs import RunStore, summed
from tok_train.counting.tasks import Shard, divide
from tok_train.counting.threads import ThreadedCount
from tok_train.counting.words import Words
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.machine import release_memory, resident_memory
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import MEGABYTE, byte_size
from tok_train.runtime.versions import __version__, library_versions
from tok_train.tokenizer.pipeline import Pipeline

# For a thread's batch, its pieces and a small table.
_THREAD_MEMORY = 32 * MEGABYTE
# Past this, handing words over is cheaper than growing further.
_LARGEST_TABLE = 200 * MEGABYTE
# A checkpoint follows after a quarter of the time spent so far, within these bounds.
_CHECKPOINT_SECONDS = (5.0, 600.0)
# Asking for the process's size holds the GIL, so it is not done for every batch.
_SECONDS_BETWEEN_LOOKS = 0.1
WHOLE = Shard()


@dataclass
class Counted:
    pipeline: Pipeline
    store: RunStore
    # By their number in the store. Shares are still open only in a shard.
    ingredients: list[WeightedSource]
    # The recipe's sources, for the manifest, with their weighted bytes.
    sources: list[tuple[WeightedSource, Fraction]]
    inputs: Inputs
    shard: Shard

    def words(self, weights: dict[int, int], resources: Resources) -> Iterator[Words]:
        memory = max(resources.free_memory() // 4, 8 * MEGABYTE)
        threads = max(1, min(resources.threads, memory // (8 * MEGABYTE)))
        return summed(self.store, weights, memory, threads)

    def save(self, path: Path, resources: Resources) -> int:
        """Write a count file, and return its number of rows."""
        self.store.spill()
        from tok_train.counting.count_files import Header, write_counts

        description = self.pipeline.description()
        corpus = _digest(
            [source.model_dump(exclude_defaults=True) for source in self.inputs.sources],
            [(plan.files, plan.content_digest()) for plan in self.inputs.plans.values()],
        )
        header = Header(description, corpus, self.shard, self.ingredients, library_versions())
        parts = (
            (number, words)
            for number in range(len(self.ingredients))
            for words in self.words({number: 1}, resources)
        )
        return write_counts(path, header, parts, resources.workspace / "counts.partial")


@contextmanager
def counting(
    inputs: Inputs,
    pipeline: Pipeline,
    resources: Resources,
    shard: Shard = WHOLE,
    name: str = "words",
) -> Iterator[Counted]:
    """Count. A checkpoint, if there is one, stays on disk unless the block ends well."""
    if inputs.saved and shard.of > 1:
        raise RecipeError(
            "--shard divides text. Remove the `counts` sources, and add them when training."
        )
    counter = BatchCounter(pipeline)
    free = resources.require(_THREAD_MEMORY, "to count words")
    counter.allow_slow_path(free * 3 // 4)
    threads = max(1, min(resources.threads, free // (2 * _THREAD_MEMORY)))
    if threads < resources.threads:
        resources.reporter.note(f"the memory budget has room for {threads} of the threads.")
    table_memory = min(free * 2 // 5 // threads, _LARGEST_TABLE)
    store = RunStore(resources.workspace / name, free // 5)
    checkpoint = Checkpoint(store, _identities(inputs, pipeline, shard, resources))
    try:
        progress = checkpoint.restore()
        sizes = [plan.size for plan in inputs.plans.values()]
        total = None if None in sizes else sum(filter(None, sizes)) // shard.of
        _tell_if_slow(counter, resources)
        with resources.reporter.progress(f"counting {name}", total, "B") as advance:
            if resources.scheduler and inputs.plans:
                from tok_train.counting.cluster import count_on_cluster

                count_on_cluster(
                    resources.scheduler,
                    pipeline,
                    inputs.plans,
                    store,
                    progress,
                    table_memory,
                    advance,
                )
            else:
                count = ThreadedCount(
                    counter, store, progress, table_memory, _watch(resources), advance
                )
                count.start(divide(inputs.plans, shard.of)[shard.number])
                _run(count, threads, checkpoint, resources)
        _tell_if_slow(counter, resources)
        del counter
        yield _mixed(inputs, pipeline, progress, store, table_memory, shard, resources)
    except BaseException:
        if not checkpoint.exists:
            shutil.rmtree(store.folder, ignore_errors=True)
        raise
    shutil.rmtree(store.folder, ignore_errors=True)


def _watch(resources: Resources) -> Callable[[], bool]:
    """Readers take memory too, and only the process's size tells how much."""
    limit, next_look = 0.9 * resources.memory, 0.0

    def is_short() -> bool:
        nonlocal next_look
        if time.monotonic() < next_look:
            return False
        if resident_memory() > limit and resources.memory - resources.free_memory() > limit:
            return True
        next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        return False

    return is_short


def _run(count: ThreadedCount, threads: int, checkpoint: Checkpoint, resources: Resources) -> None:
    if count.progress.next_chunks:
        done = count.progress.sources.values()
        size = byte_size(sum(source.stats.bytes for source in done))
        resources.reporter.note(f"going on from an earlier run, which had counted {size}.")
        count.advance(sum(source.read for source in done))
    started, (shortest, longest) = time.monotonic(), _CHECKPOINT_SECONDS
    while True:
        seconds = min(max((time.monotonic() - started) / 4, shortest), longest)
        is_done = count.run(threads, seconds if checkpoint.is_possible else None)
        if not is_done or checkpoint.exists:
            checkpoint.save(count.progress)
        release_memory()
        if is_done:
            return


def _tell_if_slow(counter: BatchCounter, resources: Resources) -> None:
    if counter.slow_reason:
        resources.reporter.note(
            f"the fast path cannot do {counter.slow_reason} exactly, so such text is split by "
            "`tokenizers`, in parallel. The result is the same, but it is much slower."
        )


def _digest(*facts: object) -> str:
    return sha256(json.dumps([__version__, *facts], sort_keys=True).encode()).hexdigest()


def _identities(
    inputs: Inputs, pipeline: Pipeline, shard: Shard, resources: Resources
) -> dict[int, str | None]:
    shaping = (pipeline.description(), library_versions()["tokenizers"], shard)
    return {
        number: _digest(plan.identity, inputs.sources[number].model_dump(), *shaping)
        if plan.identity and not resources.scheduler
        else None
        for number, plan in inputs.plans.items()
    }


def _mixed(
    inputs: Inputs,
    pipeline: Pipeline,
    progress: Progress,
    store: RunStore,
    table_memory: int,
    shard: Shard,
    resources: Resources,
) -> Counted:
    """Add the saved counts, and settle each source's weight."""
    # Text is stored under its source's number; what count files hold goes after those.
    ingredients = [WeightedSource(source.label, ReadStats()) for source in inputs.sources]
    members: list[range] = []
    for number, source in enumerate(inputs.sources):
        if inputs.saved and source.counts:
            first = len(ingredients)
            ingredients += inputs.saved.ingredients(number)
            members.append(range(first, len(ingredients)))
            size = sum(one.file.size or 0 for one in inputs.saved.files if one.source == number)
            with resources.reporter.progress("reading counts", size, "B") as advance:
                for read in inputs.saved.load(number, first, store, table_memory):
                    advance(read)
        else:
            ingredients[number].stats = progress.sources[number].stats
            members.append(range(number, number + 1))
            damage = progress.sources[number].damage
            ingredients[number].stats.warn_of_damage(
                source.label, damage[2] if damage else None, resources.reporter
            )
            is_empty = shard.of == 1 and not progress.sources[number].stats.bytes
            if is_empty and source.sample:
                resources.reporter.warn(
                    f"the sample kept nothing of {source.label}. It draws whole documents: "
                    "raise it, or set `documents: line` for plain text."
                )
            elif is_empty and len(inputs.sources) > 1:
                resources.reporter.warn(f"{source.label} holds no text.")

    sources = [WeightedSource.of(source, ReadStats()) for source in inputs.sources]
    sizes = []
    for one, numbers in zip(sources, members, strict=True):
        for number in numbers:
            one.stats.add(ingredients[number].stats)
        sizes.append(
            sum((ingredients[n].weight * ingredients[n].stats.bytes for n in numbers), Fraction())
        )
    if shard.of > 1:
        return Counted(
            pipeline, store, sources, [(one, Fraction()) for one in sources], inputs, shard
        )
    weights = final_weights(sources, sizes)
    for weight, numbers in zip(weights, members, strict=True):
        for number in numbers:
            ingredients[number].weight *= weight
    weighted = [
        (replace(one, weight=weight), weight * size)
        for one, weight, size in zip(sources, weights, sizes, strict=True)
    ]
    return Counted(pipeline, store, ingredients, weighted, inputs, shard)
