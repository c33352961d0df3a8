"""One `eval` from end to end: fit, measure, warn, and write the page."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.opening import open_iterable
from tok_train.evaluation.bigram import FEWEST_DOCUMENTS, Bits
from tok_train.evaluation.comparison import Measurement, compare, fit_bigrams
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.cost import ModelShape, is_cheapest_at_the_end
from tok_train.evaluation.curve import size_curves
from tok_train.evaluation.metrics import Results, measure, measure_parallel
from tok_train.evaluation.page import PageFile, PagePart, render_page
from tok_train.evaluation.variants import Settings
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels.compiled_cache import compiling_for
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import listed, quoted
from tok_train.storage.folder import TokenizerFolder


@dataclass
class _Gathered:
    """What is kept of the tokenizers that have been measured. The dicts are by their names."""

    results: Results = field(default_factory=lambda: Results({}, {}))
    corpora: list[CorpusStats] = field(default_factory=list)
    # The bigram bits of the first tokenizer.
    baseline: Bits = field(default_factory=dict)
    page_parts: dict[str, PagePart] = field(default_factory=dict)
    # For each with round-trip failures: the first that NFC does not explain, or else "".
    failures: dict[str, str] = field(default_factory=dict)
    cheapest_at_the_end: list[str] = field(default_factory=list)

    def add_results(self, later: Results) -> None:
        results = self.results
        if results.corpora and results.corpora != later.corpora:
            raise TokTrainError(
                "the text to compare on changed between two readings, so the figures would not be "
                "comparable. Save it to a file that stays as it is."
            )
        results.corpora = later.corpora
        results.tokenizers |= later.tokenizers
        if results.parallel and later.parallel:
            results.parallel.tokenizers.update(later.parallel.tokenizers)
        results.parallel = results.parallel or later.parallel

    def add_failures(self, measurements: list[Measurement]) -> None:
        for each in measurements:
            for corpus, usage in each.usage_by_corpus.items():
                if usage.round_trip_failures:
                    self.failures.setdefault(each.name, "")
                if usage.first_failure and not self.failures[each.name]:
                    text, decoded = map(quoted, usage.first_failure)
                    self.failures[each.name] = f"In {corpus}, {text} returns as {decoded}"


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
        results = gathered.results
        for warning in (*_round_trip_warnings(gathered.failures), *_figure_warnings(gathered)):
            self.reporter.warn(warning)
        results.warnings = self.reporter.warnings
        if self.page_file:
            page = render_page(gathered.corpora, results, gathered.page_parts, self.model, variants)
            self.page_file.write(page)
            self.reporter.note(f"wrote {self.page_file.name}")
        return results

    def _measure(self, folders: list[TokenizerFolder], gathered: _Gathered) -> None:
        reporter, threads = self.reporter, self.threads
        sentences = (line for lines in self.languages.values() for line in lines)
        corpora = self.corpora or {"parallel": open_iterable(sentences)}
        with compiling_for(reporter):
            measurements = [Measurement(folder, bool(self.page_file)) for folder in folders]
            if self.fit:
                fit_bigrams(measurements, self.fit, reporter, threads)
            comparison = compare(measurements, corpora, reporter, threads)
            curves = size_curves(comparison)
        gathered.corpora = comparison.corpora
        gathered.baseline = gathered.baseline or measurements[0].bits
        results = measure(comparison, curves, self.model, gathered.baseline)
        if self.corpora:
            gathered.add_failures(measurements)
        if self.languages:
            sources = {name: open_iterable(lines) for name, lines in self.languages.items()}
            fresh = [measurement.fresh_copy() for measurement in measurements]
            results.parallel = measure_parallel(compare(fresh, sources, Reporter(quiet=True), 1))
            gathered.add_failures(fresh)
        gathered.add_results(results)
        for each in measurements:
            curve, cost = curves[each.name], results.tokenizers[each.name].cost
            if is_cheapest_at_the_end(cost, curve):
                gathered.cheapest_at_the_end.append(each.name)
            if self.page_file:
                gathered.page_parts[each.name] = PagePart.of(each, comparison, curve, cost)


def _round_trip_warnings(failures: Mapping[str, str]) -> Iterator[str]:
    """At most two warnings, each of which names all the tokenizers that it is about."""
    examples = {name: example for name, example in failures.items() if example}
    if examples:
        name, example = next(iter(examples.items()))
        yield (
            f"{listed(list(examples))}: some text does not come back, which can flatter the "
            f"compression. {example}{f' from {name}' if len(examples) > 1 else ''}."
        )
    if normalizing := [name for name in failures if name not in examples]:
        yield (
            f"{listed(normalizing)}: some text comes back in another Unicode normal form, "
            "which counts as a round-trip failure."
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
