"""Runs a function over items on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def in_order(
    function: Callable[[Item], Outcome], items: Iterable[Item], threads: int
) -> Iterator[Outcome]:
    """Yield `function(item)` for each item, in order.

    Only about `threads` items are started ahead of the caller, so results do not pile up in memory.
    """
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Outcome]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def for_each(function: Callable[[Item], object], items: Iterable[Item], threads: int) -> None:
    """Call `function` on each item, and wait for all the calls."""
    deque(in_order(function, items, threads), maxlen=0)
