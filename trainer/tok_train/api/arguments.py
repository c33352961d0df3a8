"""The forms in which the public functions take a tokenizer, a path or a number."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tok_train.runtime.errors import RecipeError, TokTrainError, is_callers, library_errors
from tok_train.runtime.reporting import Reporter
from tok_train.storage.file_names import TOKENIZER
from tok_train.storage.folder import TokenizerFolder
from tok_train.training.results import Result

PathLike = str | os.PathLike[str]
TokenizerLike = PathLike | Tokenizer | Result | TokenizerFolder
# See corpus/sources/arguments.py.
CorpusLike = PathLike | Mapping[str, Any] | Iterable[Any]


def open_folder(
    tokenizer: TokenizerLike,
    reporter: Reporter | None = None,
    name: str | None = None,
    *,
    inexact: bool = False,
) -> TokenizerFolder:
    """Open a tokenizer. `reporter` gets the warnings from reading another format.

    `name` stands for the tokenizer in messages and results; by default, its path or recipe's name.
    `inexact` accepts the closest tokenizer to another format's file, for commands that only look.
    """
    folder = _as_folder(tokenizer, name, inexact)
    if reporter:
        for warning in folder.import_warnings:
            reporter.warn(warning)
    return folder


def _as_folder(tokenizer: TokenizerLike, name: str | None, inexact: bool) -> TokenizerFolder:
    if isinstance(tokenizer, TokenizerFolder):
        return tokenizer
    if isinstance(tokenizer, str | os.PathLike):
        folder = TokenizerFolder.find(os.fspath(tokenizer), inexact=inexact)
        folder.name = name or folder.name
        return folder
    if isinstance(tokenizer, Result):
        name = name or str(tokenizer.manifest.get("name"))
        if tokenizer._files:
            return TokenizerFolder.of_files(name, tokenizer._files)
        tokenizer = tokenizer.tokenizer
    if not isinstance(tokenizer, Tokenizer):
        raise RecipeError(
            "a tokenizer is a path, a model id, a tokenizers.Tokenizer or a Result, not "
            f"{type(tokenizer).__name__}. For one from transformers, give its folder."
        )
    with library_errors(lambda reason: RecipeError(f"this Tokenizer cannot be saved: {reason}.")):
        content = tokenizer.to_str(pretty=True).encode()
    return TokenizerFolder.of_files(name or "tokenizer", {TOKENIZER: content})


def as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise RecipeError(f"{name}={value!r}: give a path.")
    return Path(value)


def as_text(name: str, value: object) -> str:
    """For an argument that is a string, or a path that may also be a model id."""
    if not isinstance(value, str | os.PathLike):
        raise RecipeError(f"{name}={value!r}: give a string.")
    return os.fspath(value)


def whole_number(name: str, value: object, least: int) -> None:
    if value is not None and (type(value) is not int or value < least):
        raise RecipeError(f"{name}={value!r}: give a whole number, {least} or more.")


@contextmanager
def file_errors() -> Iterator[None]:
    """A decorator: a failing disk is a TokTrainError, like any other failed work."""
    try:
        yield
    except OSError as error:
        if is_callers(error):
            raise
        raise TokTrainError(str(error)) from error
