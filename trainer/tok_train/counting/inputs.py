"""All the sources of a run, found and checked, but not yet read."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.arguments import GivenSource
from tok_train.corpus.sources.opening import open_sources
from tok_train.counting.mixing import WeightedSource, check_shares
from tok_train.counting.scheduling.checkpoint import digest
from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.redaction import unsigned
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
    text_sources: dict[int, TextSource]
    saved: "SavedCounts | None" = None
    # The recipe's `mixing.temperature`.
    temperature: float = 1
    # Whether `sampled` made it. A sample of a source may be empty.
    is_sample: bool = False

    @property
    def is_strict(self) -> bool:
        """False for a manifest's recipe, which may have keys that are refused today."""
        return not any(one.origin and one.origin.is_recorded for one in self.given)

    @property
    def entries(self) -> list[WeightedSource]:
        return [WeightedSource.declared(one, number) for number, one in enumerate(self.given)]

    def corpus_identity(self) -> str:
        """A hash that is equal for the shards of one corpus, even if they read copies of it."""
        keys = [unsigned(one.keys.model_dump(exclude_defaults=True)) for one in self.given]
        contents = [
            ([(file.name, file.size) for file in source.files], source.content_digest())
            for source in self.text_sources.values()
        ]
        return digest(keys, contents)

    def source_identities(self, *facts: object) -> dict[int, str]:
        """For each source of text that can be resumed, a hash of its files, keys and `facts`."""
        return {
            number: digest(
                one.identity, one.content_digest(), unsigned(one.keys.model_dump()), facts
            )
            for number, one in self.text_sources.items()
            if one.identity
        }

    def sampled(self, fraction: float) -> "Inputs":
        """The same files, of which this fraction of each large source is read."""
        sampled = dict(self.text_sources)
        for number, opened in self.text_sources.items():
            if fraction < 1 and (opened.size is None or opened.size > _READ_WHOLE):
                limit = opened.keys.limit and max(int(opened.keys.limit * fraction), 1)
                changes = {"sample": (opened.keys.sample or 1) * fraction, "limit": limit}
                sampled[number] = replace(opened, keys=opened.keys.model_copy(update=changes))
        return replace(self, text_sources=sampled, is_sample=True)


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
    inputs = Inputs(given, [], {}, None, temperature)
    texts = iter(open_sources(of_text, reporter, loads_datasets, inputs.is_strict))
    saved = None
    if counts := {n: one for n, one in enumerate(given) if one.keys.counts is not None}:
        from tok_train.counting.saved.sources import SavedCounts  # pyarrow is slow to import.

        saved = SavedCounts(counts, pipeline, reporter)
    inputs = replace(inputs, saved=saved)
    for entry in inputs.entries:
        if saved and entry.entry in counts:
            inputs.sources.extend(one for one in saved.sources if one.entry == entry.entry)
        else:
            opened = inputs.text_sources[len(inputs.sources)] = next(texts)
            inputs.sources.append(replace(entry, commit=opened.commit))
    _warn_of_shared_files(inputs.text_sources.values(), reporter)
    return inputs


def _warn_of_shared_files(text_sources: Collection[TextSource], reporter: Reporter) -> None:
    """A file under two names is counted for both languages or domains, which is rarely meant."""
    if len({opened.keys.name for opened in text_sources}) < 2:
        return
    readers: dict[object, TextSource] = {}
    for opened in (one for one in text_sources if not one.keys.generator):
        for file in opened.files:
            # The fields of one record may well be in different languages.
            first = readers.setdefault((file.identity, *(opened.keys.field or ())), opened)
            if first.keys.name != opened.keys.name:
                names = " and ".join(one.keys.name or one.label for one in (first, opened))
                reporter.warn(
                    f"{file.name} is in the sources {names}, so its text counts in both. If that "
                    "is not meant, use a glob that leaves the file out of one."
                )
                break
