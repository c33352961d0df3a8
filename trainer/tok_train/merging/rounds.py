"""Lets threads share the shards of each step, without leaving the kernel.

A step can take a microsecond, so threads cannot meet through Python. The leader opens a round, and
each shard is then claimed by one thread. A helper tries its own shards; the leader tries them all,
so it never waits for a helper that has not begun. A thread that has waited for long leaves the
kernel and sleeps, which frees its core for the thread that it waits for.

The board has one counter for the round, and one for each shard: 2r - 1 while it is being worked on
in round r, and 2r after that.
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
# About a tenth of a millisecond each.
_SPINS = 2**18
_PAUSE_SECONDS = 5e-5


def new_board(shards: int) -> Int64s:
    return np.zeros((1 + shards) * SPACING, np.int64)


@helper
def current_round(board: Int64s) -> int:
    return load_acquire(board, 0)


@helper
def open_round(board: Int64s, turn: int) -> None:
    store_release(board, 0, turn)


@helper
def claim(board: Int64s, shard: int, turn: int) -> bool:
    place, free = (1 + shard) * SPACING, 2 * turn - 2
    return load_acquire(board, place) == free and compare_and_swap(board, place, free, free + 1)


@helper
def finish(board: Int64s, shard: int, turn: int) -> None:
    store_release(board, (1 + shard) * SPACING, 2 * turn)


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
def await_shards(board: Int64s, shards: int, turn: int) -> bool:
    """False if some shard was not finished soon."""
    while shards and _reaches(board, shards * SPACING, 2 * turn):
        shards -= 1
    return not shards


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
        """Give the helpers time. Raises the error of one that has failed."""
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
