"""Finds the tokenizer.json of a folder, a file or a Hub model id."""

import re
from pathlib import Path

from tok_train.runtime.errors import RecipeError
from tok_train.storage.hub import download_tokenizer

_MODEL_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def locate(reference: str, folder: Path = Path()) -> Path:
    path = folder / Path(reference).expanduser()
    if path.is_dir():
        if not (path / "tokenizer.json").is_file():
            raise RecipeError(f"{path} has no tokenizer.json. Name a tokenizer's folder.")
        return path / "tokenizer.json"
    if path.exists():
        return path
    looks_local = reference.endswith(".json") or ("/" in reference and path.parent.is_dir())
    if looks_local or not _MODEL_ID.fullmatch(reference):
        raise RecipeError(f"{path}: no such file or folder.")
    return download_tokenizer(reference)
