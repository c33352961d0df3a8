"""The `tok-train` program: its commands, and how errors leave it."""

import gc
import io
import re
import sys
from pathlib import Path

import typer

from tok_train.cli import adapting, editing, evaluation, training, verification
from tok_train.cli.options import spread_corpora
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import nearest, printable
from tok_train.runtime.versions import __version__

app = typer.Typer(
    help="Train BPE tokenizers from a recipe. `tok-train RECIPE` is short for `tok-train train`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS = {
    command.__name__.removesuffix("_"): command  # `import` is a Python keyword.
    for module in (training, verification, editing, adapting, evaluation)
    for command in module.COMMANDS
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def _refuse_unknown_command(word: str) -> None:
    """A bare word that is not a file was meant as a command, and not as a recipe."""
    if re.fullmatch(r"\w[\w-]{0,99}", word) and not Path(word).is_file():
        raise RecipeError(f"no such command or recipe: `{word}`. {nearest(word, COMMANDS)}")


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    if arguments == ["--version"]:
        print(f"tok-train {__version__}")
        return 0
    try:
        if arguments and arguments[0] not in (*COMMANDS, "-h", "--help"):
            _refuse_unknown_command(arguments[0])
            arguments = ["train", *arguments]
        app(spread_corpora(arguments), prog_name="tok-train")
    except SystemExit as stop:
        return int(stop.code or 0)
    except TokTrainError as error:
        print(printable(f"error: {error}", keep="\n"), file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(printable(redacted(f"error: {error}")), file=sys.stderr)
        return 1
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and vocabularies make many objects and hardly any garbage; looking for it is slow.
    gc.set_threshold(1_000_000, 50, 50)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
