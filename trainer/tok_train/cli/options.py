"""The arguments and options that several commands share."""

import json
import os
from pathlib import Path
from typing import Annotated, Protocol

from typer import Argument, Exit, Option

from tok_train import api
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import printable, quoted

Reference = Annotated[
    str,
    Argument(metavar="TOKENIZER", help="A folder, a tokenizer file or a Hugging Face model id."),
]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 if there is a warning.")]

# The commands whose --corpus takes several values.
_TAKE_CORPORA = (
    "prune",
    "eval",
    "audit",
    "diff",
)


class Printable(Protocol):
    @property
    def warnings(self) -> list[str]: ...

    def to_dict(self) -> Json: ...


def print_result(result: Printable, summary: str, as_json: bool, strict: bool = False) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else printable(summary, keep="\n"))
    if strict and result.warnings:
        raise Exit(1)


def spread_corpora(arguments: list[str]) -> list[str]:
    """Rewrite `--corpus a b` as `--corpus a --corpus b`, since an option takes one value."""
    if not arguments or arguments[0] not in _TAKE_CORPORA:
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


def named_corpora(arguments: list[str]) -> dict[str, str]:
    """Each `[NAME=]PATH` of --corpus, by its name. Without one, the path is the name."""
    corpora: dict[str, str] = {}
    for argument in arguments:
        name, equals, place = argument.partition("=")
        # Partitioned data sets and URLs have = in their paths: data/lang=vi/part-0.parquet.
        if not equals or "/" in name or name.startswith("{") or os.path.exists(argument):  # noqa: PTH110
            name, place = "", argument
        if not place:
            raise RecipeError(f"--corpus {quoted(argument)} has no path. Write PATH or NAME=PATH.")
        name = name or api.corpus_label(place)
        if name in corpora:
            raise RecipeError(f"two corpora are called {quoted(name)}. Name them: NAME=PATH.")
        corpora[name] = place
    return corpora
