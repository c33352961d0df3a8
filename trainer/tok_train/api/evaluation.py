"""The commands that compare tokenizers on text."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import (
    ComparisonOptions,
    CorpusLike,
    MeasuringOptions,
    TokenizerLike,
    Tokenizers,
)
from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.arguments import ByName
from tok_train.corpus.sources.iterables import refuse_file_names
from tok_train.corpus.sources.parallel_text import (
    aligned,
    default_reference,
    language_files,
    read_parallel,
)
from tok_train.evaluation.audit.detectors import Auditor
from tok_train.evaluation.audit.results import AuditResult
from tok_train.evaluation.comparison import Measurement, compare
from tok_train.evaluation.corpora import open_corpora
from tok_train.evaluation.cost import ModelShape
from tok_train.evaluation.measured_text import MeasuredText
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.page import write_page
from tok_train.evaluation.page_parts import PageFile
from tok_train.evaluation.run import Evaluation
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of
from tok_train.tokenizer.folder import TokenizerFolder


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
    run, recipe = prepare_evaluation(reporter, corpora, options), options.get("recipe")
    results = run.measure([named_folders(tokenizers, reporter, inexact)])
    write_page(run, results, os.fspath(recipe) if isinstance(recipe, str | os.PathLike) else None)
    return results


def prepare_evaluation(reporter: Reporter, corpora: Any, options: Mapping[str, Any]) -> Evaluation:
    """Check the arguments of `evaluate`, and find their files."""
    model = ModelShape.parse(options.get("model_size"), options.get("hidden_size"))
    fit, parallel, html = map(options.get, ("fit", "parallel", "html"))
    for name, given in (("`corpora`", corpora), ("`fit`", fit)):
        if type(given) is list and all(isinstance(text, str) for text in given):
            refuse_file_names(given, name, must_exist=False)
    by_name = ByName(corpora) if isinstance(corpora, Mapping) else corpora
    scored = open_corpora(by_name, reporter, options, to_compare=True)
    if not scored and parallel is None:
        raise RecipeError("there is no text to compare on. Give --corpus, --recipe or --parallel.")
    fitted = open_corpora(fit, reporter, {**options, "recipe": None, "texts": None})
    if all(any(source.label == "-" for source in one.values()) for one in (scored, fitted)):
        raise RecipeError("stdin can be read only once. Give - to --corpus or to --fit.")
    files, languages = ({}, {}) if parallel is None else _languages(parallel, reporter)
    if fitted:
        _warn_of_shared_files(fitted, scored or open_corpora(ByName(files), reporter, {}), reporter)
    threads, page = options.get("threads") or usable_cores(), PageFile(html) if html else None
    text, details = MeasuredText(scored, files), options.get("details", False)
    return Evaluation(
        reporter, threads, text, languages, MeasuredText(fitted), model, page, details
    )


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
    threads = options.get("threads") or usable_cores()
    measurement = Measurement(folder, follows_documents=True)
    corpora = compare([measurement], sources, reporter, threads)
    result = Auditor(measurement).result(corpora)
    for warning in result.warnings:
        reporter.warn(warning)
    return result


def _languages(parallel: Any, reporter: Reporter) -> tuple[dict[str, Path], dict[str, list[str]]]:
    """The files, if any, and each language's sentences. The reference language comes first."""
    if not isinstance(parallel, Mapping | str | os.PathLike):
        raise RecipeError("`parallel` is a folder, or a dict with each language's lines.")
    files = {} if isinstance(parallel, Mapping) else language_files(Path(parallel).expanduser())
    given = parallel if isinstance(parallel, Mapping) else files
    if len(given) < 2:
        what = (
            "`parallel` needs lines" if given is parallel else f"{parallel} needs a NAME.txt file"
        )
        raise RecipeError(f"{what} for each of two or more languages.")
    order = [default_reference(given), *given]
    if files:
        return files, read_parallel({name: files[name] for name in order}, reporter)
    return {}, aligned({name: given[name] for name in order}, reporter)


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
