"""What a run may use. None of it changes the result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tok_train.runtime.budget import MemoryBudget
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.kernels.compiled_cache import compiling_for
from tok_train.runtime.machine import default_budget, return_large_blocks, usable_cores
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.sizes import parse_size


@dataclass(frozen=True)
class Resources:
    threads: int
    budget: MemoryBudget
    # For spilled counts and checkpoints.
    workspace: Path
    reporter: Reporter
    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The flags of `train` and `count`, as the user gave them. None means the default."""

    threads: int | None = None
    memory: int | str | None = None
    scheduler: str | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if self.threads is not None and (not isinstance(self.threads, int) or self.threads < 1):
            raise RecipeError(f"threads={self.threads!r}: give a whole number, 1 or more.")
        try:
            parse_size(self.memory)
        except ValueError as error:
            raise RecipeError(f"--memory: {error}.") from None

    @contextmanager
    def resources(self, workspace: Path, reporter: Reporter) -> Iterator[Resources]:
        """Fill in the defaults, and set the process up for the memory budget."""
        budget = MemoryBudget(
            default_budget() if self.memory is None else int(parse_size(self.memory))
        )
        if budget.is_tight:
            return_large_blocks()
        with compiling_for(reporter, in_subprocess=budget.is_tight):
            threads = self.threads or usable_cores()
            yield Resources(threads, budget, workspace, reporter, self.scheduler)
