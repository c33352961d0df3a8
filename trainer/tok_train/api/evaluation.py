"""The commands that show, audit and compare tokenizers."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tok_train.api.arguments import (
    CorpusLike,
    PathLike,
    TokenizerLike,
    as_path,
    file_errors,
    open_folder,
    whole_number,
)
from tok_train.api.corpora import open_corpora
from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.arguments import ByName
from tok_train.corpus.sources.iterables import refuse_file_names
from tok_train.corpus.sources.parallel_text import default_reference, language_files, read_parallel
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.evaluation.audit.detectors import audit_of
from tok_train.evaluation.audit.results import AuditResult
from tok_train.evaluation.audit.results import audit_summary as audit_summary
from tok_train.evaluation.comparison import Measurement, compare
from tok_train.evaluation.cost import ModelShape
from tok_train.evaluation.diff import DiffResult, diff_of, matching_ids
from tok_train.evaluation.diff import diff_summary as diff_summary
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.page import PageFile
from tok_train.evaluation.run import Evaluation
from tok_train.evaluation.show import show_ids, show_text
from tok_train.evaluation.tables import evaluation_tables as evaluation_tables
from tok_train.evaluation.text_changes import LineComparer
from tok_train.recipe.loading import RecipeLike
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.kernels.compiled_cache import compiling_for
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of
from tok_train.storage.folder import TokenizerFolder


@file_errors()
def evaluate(
    tokenizers: TokenizerLike | Iterable[TokenizerLike] | Mapping[str, TokenizerLike],
    corpora: CorpusLike | None = None,
    *,
    parallel: PathLike | None = None,
    recipe: RecipeLike | None = None,
    field: str | list[str] | None = None,
    documents: str | None = None,
    limit: int | str | None = None,
    fit: CorpusLike | None = None,
    model_size: float | str | None = None,
    hidden_size: int | None = None,
    html: PathLike | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> Results:
    """Compare tokenizers, BPE or not, on corpora. Each corpus is read once.

    Args:
        tokenizers: One or a list, or a dict by name, of folders, tokenizer.json files, model ids,
            `tokenizers.Tokenizer`s or `Result`s.
        corpora: As for `audit`, but a dict always holds corpora by name. Without any, all the text
            of `parallel` is the one corpus.
        parallel: A folder with the same sentences in several languages, as NAME.txt files.
        recipe: Also read the sources of this recipe, with their keys.
        field, documents, limit: The source keys of those names, for each of `corpora` and `fit`.
        fit: Text to fit a bigram model on, in the forms of `audit`, for bigram bits per byte.
        model_size, hidden_size: A model's parameters without the embeddings, such as "1B", and its
            width, for the cost of each tokenizer.
        html: Also write a page of charts to this file.
        threads: By default, one for each core. The result does not depend on it.
        quiet: Print warnings only, without notes or progress bars.

    Returns:
        `.corpora` and `.tokenizers` by name, `.parallel` and `.warnings`.
        See docs/reference/evaluation.md.
    """
    reporter = Reporter(quiet)
    evaluation = prepare_evaluation(
        reporter,
        corpora,
        parallel=parallel,
        recipe=recipe,
        fit=fit,
        model_size=model_size,
        hidden_size=hidden_size,
        html=html,
        threads=threads,
        field=field,
        documents=documents,
        limit=limit,
    )
    return evaluation.run([_named_folders(tokenizers, reporter)])


def prepare_evaluation(
    reporter: Reporter,
    corpora: CorpusLike | None,
    *,
    parallel: PathLike | None,
    recipe: RecipeLike | None,
    fit: CorpusLike | None,
    model_size: float | str | None,
    hidden_size: int | None,
    html: PathLike | None,
    threads: int | None,
    **source_keys: Any,
) -> Evaluation:
    """Check the arguments of `evaluate`, and find their files."""
    whole_number("hidden_size", hidden_size, 1)
    model, threads = ModelShape.parse(model_size, hidden_size), _thread_count(threads)
    for name, given in (("`corpora`", corpora), ("`fit`", fit)):
        if type(given) is list and all(isinstance(text, str) for text in given):
            refuse_file_names(given, name, must_exist=False)
    by_name = ByName(corpora) if isinstance(corpora, Mapping) else corpora
    scored = open_corpora(by_name, recipe, reporter, **source_keys)
    if not scored and parallel is None:
        raise RecipeError("there is no text to compare on. Give --corpus, --recipe or --parallel.")
    fitted = open_corpora(fit, None, reporter, **source_keys)
    if all(any(source.label == "-" for source in one.values()) for one in (scored, fitted)):
        raise RecipeError("stdin can be read only once. Give - to --corpus or to --fit.")
    files = {} if parallel is None else _language_files(as_path("parallel", parallel))
    languages = read_parallel(files, reporter) if files else {}
    if fitted:
        _warn_of_shared_files(
            fitted, scored or open_corpora(ByName(files), None, reporter), reporter
        )
    page_file = PageFile(as_path("html", html)) if html else None
    return Evaluation(reporter, threads, scored, languages, fitted, model, page_file)


@file_errors()
def audit(
    tokenizer: TokenizerLike,
    corpus: CorpusLike | None = None,
    *,
    recipe: RecipeLike | None = None,
    field: str | list[str] | None = None,
    documents: str | None = None,
    limit: int | str | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> AuditResult:
    """Find the tokens of a BPE tokenizer that should not be there, and gaps among its numbers.

    Args:
        tokenizer: A folder, a tokenizer.json, a model id, a `tokenizers.Tokenizer` or a `Result`.
        corpus: A path, a dict of a source's keys, an iterable of strings, a list of sources, or a
            dict of any of those by name. The text that the tokenizer was trained on tells most.
        recipe: Also read the sources of this recipe, with their keys.
        field, documents, limit: The source keys of those names, for every corpus.
        threads: By default, one for each core. The result does not depend on it.
        quiet: Print warnings only, without notes or progress bars.

    Returns:
        `.findings`, the worst kind first, `.scripts` and `.warnings`: see docs/reference/checks.md.
    """
    reporter, threads = Reporter(quiet), _thread_count(threads)
    sources = open_corpora(corpus, recipe, reporter, field=field, documents=documents, limit=limit)
    if not sources:
        raise RecipeError("there is no text to audit on. Give --corpus or --recipe.")
    with compiling_for(reporter):
        folder = open_folder(tokenizer, reporter, inexact=True).require_bpe()
        measurement = Measurement(folder, follows_documents=True)
        result = audit_of(measurement, compare([measurement], sources, reporter, threads))
    for warning in result.warnings:
        reporter.warn(warning)
    result.warnings = reporter.warnings
    return result


@file_errors()
def diff(
    old: TokenizerLike,
    new: TokenizerLike,
    corpus: CorpusLike | None = None,
    *,
    recipe: RecipeLike | None = None,
    field: str | list[str] | None = None,
    documents: str | None = None,
    limit: int | str | None = None,
    expect: str | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> DiffResult:
    """Find what changed from one BPE tokenizer to another.

    Args:
        old, new: A folder, a tokenizer.json, a model id, a `tokenizers.Tokenizer` or a `Result`.
        corpus: Text in which to find lines that the two cut differently, as for `audit`.
        recipe: Also read the sources of this recipe, with their keys.
        field, documents, limit: The source keys of those names, for every corpus.
        expect: "same" or "compatible". Raises TokTrainError if the two are not.
        threads: By default, one for each core. The result does not depend on it.
        quiet: Print warnings only, without notes or progress bars.

    Returns:
        `.same`, `.compatible`, `.settings`, `.moved`, `.corpora` and more.
        See docs/reference/checks.md.
    """
    if expect not in (None, "same", "compatible"):
        raise RecipeError(f"expect={expect!r}: give 'same' or 'compatible'.")
    reporter, threads = Reporter(quiet), _thread_count(threads)
    sources = open_corpora(corpus, recipe, reporter, field=field, documents=documents, limit=limit)
    before, after = (open_folder(one, reporter, inexact=True).require_bpe() for one in (old, new))
    result = diff_of(before, after)
    for warning in result.warnings:
        reporter.warn(warning)
    if sources:
        with compiling_for(reporter):
            comparer = LineComparer(
                TextEncoder(before.tokenizer, before.name),
                TextEncoder(after.tokenizer, after.name),
                matching_ids(before.tokenizer, after.tokenizer),
            )
        for name, source in sources.items():
            result.corpora[name] = comparer.compare(name, source, reporter, threads)
    result.warnings = reporter.warnings
    result.require(expect)
    return result


def show(tokenizer: str, text: str, coloured: bool, as_ids: bool = False) -> str:
    """The tokens and ids of a text, as a table. With `as_ids`, the text lists ids to look up."""
    finished = open_folder(tokenizer, Reporter(), inexact=True).require_bpe().tokenizer
    return (show_ids if as_ids else show_text)(finished, text, coloured)


def _thread_count(threads: int | None) -> int:
    whole_number("threads", threads, 1)
    return threads or usable_cores()


def _language_files(folder: Path) -> dict[str, Path]:
    """The reference language comes first."""
    files = language_files(folder.expanduser())
    if len(files) < 2:
        raise RecipeError(f"{folder} needs a NAME.txt file for each of two or more languages.")
    order = [default_reference(files), *files]
    return {name: files[name] for name in order}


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


def _named_folders(
    tokenizers: TokenizerLike | Iterable[TokenizerLike] | Mapping[str, TokenizerLike],
    reporter: Reporter,
) -> list[TokenizerFolder]:
    if isinstance(tokenizers, Mapping):
        folders = [
            open_folder(one, reporter, name, inexact=True) for name, one in tokenizers.items()
        ]
    else:
        is_one = isinstance(tokenizers, str) or not isinstance(tokenizers, Iterable)
        several: Any = [tokenizers] if is_one else tokenizers
        folders = [open_folder(one, reporter, inexact=True) for one in several]
    if not folders:
        raise RecipeError("give at least one tokenizer.")
    seen: dict[str, Path] = {}
    for number, folder in enumerate(folders, 1):
        if seen.get(folder.name) == folder.file:
            raise RecipeError(f"{folder.name} is given twice. Name each tokenizer once.")
        if folder.name in seen:  # Tokenizers in memory have no path to tell them apart.
            folder.name += f" {number}"
        seen[folder.name] = folder.file
    return folders
