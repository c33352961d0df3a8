"""A plan together with its corpus: all that a training method works from."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tok_train.corpus.sources.arguments import GivenSource
from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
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
    # True for `check`, which does not contact the Hub for a dataset's files.
    is_only_checked: bool = False
    # Counts a pass over the corpus. A sweep puts in a function that reuses earlier counts.
    counting: Callable[..., AbstractContextManager[Counted]] = counting

    @cached_property
    def inputs(self) -> Inputs:
        """The corpus, found and checked but not read."""
        temperature = self.plan.recipe.mixing.temperature
        return find_inputs(
            self.given, self.plan.learning, self.reporter, temperature, not self.is_only_checked
        )
