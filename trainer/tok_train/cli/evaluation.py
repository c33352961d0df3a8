"""The commands that show and compare tokenizers."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tok_train import api
from tok_train.cli.options import AsJson, Reference, named_corpora, print_result


def eval(
    tokenizers: Annotated[
        list[str],
        Argument(metavar="TOKENIZER...", help="Folders, tokenizer.json files or model ids."),
    ],
    corpus: Annotated[
        list[str],
        Option(
            metavar="[NAME=]PATH...",
            help="Files, folders, globs, URLs, - for stdin, or a recipe's source in braces.",
        ),
    ],
    field: Annotated[
        list[str] | None, Option(metavar="NAME", help="The field of a record that holds its text.")
    ] = None,
    documents: Annotated[
        str | None,
        Option(metavar="file|paragraph|line", help="What one document of a text file is."),
    ] = None,
    limit: Annotated[
        str | None, Option(metavar="SIZE", help="Read this much of each corpus, such as 20MB.")
    ] = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page with charts.")
    ] = None,
) -> None:
    """Compare tokenizers on corpora."""
    results = api.evaluate(
        tokenizers, named_corpora(corpus), field=field, documents=documents, limit=limit, html=html
    )
    print_result(results, api.evaluation_tables(results), as_json)


def show(tokenizer: Reference, text: Annotated[str, Argument(metavar="TEXT")]) -> None:
    """Print the tokens and ids of a text."""
    print(
        api.show(tokenizer, text, coloured=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    )


COMMANDS: list[Callable[..., None]] = [show, eval]
