"""All the sources of a run, found and checked, but not yet read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tok_train.corpus.batch import SourcePlan
from tok_train.corpus.sources.arguments import GivenSource
from tok_train.corpus.sources.opening import open_sources
from tok_train.counting.mixing import WeightedSource, check_shares
from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.pipeline import Pipeline

if TYPE_CHECKING:
    from tok_train.counting.saved.sources import SavedCounts

# `Inputs.sampled` leaves sources of up to this many bytes whole: they would make a poor sample.
_READ_WHOLE = 8_000_000


@dataclass(frozen=True)
class Inputs:
    """A source is known by its index in `sources`, here and in all of counting."""

    # The recipe's `corpus`, or what was given in its place.
    given: list[GivenSource]
    # In that order: each source of text, and each source that a `counts:` source takes.
    sources: list[WeightedSource]
    # The sources of text.
    plans: dict[int, SourcePlan]
    saved: "SavedCounts | None" = None
    # The recipe's `mixing.temperature`.
    temperature: float = 1

    @property
    def entries(self) -> list[WeightedSource]:
        return [WeightedSource.declared(one, number) for number, one in enumerate(self.given)]

    def sampled(self, fraction: float) -> "Inputs":
        """The same files, of which this fraction of each large source is read."""
        plans = dict(self.plans)
        for number, plan in self.plans.items():
            is_large = plan.size is None or plan.size > _READ_WHOLE
            if fraction < 1 and (is_large or plan.is_always_sampled):
                limit = plan.keys.limit and max(int(plan.keys.limit * fraction), 1)
                changes = {"sample": (plan.keys.sample or 1) * fraction, "limit": limit}
                plans[number] = plan.with_keys(plan.keys.model_copy(update=changes))
        return replace(self, plans=plans)


def find_inputs(
    given: list[GivenSource],
    pipeline: Pipeline,
    reporter: Reporter,
    temperature: float = 1,
    loads_datasets: bool = True,
) -> Inputs:
    """Find each source's files, and check that saved counts were made by `pipeline`."""
    if not given:
        raise KeyProblem(("corpus",), "this key is required. Name a file, a folder or a glob.")
    check_shares(given)
    of_text = [one for one in given if one.keys.counts is None]
    texts = iter(open_sources(of_text, reporter, loads_datasets))
    saved = None
    if counts := {n: one for n, one in enumerate(given) if one.keys.counts is not None}:
        from tok_train.counting.saved.sources import SavedCounts  # pyarrow is slow to import.

        saved = SavedCounts(counts, pipeline, reporter)
    inputs = Inputs(given, [], {}, saved, temperature)
    for entry in inputs.entries:
        if saved and entry.entry in counts:
            inputs.sources.extend(one for one in saved.sources if one.entry == entry.entry)
        else:
            plan = inputs.plans[len(inputs.sources)] = next(texts)
            inputs.sources.append(replace(entry, commit=plan.commit))
    _warn_of_shared_files(inputs.plans.values(), reporter)
    return inputs


def _warn_of_shared_files(plans: Collection[SourcePlan], reporter: Reporter) -> None:
    """A file under two names is counted for both languages or domains, which is rarely meant."""
    if len({plan.keys.name for plan in plans}) < 2:
        return
    readers: dict[object, SourcePlan] = {}
    for plan in (plan for plan in plans if not plan.keys.generator):
        for file in plan.files:
            # The fields of one record may well be in different languages.
            first = readers.setdefault((file.identity, *(plan.keys.field or ())), plan)
            if first.keys.name != plan.keys.name:
                names = " and ".join(one.keys.name or one.label for one in (first, plan))
                reporter.warn(
                    f"{file.name} is in the sources {names}, so its text counts in both. If that "
                    "is not meant, use a glob that leaves the file out of one."
                )
                break
