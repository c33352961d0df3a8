"""One `eval` from end to end: fit, measure and warn."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile

from tok_train.corpus.sources.opening import open_iterable
from tok_train.evaluation.comparison import Measurement, compare, fit_bigrams
from tok_train.evaluation.cost import ModelShape
from tok_train.evaluation.curve import NoCurve, size_curve
from tok_train.evaluation.measured_text import MeasuredText
from tok_train.evaluation.metrics import (
    CorpusSize,
    ParallelResults,
    Results,
    amounts_of,
    parallel_scores,
    tokenizer_scores,
)
from tok_train.evaluation.mixture import FEWEST_DOCUMENTS, Mixture
from tok_train.evaluation.page_parts import PageFile, PagePart
from tok_train.runtime.reporting import Reporter, in_notebook
from tok_train.runtime.text import listed
from tok_train.tokenizer.folder import TokenizerFolder


@dataclass
class Evaluation:
    """All that `eval` needs but the tokenizers. The corpora are found, and not yet read."""

    reporter: Reporter
    threads: int
    corpora: MeasuredText
    # The sentences of `--parallel` by language, the reference first.
    languages: Mapping[str, list[str]]
    fit: MeasuredText
    model: ModelShape | None
    page_file: PageFile | None
    details: bool
    # What `measure` keeps of the tokenizers beside their figures, by their names.
    page_parts: dict[str, PagePart] = field(default_factory=dict)
    _larger_is_cheaper: list[str] = field(default_factory=list)

    @property
    def has_page(self) -> bool:
        return bool(self.page_file) or in_notebook()

    @contextmanager
    def keeping_text(self) -> Iterator[None]:
        """Read the text once into a temporary file, from which the block can measure many times.

        Held-out text is a small part of what must be read to find it, and a pipe gives it once.
        """
        with TemporaryFile(prefix="tok-train-") as file:
            for corpus in (*self.corpora.values(), *self.fit.values()):
                corpus.keep(file, self.reporter)
            yield

    def measure(
        self, groups: Iterable[list[TokenizerFolder]], candidates: Collection[str] | None = None
    ) -> Results:
        """Measure the tokenizers. No figure depends on how they are grouped.

        Args:
            groups: The text is read once for each group, and only that group is held in memory.
            candidates: The names of those that the user may train anew. By default, all.
        """
        results = Results({}, {}, _has_corpora=bool(self.corpora), _has_details=self.details)
        for folders in groups:
            self._measure(folders, results)
        self._warn(results, results.tokenizers if candidates is None else candidates)
        results.warnings = list(self.reporter.warnings)
        return results

    def _measure(self, folders: list[TokenizerFolder], results: Results) -> None:
        for folder in folders:
            self.corpora.note_what_was_trained_on(folder, self.reporter)
        measurements = [Measurement(folder, self.has_page) for folder in folders]
        if self.fit:
            fit_bigrams(measurements, self.fit, self.reporter, self.threads)
        sentences = (line for lines in self.languages.values() for line in lines)
        sources = self.corpora or {"parallel": open_iterable(sentences)}
        corpora = compare(measurements, sources, self.reporter, self.threads)
        weights = self.corpora.weights() or {"parallel": 1}
        results._mixture = mixture = Mixture(corpora, weights)
        for one in corpora:
            share = weights[one.name] * one.bytes / mixture.bytes
            results.corpora[one.name] = CorpusSize(one.bytes, one.words, one.texts, share)
        for each in measurements:
            try:
                curve, no_curve = size_curve(each), None
            except NoCurve as reason:
                curve, no_curve = None, str(reason)
            results._amounts[each.name] = amounts_of(each, self.model)
            scores = tokenizer_scores(each, results, curve, self.model)
            results.tokenizers[each.name] = scores
            if curve and self.model and self.model.gains_from_more_ids(curve, mixture):
                self._larger_is_cheaper.append(each.name)
            if self.has_page:
                thinned = curve and curve.thinned(
                    scores.cost.cheapest_size if scores.cost else None
                )
                self.page_parts[each.name] = PagePart.of(each, corpora, thinned, no_curve)
        _keep_losses(measurements if self.corpora else [], results)
        if self.languages:
            self._measure_languages([each.fresh_copy() for each in measurements], results)

    def _measure_languages(self, measurements: list[Measurement], results: Results) -> None:
        sources = {name: open_iterable(lines) for name, lines in self.languages.items()}
        reference = compare(measurements, sources, Reporter(quiet=True), threads=1)[0]
        results.parallel = results.parallel or ParallelResults(reference.name, reference.texts, {})
        for each in measurements:
            results.parallel.tokenizers[each.name] = parallel_scores(each)
        _keep_losses(measurements, results)

    def _warn(self, results: Results, candidates: Collection[str]) -> None:
        if failures := results._losses:
            name, example = next(iter(failures.items()))
            self.reporter.warn(
                f"{listed(list(failures))}: some text does not come back, which can flatter the "
                f"compression. {example}{f' from {name}' if len(failures) > 1 else ''}."
            )
        sizes = {name: results.tokenizers[name].vocab_size for name in candidates}
        largest = [name for name, size in sizes.items() if size == max(sizes.values())]
        if largest and set(largest) <= set(self._larger_is_cheaper):
            self.reporter.warn(
                f"the cost still falls at {sizes[largest[0]]:,} ids, so a larger vocabulary may be "
                "over 1% cheaper. Train one to find out."
            )
        differences = list(results.tokenizers.values())[-1].corpora.items() if sizes else ()
        lacking = [
            corpus
            for corpus, score in differences
            if score.token_difference and not score.token_difference.interval
        ]
        if lacking:
            self.reporter.note(
                f"{listed(lacking)}: fewer than {FEWEST_DOCUMENTS} documents, so the differences "
                "get no interval. Give more files, or a finer `--documents`, such as `line`."
            )


def _keep_losses(measurements: list[Measurement], results: Results) -> None:
    for each in measurements:
        for corpus, usage in each.usage_by_corpus.items():
            if usage.first_loss:
                results._losses.setdefault(each.name, f"In {corpus}, {usage.first_loss}")
