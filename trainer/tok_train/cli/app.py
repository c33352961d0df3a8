"""The `tok-train` program: its commands, and how errors leave it."""

import gc
import io
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tok_train.cli import editing, evaluation, training
from tok_train.cli.options import spread_corpora
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import nearest, printable
from tok_train.runtime.versions import __version__

# The commands by job, as `--help` lists them.
GROUPS: dict[str, list[Callable[..., None]]] = {
    "Train": [training.train, training.init, training.check, training.count, training.schema],
    "Measure and choose": [
        evaluation.show,
        evaluation.eval,
        evaluation.sweep,
        evaluation.audit,
    ],
    "Check before shipping": [evaluation.verify, evaluation.diff, training.rebuild],
    "Edit and convert": [editing.reserve, editing.rename, editing.export, editing.import_],
    "Adapt an existing model": [editing.prune, editing.embed],
}


def _name_of(command: Callable[..., None]) -> str:
    return command.__name__.removesuffix("_")  # `import` is a Python keyword.


COMMANDS = {_name_of(command): command for group in GROUPS.values() for command in group}


class _GroupedHelp(TyperGroup):
    """Lists the commands under headings. Typer's own panels need rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, commands in GROUPS.items():
            rows = [
                (name.ljust(width), self.commands[name].help) for name in map(_name_of, commands)
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tok-train {__version__}")
        raise typer.Exit


def _program_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def program(names: Iterable[str] = COMMANDS) -> typer.Typer:
    """The program with these commands. Typer takes 25 ms to build all of them."""
    app = typer.Typer(
        cls=_GroupedHelp,
        callback=_program_options,
        help="Train BPE tokenizers from a YAML recipe.\n\n"
        "`tok-train RECIPE` is short for `tok-train train RECIPE`.",
        epilog="`tok-train COMMAND --help` lists a command's options.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        app.command(name)(COMMANDS[name])
    return app


def _refuse_unknown_command(word: str) -> None:
    """A bare word that is not a file was meant as a command, and not as a recipe."""
    if re.fullmatch(r"\w[\w-]{0,99}", word) and not Path(word).is_file():
        raise RecipeError(f"no such command or recipe: `{word}`. {nearest(word, COMMANDS)}")


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        if arguments and arguments[0] not in (*COMMANDS, "-h", "--help", "--version"):
            _refuse_unknown_command(arguments[0])
            arguments = ["train", *arguments]
        app = program(COMMANDS.keys() & arguments[:1] or COMMANDS)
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
