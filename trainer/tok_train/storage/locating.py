"""Finds the file that holds a tokenizer, given a folder, a file or a Hub model id."""

import re
from collections.abc import Sequence
from pathlib import Path

from tok_train.formats import BOTH_WAYS, READ_ONLY
from tok_train.formats.registry import format_of, tokenizer_files_in
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.storage.file_groups import loaded_files, main_files
from tok_train.tokenizer.file_names import (
    EXPORT_RECORD,
    MANIFEST,
    MODEL_CONFIGS,
    MORE_TEMPLATES,
    OTHER_TOKENIZERS,
    TOKENIZER,
)

_MODEL_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def locate(reference: str, folder: Path) -> tuple[Path, bool]:
    """The tokenizer's main file, and whether `reference`, which starts in `folder`, is a folder."""
    path = folder / Path(reference).expanduser()
    usual_names = [*main_files(), *OTHER_TOKENIZERS]
    if is_folder := path.is_dir():
        usual = (path / name for name in usual_names)
        path = next(filter(Path.is_file, usual), None) or _only_tokenizer_in(path)
    elif not path.exists():
        is_file_name = path.suffix in {Path(name).suffix for name in loaded_files()}
        looks_local = is_file_name or ("/" in reference and path.parent.is_dir())
        if looks_local or not _MODEL_ID.fullmatch(reference):
            raise RecipeError(f"{path}: no such file or folder.")
        path = download_tokenizer(reference, usual_names)
    if not format_of(path):
        _require_json(path)
    return path, is_folder


def download_tokenizer(
    model_id: str, wanted: Sequence[str] = (TOKENIZER,), extra_files: Sequence[str] = ()
) -> Path:
    """Fetch a model's tokenizer files from the Hub, and those that its manifest.json lists.

    Args:
        model_id: The model's name on the Hub.
        wanted: The model must have one of these files. The path of the first that it has is
            returned, and the other files are beside it.
        extra_files: Further names or patterns to fetch, such as `*.safetensors`.

    Raises OutageError if the Hub fails and the cache holds no complete download.
    """
    from tok_train.storage.hub import HubDownload  # huggingface_hub is slow to import.

    usual = [*loaded_files(), MORE_TEMPLATES, *MODEL_CONFIGS, MANIFEST, EXPORT_RECORD]
    folder = HubDownload(model_id, [*wanted, *usual, *extra_files]).folder(wanted)
    for name in wanted:
        if folder and (folder / name).is_file():
            return folder / name
    raise TokTrainError(
        f"{model_id} is not a file or folder here, and Hugging Face has no "
        f"{' or '.join(wanted)} under that name. Check the name, or download it and give the "
        "folder."
    )


def _only_tokenizer_in(folder: Path) -> Path:
    found = tokenizer_files_in(folder)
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
            f"these: {', '.join((*READ_ONLY, *BOTH_WAYS))}."
        )
