"""One `eval` from end to end: fit, measure and warn."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.arguments import ByName
from tok_train.corpus.sources.iterables import refuse_file_names
from tok_train.corpus.sources.opening import open_iterable
from tok_train.corpus.sources.parallel_text import (
    aligned,
    default_reference,
    language_files,
    read_parallel,
)
from tok_train.evaluation.comparison import Measurement, compare, fit_bigrams
from tok_train.evaluation.corpora import open_corpora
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
from tok_train.evaluation.page import Page, PagePart
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.reporting import Reporter, in_notebook
from tok_train.runtime.text import listed, some_of
from tok_train.tokenizer.folder import TokenizerFolder


class Evaluation:
    """All that `eval` needs but the tokenizers. The corpora are found, and not yet read."""

    def __init__(self, reporter: Reporter, corpora: Any, options: Mapping[str, Any]) -> None:
        """Check the arguments of `evaluate`, and find their files."""
        self.reporter, self.threads = reporter, options.get("threads") or usable_cores()
        self.model = ModelShape.parse(options.get("model_size"), options.get("hidden_size"))
        fit, parallel, html = map(options.get, ("fit", "parallel", "html"))
        for name, given in (("`corpora`", corpora), ("`fit`", fit)):
            if type(given) is list and all(isinstance(text, str) for text in given):
                refuse_file_names(given, name, must_exist=False)
        by_name = ByName(corpora) if isinstance(corpora, Mapping) else corpora
        scored = open_corpora(by_name, reporter, options, to_compare=True)
        if not scored and parallel is None:
            raise RecipeError(
                "there is no text to compare on. Give --corpus, --recipe or --parallel."
            )
        fitted = open_corpora(fit, reporter, {**options, "recipe": None, "texts": None})
        if all(any(source.label == "-" for source in one.values()) for one in (scored, fitted)):
            raise RecipeError("stdin can be read only once. Give - to --corpus or to --fit.")
        # The sentences of `--parallel` by language, the reference first.
        files, self.languages = ({}, {}) if parallel is None else _languages(parallel, reporter)
        if fitted:
            measured = scored or open_corpora(ByName(files), reporter, {})
            _warn_of_shared_files(fitted, measured, reporter)
        self.page = Page(html, self.model, reporter) if html or in_notebook() else None
        self.corpora, self.fit = MeasuredText(scored, files), MeasuredText(fitted)
        self._details = options.get("details", False)
        self._larger_is_cheaper: list[str] = []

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
        results = Results({}, {}, _has_corpora=bool(self.corpora), _has_details=self._details)
        for folders in groups:
            self._measure(folders, results)
        self._warn(results, results.tokenizers if candidates is None else candidates)
        results.warnings = list(self.reporter.warnings)
        return results

    def _measure(self, folders: list[TokenizerFolder], results: Results) -> None:
        for folder in folders:
            self.corpora.note_what_was_trained_on(folder, self.reporter)
        measurements = [Measurement(folder, bool(self.page)) for folder in folders]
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
            if self.page:
                cheapest = scores.cost.cheapest_size if scores.cost else None
                thinned = curve and curve.thinned(cheapest)
                self.page.parts[each.name] = PagePart(each, corpora, thinned, no_curve)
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


def _languages(parallel: Any, reporter: Reporter) -> tuple[dict[str, Path], dict[str, list[str]]]:
    """The files, if any, and each language's sentences. The reference language comes first."""
    if not isinstance(parallel, Mapping | str | os.PathLike):
        raise RecipeError("`parallel` is a folder, or a dict with each language's lines.")
    files = {} if isinstance(parallel, Mapping) else language_files(Path(parallel).expanduser())
    given = parallel if isinstance(parallel, Mapping) else files
    if len(given) < 2:
        need = (
            "`parallel` needs lines" if given is parallel else f"{parallel} needs a NAME.txt file"
        )
        raise RecipeError(f"{need} for each of two or more languages.")
    in_order = {name: given[name] for name in [default_reference(given), *given]}
    return files, (read_parallel if files else aligned)(in_order, reporter)


def _warn_of_shared_files(
    fitted: Mapping[str, TextSource], scored: Mapping[str, TextSource], reporter: Reporter
) -> None:
    seen = {file.identity for source in fitted.values() for file in source.files}
    files = (file for source in scored.values() for file in source.files)
    if shared := dict.fromkeys(file.name for file in files if file.identity in seen):
        reporter.warn(
            f"--fit and the scored text have the same files: {some_of(list(shared))}. The bigram "
            "model has seen the text that it scores, which favours long tokens. Fit on other text."
        )
