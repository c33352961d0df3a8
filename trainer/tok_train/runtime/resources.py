"""What a run may use. None of it changes the result."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from tok_train.runtime.budget import MemoryBudget
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.kernels.loading import start_loader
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

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "RunOptions":
        """From a command's options, which may hold others too."""
        return cls(**{one.name: options[one.name] for one in fields(cls) if one.name in options})

    def __post_init__(self) -> None:
        try:
            parse_size(self.memory)
        except ValueError as error:
            raise RecipeError(f"--memory: {error}.") from None

    def resources(self, workspace: Path, reporter: Reporter) -> Resources:
        """Fill in the defaults, and set the process up for the memory budget."""
        budget = MemoryBudget(
            default_budget() if self.memory is None else int(parse_size(self.memory))
        )
        if budget.is_tight:
            return_large_blocks()
        start_loader()  # Its memory must count as in use when the rest is shared out.
        threads = self.threads or usable_cores()
        return Resources(threads, budget, workspace, reporter, self.scheduler)
