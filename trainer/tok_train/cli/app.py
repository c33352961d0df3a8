"""The `tok-train` program: it calls a command's function, and prints the result or the error."""

import gc
import io
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tok_train.cli.commands import COMMANDS, GROUPS
from tok_train.cli.options import spread_corpora
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.invocation import command_line
from tok_train.runtime.redaction import redacted
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import nearest, printable
from tok_train.runtime.versions import __version__, require_supported_tokenizers


def _callback(name: str) -> Callable[..., None]:
    """The function that typer calls for a command, with a parameter for each of its flags."""
    function, flags = COMMANDS[name].function or f"tok_train:{name}", COMMANDS[name].flags

    def call(as_json: bool | None, strict: bool | None = None, **typed: Any) -> None:
        _limit_library_threads(typed.get("threads"))
        require_supported_tokenizers()
        given = {
            key: flags[key].convert(one) for key, one in typed.items() if one not in (None, [])
        }
        try:
            result = (resolve_name(function) if isinstance(function, str) else function)(**given)
        except TokTrainError as error:
            if error.result:
                _print(error.result, as_json, typed["quiet"])
            raise
        _print(result, as_json, typed["quiet"])
        if not getattr(result, "ok", True) or (strict and result.warnings):
            raise typer.Exit(1)

    call.__annotations__ = {key: flag.kind for key, flag in flags.items()}
    call.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter(key, Parameter.KEYWORD_ONLY, default=flag.info) for key, flag in flags.items()]
    )
    return call


def _print(result: CommandResult, as_json: bool | None, quiet: bool | None) -> None:
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    elif text := result.quiet_summary() if quiet else str(result):
        print(text)


def _limit_library_threads(threads: int | None) -> None:
    """Call this before the libraries are imported, which is when they read these variables."""
    if threads:
        os.environ["RAYON_NUM_THREADS"] = str(threads)  # Those of `tokenizers`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start idle threads.


class _GroupedHelp(TyperGroup):
    """Lists the commands under headings. Typer's own panels need rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, commands in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), one.help) for name, one in commands.items()]
                )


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
        app.command(name, help=COMMANDS[name].help)(_callback(name))
    return app


def _refuse_unknown_command(word: str) -> None:
    """A bare word that is not a file was meant as a command, and not as a recipe."""
    if re.fullmatch(r"\w[\w-]{0,99}", word) and not Path(word).is_file():
        raise RecipeError(f"no such command or recipe: `{word}`. {nearest(word, COMMANDS)}")


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    outer = command_line.set(shlex.join(["tok-train", *arguments]))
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
    finally:
        command_line.reset(outer)
    return 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and vocabularies make many objects and hardly any garbage; looking for it is slow.
    gc.set_threshold(2_000_000, 50, 50)
    # pydantic would search every installed package for plugins, which the program does not use.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
