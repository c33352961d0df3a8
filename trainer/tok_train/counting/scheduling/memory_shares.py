"""How counting divides the memory budget, and how it notices that memory is short."""

import time

from tok_train.runtime.budget import Allowance
from tok_train.runtime.resources import Resources
from tok_train.runtime.sizes import MEGABYTE

# For a thread's batch, its pieces and a small table.
_THREAD_MEMORY = 32 * MEGABYTE
# Past this, emptying a table is cheaper than growing it further.
_LARGEST_TABLE = 200 * MEGABYTE
# What is fetched ahead, in all: enough to keep every connection busy.
_MOST_FOR_DOWNLOADS = 512 * MEGABYTE
# Asking for the process's size holds the GIL, so it is not done for every batch.
_SECONDS_BETWEEN_CHECKS = 0.1


class MemoryShares:
    """Raises OverBudget if the budget has no room for even one thread. Sizes are in bytes."""

    def __init__(self, resources: Resources) -> None:
        self._budget, self._wanted_threads = resources.budget, resources.threads
        self._free = free = self._budget.require(_THREAD_MEMORY, "to count words")
        self.threads = max(1, min(resources.threads, free // (2 * _THREAD_MEMORY)))
        if self.threads < resources.threads:
            resources.reporter.note(
                f"the memory budget has room for {self.threads} of the threads."
            )
        self.each_table = min(free * 2 // 5 // self.threads, _LARGEST_TABLE)
        # For the packed tables that stay in memory.
        self.store = free // 5
        self.downloads = Allowance(min(free // 8, _MOST_FOR_DOWNLOADS))
        # These two overlap the store's share, since the store spills when memory is short.
        self.claims = Allowance(free - self.threads * self.each_table, self._advise_for_claims)
        self.slow_path = Allowance(free * 3 // 4, self._advise_for_slow_path)
        self._next_check = 0.0

    def _advise_for_claims(self, needed: int, is_shared: bool) -> str:
        claims = needed * self._wanted_threads if is_shared else needed
        tables = min(claims * 2 // 3, self._wanted_threads * _LARGEST_TABLE)
        advice = f"Give --memory {self._budget.enough_for(claims + tables, self._free)} or more"
        return advice + (", or fewer --threads." if is_shared else ".")

    def _advise_for_slow_path(self, needed: int, is_shared: bool) -> str:
        enough = self._budget.enough_for(needed * 4 // 3, self._free)
        return f"Give --memory {enough} or more, or set `documents: line`."

    def is_short(self) -> bool:
        """Whether the process has nearly reached the budget. Its size includes what readers use."""
        if time.monotonic() < self._next_check:
            return False
        if self._budget.is_nearly_spent():
            return True
        self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        return False
