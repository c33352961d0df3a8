"""The commands for a finished tokenizer: verify, reserve, rename, export and show."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import printable, quoted

Reference = Annotated[
    str,
    typer.Argument(
        metavar="TOKENIZER", help="A folder, a tokenizer.json or a Hugging Face model id."
    ),
]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is in DIR already.")]


def verify(
    tokenizer: Reference,
    corpus: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Also round-trip this file, folder or glob."),
    ] = None,
) -> None:
    """Check a tokenizer's ids, files, round trips and loaders."""
    from tok_train.verification import checks as verifying

    findings = verifying.verify(tokenizer, corpus, Reporter())
    print(findings.report())
    if findings.errors:
        raise typer.Exit(1)


def reserve(
    tokenizer: Reference,
    output: Folder,
    pattern: Annotated[str, typer.Option(help="The names, such as '<|extra_{i}|>'.")],
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="Add N tokens.")] = None,
    to_multiple: Annotated[
        int | None, typer.Option(min=1, metavar="M", help="Add up to the next multiple of M.")
    ] = None,
    first: Annotated[int, typer.Option(min=0, metavar="I", help="The first {i}.")] = 0,
    force: Force = False,
) -> None:
    """Append a numbered block of special tokens; no id moves."""
    from tok_train.editing import reserve as reserving

    added = reserving.reserve(
        tokenizer,
        output,
        pattern,
        count=count,
        multiple=to_multiple,
        first=first,
        force=force,
        reporter=Reporter(),
    )
    if added:
        names, ids = list(added), list(added.values())
        print(f"{quoted(names[0])} to {quoted(names[-1])} are ids {ids[0]}..{ids[-1]}")
        print(printable(f"wrote {output}: {ids[-1] + 1} ids, and no other id moved"))
    else:
        print(printable(f"wrote {output}: the size is a multiple of {to_multiple} already"))


def rename(
    tokenizer: Reference,
    output: Folder,
    pairs: Annotated[
        list[str] | None, typer.Argument(metavar="OLD=NEW...", help="A slot and its real name.")
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=TOKEN", help="Give a token a role, such as 'eos=<|end|>'."),
    ] = None,
    force: Force = False,
) -> None:
    """Give reserved slots their real names, in every file."""
    from tok_train.editing import rename as renaming

    edit = renaming.rename(tokenizer, output, pairs or [], role or [], force, Reporter())
    for old, new in edit.renamed.items():
        print(f"id {edit.expected_ids[new]}: {quoted(old)} is now {quoted(new)}")
    for name, token in edit.roles.items():
        print(f"id {edit.expected_ids[token]}: {quoted(token)} is the {name} token")
    print(printable(f"wrote {output}: no id moved"))


def export(
    tokenizer: Reference,
    output: Folder,
    format_name: Annotated[
        str,
        typer.Option(
            "--format", metavar="FORMAT", help="tiktoken, sentencepiece, gguf or vocab-merges."
        ),
    ],
    force: Force = False,
) -> None:
    """Write a tokenizer in another format, if that is exact."""
    from tok_train.editing import export as convert

    for path in convert.export(tokenizer, format_name, output, force, Reporter()):
        print(printable(f"wrote {path}"))


def show(tokenizer: Reference, text: Annotated[str, typer.Argument(metavar="TEXT")]) -> None:
    """Print the tokens and ids of a text."""
    from tok_train.evaluation import show as showing
    from tok_train.storage.folder import Bundle

    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(showing.show(Bundle.open(tokenizer).vocabulary, text, coloured))


COMMANDS: list[Callable[..., None]] = [verify, reserve, rename, export, show]
