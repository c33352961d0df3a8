"""Opens a tokenizer in any of the forms that the public functions take."""

import os
from dataclasses import replace
from typing import Any

from tok_train.runtime.reporting import Reporter
from tok_train.storage.in_memory import as_folder
from tok_train.storage.reading import open_tokenizer
from tok_train.tokenizer.folder import TokenizerFolder


def open_folder(
    tokenizer: object, reporter: Reporter, name: str | None = None, **hints: Any
) -> TokenizerFolder:
    """Open a tokenizer, with the `hints` of `open_tokenizer` if it is in another format.

    `name` stands for the tokenizer in messages and results; by default, its path or recipe's name.
    """
    if isinstance(tokenizer, str | os.PathLike):
        folder = open_tokenizer(os.fspath(tokenizer), **hints)
    else:
        folder = as_folder(tokenizer)
    for warning in folder.import_warnings:
        reporter.warn(warning)
    return replace(folder, name=name) if name else folder
