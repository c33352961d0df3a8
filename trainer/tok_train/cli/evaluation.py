"""The commands that show, check and compare tokenizers, and change none."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tok_train import api
from tok_train.cli.options import (
    AsJson,
    Corpus,
    CorpusRecipe,
    Documents,
    Fields,
    Folder,
    Force,
    Limit,
    Memory,
    Quiet,
    RecipePath,
    Reference,
    Scheduler,
    Settings,
    Strict,
    Threads,
    corpus_argument,
    print_result,
)
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import counted, printable

Parallel = Annotated[
    Path | None,
    Option(metavar="DIR", help="The same sentences in several languages, as NAME.txt files."),
]
Fit = Annotated[
    list[str] | None,
    Option(metavar="PATH...", help="Fit a bigram model on this text, and give its bits per byte."),
]
ModelSize = Annotated[
    str | None,
    Option(metavar="N", help="Give the cost for a model of this many parameters, such as 1B."),
]
HiddenSize = Annotated[
    int | None,
    Option(metavar="N", min=1, help="The width of the model that --model-size describes."),
]
Details = Annotated[
    bool, Option("--details", help="Print every figure for each corpus and tokenizer.")
]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write a page with charts.")]


class Expectation(StrEnum):
    same = "same"
    compatible = "compatible"


def eval(
    tokenizers: Annotated[
        list[str],
        Argument(metavar="TOKENIZER...", help="Folders, tokenizer.json files or model ids."),
    ],
    corpus: Corpus = None,
    parallel: Parallel = None,
    recipe: CorpusRecipe = None,
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    fit: Fit = None,
    model_size: ModelSize = None,
    hidden_size: HiddenSize = None,
    details: Details = False,
    as_json: AsJson = False,
    html: Html = None,
    threads: Threads = None,
) -> None:
    """Compare tokenizers on corpora, or across languages."""
    results = api.evaluate(
        tokenizers,
        corpus_argument(corpus),
        recipe=recipe,
        parallel=parallel,
        field=field,
        documents=documents,
        limit=limit,
        fit=corpus_argument(fit),
        model_size=model_size,
        hidden_size=hidden_size,
        html=html,
        threads=threads,
    )
    print_result(results, api.evaluation_tables(results, bool(corpus or recipe), details), as_json)


def sweep(
    recipe: RecipePath,
    vary: Annotated[
        list[str],
        Option(metavar="KEY=VALUE,VALUE...", help="A dotted key of the recipe, and its values."),
    ],
    output: Folder,
    settings: Settings = None,
    corpus: Corpus = None,
    parallel: Parallel = None,
    corpus_recipe: CorpusRecipe = None,
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    fit: Fit = None,
    model_size: ModelSize = None,
    hidden_size: HiddenSize = None,
    details: Details = False,
    as_json: AsJson = False,
    html: Html = None,
    threads: Threads = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Train variants of a recipe, and compare them."""
    result = api.sweep(
        recipe,
        output,
        vary=api.parse_vary(vary),
        corpora=corpus_argument(corpus),
        parallel=parallel,
        corpus_recipe=corpus_recipe,
        field=field,
        documents=documents,
        limit=limit,
        fit=corpus_argument(fit),
        model_size=model_size,
        hidden_size=hidden_size,
        html=html,
        settings=settings or (),
        threads=threads,
        memory=memory,
        scheduler=scheduler,
        force=force,
        quiet=quiet,
    )
    print_result(result, api.sweep_summary(result, bool(corpus or corpus_recipe), details), as_json)


def verify(
    tokenizer: Reference,
    corpus: Corpus = None,
    recipe: CorpusRecipe = None,
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    as_json: AsJson = False,
    strict: Strict = False,
) -> None:
    """Check a tokenizer's ids, files, round trips and loaders."""
    findings = api.verify(
        tokenizer,
        corpus_argument(corpus),
        recipe=recipe,
        field=field,
        documents=documents,
        limit=limit,
    )
    lines = [
        *(f"error: {message}" for message in findings.errors),
        *(f"warning: {one}" for one in findings.warnings if one not in findings._printed),
        *(f"skipped: {message}" for message in findings.skipped),
        f"checked: {', '.join(findings.checked)}",
        f"{counted(len(findings.errors), 'error')}, {counted(len(findings.warnings), 'warning')}",
    ]
    print_result(findings, "\n".join(map(printable, lines)), as_json, strict)
    if not findings.ok:
        raise Exit(1)


def audit(
    tokenizer: Reference,
    corpus: Corpus = None,
    recipe: CorpusRecipe = None,
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    as_json: AsJson = False,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Find secrets, spam, unused tokens and gaps in a vocabulary."""
    result = api.audit(
        tokenizer,
        corpus_argument(corpus),
        recipe=recipe,
        field=field,
        documents=documents,
        limit=limit,
        threads=threads,
    )
    print_result(result, api.audit_summary(result), as_json, strict)


def diff(
    old: Annotated[str, Argument(metavar="OLD", help="A folder, a tokenizer file or a model id.")],
    new: Annotated[str, Argument(metavar="NEW", help="The tokenizer to compare with OLD.")],
    corpus: Corpus = None,
    recipe: CorpusRecipe = None,
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    expect: Annotated[
        Expectation | None,
        Option(help="Exit with status 1 unless NEW is the same as OLD, or compatible with it."),
    ] = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Show what changed between two tokenizers."""
    result = api.diff(
        old,
        new,
        corpus_argument(corpus),
        recipe=recipe,
        field=field,
        documents=documents,
        limit=limit,
        threads=threads,
    )
    print_result(result, api.diff_summary(result), as_json)
    result.require(expect)


def show(
    tokenizer: Reference,
    text: Annotated[list[str], Argument(metavar="TEXT", help="The text to encode, in quotes.")],
    ids: Annotated[
        bool, Option("--ids", help="TEXT lists ids to look up, such as 17 300-305.")
    ] = False,
) -> None:
    """Print the tokens and ids of a text, or look up ids."""
    if len(text) > 1 and not ids:
        raise RecipeError("put the text in quotes, or add --ids to look up ids.")
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(api.show(tokenizer, " ".join(text), coloured, as_ids=ids))
