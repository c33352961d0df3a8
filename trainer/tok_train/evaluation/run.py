"""`tok-train eval` and `audit` from end to end: fit, measure and warn."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.corpora import FEWEST_DOCUMENTS, Corpora, open_corpora
from tok_train.api.options import (
    ComparisonOptions,
    CorpusLike,
    MeasuringOptions,
    TokenizerLike,
    Tokenizers,
)
from tok_train.corpus.sources.arguments import ByName
from tok_train.corpus.sources.iterables import refuse_file_names
from tok_train.corpus.sources.opening import open_iterable
from tok_train.corpus.sources.parallel_text import (
    aligned,
    default_reference,
    language_files,
    read_parallel,
)
from tok_train.counting.mixing import check_shares
from tok_train.evaluation.audit.detectors import Auditor
from tok_train.evaluation.audit.results import AuditResult
from tok_train.evaluation.comparison import Measurement, compare, fit_bigrams
from tok_train.evaluation.cost import ModelShape
from tok_train.evaluation.curve import NoCurve, size_curve
from tok_train.evaluation.measured_text import (
    corpus_weights,
    mixing_groups,
    note_what_was_trained_on,
)
from tok_train.evaluation.metrics import (
    CorpusSize,
    ParallelResults,
    Results,
    amounts_of,
    parallel_scores,
    tokenizer_scores,
)
from tok_train.evaluation.mixture import Mixture
from tok_train.evaluation.page import Page, PagePart
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter, in_notebook
from tok_train.runtime.text import listed, some_of
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.transport import local_path


class _EvaluationOptions(MeasuringOptions, ComparisonOptions):
    pass


@command
def evaluate(
    reporter: Reporter,
    tokenizers: Tokenizers,
    corpora: CorpusLike | None = None,
    *,
    inexact: bool = False,
    **options: Unpack[_EvaluationOptions],
) -> Results:
    """Compare tokenizers, BPE or not, on corpora. Each corpus is read once.

    Args:
        tokenizers: One or a list, or a dict by name, of folders, tokenizer.json files, model ids,
            `Result`s, or tokenizers of transformers or `tokenizers`.
        corpora: As for `audit`, but a dict always holds corpora by name. Without any, all the text
            of `parallel` is the one corpus.
        inexact: Use the closest tokenizer for another format's file, if there is no exact one.
    """
    run = Evaluation(reporter, corpora, options)
    results = run.measure([named_folders(tokenizers, reporter, inexact)])
    if run.page:
        run.page.write(results, options.get("recipe"))
    return results


@command
def audit(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    corpus: CorpusLike | None = None,
    *,
    inexact: bool = False,
    **options: Unpack[MeasuringOptions],
) -> AuditResult:
    """Find the tokens of a BPE tokenizer that should not be there, and gaps among its numbers.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        corpus: A path, a dict of a source's keys, an iterable of strings, a list of sources, or a
            dict of any of those by name. The text that the tokenizer was trained on tells most.
        inexact: Use the closest tokenizer for another format's file, if there is no exact one.
    """
    if not (sources := open_corpora(corpus, reporter, options)):
        raise RecipeError("there is no text to audit on. Give --corpus or --recipe.")
    folder = open_folder(tokenizer, reporter, inexact=inexact).require_bpe()
    measurement = Measurement(folder, follows_documents=True)
    corpora = compare([measurement], sources, reporter, options["threads"])
    result = Auditor(measurement).result(corpora)
    for warning in result.warnings:
        reporter.warn(warning)
    return result


def named_folders(tokenizers: Any, reporter: Reporter, inexact: bool) -> list[TokenizerFolder]:
    if isinstance(tokenizers, str) or not isinstance(tokenizers, Iterable):
        tokenizers = [tokenizers]
    is_named = isinstance(tokenizers, Mapping)
    folders: dict[str, TokenizerFolder] = {}
    for number, one in enumerate(tokenizers, 1):
        given, name = (tokenizers[one], one) if is_named else (one, None)
        folder = open_folder(given, reporter, name, inexact=inexact)
        if folder.name in folders and folder.source:
            raise RecipeError(f"{folder.name} is given twice. Name each tokenizer once.")
        if folder.name in folders:  # Tokenizers in memory have no path to tell them apart.
            folder = replace(folder, name=f"{folder.name} {number}")
        folders[folder.name] = folder
    if not folders:
        raise RecipeError("give at least one tokenizer.")
    return list(folders.values())


class Evaluation:
    """All that `eval` needs but the tokenizers. The corpora are found, and not yet read."""

    def __init__(self, reporter: Reporter, corpora: Any, options: Mapping[str, Any]) -> None:
        """Check the arguments of `evaluate`, and find their files."""
        self.reporter, self.threads = reporter, options["threads"]
        self.model = ModelShape.parse(options["model_size"], options["hidden_size"])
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
        if all(any(file.location == "-" for file in one.files) for one in (scored, fitted)):
            raise RecipeError("stdin can be read only once. Give - to --corpus or to --fit.")
        # The sentences of `--parallel` by language, the reference first.
        files, self.languages = ({}, {}) if parallel is None else _languages(parallel, reporter)
        if fitted:
            _warn_of_shared_files(
                fitted, scored or open_corpora(ByName(files), reporter, {}), reporter
            )
        self.page = Page(html, self.model, reporter) if html or in_notebook() else None
        for group, _ in (*mixing_groups(scored), *mixing_groups(fitted)):
            check_shares([one.given for one in group])
        self.corpora, self.fit, self._parallel_files = scored, fitted, files.values()
        self._details = options["details"]
        self._larger_is_cheaper: list[str] = []

    @contextmanager
    def keeping_text(self) -> Iterator[None]:
        """Read the text once into a temporary file, from which the block can measure many times.

        Held-out text is a small part of what must be read to find it, and a pipe gives it once.
        """
        with TemporaryFile(prefix="tok-train-") as file:
            for name, corpus in (*self.corpora.items(), *self.fit.items()):
                corpus.keep(name, file, self.reporter)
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
            note_what_was_trained_on(folder, self.corpora, self._parallel_files, self.reporter)
        measurements = [Measurement(folder, bool(self.page)) for folder in folders]
        if self.fit:
            fit_bigrams(measurements, self.fit, self.reporter, self.threads)
        sentences = (line for lines in self.languages.values() for line in lines)
        sources = self.corpora or {"parallel": open_iterable(sentences)}
        corpora = compare(measurements, sources, self.reporter, self.threads)
        weights = corpus_weights(self.corpora) or {"parallel": 1}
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
    files = {} if isinstance(parallel, Mapping) else language_files(local_path(parallel))
    given = parallel if isinstance(parallel, Mapping) else files
    if len(given) < 2:
        need = (
            "`parallel` needs lines" if given is parallel else f"{parallel} needs a NAME.txt file"
        )
        raise RecipeError(f"{need} for each of two or more languages.")
    in_order = {name: given[name] for name in [default_reference(given), *given]}
    return files, (read_parallel if files else aligned)(in_order, reporter)


def _warn_of_shared_files(fitted: Corpora, scored: Corpora, reporter: Reporter) -> None:
    seen = {file.identity for file in fitted.files}
    if shared := dict.fromkeys(file.name for file in scored.files if file.identity in seen):
        reporter.warn(
            f"--fit and the scored text have the same files: {some_of(list(shared))}. The bigram "
            "model has seen the text that it scores, which favours long tokens. Fit on other text."
        )
