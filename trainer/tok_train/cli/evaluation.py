"""The commands that show, audit and compare tokenizers."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tok_train import api
from tok_train.cli.options import AsJson, Reference, Strict, named_corpora, print_result
from tok_train.runtime.errors import RecipeError

_CORPUS = Option(
    metavar="[NAME=]PATH...",
    help="Files, folders, globs, URLs, - for stdin, or a recipe's source in braces.",
)
Fields = Annotated[
    list[str] | None, Option(metavar="NAME", help="The field of a record that holds its text.")
]
Documents = Annotated[
    str | None, Option(metavar="file|paragraph|line", help="What one document of a text file is.")
]
Limit = Annotated[
    str | None, Option(metavar="SIZE", help="Read this much of each corpus, such as 20MB.")
]
Threads = Annotated[int | None, Option(metavar="N", help="By default, one for each core.")]


def eval(
    tokenizers: Annotated[
        list[str],
        Argument(metavar="TOKENIZER...", help="Folders, tokenizer.json files or model ids."),
    ],
    corpus: Annotated[list[str] | None, _CORPUS] = None,
    parallel: Annotated[
        Path | None,
        Option(metavar="DIR", help="The same sentences in several languages, as NAME.txt files."),
    ] = None,
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    details: Annotated[
        bool, Option("--details", help="Print every figure for each corpus and tokenizer.")
    ] = False,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page with charts.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Compare tokenizers on corpora, or across languages."""
    results = api.evaluate(
        tokenizers,
        named_corpora(corpus or []),
        parallel=parallel,
        field=field,
        documents=documents,
        limit=limit,
        html=html,
        threads=threads,
    )
    print_result(results, api.evaluation_tables(results, bool(corpus), details), as_json)


def audit(
    tokenizer: Reference,
    corpus: Annotated[list[str], _CORPUS],
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    as_json: AsJson = False,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Find secrets, spam, unused tokens and gaps in a vocabulary."""
    corpora = named_corpora(corpus)
    result = api.audit(
        tokenizer, corpora, field=field, documents=documents, limit=limit, threads=threads
    )
    print_result(result, api.audit_summary(result), as_json, strict)


def diff(
    old: Annotated[str, Argument(metavar="OLD", help="A folder, a tokenizer file or a model id.")],
    new: Annotated[str, Argument(metavar="NEW", help="Another.")],
    corpus: Annotated[list[str] | None, _CORPUS] = None,
    field: Fields = None,
    limit: Limit = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Show what changed between two tokenizers."""
    corpora = named_corpora(corpus) if corpus else None
    result = api.diff(old, new, corpora, field=field, limit=limit, threads=threads)
    print_result(result, api.diff_summary(result), as_json)


def show(
    tokenizer: Reference,
    text: Annotated[list[str], Argument(metavar="TEXT")],
    ids: Annotated[
        bool, Option("--ids", help="TEXT lists ids to look up, such as 17 300-305.")
    ] = False,
) -> None:
    """Print the tokens and ids of a text, or look up ids."""
    if len(text) > 1 and not ids:
        raise RecipeError("put the text in quotes, or add --ids to look up ids.")
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(api.show(tokenizer, " ".join(text), coloured, as_ids=ids))


COMMANDS: list[Callable[..., None]] = [show, eval, audit, diff]
