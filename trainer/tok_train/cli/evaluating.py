"""The command that compares tokenizers."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tok_train.runtime.reporting import Reporter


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
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page with charts.")
    ] = None,
) -> None:
    """Compare tokenizers on corpora."""
    import json
    from dataclasses import asdict

    from tok_train.evaluation.corpora import plan_corpora
    from tok_train.evaluation.metrics import measure
    from tok_train.evaluation.page import render_page
    from tok_train.evaluation.page_file import PageFile
    from tok_train.evaluation.tables import plain_text, round_trip_warnings
    from tok_train.evaluation.tally import compare, open_candidates

    reporter = Reporter()
    options = {"field": field, "documents": documents, "limit": limit}
    given = {key: value for key, value in options.items() if value is not None}
    corpora = plan_corpora(corpus, given, reporter)
    candidates = open_candidates(tokenizers)
    page_file = PageFile(html) if html else None

    comparison = compare(candidates, corpora, reporter)
    results = measure(comparison)
    print(json.dumps(asdict(results), indent=2) if as_json else plain_text(results))
    for warning in round_trip_warnings(comparison):
        reporter.warn(warning)
    if page_file:
        page_file.write(render_page(comparison, results))
        reporter.note(f"wrote {html}")


def spread_corpora(arguments: list[str]) -> list[str]:
    """Rewrite `eval ... --corpus a b` as `--corpus a --corpus b`: an option takes one value."""
    if arguments[:1] != ["eval"]:
        return arguments
    spread: list[str] = []
    in_corpora = False
    for place, argument in enumerate(arguments):
        if argument == "--":
            return spread + arguments[place:]
        if argument.startswith("-") and argument != "-":
            in_corpora = argument.partition("=")[0] == "--corpus"
        elif in_corpora and spread[-1] != "--corpus":
            spread.append("--corpus")
        spread.append(argument)
    return spread


COMMANDS: list[Callable[..., None]] = [eval]
