"""Lets code far from the run's options, such as a reader, claim part of the memory budget."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tok_train.runtime.errors import TokTrainError


class OverBudget(TokTrainError):
    """A claim was refused."""


@dataclass(eq=False)
class _Allowance:
    size: int
    advise: Callable[[int, bool], str]
    held: int = 0


_allowances: list[_Allowance] = []
_lock = threading.Lock()


@contextmanager
def allowing_memory(size: int, advise: Callable[[int, bool], str]) -> Iterator[None]:
    """Inside the block, `holding_memory` may hold `size` bytes, on all threads together.

    `advise(needed, by_each_thread)` says how to make room after a refusal.
    """
    allowance = _Allowance(size, advise)
    _allowances.append(allowance)
    try:
        yield
    finally:
        _allowances.remove(allowance)


@contextmanager
def holding_memory(size: int, purpose: str) -> Iterator[None]:
    """Claim `size` bytes for the block, or raise OverBudget. Without a budget, do nothing.

    `purpose` ends the sentence "the memory budget is too small ...".
    """
    if not _allowances:
        yield
        return
    allowance = _allowances[-1]
    with _lock:
        if allowance.held + size > allowance.size:
            advice = allowance.advise(size, allowance.held > 0)
            raise OverBudget(f"the memory budget is too small {purpose}. {advice}")
        allowance.held += size
    try:
        yield
    finally:
        with _lock:
            allowance.held -= size
