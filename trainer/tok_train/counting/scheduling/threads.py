"""Counts stripes on several threads, each with a table of its own.

A thread takes a stripe for itself while any are waiting, and then helps with the unfinished ones.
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
from itertools import chain, islice

from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.context import ReadContext
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.documents import DocumentCounter
from tok_train.counting.markers import Markers
from tok_train.counting.mixing import MOST_WEIGHTED_BYTES
from tok_train.counting.scheduling.checkpoint import FINISHED, Checkpoint, Progress
from tok_train.counting.scheduling.division import Group, Stripe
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
class _OpenStripe:
    stripe: Stripe
    groups: Iterator[Group]
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class ThreadedCount:
    """Counts `stripes` into `store`."""

    stripes: Sequence[Stripe]
    counter: BatchCounter
    store: TableStore
    progress: Progress
    # Whether to list the strings that look like special tokens: see markers.py.
    finds_markers: bool
    table_memory: int
    context: ReadContext
    is_memory_short: Callable[[], bool] = lambda: False
    advance: Callable[[int], None] = lambda amount: None

    def __post_init__(self) -> None:
        self._waiting = deque(
            _OpenStripe(stripe, stripe.groups(self._chunks(stripe), first))
            for stripe in self.stripes
            if (first := self.progress.next_chunks.get(stripe.key, 0)) != FINISHED
        )
        self._active: deque[_OpenStripe] = deque()
        self._lock = threading.Lock()
        self._pause = threading.Event()
        self._errors: list[tuple[tuple[int, ...], BaseException]] = []

    def run(self, threads: int, checkpoint: Checkpoint | None = None) -> None:
        """Count all the stripes into the store, pausing to compact it and to save checkpoints."""
        self.advance(sum(stats.progress for stats in self.progress.stats.values()))
        is_done = False
        while not is_done:
            self._count_until_paused(threads, checkpoint)
            is_done = not self._waiting
            saves = checkpoint and (checkpoint.exists or (checkpoint.is_due and not is_done))
            if saves:
                self.store.spill(threads)
            if self.store.needs_compacting and not is_done:
                self.store.compact(threads * self.table_memory, threads)
            if checkpoint and saves:
                checkpoint.save(self.progress)
            release_memory()

    def _count_until_paused(self, threads: int, checkpoint: Checkpoint | None) -> None:
        """When this returns, the store has the counts of every chunk that was handed out."""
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
        """After a failure, give the workers 2 s to stop. Those that ask for a chunk get none."""
        deadline = time.monotonic() + 2
        while any(worker.is_alive() for worker in workers) and time.monotonic() < deadline:
            time.sleep(0.01)
            while not self._requests.empty():
                if request := self._requests.get():
                    request[1].set_result(None)

    def _fail(self, place: tuple[int, ...], error: BaseException) -> None:
        self._errors.append((place, error))
        self._pause.set()

    def _take_stripe(self) -> _OpenStripe | None:
        with self._lock:
            if self._pause.is_set():
                return None
            if self._waiting:
                self._active.append(self._waiting.popleft())
            else:
                self._active.rotate(-1)
            return self._active[-1] if self._active else None

    def _chunks(self, stripe: Stripe) -> Iterator[Chunk]:
        chunks = stripe.unit.chunks(self.context)
        if not stripe.stays_on_caller:
            yield from chunks
            return
        while True:
            answer: Future[Chunk | None] = Future()
            self._requests.put((chunks, answer))
            if (chunk := answer.result()) is None:
                return
            yield chunk

    @contextmanager
    def _next_group(self, opened: _OpenStripe) -> Iterator[tuple[int, Group] | None]:
        """The stripe's next group and its number. A long group locks the stripe for the block."""
        with ExitStack() as held:
            held.enter_context(opened.lock)
            group = next(opened.groups, iter(()))
            head = list(islice(group, _MOST_CHUNKS_HELD + 1))
            self.progress.next_chunks[opened.stripe.key] = head[0][0] + 1 if head else FINISHED
            if len(head) <= _MOST_CHUNKS_HELD:
                group = iter(())
                held.close()
            if not head:
                with self._lock:
                    self._active = deque(other for other in self._active if other is not opened)
            yield (head[0][0], chain(head, group)) if head else None

    def _work(self) -> None:
        place: tuple[int, ...] = ()
        try:
            scratch, source = Scratch(self.context.memory), -1
            table = self.store.new_table(source, 0)
            while opened := self._take_stripe():
                stripe = opened.stripe
                if stripe.source != source:
                    table.flush()
                    source = stripe.source
                    table = self.store.new_table(source, self.table_memory)
                while not self._pause.is_set():
                    # The earliest error is reported, so one in fetching the next chunk sorts last.
                    place = (source, stripe.unit_number, 2**62)
                    with self._next_group(opened) as numbered:
                        if not numbered:
                            break
                        place = (source, stripe.unit_number, numbered[0])
                        self._count(stripe, numbered[1], table, scratch)
            if not self._errors:
                del scratch
                table.flush()
        except BaseException as error:
            self._fail(place, error)
        finally:
            self._requests.put(None)

    def _count(self, stripe: Stripe, group: Group, table: WordTable, scratch: Scratch) -> None:
        batches = (self._read(stripe, number, chunk) for number, chunk in group)
        counter = DocumentCounter(
            self.counter, table, scratch, self.table_memory, self.store.folder
        )
        if stripe.max_repeats:
            left_out = counter.count_capped(batches, stripe.max_repeats)
            with self._lock:
                self.progress.stats[stripe.source].repeated_bytes += left_out
        else:
            counter.count(next(batches))
        if len(table) > _FEWEST_TO_SPILL and self.is_memory_short():
            self.store.spill()
            table.flush()
            self.store.spill()
        if self.store.needs_compacting:
            self._pause.set()

    def _read(self, stripe: Stripe, number: int, chunk: Chunk) -> Batch:
        batch, source, progress = chunk(), stripe.source, self.progress
        markers = Markers({})
        if self.finds_markers:
            markers = progress.markers.get(source, Markers()).search(batch.text)
        with self._lock:
            progress.add(source, batch.stats_at(stripe.unit_number, number), markers)
            if progress.stats[source].bytes > MOST_WEIGHTED_BYTES:
                raise TokTrainError(
                    f"{batch.files[0][1] if batch.files else 'the corpus'}: its counts are so "
                    "large that their sum could overflow 64 bits. Divide them all by one number."
                )
        self.advance(batch.progress)
        return batch
