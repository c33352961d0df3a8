"""The entry point of this stage: counts the words of all the sources of a run."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

from tok_train.corpus.batch import ReadStats
from tok_train.corpus.context import ReadContext
from tok_train.corpus.sources.choosing import check_sample
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.counted import Counted
from tok_train.counting.digests import source_digests
from tok_train.counting.inputs import Inputs
from tok_train.counting.markers import Markers
from tok_train.counting.mixing import mixed
from tok_train.counting.scheduling.checkpoint import Checkpoint, Progress
from tok_train.counting.scheduling.division import Shard, divide
from tok_train.counting.scheduling.memory_shares import MemoryShares
from tok_train.counting.scheduling.threads import ThreadedCount
from tok_train.counting.table.store import TableStore
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import Resources
from tok_train.runtime.versions import library_versions
from tok_train.tokenizer.pipeline import Pipeline

WHOLE = Shard()


@contextmanager
def counting(
    inputs: Inputs,
    pipeline: Pipeline,
    resources: Resources,
    shard: Shard = WHOLE,
    name: str = "words",
    to_save: bool = False,
) -> Iterator[Counted]:
    """Count the words of a corpus. The counts can be used inside the `with` block.

    If the block fails after a checkpoint was saved, the checkpoint stays for the next run.

    Args:
        inputs: The sources, from `find_inputs`.
        pipeline: What splits text into words.
        resources: The threads, memory, folder and cluster to use. They never change the counts.
        shard: The part of the corpus to count.
        name: Names the progress bar, and this pass's folder in the workspace.
        to_save: Also list the strings that look like special tokens, for a count file.
    """
    if inputs.saved and shard.of > 1:
        raise RecipeError(
            "--shard divides text. Remove the `counts` sources, and add them when training."
        )
    reporter = resources.reporter
    counter = BatchCounter(pipeline)
    memory = MemoryShares(resources)
    counter.allow_slow_path(memory.slow_path)
    store = TableStore(resources.workspace / name, memory.store)
    facts = pipeline.description(), library_versions()["tokenizers"], shard, to_save
    checkpoint = Checkpoint(store, {} if resources.scheduler else inputs.source_identities(*facts))
    try:
        progress = checkpoint.restore(reporter)
        sizes = [one.size for one in inputs.text_sources.values()]
        total = None if None in sizes else sum(filter(None, sizes)) // shard.of
        _tell_if_slow(counter, reporter)
        with reporter.progress(f"counting {name}", total, "B") as advance:
            if resources.scheduler and inputs.text_sources:
                from tok_train.counting.scheduling.cluster import count_on_cluster

                progress = count_on_cluster(
                    inputs.text_sources, pipeline, resources, to_save, store, advance
                )
            else:
                ThreadedCount(
                    divide(inputs.text_sources, shard.of)[shard.number],
                    counter,
                    store,
                    progress,
                    to_save,
                    memory.each_table,
                    ReadContext.of(reporter, memory.claims, memory.downloads),
                    memory.is_short,
                    advance,
                ).run(memory.threads, checkpoint)
        _tell_if_slow(counter, reporter)
        del counter
        _account_for_sources(inputs, progress, shard, reporter)
        if inputs.saved:
            size = sum(one.file.size or 0 for one in inputs.saved.files)
            with reporter.progress("reading counts", size, "B") as advance:
                numbers = [n for n in range(len(inputs.sources)) if n not in inputs.text_sources]
                inputs.saved.load(numbers, store, memory.each_table, advance)
        markers = inputs.saved.markers if inputs.saved else Markers()
        markers = reduce(Markers.joined, progress.markers.values(), markers)
        digests = source_digests(store, len(inputs.sources), memory.threads)
        sources = [
            replace(one, stats=progress.stats.get(number, one.stats), digest=digests[number])
            for number, one in enumerate(inputs.sources)
        ]
        if shard.of == 1:
            sources = mixed(inputs.entries, sources)
        yield Counted(inputs, pipeline, resources, shard, store, markers, sources)
    except BaseException:
        if not checkpoint.exists:
            shutil.rmtree(store.folder, ignore_errors=True)
        raise
    shutil.rmtree(store.folder, ignore_errors=True)


def _tell_if_slow(counter: BatchCounter, reporter: Reporter) -> None:
    if not counter.path.compiled:
        reporter.note(counter.path.message)


def _account_for_sources(
    inputs: Inputs, progress: Progress, shard: Shard, reporter: Reporter
) -> None:
    """Warn of damage, add the files that were never opened, and refuse a source without text."""
    for number, source in inputs.text_sources.items():
        stats = progress.stats[number]
        stats.warn(source.label, reporter)
        if not shard.number:
            stats.add(
                ReadStats(left_out={why: len(names) for why, names in source.left_out.items()})
            )
        if shard.of == 1 and not inputs.is_sample:
            stats.require_text(source.label, bool(source.keys.field))
            if inputs.is_strict:
                check_sample(source.keys, stats)
