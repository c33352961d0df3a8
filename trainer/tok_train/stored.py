"""Opens a tokenizer that exists already: a folder, a tokenizer.json or a Hub model id."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tok_train.errors import RecipeError, TokTrainError
from tok_train.recipe.presets import Json

_MODEL_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_HUB_FILES = (
    "tokenizer_config.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "vocab.json",
    "merges.txt",
)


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
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        raise TokTrainError(
            f"{path}: `tokenizers` cannot load it: {error}. Restore it from its source."
        ) from None
    kind = type(tokenizer.model).__name__
    if bpe_only and kind != "BPE":
        raise TokTrainError(f"{reference} is a {kind} tokenizer; this works on BPE only.")
    return StoredTokenizer(reference, path, document, tokenizer)


def merge_pairs(document: Json) -> list[tuple[str, str]]:
    """The merges of a tokenizer.json, which older files spell as "left right"."""
    merges = document["model"].get("merges", [])
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges)
    return [(left, right) for left, right in pairs]


def read_json(path: Path) -> Json:
    try:
        content: Any = json.loads(path.read_bytes())
    except OSError as error:
        raise TokTrainError(f"{path}: cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise TokTrainError(f"{path}: damaged JSON: {error}. Restore it from its source.") from None
    if not isinstance(content, dict):
        raise TokTrainError(f"{path}: holds no JSON object. Restore it from its source.")
    return content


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
    return _download(reference)


def _download(model_id: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        path = Path(hf_hub_download(model_id, "tokenizer.json"))
        for name in _HUB_FILES:
            try:
                hf_hub_download(model_id, name)
            except EntryNotFoundError:
                continue
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TokTrainError(
            f"{model_id} is no file or folder here, and fetching its tokenizer.json from "
            f"Hugging Face failed: {reason}\nCheck the name, or download it and give the folder."
        ) from None
    return path
