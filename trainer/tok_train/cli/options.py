"""How a flag is declared, and the flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from typer import Argument, Option


class Flag(NamedTuple):
    """A flag or an argument. In a table of flags, its key is the keyword of the function."""

    kind: Any
    # Typer's description of it, which holds its default.
    info: Any
    # Turns what was typed into what the function takes.
    convert: Callable[[Any], Any] = lambda value: value


Flags = dict[str, Flag]


def argument(metavar: str, help: str, kind: Any = str, is_required: bool = True) -> Flag:
    return Flag(kind, Argument(... if is_required else None, metavar=metavar, help=help))


def option(spelling: str, help: str, kind: Any = str, is_required: bool = False) -> Flag:
    """`spelling` is as --help shows it: "--count N". Without a value, the flag is a switch."""
    names = [word for word in spelling.split() if word.startswith("-")]
    metavar = " ".join(word for word in spelling.split() if word not in names)
    default = ... if is_required else None
    return Flag(kind if metavar else bool, Option(default, *names, metavar=metavar, help=help))


def _as_corpus(values: list[str]) -> list[str]:
    from tok_train.corpus.sources.arguments import CommandLineCorpus  # --help needs no numpy.

    return CommandLineCorpus(values)


def corpus_option(spelling: str, help: str) -> Flag:
    return option(spelling, help, list[str])._replace(convert=_as_corpus)


def output(help: str = "Where to write.", value: str = "DIR", is_required: bool = True) -> Flags:
    return {
        "output": option(f"--output -o {value}", help, Path, is_required),
        "force": option("--force", "Replace an existing output."),
    }


TOKENIZER = {
    "tokenizer": argument("TOKENIZER", "A folder, a tokenizer file or a Hugging Face model id.")
}
RECIPE = {"recipe": argument("RECIPE", "A YAML recipe.", Path)}
SET = option("--set KEY=VALUE", "Change a dotted key of the recipe to a YAML value.", list[str])
STRICT = {"strict": option("--strict", "Exit with status 1 if there is a warning.")}
INEXACT = {"inexact": option("--inexact", "Accept the closest result, if none gives the same ids.")}
PRINTING = {
    "as_json": option("--json", "Print the result as JSON."),
    "quiet": option("--quiet -q", "Print no progress, notes or summary of what was written."),
}
THREADS = {"threads": option("--threads N", "How many threads. Default: one for each core.", int)}
TRAINING = THREADS | {
    "memory": option(
        "--memory SIZE", "Memory for the whole process, such as 8GB. Default: 85% of what is free."
    ),
    "scheduler": option("--scheduler ADDRESS", "Count on this Dask cluster."),
}

CORPUS = corpus_option(
    "--corpus [NAME=]PATH...",
    "Files, folders, globs, URLs, - for stdin, or a recipe's source in braces.",
)
CORPUS_RECIPE = option("--recipe RECIPE", "Read the sources of this recipe.", Path)
SOURCES = THREADS | {
    "field": option("--field NAME", "The field of a record that holds its text.", list[str]),
    "documents": option("--documents file|paragraph|line", "What one document of a text file is."),
    "limit": option("--limit SIZE", "Read this much of each source, such as 20MB."),
}
MEASURING = {"corpus": CORPUS, "recipe": CORPUS_RECIPE} | SOURCES
COMPARISON = SOURCES | {
    "parallel": option(
        "--parallel DIR", "The same sentences in several languages, as NAME.txt files.", Path
    ),
    "fit": corpus_option(
        "--fit PATH...", "Fit a bigram model on this text, and give its bits per byte."
    ),
    "model_size": option(
        "--model-size N", "Give the cost for a model of this many parameters, such as 1B."
    ),
    "hidden_size": option(
        "--hidden-size N", "The width of the model that --model-size describes.", int
    ),
    "details": option("--details", "Print every figure for each corpus and tokenizer."),
    "html": option("--html FILE", "Also write a page with charts.", Path),
}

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
