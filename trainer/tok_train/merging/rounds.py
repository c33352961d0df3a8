"""Lets threads share the segments in each round of the merge loop, without leaving the kernel.

A round can take a microsecond, so threads cannot meet through Python. One thread, the leader, opens
a round, and each segment is then claimed by one thread. The other threads, the helpers, try their
own segments. The leader tries them all, so it never waits for a helper that has not begun. A thread
that has waited for long leaves the kernel and sleeps, which frees its core for the others.

The *board* has one counter for the round, and one for each segment: 2r - 1 while the segment is
being worked on in round r, and 2r after that.
"""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from tok_train.runtime.arrays import Int64s
from tok_train.runtime.kernels.intrinsics import compare_and_swap, load_acquire, store_release
from tok_train.runtime.kernels.jit import helper

# In int64s: this far apart, what two threads write is never in one cache line.
SPACING = 16
# A waiting thread spins for about a tenth of a millisecond, and then sleeps about as long.
_SPINS = 2**18
_PAUSE_SECONDS = 5e-5


def new_board(segments: int) -> Int64s:
    return np.zeros((1 + segments) * SPACING, np.int64)


@helper
def current_round(board: Int64s) -> int:
    return load_acquire(board, 0)


@helper
def open_round(board: Int64s, turn: int) -> None:
    store_release(board, 0, turn)


@helper
def claim(board: Int64s, segment: int, turn: int) -> bool:
    place, free = (1 + segment) * SPACING, 2 * turn - 2
    return load_acquire(board, place) == free and compare_and_swap(board, place, free, free + 1)


@helper
def finish(board: Int64s, segment: int, turn: int) -> None:
    store_release(board, (1 + segment) * SPACING, 2 * turn)


@helper
def _reaches(board: Int64s, place: int, value: int) -> bool:
    spins = 0
    while spins < _SPINS and load_acquire(board, place) < value:
        spins += 1
    return spins < _SPINS


@helper
def await_round(board: Int64s, turn: int) -> bool:
    """False if the round did not open soon."""
    return _reaches(board, 0, turn)


@helper
def await_segments(board: Int64s, segments: int, turn: int) -> bool:
    """False if some segment was not finished soon."""
    while segments and _reaches(board, segments * SPACING, 2 * turn):
        segments -= 1
    return not segments


class Helpers:
    """Threads that each call one of `tasks` again and again, until they are stopped."""

    def __init__(self, tasks: Iterable[Callable[[], object]]) -> None:
        self._tasks = list(tasks)
        self._stopped = threading.Event()
        self._pool = ThreadPoolExecutor(max(len(self._tasks), 1), "merging")
        self._futures: list[Future[None]] = []

    def start(self) -> None:
        self._futures = [self._pool.submit(self._repeat, task) for task in self._tasks]

    def pause(self) -> None:
        """Sleep briefly while the helpers work. If one has failed, raise its error."""
        time.sleep(_PAUSE_SECONDS)
        for future in self._futures:
            if future.done():
                future.result()

    def stop(self) -> None:
        self._stopped.set()
        self._pool.shutdown()

    def _repeat(self, task: Callable[[], object]) -> None:
        while not self._stopped.is_set():
            task()
            time.sleep(_PAUSE_SECONDS)
