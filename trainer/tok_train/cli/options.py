"""The arguments and options that several commands share."""

import json
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Protocol

from typer import Argument, Exit, Option

from tok_train import api
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import printable

Reference = Annotated[
    str,
    Argument(metavar="TOKENIZER", help="A folder, a tokenizer file or a Hugging Face model id."),
]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 if there is a warning.")]

# The commands that train take these.
RecipePath = Annotated[Path, Argument(metavar="RECIPE", help="A YAML recipe.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a dotted key of the recipe to a YAML value."),
]
Threads = Annotated[
    int | None, Option(metavar="N", min=1, help="How many threads. Default: one for each core.")
]
Memory = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        help="Memory for the whole process, such as 8GB. Default: 85% of what is free.",
    ),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Count on this Dask cluster.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")]

# Every command that reads a corpus beside a tokenizer takes these.
Corpus = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]PATH...",
        help="Files, folders, globs, URLs, - for stdin, or a recipe's source in braces.",
    ),
]
CorpusRecipe = Annotated[
    Path | None, Option("--recipe", metavar="RECIPE", help="Read the sources of this recipe.")
]
Fields = Annotated[
    list[str] | None, Option(metavar="NAME", help="The field of a record that holds its text.")
]
Documents = Annotated[
    str | None, Option(metavar="file|paragraph|line", help="What one document of a text file is.")
]
Limit = Annotated[
    str | None, Option(metavar="SIZE", help="Read this much of each source, such as 20MB.")
]
# These take several values.
_LIST_OPTIONS = ("--corpus", "--fit")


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
    before = takewhile(lambda word: not word.startswith("--corpus"), arguments[1:])
    if arguments[:1] == ["verify"] and all(word.startswith("-") for word in before):
        return arguments  # As in `verify --corpus PATH TOKENIZER`.
    spread: list[str] = []
    option = None
    for place, argument in enumerate(arguments):
        if argument == "--":
            return spread + arguments[place:]
        if argument.startswith("-") and argument != "-":
            option = argument.partition("=")[0]
        elif option and option in _LIST_OPTIONS and spread[-1] != option:
            spread.append(option)
        spread.append(argument)
    return spread


def corpus_argument(values: list[str] | None) -> list[str] | None:
    """The values of --corpus, as the functions of `api` take them."""
    return api.CommandLineCorpus(values) if values else None
