"""Counting on a Dask cluster, with the code that counts locally.

Workers sum each partition among themselves, in a tree, so the client receives every word once.
Dask runs a lost worker's tasks again, and they give the same counts.
"""

import operator
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tok_train.corpus.batch import SourcePlan
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.progress import Progress, SourceProgress
from tok_train.counting.runs import RunStore, sum_parts
from tok_train.counting.table import PARTITIONS, WordTable
from tok_train.counting.table import compile_kernels as compile_table_kernels
from tok_train.counting.tasks import Task, divide
from tok_train.counting.threads import ThreadedCount
from tok_train.counting.words import Words
from tok_train.runtime.errors import RecipeError, TokTrainError, import_extra
from tok_train.runtime.versions import library_versions
from tok_train.tokenizer.pipeline import Pipeline

_BYTES_PER_TASK = 2_000_000_000
_TASKS_PER_THREAD = 2
# Partitions travel in this many bundles, and a sum takes this many inputs.
_BUNDLES = 16
_FAN_IN = 16
_TABLE_MEMORY = 256_000_000
_WAIT_SECONDS = 60

# (source, partition) -> its words
Bundle = dict[tuple[int, int], list[Words]]

_compiling = threading.Lock()


def count_on_cluster(
    address: str,
    pipeline: Pipeline,
    plans: Mapping[int, SourcePlan],
    store: RunStore,
    progress: Progress,
    table_memory: int,
    advance: Callable[[int], None],
) -> None:
    distributed = import_extra("distributed", "cluster")
    for plan in plans.values():
        if not plan.repeatable:
            raise RecipeError(
                f"workers cannot read {plan.label}. Save it to a file that they share."
            )
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TokTrainError(
            f"--scheduler {address}: {error}. Start it, or check the address."
        ) from None
    try:
        with client:
            reports, bundles = _submit(client, pipeline, plans)
            for report in distributed.as_completed(reports, loop=client.loop):
                for source, part in report.result().items():
                    progress.sources[source].add(part)
                    advance(part.read)
            while bundles:
                for (source, _), parts in bundles.pop().result().items():
                    table = WordTable(table_memory, partial(store.add, source))
                    for words in parts:
                        table.add_counted(words)
                    store.add(source, table.drain())
    except TokTrainError:
        raise
    except Exception as error:
        raise TokTrainError(
            f"the cluster at {address} failed: {type(error).__name__}: {error}\n"
            "Each worker needs the same tok-train, the corpus at the same path, and 1 GB a thread."
        ) from None


def _submit(
    client: Any, pipeline: Pipeline, plans: Mapping[int, SourcePlan]
) -> tuple[list[Any], list[Any]]:
    client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    size = sum(plan.size or 0 for plan in plans.values())
    shards = max(_TASKS_PER_THREAD * sum(client.nthreads().values()), size // _BYTES_PER_TASK)

    def submit(function: Callable[..., Any], *arguments: Any) -> Any:
        key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        return client.submit(function, *arguments, key=key)

    counted = [submit(_count, _Job(pipeline, tasks)) for tasks in divide(plans, shards)]
    reports = [submit(operator.getitem, future, _BUNDLES) for future in counted]
    bundles = []
    for number in range(_BUNDLES):
        level = [submit(operator.getitem, future, number) for future in counted]
        while len(level) > 1:
            level = [submit(_add, *level[n : n + _FAN_IN]) for n in range(0, len(level), _FAN_IN)]
        bundles += level
    return reports, bundles


class _Job:
    """A plain class, because Dask would take lists and dataclasses apart."""

    def __init__(self, pipeline: Pipeline, tasks: list[Task]) -> None:
        self.pipeline = pipeline
        self.tasks = tasks
        self.versions = library_versions()


def _count(job: _Job) -> list[Any]:
    """The bundles, followed by what was read."""
    for library in ("tok-train", "tokenizers"):
        here, there = library_versions()[library], job.versions[library]
        if here != there:
            raise TokTrainError(f"a worker has {library} {here}. Install {there} on all of them.")
    with _compiling:
        counter = BatchCounter(job.pipeline)
    progress = Progress({task.source: SourceProgress() for task in job.tasks})
    bundles: list[Bundle] = [{} for _ in range(_BUNDLES)]
    with tempfile.TemporaryDirectory() as folder:
        store = RunStore(Path(folder), _TABLE_MEMORY)
        count = ThreadedCount(counter, store, progress, _TABLE_MEMORY)
        count.start(job.tasks)
        count.run(threads=1)
        for source in progress.sources:
            for number in range(PARTITIONS):
                parts = sum_parts(
                    store.partition(number, [source]), {source: 1}, Path(folder), _TABLE_MEMORY
                )
                bundles[number % _BUNDLES][source, number] = list(parts)
    return [*bundles, progress.sources]


def _add(*bundles: Bundle) -> Bundle:
    with _compiling:
        compile_table_kernels()
    total: Bundle = {}
    with tempfile.TemporaryDirectory() as folder:
        for key in {key for bundle in bundles for key in bundle}:
            parts = ((0, words) for bundle in bundles for words in bundle.get(key, []))
            total[key] = list(sum_parts(parts, {0: 1}, Path(folder), _TABLE_MEMORY))
    return total
