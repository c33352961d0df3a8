"""What a run may use. None of it changes the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tok_train.runtime.budget import MemoryBudget
from tok_train.runtime.kernels.loading import start_loader
from tok_train.runtime.machine import default_budget, return_large_blocks
from tok_train.runtime.reporting import Reporter


@dataclass(frozen=True)
class Resources:
    threads: int
    budget: MemoryBudget
    # For spilled counts and checkpoints.
    workspace: Path
    reporter: Reporter
    scheduler: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any], workspace: Path, reporter: Reporter) -> "Resources":
        """From a command's options. This also sets the process up for the memory budget."""
        budget = MemoryBudget(default_budget() if options["memory"] is None else options["memory"])
        if budget.is_tight:
            return_large_blocks()
        start_loader()  # Its memory must count as in use when the rest is shared out.
        return cls(options["threads"], budget, workspace, reporter, options["scheduler"])
