"""A plan together with its corpus: all that a training method works from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tok_train.corpus.sources.arguments import Given, resolve_corpus
from tok_train.counting.inputs import Inputs, find_inputs
from tok_train.planning.plan import Plan
from tok_train.recipe.source import Source
from tok_train.runtime.reporting import Reporter

# Sampling leaves sources of up to this many bytes whole: their few pieces make a poor sample.
_READ_WHOLE = 8_000_000


@dataclass
class Job:
    plan: Plan
    reporter: Reporter
    # The recipe's sources, and the `corpus=` argument from Python, if any.
    sources: list[Source]
    texts: Iterable[Any] | None = None
    # The folder for the tokenizer. With None, nothing may be left on disk.
    output: Path | None = None

    @cached_property
    def inputs(self) -> Inputs:
        """The corpus, found and checked but not read."""
        return self.find_inputs()

    @cached_property
    def _given(self) -> Given:
        return resolve_corpus(self.texts, self.sources)

    @property
    def can_read_twice(self) -> bool:
        texts = self._given.texts
        return all(
            not isinstance(texts[number], Iterator) if number in texts else found.repeatable
            for number, found in self.inputs.plans.items()
        )

    def find_inputs(self, sample: float | None = None) -> Inputs:
        """The corpus for another pass: all of it, or that fraction of each large source."""
        sources = list(self._given.sources)
        if sample is not None and sample < 1:
            for number, found in self.inputs.plans.items():
                if found.size is None or found.size > _READ_WHOLE:
                    sources[number] = _sampled(sources[number], sample)
        given = self._given._replace(sources=sources)
        inputs = find_inputs(given, self.plan.origin, self.plan.learning, self.reporter)
        inputs.temperature = self.plan.recipe.mixing.temperature
        return inputs


def _sampled(source: Source, fraction: float) -> Source:
    limit = source.limit and max(int(source.limit * fraction), 1)
    return source.model_copy(update={"sample": (source.sample or 1) * fraction, "limit": limit})
