"""The command that checks a finished tokenizer."""

from collections.abc import Callable
from typing import Annotated

from typer import Exit, Option

from tok_train import api
from tok_train.cli.options import AsJson, Reference, Strict, print_result
from tok_train.runtime.text import counted, printable


def verify(
    tokenizer: Reference,
    corpus: Annotated[
        str | None, Option(metavar="PATH", help="Also round-trip this file, folder or glob.")
    ] = None,
    as_json: AsJson = False,
    strict: Strict = False,
) -> None:
    """Check a tokenizer's ids, files, round trips and loaders."""
    findings = api.verify(tokenizer, corpus)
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


COMMANDS: list[Callable[..., None]] = [verify]
