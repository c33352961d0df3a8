"""The commands that show and compare tokenizers."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from tok_train.api.arguments import (
    CorpusLike,
    PathLike,
    TokenizerLike,
    file_errors,
    open_folder,
    plan_corpus,
    whole_number,
)
from tok_train.evaluation.comparison import Measurement, compare
from tok_train.evaluation.metrics import Results, measure
from tok_train.evaluation.page import render_page
from tok_train.evaluation.page_file import PageFile
from tok_train.evaluation.show import show_text
from tok_train.evaluation.tables import evaluation_tables as evaluation_tables
from tok_train.evaluation.tables import round_trip_warnings
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.kernel_cache import compiling_for
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.storage.folder import TokenizerFolder


@file_errors()
def evaluate(
    tokenizers: TokenizerLike | Iterable[TokenizerLike] | Mapping[str, TokenizerLike],
    corpora: Mapping[str, CorpusLike],
    *,
    field: str | list[str] | None = None,
    documents: str | None = None,
    limit: int | str | None = None,
    html: PathLike | None = None,
    threads: int | None = None,
    quiet: bool = False,
) -> Results:
    """Compare tokenizers, BPE or not, on corpora. Each corpus is read once.

    Args:
        tokenizers: One or a list, or a dict by name, of folders, tokenizer.json files, model ids,
            `tokenizers.Tokenizer`s or `Result`s.
        corpora: By name: a path, a dict of a source's keys, or an iterable of strings.
        field, documents, limit: The source keys of those names, for every corpus.
        html: Also write a page of charts to this file.
        threads: By default, one for each core. The result does not depend on it.
        quiet: Print warnings only, without notes or progress bars.

    Returns:
        `.corpora` and `.tokenizers` by name, as docs/evaluation.md defines them, and `.warnings`.
    """
    if not isinstance(corpora, Mapping) or not corpora:
        raise RecipeError("`corpora` is a dict of one or more corpora, such as {'en': 'en.txt'}.")
    reporter = Reporter(quiet)
    whole_number("threads", threads, 1)
    plans = {
        redacted(name): plan_corpus(corpus, reporter, field=field, documents=documents, limit=limit)
        for name, corpus in corpora.items()
    }
    if sum(plan.label == "-" for plan in plans.values()) > 1:
        raise RecipeError("stdin can be read only once. Give - for one corpus only.")
    folders = _named_folders(tokenizers)
    page_file = PageFile(Path(html)) if html else None
    with compiling_for(reporter):
        measurements = [Measurement(folder) for folder in folders]
        comparison = compare(measurements, plans, reporter, threads or usable_cores())
    results = measure(comparison)
    for warning in round_trip_warnings(comparison):
        reporter.warn(warning)
    if page_file:
        page_file.write(render_page(comparison, results))
        reporter.note(f"wrote {html}")
    results.warnings = reporter.warnings
    return results


def show(tokenizer: str, text: str, coloured: bool) -> str:
    """The tokens and ids of a text, as a table."""
    return show_text(open_folder(tokenizer).require_bpe().tokenizer, text, coloured)


def _named_folders(
    tokenizers: TokenizerLike | Iterable[TokenizerLike] | Mapping[str, TokenizerLike],
) -> list[TokenizerFolder]:
    if isinstance(tokenizers, Mapping):
        folders = [open_folder(tokenizer, name) for name, tokenizer in tokenizers.items()]
    else:
        is_one = isinstance(tokenizers, str) or not isinstance(tokenizers, Iterable)
        folders = list(map(open_folder, [tokenizers] if is_one else tokenizers))  # type: ignore[arg-type]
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
