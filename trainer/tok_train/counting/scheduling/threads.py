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
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice

from tok_train.corpus.batch import Batch, Chunk
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.documents import DocumentCounter
from tok_train.counting.mixing import MOST_WEIGHTED_BYTES
from tok_train.counting.saved.markers import Markers
from tok_train.counting.scheduling.checkpoint import Checkpoint
from tok_train.counting.scheduling.progress import FINISHED, Progress, SourceProgress
from tok_train.counting.scheduling.tasks import CountingRules, Group, Task
from tok_train.counting.table import document_words
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.word_table import WordTable
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.machine import release_memory
from tok_train.splitting.pieces import Scratch

# A group of more chunks than this is not held in memory, but counted as it is read.
_MOST_CHUNKS_HELD = 4
# A smaller table is not worth a file, however tight memory is.
_FEWEST_TO_SPILL = 20_000

# Asks the calling thread for an iterator's next chunk.
_Request = tuple[Iterator[Chunk], Future[Chunk | None]]


@dataclass
class _Job:
    task: Task
    groups: Iterator[Group]
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class ThreadedCount:
    counter: BatchCounter
    store: TableStore
    progress: Progress
    rules: CountingRules
    table_memory: int
    is_memory_short: Callable[[], bool] = lambda: False
    advance: Callable[[int], None] = lambda amount: None

    def start(self, tasks: Sequence[Task]) -> None:
        if self.rules.max_repeats or self.rules.finds_markers:
            document_words.compile_kernels()
        firsts = (self.progress.next_chunks.get(task.key, 0) for task in tasks)
        self._waiting = deque(
            _Job(
                task, task.groups(self._chunks(task), first, task.source in self.rules.max_repeats)
            )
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
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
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
            chunks, answer = request
            try:
                answer.set_result(next(chunks, None))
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

    def _chunks(self, task: Task) -> Iterator[Chunk]:
        chunks = task.unit.chunks()
        if not task.stays_on_caller:
            yield from chunks
            return
        while True:
            answer: Future[Chunk | None] = Future()
            self._requests.put((chunks, answer))
            if (chunk := answer.result()) is None:
                return
            yield chunk

    @contextmanager
    def _next_group(self, job: _Job) -> Iterator[tuple[int, Group] | None]:
        """The job's next group and its number. Until the block ends, a long one holds the job."""
        with ExitStack() as held:
            held.enter_context(job.lock)
            group = next(job.groups, iter(()))
            head = list(islice(group, _MOST_CHUNKS_HELD + 1))
            self.progress.next_chunks[job.task.key] = head[0][0] + 1 if head else FINISHED
            if len(head) <= _MOST_CHUNKS_HELD:
                group = iter(())
                held.close()
            if not head:
                with self._lock:
                    self._active = deque(other for other in self._active if other is not job)
            yield (head[0][0], chain(head, group)) if head else None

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
                    with self._next_group(job) as numbered:
                        if not numbered:
                            break
                        place = (source, task.unit_number, numbered[0])
                        self._count(task, numbered[1], table, scratch)
            if not self._errors:
                del scratch
                self.store.add(source, table.drain())
        except BaseException as error:
            self._fail(place, error)
        finally:
            self._requests.put(None)

    def _count(self, task: Task, group: Group, table: WordTable, scratch: Scratch) -> None:
        batches = (self._read(task, number, chunk) for number, chunk in group)
        counter = DocumentCounter(
            self.counter, table, scratch, self.table_memory, self.store.folder
        )
        if max_repeats := self.rules.max_repeats.get(task.source):
            left_out = counter.count_capped(batches, max_repeats)
            with self._lock:
                self.progress.sources[task.source].repeated_bytes += left_out
        else:
            counter.count(next(batches))
        if len(table) > _FEWEST_TO_SPILL and self.is_memory_short():
            self.store.spill()
            self.store.add(task.source, table.drain())
            self.store.spill()
        if self.store.needs_compacting:
            self._pause.set()

    def _read(self, task: Task, number: int, chunk: Chunk) -> Batch:
        batch, progress = chunk(), self.progress.sources[task.source]
        markers = progress.markers.search(batch.text) if self.rules.finds_markers else Markers({})
        with self._lock:
            progress.add(SourceProgress.of_batch(batch, task.unit_number, number, markers))
            if progress.stats.bytes > MOST_WEIGHTED_BYTES:
                raise TokTrainError(
                    f"{batch.files[0][1] if batch.files else 'the corpus'}: its counts are so "
                    "large that their sum could overflow 64 bits. Divide them all by one number."
                )
        self.advance(batch.progress)
        return batch
