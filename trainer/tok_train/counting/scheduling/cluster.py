"""Counting on a Dask cluster, with the code that counts locally.

Workers sum each partition among themselves, in a tree, so the client receives every word once.
Dask runs a lost worker's tasks again, and they give the same counts.
"""

import asyncio
import operator
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import wait
from functools import partial
from pathlib import Path
from typing import Any

from tok_train.corpus.batch import TextSource
from tok_train.corpus.context import ReadContext
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.scheduling.checkpoint import Progress
from tok_train.counting.scheduling.division import DIVISION_VERSION, Stripe, divide
from tok_train.counting.scheduling.threads import ThreadedCount
from tok_train.counting.table.packed import PARTITIONS, HeldTable
from tok_train.counting.table.store import TableStore, merged
from tok_train.runtime.errors import OutageError, RecipeError, TokTrainError, import_extra
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import Resources
from tok_train.runtime.versions import library_versions
from tok_train.tokenizer.pipeline import Pipeline

_BYTES_PER_TASK = 2_000_000_000
_TASKS_PER_THREAD = 2
# Workers send their partitions to each other in 16 bundles, and sum up to 16 bundles at once.
_BUNDLES = 16
_FAN_IN = 16
_TABLE_MEMORY = 256_000_000
# How long the cluster may be without a worker, and how often that is checked.
_WAIT_SECONDS = 60
_POLL_SECONDS = 1
# Dask's profiler calls sys._current_frames, which could deadlock before this (CPython's gh-106883).
_FIRST_PYTHON_SAFE_TO_PROFILE = (3, 11, 12)
_BUNDLED = [
    range(n * PARTITIONS // _BUNDLES, (n + 1) * PARTITIONS // _BUNDLES) for n in range(_BUNDLES)
]

# For each source, its words in one bundle's partitions.
Bundle = dict[int, list[HeldTable]]


def count_on_cluster(
    text_sources: Mapping[int, TextSource],
    pipeline: Pipeline,
    resources: Resources,
    finds_markers: bool,
    store: TableStore,
    advance: Callable[[int], None],
) -> Progress:
    """Count on the workers of `resources.scheduler`. Returns what was read of each source.

    Args:
        text_sources: The sources, by their number in the recipe.
        pipeline: Splits the text into words.
        resources: Its reporter is warned if the cluster has no worker, or if one could freeze.
        finds_markers: Whether to list the strings that look like special tokens.
        store: Receives the counts.
        advance: Called with the bytes that each finished task has read.
    """
    address, reporter, progress = resources.scheduler, resources.reporter, Progress()
    distributed = import_extra("distributed", "cluster")
    for opened in text_sources.values():
        if not opened.repeatable:
            raise RecipeError(
                f"workers cannot read {opened.label}. Save it to a file that they share."
            )
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TokTrainError(
            f"--scheduler {address}: {error}. Start it, or check the address."
        ) from None
    try:
        with client:
            _warn_of_profiler(reporter)
            _require_worker(client, reporter)
            reports, bundles = _submit(client, pipeline, text_sources, finds_markers)
            for report in _results(client, reports, reporter):
                for source, stats in report.stats.items():
                    progress.add(source, stats, report.markers[source])
                    advance(stats.progress)
            for bundle in _results(client, bundles, reporter):
                for source, tables in bundle.items():
                    for packed in tables:
                        store.add(source, packed)
        return progress
    except TokTrainError:
        raise
    except Exception as error:
        raise TokTrainError(
            f"the cluster at {address} failed: {type(error).__name__}: {error}\n"
            "Each worker needs the same tok-train, the corpus at the same path, and 1 GB a thread."
        ) from None


def _results(client: Any, futures: list[Any], reporter: Reporter) -> Iterator[Any]:
    """Empty the list, finished futures first, and yield each one's result."""
    while futures:
        future = futures.pop(next((n for n, one in enumerate(futures) if one.done()), 0))
        # `future.result()` waits for ever once the last worker has died, and with a timeout it
        # would cancel a long transfer.
        gathering = client.gather(future, asynchronous=True)
        transfer = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
        while not wait([transfer], _POLL_SECONDS).done:
            _require_worker(client, reporter)
        yield transfer.result()


def _warn_of_profiler(reporter: Reporter) -> None:
    """This process stands in for the workers, since asking a frozen one would never return."""
    is_on = import_extra("dask", "cluster").config.get("distributed.worker.profile.enabled")
    if is_on and sys.version_info < _FIRST_PYTHON_SAFE_TO_PROFILE:
        reporter.warn(
            "on Python before 3.11.12, Dask's profiler can freeze a worker. Upgrade Python, or set "
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False for the workers and for this command."
        )


def _require_worker(client: Any, reporter: Reporter) -> None:
    if client.nthreads():
        return
    address = client.scheduler.address
    reporter.warn(f"the cluster at {address} has no worker. Waiting {_WAIT_SECONDS} s for one.")
    deadline = time.monotonic() + _WAIT_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise OutageError(
                f"the cluster at {address} has had no worker for {_WAIT_SECONDS} s. Look for the "
                "cause in the workers' logs, start them again, and rerun."
            )
        time.sleep(_POLL_SECONDS)


def _submit(
    client: Any, pipeline: Pipeline, text_sources: Mapping[int, TextSource], finds_markers: bool
) -> tuple[list[Any], list[Any]]:
    size = sum(opened.size or 0 for opened in text_sources.values())
    shards = max(_TASKS_PER_THREAD * sum(client.nthreads().values()), size // _BYTES_PER_TASK)

    def submit(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return client.submit(function, *arguments, key=f"{name}-{uuid.uuid4().hex}")

    # Dask would take the stripes apart if they were arguments, but leaves a `partial` whole.
    counted = [
        submit("count", partial(_count, _versions(), pipeline, stripes, finds_markers))
        for stripes in divide(text_sources, shards, download_once=True)
        if stripes
    ]
    reports = [submit("report", operator.getitem, future, _BUNDLES) for future in counted]
    bundles = []
    for number in range(_BUNDLES):
        level = [submit("bundle", operator.getitem, future, number) for future in counted]
        while len(level) > 1:
            starts = range(0, len(level), _FAN_IN)
            level = [submit("add", _add, *level[n : n + _FAN_IN]) for n in starts]
        bundles += level
    return reports, bundles


def _versions() -> str:
    libraries = (f"{name} {library_versions()[name]}" for name in ("tok-train", "tokenizers"))
    return f"{' and '.join(libraries)} (division {DIVISION_VERSION})"


def _count(versions: str, pipeline: Pipeline, stripes: list[Stripe], markers: bool) -> list[Any]:
    """One worker's task. Returns the bundles, followed by the Progress."""
    if versions != _versions():
        raise TokTrainError(f"a worker has {_versions()}. Install {versions} on all of them.")
    progress = Progress()
    bundles: list[Bundle] = [{} for _ in range(_BUNDLES)]
    with tempfile.TemporaryDirectory() as folder:
        store = TableStore(Path(folder), _TABLE_MEMORY)
        counter, context = BatchCounter(pipeline), ReadContext.of()
        count = ThreadedCount(stripes, counter, store, progress, markers, _TABLE_MEMORY, context)
        count.run(threads=1)
        for source in progress.stats:
            tables = store.tables({source: 1})
            for bundle, partitions in zip(bundles, _BUNDLED, strict=True):
                bundle[source] = list(merged(tables, _TABLE_MEMORY, within=partitions))
    return [*bundles, progress]


def _add(*bundles: Bundle) -> Bundle:
    total: Bundle = {}
    for source in {source for bundle in bundles for source in bundle}:
        tables = [(packed, 1) for bundle in bundles for packed in bundle.get(source, [])]
        total[source] = list(merged(tables, _TABLE_MEMORY))
    return total
