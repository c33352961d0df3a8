"""One `eval` from end to end: fit, measure, warn, and write the page."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from tok_train.corpus.batch import SourcePlan
from tok_train.corpus.sources.opening import plan_iterable
from tok_train.evaluation.bigram import FEWEST_DOCUMENTS
from tok_train.evaluation.comparison import Comparison, Measurement, compare, fit_bigrams
from tok_train.evaluation.cost import ModelShape, is_cheapest_at_the_end
from tok_train.evaluation.curve import NoCurve, SizeCurve, size_curves
from tok_train.evaluation.metrics import Results, measure, measure_parallel
from tok_train.evaluation.page import PageFile, render_page
from tok_train.evaluation.variants import Settings
from tok_train.runtime.kernels.compiled_cache import compiling_for
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import listed, quoted, some_of
from tok_train.storage.folder import TokenizerFolder


@dataclass
class Evaluation:
    """All that `eval` needs but the tokenizers. The corpora are found, and not yet read."""

    reporter: Reporter
    threads: int
    corpora: Mapping[str, SourcePlan]
    # The sentences of `--parallel` by language, the reference first.
    languages: Mapping[str, list[str]] = field(default_factory=dict)
    fit: Mapping[str, SourcePlan] = field(default_factory=dict)
    model: ModelShape | None = None
    page_file: PageFile | None = None

    def run(
        self, folders: list[TokenizerFolder], variants: Mapping[str, Settings] | None = None
    ) -> Results:
        """`variants` has the settings of a sweep's tokenizers by name, for the page."""
        reporter, threads = self.reporter, self.threads
        sentences = (line for lines in self.languages.values() for line in lines)
        corpora = self.corpora or {"parallel": plan_iterable(sentences)}
        with compiling_for(reporter):
            measurements = [Measurement(folder, bool(self.page_file)) for folder in folders]
            if self.fit:
                self._warn_of_shared_files()
                fit_bigrams(measurements, self.fit, reporter, threads)
            comparison = compare(measurements, corpora, reporter, threads)
            curves = size_curves(comparison)
        results = measure(comparison, curves, self.model)
        comparisons = [comparison] if self.corpora else []
        if self.languages:
            plans = {name: plan_iterable(lines) for name, lines in self.languages.items()}
            fresh = [measurement.fresh_copy() for measurement in measurements]
            comparisons.append(compare(fresh, plans, Reporter(quiet=True), threads=1))
            results.parallel = measure_parallel(comparisons[-1])
        for warning in (*_round_trip_warnings(comparisons), *_figure_warnings(results, curves)):
            reporter.warn(warning)
        results.warnings = reporter.warnings
        if self.page_file:
            self.page_file.write(render_page(comparison, results, curves, self.model, variants))
            reporter.note(f"wrote {self.page_file.name}")
        return results

    def _warn_of_shared_files(self) -> None:
        fitted, scored = (
            {file.identity: file.name for plan in plans.values() for file in plan.files}
            for plans in (self.fit, self.corpora)
        )
        if shared := [name for identity, name in scored.items() if identity in fitted]:
            self.reporter.warn(
                f"--fit and --corpus name the same files: {some_of(shared)}. The bigram model has "
                "seen the text that it scores, which favours long tokens. Fit on other text."
            )


def _round_trip_warnings(comparisons: list[Comparison]) -> Iterator[str]:
    """At most two warnings, each of which names all the tokenizers that it is about."""
    examples: dict[str, str] = {}
    failing: dict[str, None] = {}
    for measurement in (each for comparison in comparisons for each in comparison.measurements):
        for corpus, usage in measurement.usage_by_corpus.items():
            if usage.round_trip_failures:
                failing[measurement.name] = None
            if usage.first_failure:
                text, decoded = map(quoted, usage.first_failure)
                examples.setdefault(measurement.name, f"In {corpus}, {text} returns as {decoded}")
    if examples:
        name, example = next(iter(examples.items()))
        yield (
            f"{listed(list(examples))}: some text does not come back, which can flatter the "
            f"compression. {example}{f' from {name}' if len(examples) > 1 else ''}."
        )
    if normalizing := [name for name in failing if name not in examples]:
        yield (
            f"{listed(normalizing)}: some text comes back in another Unicode normal form, "
            "which counts as a round-trip failure."
        )


def _figure_warnings(results: Results, curves: Mapping[str, SizeCurve | NoCurve]) -> Iterator[str]:
    tokenizers = results.tokenizers.items()
    if names := [
        name for name, one in tokenizers if is_cheapest_at_the_end(one.cost, curves[name])
    ]:
        yield (
            f"{listed(names)}: the cheapest size is at the end of the curve, so a larger "
            "vocabulary may be cheaper still. Train a larger one to find out."
        )
    scores = list(results.tokenizers.values())[-1].corpora.items()
    differences = {corpus: score.bigram_difference for corpus, score in scores}
    if names := [corpus for corpus, one in differences.items() if one and not one.interval]:
        yield (
            f"{listed(names)}: fewer than {FEWEST_DOCUMENTS} documents, so the bigram differences "
            "get no interval. Give more files, or a finer `--documents`, such as `line`."
        )
