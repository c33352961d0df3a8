"""A plan together with its corpus: all that a training method works from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tok_train.corpus.sources.arguments import GivenSource
from tok_train.counting.inputs import Inputs, find_inputs
from tok_train.planning.plan import Plan
from tok_train.runtime.reporting import Reporter


@dataclass
class Job:
    plan: Plan
    reporter: Reporter
    given: list[GivenSource]
    # The folder for the tokenizer. With None, nothing may be left on disk.
    output: Path | None = None

    @cached_property
    def inputs(self) -> Inputs:
        """The corpus, found and checked but not read."""
        temperature = self.plan.recipe.mixing.temperature
        return find_inputs(self.given, self.plan.learning, self.reporter, temperature)
