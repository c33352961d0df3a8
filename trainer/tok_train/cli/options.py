"""How a flag is declared, and the flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from typer import Argument, Option


class Flag(NamedTuple):
    """A flag or an argument."""

    # The keyword of the function. Unless it is replaced, it is the flag's own name.
    key: str
    kind: Any
    # Typer's description of it, which holds its default.
    info: Any
    # Turns what was typed into what the function takes.
    convert: Callable[[Any], Any] = lambda value: value


def argument(metavar: str, help: str, kind: Any = str, is_required: bool = True) -> Flag:
    info = Argument(... if is_required else None, metavar=metavar, help=help)
    return Flag(metavar.strip("[]").lower(), kind, info)


def option(spelling: str, help: str, kind: Any = str, is_required: bool = False) -> Flag:
    """`spelling` is as --help shows it: "--count N". Without a value, the flag is a switch."""
    names = [word for word in spelling.split() if word.startswith("-")]
    metavar = " ".join(word for word in spelling.split() if word not in names)
    info = Option(... if is_required else None, *names, metavar=metavar, help=help)
    return Flag(names[0].removeprefix("--").replace("-", "_"), kind if metavar else bool, info)


def _as_corpus(values: list[str]) -> list[str]:
    from tok_train.corpus.sources.arguments import CommandLineCorpus  # --help needs no numpy.

    return CommandLineCorpus(values)


def _corpus_option(spelling: str, help: str) -> Flag:
    return option(spelling, help, list[str])._replace(convert=_as_corpus)


def output(
    help: str = "Where to write.", value: str = "DIR", is_required: bool = True
) -> list[Flag]:
    place = option(f"--output -o {value}", help, Path, is_required)
    return [place, option("--force", "Replace an existing output.")]


TOKENIZER = argument("TOKENIZER", "A folder, a tokenizer file or a Hugging Face model id.")
RECIPE = argument("RECIPE", "A YAML recipe.", Path)
SET = option("--set KEY=VALUE", "Change a dotted key of the recipe to a YAML value.", list[str])
STRICT = option("--strict", "Exit with status 1 if there is a warning.")
INEXACT = option("--inexact", "Accept the closest result, if none gives the same ids.")
PRINTING = [
    option("--json", "Print the result as JSON.")._replace(key="as_json"),
    option("--quiet -q", "Print no progress, notes or summary of what was written."),
]
THREADS = option("--threads N", "How many threads. Default: one for each core.", int)
TRAINING = [
    THREADS,
    option(
        "--memory SIZE", "Memory for the whole process, such as 8GB. Default: 85% of what is free."
    ),
    option("--scheduler ADDRESS", "Count on this Dask cluster."),
]

CORPUS = _corpus_option(
    "--corpus [NAME=]PATH...",
    "Files, folders, globs, URLs, - for stdin, or a recipe's source in braces.",
)
CORPUS_RECIPE = option("--recipe RECIPE", "Read the sources of this recipe.", Path)
SOURCES = [
    THREADS,
    option("--field NAME", "The field of a record that holds its text.", list[str]),
    option("--documents file|paragraph|line", "What one document of a text file is."),
    option("--limit SIZE", "Read this much of each source, such as 20MB."),
]
MEASURING = [CORPUS, CORPUS_RECIPE, *SOURCES]
COMPARISON = [
    *SOURCES,
    option("--parallel DIR", "The same sentences in several languages, as NAME.txt files.", Path),
    _corpus_option("--fit PATH...", "Fit a bigram model on this text, and give its bits per byte."),
    option("--model-size N", "Give the cost for a model of this many parameters, such as 1B."),
    option("--hidden-size N", "The width of the model that --model-size describes.", int),
    option("--details", "Print every figure for each corpus and tokenizer."),
    option("--html FILE", "Also write a page with charts.", Path),
]

# These take several values.
_LIST_OPTIONS = ("--corpus", "--fit", "--baseline")


def spread_corpora(arguments: list[str]) -> list[str]:
    """Rewrite `--corpus a b` as `--corpus a --corpus b`, since an option takes one value."""
    spread: list[str] = []
    flag = None
    for place, word in enumerate(arguments):
        if word == "--":
            return spread + arguments[place:]
        if word.startswith("-") and word != "-":
            flag = word.partition("=")[0]
        elif flag and flag in _LIST_OPTIONS and spread[-1] != flag:
            spread.append(flag)
        spread.append(word)
    return spread
