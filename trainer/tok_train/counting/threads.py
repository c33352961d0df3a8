"""Counts tasks on several threads, each with a table of its own.

A thread takes a task for itself while there are any, and then joins those that are still active.
Threads share nothing else but a few counters.
"""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from tok_train.corpus.batch import Chunk
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.checkpoint import Checkpoint
from tok_train.counting.progress import FINISHED, Progress
from tok_train.counting.store import RunStore
from tok_train.counting.table import WordTable
from tok_train.counting.tasks import Task
from tok_train.runtime.machine import release_memory
from tok_train.splitting.pieces import Scratch

_Numbered = tuple[int, Chunk] | None
# A smaller table is not worth a file, however tight memory is.
_FEWEST_TO_SPILL = 20_000


@dataclass
class _Job:
    task: Task
    chunks: Iterator[tuple[int, Chunk]]
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class ThreadedCount:
    counter: BatchCounter
    store: RunStore
    progress: Progress
    table_memory: int
    is_memory_short: Callable[[], bool] = lambda: False
    advance: Callable[[int], None] = lambda amount: None

    def start(self, tasks: Sequence[Task]) -> None:
        firsts = (self.progress.next_chunks.get(task.key, 0) for task in tasks)
        self._waiting = deque(
            _Job(task, task.chunks(first))
            for task, first in zip(tasks, firsts, strict=True)
            if first != FINISHED
        )
        self._active: deque[_Job] = deque()
        self._lock = threading.Lock()
        self._pause = threading.Event()
        self._errors: list[tuple[tuple[int, ...], BaseException]] = []

    def run(self, threads: int, checkpoint: Checkpoint | None = None) -> None:
        """Count all the tasks into the store, pausing to compact it and to save checkpoints."""
        self.advance(sum(source.read for source in self.progress.sources.values()))
        is_done = False
        while not is_done:
            self._count_until_paused(threads, checkpoint)
            is_done = not self._waiting
            saves = checkpoint and (checkpoint.exists or (checkpoint.is_due and not is_done))
            if saves:
                self.store.spill()
            if self.store.needs_compacting and not is_done:
                self.store.compact(threads * self.table_memory, threads)
            if checkpoint and saves:
                checkpoint.save(self.progress)
            release_memory()

    def _count_until_paused(self, threads: int, checkpoint: Checkpoint | None) -> None:
        """Afterwards, the store has all that was read."""
        self._pause.clear()
        self._requests: queue.SimpleQueue[tuple[_Job, Future[_Numbered]] | None] = (
            queue.SimpleQueue()
        )
        # Daemons, because one may be blocked on the network when the user gives up.
        workers = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for worker in workers:
            worker.start()
        try:
            self._serve(threads, checkpoint)
        except BaseException as error:
            self._fail((), error)
            self._dismiss(workers)
            raise
        if self._errors:
            raise min(self._errors, key=lambda failure: failure[0])[1]
        self._waiting.extendleft(reversed(self._active))
        self._active.clear()

    def _serve(self, working: int, checkpoint: Checkpoint | None) -> None:
        """Advance the iterators that must stay on this thread, until every worker has left."""
        while working:
            if checkpoint and checkpoint.is_due:
                self._pause.set()
            try:
                request = self._requests.get(timeout=0.1)
            except queue.Empty:
                continue
            if request is None:
                working -= 1
                continue
            job, answer = request
            try:
                answer.set_result(next(job.chunks, None))
            except BaseException as error:
                answer.set_exception(error)
                if not isinstance(error, Exception):
                    raise

    def _dismiss(self, workers: list[threading.Thread]) -> None:
        deadline = time.monotonic() + 2
        while any(worker.is_alive() for worker in workers) and time.monotonic() < deadline:
            time.sleep(0.01)
            while not self._requests.empty():
                if request := self._requests.get():
                    request[1].set_result(None)

    def _fail(self, place: tuple[int, ...], error: BaseException) -> None:
        self._errors.append((place, error))
        self._pause.set()

    def _take_job(self) -> _Job | None:
        with self._lock:
            if self._pause.is_set():
                return None
            if self._waiting:
                self._active.append(self._waiting.popleft())
            else:
                self._active.rotate(-1)
            return self._active[-1] if self._active else None

    def _next_chunk(self, job: _Job) -> _Numbered:
        with job.lock:
            if job.task.stays_on_caller:
                answer: Future[_Numbered] = Future()
                self._requests.put((job, answer))
                numbered = answer.result()
            else:
                numbered = next(job.chunks, None)
            self.progress.next_chunks[job.task.key] = numbered[0] + 1 if numbered else FINISHED
        if numbered is None:
            with self._lock:
                self._active = deque(other for other in self._active if other is not job)
        return numbered

    def _work(self) -> None:
        place: tuple[int, ...] = ()
        try:
            scratch, source = Scratch(), -1
            table = WordTable(0, partial(self.store.add, source))
            while job := self._take_job():
                task = job.task
                if task.source != source:
                    self.store.add(source, table.drain())
                    source = task.source
                    table = WordTable(self.table_memory, partial(self.store.add, source))
                while not self._pause.is_set():
                    # A fault in reading further comes after any in the chunks handed out before.
                    place = (source, task.unit_number, 2**62)
                    if not (numbered := self._next_chunk(job)):
                        break
                    place = (source, task.unit_number, numbered[0])
                    self._count(task, *numbered, table, scratch)
            if not self._errors:
                del scratch
                self.store.add(source, table.drain())
        except BaseException as error:
            self._fail(place, error)
        finally:
            self._requests.put(None)

    def _count(
        self, task: Task, number: int, chunk: Chunk, table: WordTable, scratch: Scratch
    ) -> None:
        batch = chunk()
        self.counter.count(batch, table, scratch)
        with self._lock:
            self.progress.sources[task.source].record(batch, task.unit_number, number)
        self.advance(batch.progress)
        if len(table) > _FEWEST_TO_SPILL and self.is_memory_short():
            self.store.spill()
            self.store.add(task.source, table.drain())
            self.store.spill()
        if self.store.needs_compacting:
            self._pause.set()
