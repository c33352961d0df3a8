"""One `eval` from end to end: fit, measure, warn, and write the page."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.opening import open_iterable
from tok_train.evaluation.bigram import FEWEST_DOCUMENTS, Bits
from tok_train.evaluation.comparison import Measurement, compare, fit_bigrams
from tok_train.evaluation.cost import ModelShape, is_near_the_end
from tok_train.evaluation.curve import NoCurve, size_curve
from tok_train.evaluation.metrics import (
    Bootstrap,
    CorpusSize,
    ParallelResults,
    Results,
    parallel_scores,
    tokenizer_scores,
)
from tok_train.evaluation.page import PageFile, PagePart, render_page
from tok_train.evaluation.variants import Settings
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import listed
from tok_train.tokenizer.folder import TokenizerFolder


@dataclass
class _Gathered:
    """What is kept of the tokenizers that have been measured. The dicts are by their names."""

    results: Results = field(default_factory=lambda: Results({}, {}))
    # The bigram bits of the first tokenizer.
    baseline: Bits = field(default_factory=dict)
    page_parts: dict[str, PagePart] = field(default_factory=dict)
    # For each without a size curve, the reason.
    no_curve: dict[str, str] = field(default_factory=dict)
    # For each with round-trip failures: what happened to the first.
    failures: dict[str, str] = field(default_factory=dict)
    cheapest_at_the_end: list[str] = field(default_factory=list)

    def add_failures(self, measurements: list[Measurement]) -> None:
        for each in measurements:
            for corpus, usage in each.usage_by_corpus.items():
                if usage.first_failure:
                    self.failures.setdefault(each.name, f"In {corpus}, {usage.first_failure}")


@dataclass
class Evaluation:
    """All that `eval` needs but the tokenizers. The corpora are found, and not yet read."""

    reporter: Reporter
    threads: int
    corpora: Mapping[str, TextSource]
    # The sentences of `--parallel` by language, the reference first.
    languages: Mapping[str, list[str]] = field(default_factory=dict)
    fit: Mapping[str, TextSource] = field(default_factory=dict)
    model: ModelShape | None = None
    page_file: PageFile | None = None
    details: bool = False

    @property
    def can_read_twice(self) -> bool:
        return all(source.can_read_twice for source in (*self.corpora.values(), *self.fit.values()))

    def run(
        self,
        groups: Iterable[list[TokenizerFolder]],
        variants: Mapping[str, Settings] | None = None,
    ) -> Results:
        """Measure the tokenizers. No figure depends on how they are grouped.

        Args:
            groups: The text is read once for each group, and only that group is held in memory.
            variants: The settings of a sweep's tokenizers by name, for the page.
        """
        gathered = _Gathered()
        for folders in groups:
            self._measure(folders, gathered)
        results = replace(
            gathered.results, _has_corpora=bool(self.corpora), _has_details=self.details
        )
        for warning in (*_round_trip_warnings(gathered.failures), *_figure_warnings(gathered)):
            self.reporter.warn(warning)
        results.warnings = list(self.reporter.warnings)
        if self.page_file:
            page = render_page(
                results, gathered.page_parts, gathered.no_curve, self.model, variants
            )
            self.page_file.write(page)
            self.reporter.note(f"wrote {self.page_file.name}")
        return results

    def _measure(self, folders: list[TokenizerFolder], gathered: _Gathered) -> None:
        measurements = [Measurement(folder, bool(self.page_file)) for folder in folders]
        if self.fit:
            fit_bigrams(measurements, self.fit, self.reporter, self.threads)
        sentences = (line for lines in self.languages.values() for line in lines)
        sources = self.corpora or {"parallel": open_iterable(sentences)}
        corpora = compare(measurements, sources, self.reporter, self.threads)
        sizes = {each.name: CorpusSize(each.bytes, each.words, each.texts) for each in corpora}
        if gathered.results.corpora not in ({}, sizes):
            raise TokTrainError(
                "the text to compare on changed between two readings, so the figures would not be "
                "comparable. Save it to a file that stays as it is."
            )
        gathered.results.corpora = sizes
        gathered.baseline = gathered.baseline or measurements[0].bits
        bigrams = Bootstrap(measurements, corpora, gathered.baseline)
        for each in measurements:
            try:
                curve = size_curve(each)
            except NoCurve as reason:
                curve, gathered.no_curve[each.name] = None, str(reason)
            scores = tokenizer_scores(each, corpora, curve, bigrams, self.model)
            gathered.results.tokenizers[each.name] = scores
            cheapest = scores.cost.cheapest_size if scores.cost else None
            if curve and cheapest and is_near_the_end(cheapest, curve):
                gathered.cheapest_at_the_end.append(each.name)
            if self.page_file:
                thinned = curve.thinned(cheapest) if curve else None
                gathered.page_parts[each.name] = PagePart.of(each, corpora, thinned)
        if self.corpora:
            gathered.add_failures(measurements)
        if self.languages:
            self._measure_languages([each.fresh_copy() for each in measurements], gathered)

    def _measure_languages(self, measurements: list[Measurement], gathered: _Gathered) -> None:
        sources = {name: open_iterable(lines) for name, lines in self.languages.items()}
        reference = compare(measurements, sources, Reporter(quiet=True), threads=1)[0]
        results = gathered.results
        results.parallel = results.parallel or ParallelResults(reference.name, reference.texts, {})
        for each in measurements:
            results.parallel.tokenizers[each.name] = parallel_scores(each)
        gathered.add_failures(measurements)


def _round_trip_warnings(failures: Mapping[str, str]) -> Iterator[str]:
    if failures:
        name, example = next(iter(failures.items()))
        yield (
            f"{listed(list(failures))}: some text does not come back, which can flatter the "
            f"compression. {example}{f' from {name}' if len(failures) > 1 else ''}."
        )


def _figure_warnings(gathered: _Gathered) -> Iterator[str]:
    if names := gathered.cheapest_at_the_end:
        yield (
            f"{listed(names)}: the cheapest size is at the end of the curve, so a larger "
            "vocabulary may be cheaper still. Train a larger one to find out."
        )
    scores = list(gathered.results.tokenizers.values())[-1].corpora.items()
    differences = {corpus: score.bigram_difference for corpus, score in scores}
    if names := [corpus for corpus, one in differences.items() if one and not one.interval]:
        yield (
            f"{listed(names)}: fewer than {FEWEST_DOCUMENTS} documents, so the bigram differences "
            "get no interval. Give more files, or a finer `--documents`, such as `line`."
        )
