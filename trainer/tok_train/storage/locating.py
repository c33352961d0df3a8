"""Finds the file that holds a tokenizer, given a folder, a file or a Hub model id."""

import re
from pathlib import Path

from tok_train.formats.registry import READERS, format_of
from tok_train.formats.tiktoken_format import SETTINGS
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.storage.export_record import RECORD
from tok_train.storage.hub import download_tokenizer

TOKENIZER = "tokenizer.json"
# The usual name of each format's main file, in order of preference.
MAIN_FILES = (TOKENIZER, *(reader.FILES[0] for reader in READERS.values()))
# These are not BPE as a rule. They are opened so that the error can say what they are.
OTHER_FILES = ("spiece.model", "sentencepiece.bpe.model", "vocab.txt")

_MODEL_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_NAME = re.compile(r".*\.(json|model|tiktoken|gguf|txt)")


def locate(reference: str, folder: Path = Path()) -> Path:
    """A file that has one of our formats, or that is meant as a tokenizer.json."""
    path = folder / Path(reference).expanduser()
    if path.is_dir():
        path = _file_in(path)
    elif not path.exists():
        looks_local = _FILE_NAME.fullmatch(reference) or ("/" in reference and path.parent.is_dir())
        if looks_local or not _MODEL_ID.fullmatch(reference):
            raise RecipeError(f"{path}: no such file or folder.")
        path = download_tokenizer(reference, (*MAIN_FILES, *OTHER_FILES), [SETTINGS, RECORD])
    if not format_of(path):
        _require_json(path)
    return path


def _file_in(folder: Path) -> Path:
    for name in (*MAIN_FILES, *OTHER_FILES):
        if (folder / name).is_file():
            return folder / name
    formats = {path: format_of(path) for path in sorted(folder.iterdir()) if path.is_file()}
    # Any JSON object of numbers looks like a vocab.json, so that format is found by its merges.
    found = [
        path
        for path, name in formats.items()
        if name and (name, path.suffix) != ("vocab-merges", ".json")
    ]
    if not found:
        raise RecipeError(
            f"{folder} has no {TOKENIZER}, nor a tokenizer in another format. "
            "Name a tokenizer's folder."
        )
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise RecipeError(f"{folder} holds several tokenizers: {names}. Name one of these files.")
    return found[0]


def _require_json(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(b"version https://git-lfs"):
        raise TokTrainError(
            f"{path} is only a Git LFS pointer. Fetch the file with `git lfs pull`."
        )
    if re.search(rb"^\[UNK\]\r?$", head, re.MULTILINE):
        raise TokTrainError(f"{path} is a WordPiece tokenizer; this works on BPE only.")
    if path.suffix != ".json" and not head.lstrip().startswith(b"{"):
        raise TokTrainError(
            f"{path} is not a tokenizer in a known format. Give a {TOKENIZER}, or a file of one of "
            f"these: {', '.join(READERS)}."
        )
