"""How counting divides the memory budget, and how it notices that memory is short."""

import time

from tok_train.runtime.machine import resident_memory
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import MEGABYTE, round_up

# For a thread's batch, its pieces and a small table.
_THREAD_MEMORY = 32 * MEGABYTE
# Past this, emptying a table is cheaper than growing it further.
_LARGEST_TABLE = 200 * MEGABYTE
# Asking for the process's size holds the GIL, so it is not done for every batch.
_SECONDS_BETWEEN_CHECKS = 0.1


class MemoryPlan:
    """Raises TokTrainError if the budget has no room for even one thread. Sizes are in bytes."""

    def __init__(self, resources: Resources) -> None:
        free = resources.require(_THREAD_MEMORY, "to count words")
        self.threads = max(1, min(resources.threads, free // (2 * _THREAD_MEMORY)))
        if self.threads < resources.threads:
            resources.reporter.note(
                f"the memory budget has room for {self.threads} of the threads."
            )
        self.each_table = min(free * 2 // 5 // self.threads, _LARGEST_TABLE)
        # For the packed tables that stay in memory.
        self.store = free // 5
        self.slow_path = free * 3 // 4
        # For `holding_memory`. It overlaps the store's part, which is spilled if memory is short.
        self.claims = free - self.threads * self.each_table
        self._in_use = resources.memory - free
        self._resources = resources
        self._next_check = 0.0

    def advise(self, needed: int, by_each_thread: bool) -> str:
        """Name a budget whose `claims` would be large enough."""
        threads = self._resources.threads
        claims = needed * threads if by_each_thread else needed
        tables = min(claims * 2 // 3, threads * _LARGEST_TABLE)
        advice = f"Give --memory {round_up(self._in_use + claims + tables)} or more"
        return advice + (", or fewer --threads." if by_each_thread else ".")

    def is_short(self) -> bool:
        """Readers take memory too, and only the process's size tells how much."""
        if time.monotonic() < self._next_check:
            return False
        budget = self._resources.memory
        if resident_memory() > 0.9 * budget and self._resources.free_memory() < 0.1 * budget:
            return True
        self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        return False
