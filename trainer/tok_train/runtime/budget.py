"""The memory budget of one run, and the parts of it that threads claim from. Sizes are in bytes."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.machine import release_memory, resident_memory
from tok_train.runtime.sizes import MEGABYTE, byte_size

# Below this budget, a run gives up some speed to save about a hundred megabytes.
_TIGHT = 1000 * MEGABYTE


class OverBudget(TokTrainError):
    """The work does not fit in the memory budget."""


class TooLarge(Exception):
    """Merging needs more memory than is available. The catcher knows what to advise."""

    def __init__(
        self, needed: int, available: int, fitting_count: Callable[[int], int | None]
    ) -> None:
        self.needed = needed
        self.available = available
        # Given some free memory, the lowest word count to keep for the words to fit, if any does.
        self.fitting_count = fitting_count


@dataclass(frozen=True)
class MemoryBudget:
    """A limit on the resident memory of the whole process."""

    total: int

    @property
    def is_tight(self) -> bool:
        return self.total < _TIGHT

    def free(self) -> int:
        release_memory()
        return self.total - resident_memory()

    def is_nearly_spent(self) -> bool:
        # The first test is cheap; the second first returns freed memory to the system.
        return resident_memory() > 0.9 * self.total and self.free() < 0.1 * self.total

    def require(self, needed: int, purpose: str) -> int:
        """Return the free memory, or raise OverBudget if it is less than `needed`."""
        if (free := self.free()) < needed:
            raise OverBudget(
                f"a memory budget of {byte_size(self.total)} is too small {purpose}. "
                f"Give --memory {self.enough_for(needed, free)} or more."
            )
        return free

    def explain(self, excess: TooLarge) -> str:
        enough, total = self.enough_for(excess.needed, excess.available), byte_size(self.total)
        return f"merging its distinct words takes --memory {enough}, and the budget is {total}."

    def enough_for(self, needed: int, available: int) -> str:
        """The --memory that turns `available` bytes into `needed`, with a margin of 5%."""
        size = int((self.total - available + needed) * 1.05)
        return f"{-(-size // (10 * MEGABYTE)) * 10}MB"


class Allowance:
    """A part of a budget that threads share. By default it has no limit.

    `advise(needed, is_shared)` gives the last sentence of a refusal. `is_shared` is true if other
    threads hold some of the allowance.
    """

    def __init__(
        self, size: int = sys.maxsize, advise: Callable[[int, bool], str] = lambda *_: ""
    ) -> None:
        self.size = size
        self.held = 0
        self._advise = advise
        self._changed = threading.Condition()

    def take(self, size: int) -> bool:
        """Claim `size` bytes if they are free, until `give_back`."""
        with self._changed:
            fits = self.held + size <= self.size
            self.held += size * fits
            return fits

    def give_back(self, size: int) -> None:
        with self._changed:
            self.held -= size
            self._changed.notify_all()

    @contextmanager
    def holding(self, size: int, purpose: str, waits: bool = False) -> Iterator[None]:
        """Claim `size` bytes for the block, or raise OverBudget.

        `purpose` ends the sentence "the memory budget is too small ...". With `waits`, a claim that
        would fit by itself waits for other threads to give theirs back.
        """
        with self._changed:
            while not self.take(size):
                if not waits or size > self.size:
                    advice = self._advise(size, self.held > 0 and not waits)
                    raise OverBudget(f"the memory budget is too small {purpose}. {advice}")
                self._changed.wait()
        try:
            yield
        finally:
            self.give_back(size)


class MemoryClaim(ExitStack[bool | None]):
    """A claim that grows with what a reader needs, and ends with the `with` block."""

    # Claims up to 16 MiB are covered by what counting sets aside for each thread.
    size = 16 << 20

    def __init__(self, allowance: Allowance) -> None:
        super().__init__()
        self._allowance = allowance

    def raise_to(self, size: int, purpose: str) -> None:
        if size > self.size:
            self.close()
            self.enter_context(self._allowance.holding(size, purpose))
            self.size = size
