"""Lets several training runs use one count of the same text."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from tok_train.counting.corpus_count import counting
from tok_train.counting.counted import Counted
from tok_train.counting.inputs import Inputs
from tok_train.counting.mixing import mixed
from tok_train.counting.scheduling.checkpoint import digest
from tok_train.recipe.source import MIXING_KEYS
from tok_train.runtime.redaction import unsigned
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.resources import Resources
from tok_train.tokenizer.pipeline import Pipeline


def counting_key(inputs: Inputs, pipeline: Pipeline) -> str:
    """Equal for two runs that count the same words, however they then mix their sources."""
    sources = [
        (
            unsigned(source.keys.model_dump(exclude=MIXING_KEYS)),
            source.identity or [file.location for file in source.files],
            source.content_digest(),
        )
        for source in inputs.text_sources.values()
    ]
    # A `name` selects from what a count file holds, so here the mixing keys matter.
    saved = inputs.saved and (
        [(one.keys.counts is None, one.keys.name) for one in inputs.given],
        [(one.metadata.content, one.file.identity, one.named_by) for one in inputs.saved.files],
    )
    return digest(pipeline.description(), sources, saved)


class SharedCounts(ExitStack):
    """Keeps each count in `folder` until its `with` block ends. A checkpoint outlasts a kill."""

    def __init__(self, folder: Path, reporter: Reporter) -> None:
        super().__init__()
        self._folder, self._reporter = folder, reporter
        self._counts: dict[str, Counted] = {}

    @contextmanager
    def counting(
        self, inputs: Inputs, pipeline: Pipeline, resources: Resources, name: str = "words"
    ) -> Iterator[Counted]:
        """Gives what `corpus_count.counting` would, but reads the text only the first time."""
        key = counting_key(inputs, pipeline)
        if key not in self._counts:
            own = replace(resources, workspace=self._folder / key, reporter=self._reporter)
            self._counts[key] = self.enter_context(counting(inputs, pipeline, own, name=name))
            # A run frees the counts that are in memory, and leaves those on disk.
            self._counts[key].store.spill()
        counted = self._counts[key]
        sources = [
            replace(source, stats=read.stats, digest=read.digest)
            for source, read in zip(inputs.sources, counted.untempered, strict=True)
        ]
        sources = mixed(inputs.entries, sources)
        yield replace(counted, inputs=inputs, resources=resources, untempered=sources)
