"""The commands that compare tokenizers on text."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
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
from tok_train.evaluation.audit.detectors import Auditor
from tok_train.evaluation.audit.results import AuditResult
from tok_train.evaluation.comparison import Measurement, compare
from tok_train.evaluation.corpora import open_corpora
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.run import Evaluation
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.reporting import Reporter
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
    threads = options.get("threads") or usable_cores()
    measurement = Measurement(folder, follows_documents=True)
    corpora = compare([measurement], sources, reporter, threads)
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
