"""What a run may use. None of it changes the result."""

from dataclasses import dataclass
from pathlib import Path

from tok_train.errors import RecipeError, TokTrainError
from tok_train.machine import (
    default_budget,
    release_memory,
    resident_memory,
    return_large_blocks,
    usable_cores,
)
from tok_train.recipe.schema import parse_size
from tok_train.reporting import Reporter, byte_size

MEGABYTE = 1_000_000
# Below this budget, time is given up to save a hundred megabytes.
TIGHT_BUDGET = 1000 * MEGABYTE


@dataclass(frozen=True)
class Resources:
    threads: int
    # For the whole process, in bytes.
    memory: int
    # For spilled counts and checkpoints.
    workspace: Path
    reporter: Reporter
    scheduler: str | None = None

    def free_memory(self) -> int:
        release_memory()
        return self.memory - resident_memory()

    def require(self, needed: int, purpose: str) -> int:
        """Returns the memory that is free, if that is enough."""
        free = self.free_memory()
        if free < needed:
            total = self.memory - free + needed
            raise TokTrainError(
                f"a memory budget of {byte_size(self.memory)} is too small {purpose}. "
                f"Give --memory {round_up(total)} or more."
            )
        return free


def round_up(size: int) -> str:
    """A value for --memory, with a margin for how runs differ."""
    return f"{-(-int(size * 1.05) // (10 * MEGABYTE)) * 10}MB"


def thread_count(threads: int | None) -> int:
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise RecipeError(f"threads={threads!r}: give a whole number, 1 or more.")
    return threads or usable_cores()


def memory_budget(memory: int | str | None) -> int:
    try:
        budget = default_budget() if memory is None else int(parse_size(memory))
    except ValueError as error:
        raise RecipeError(f"--memory: {error}.") from None
    if budget < TIGHT_BUDGET:
        return_large_blocks()
    return budget
