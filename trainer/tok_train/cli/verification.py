"""The command that checks a finished tokenizer."""

from typer import Exit

from tok_train import api
from tok_train.cli.options import (
    AsJson,
    Corpus,
    CorpusRecipe,
    Documents,
    Fields,
    Limit,
    Reference,
    Strict,
    corpus_argument,
    print_result,
)
from tok_train.runtime.text import counted, printable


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
