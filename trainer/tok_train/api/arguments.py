"""Opens a tokenizer in any of the forms that the public functions take."""

import os
from dataclasses import replace
from typing import Any

from tokenizers import Tokenizer

from tok_train.runtime.errors import RecipeError, library_errors
from tok_train.runtime.reporting import Reporter
from tok_train.storage.reading import open_tokenizer
from tok_train.tokenizer.file_names import TOKENIZER
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.training.results import Result


def open_folder(
    tokenizer: object, reporter: Reporter, name: str | None = None, **hints: Any
) -> TokenizerFolder:
    """Open a tokenizer, with the `hints` of `open_tokenizer` if it is in another format.

    `name` stands for the tokenizer in messages and results; by default, its path or recipe's name.
    """
    if isinstance(tokenizer, str | os.PathLike):
        folder = open_tokenizer(os.fspath(tokenizer), **hints)
    elif isinstance(tokenizer, Result):
        folder = tokenizer.folder
    elif isinstance(tokenizer, Tokenizer):
        with library_errors(lambda why: RecipeError(f"this Tokenizer cannot be saved: {why}.")):
            folder = TokenizerFolder("tokenizer", {TOKENIZER: tokenizer.to_str(True).encode()})
    else:
        raise RecipeError(
            "a tokenizer is a path, a model id, a tokenizers.Tokenizer or a Result, not "
            f"{type(tokenizer).__name__}. For one from transformers, give its folder."
        )
    for warning in folder.import_warnings:
        reporter.warn(warning)
    return replace(folder, name=name) if name else folder
