"""Opens a tokenizer that exists already: a folder, a tokenizer.json or a Hub model id."""

import re
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

from tok_train.runtime.errors import RecipeError, TokTrainError, library_errors
from tok_train.runtime.json_files import Json, read_json
from tok_train.storage.hub import download_tokenizer

_MODEL_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@dataclass(frozen=True)
class StoredTokenizer:
    # As the user named it.
    reference: str
    # Its tokenizer.json; the other files lie beside it.
    path: Path
    document: Json
    tokenizer: Tokenizer

    def sibling(self, name: str) -> Json | None:
        """Another JSON file of the folder, if it is there."""
        path = self.path.with_name(name)
        return read_json(path) if path.is_file() else None


def open_tokenizer(reference: str, folder: Path = Path(), bpe_only: bool = True) -> StoredTokenizer:
    """Load `reference`, which is relative to `folder` if it is a path."""
    path = locate(reference, folder)
    document = read_json(path)
    with library_errors(
        lambda reason: TokTrainError(
            f"{path}: `tokenizers` cannot load it: {reason}. Restore it from its source."
        )
    ):
        tokenizer = Tokenizer.from_file(str(path))
    kind = type(tokenizer.model).__name__
    if bpe_only and kind != "BPE":
        raise TokTrainError(f"{reference} is a {kind} tokenizer; this works on BPE only.")
    return StoredTokenizer(reference, path, document, tokenizer)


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
