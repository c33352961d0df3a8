"""Reads a tokenizer from a folder, a file or the Hub, in any format that we know."""

import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tok_train.corpus.detection.file_formats import LFS_POINTER
from tok_train.formats import BOTH_WAYS, READ_ONLY
from tok_train.formats.parts import Hints
from tok_train.formats.registry import FORMATS, format_of, read_format
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.storage.file_groups import loaded_files, main_files
from tok_train.tokenizer.file_names import ACCOMPANYING, DESCRIBING, OTHER_TOKENIZERS, TOKENIZER
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.transport import local_path
from tok_train.transport.names import HUB_ID


def files_matching(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    """The content of each file that matches a glob, by its path inside `folder`."""
    found = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
    return {f.relative_to(folder).as_posix(): f.read_bytes() for f in found if f.is_file()}


def read_folder(path: Path, name: str | None = None) -> TokenizerFolder:
    """The files in `path` that belong to a tokenizer, which may be none."""
    files = files_matching(path, [*loaded_files(), *DESCRIBING, *ACCOMPANYING])
    folder = TokenizerFolder(name or str(path), files, path / TOKENIZER)
    with suppress(TokTrainError):  # A damaged manifest raises again for whoever needs it.
        listed = folder.manifest.files.keys() - files.keys() if folder.manifest else ()
        # A name that leads out of the folder is ignored.
        files |= files_matching(path, (glob.escape(n) for n in listed if n and Path(n).name == n))
    return folder


def open_tokenizer(
    reference: str,
    relative_to: Path = Path(),
    *,
    split: str | None = None,
    special_tokens: Mapping[str, int] | Sequence[str] | None = None,
    inexact: bool = False,
) -> TokenizerFolder:
    """Open a tokenizer in any format that we read.

    Args:
        reference: A folder, a file or a Hugging Face model id.
        relative_to: The folder that a relative path starts from.
        split: A preset or a regex, for a format that holds none.
        special_tokens: For a format that holds none: with their ids, or to follow the last id.
        inexact: Accept the closest tokenizer, with a warning, if there is no exact one.
    """
    path = local_path(reference, relative_to)
    file = _main_file(path, reference)
    if not (name := format_of(file)):
        _require_json(file)
        if split is not None or special_tokens is not None:
            raise RecipeError(
                f"{file} holds its split and special tokens. Remove --split and "
                "--special-tokens; `tok-train reserve` adds tokens."
            )
        if file.name != TOKENIZER:  # Then the files beside it may be another tokenizer's.
            return TokenizerFolder(reference, {TOKENIZER: file.read_bytes()}, file)
        return replace(read_folder(file.parent, reference), is_whole_folder=path.is_dir())
    # A config belongs to a file of another name only if no tokenizer of the usual names is there.
    is_alone = not any(file.with_name(other).is_file() for other in main_files())
    has_config = path.is_dir() or is_alone or file.name in (*loaded_files(), *OTHER_TOKENIZERS)
    beside = read_folder(file.parent) if has_config else TokenizerFolder(reference, {})
    exported = FORMATS[name].files if name in FORMATS else ()
    hints = Hints(split, special_tokens, beside, exported if file.name in exported else ())
    return read_format(name, file, reference, hints, inexact)


def _main_file(path: Path, reference: str) -> Path:
    """The tokenizer's main file. `path` is where `reference` would be on this machine."""
    usual_names = [*main_files(), *OTHER_TOKENIZERS]
    if path.is_dir():
        usual = (path / name for name in usual_names)
        return next(filter(Path.is_file, usual), None) or _only_tokenizer_in(path)
    if path.exists():
        return path
    is_file_name = path.suffix in {Path(name).suffix for name in loaded_files()}
    looks_local = is_file_name or ("/" in reference and path.parent.is_dir())
    if looks_local or not HUB_ID.fullmatch(reference):
        raise RecipeError(f"{path}: no such file or folder.")
    return download_tokenizer(reference, usual_names)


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

    patterns = [*wanted, *loaded_files(), *DESCRIBING, *extra_files]
    folder = HubDownload(model_id, patterns).folder(wanted)
    for name in wanted:
        if folder and (folder / name).is_file():
            return folder / name
    raise TokTrainError(
        f"{model_id} is not a file or folder here, and Hugging Face has no "
        f"{' or '.join(wanted)} under that name. Check the name, or download it and give the "
        "folder."
    )


def _only_tokenizer_in(folder: Path) -> Path:
    """The file of the one tokenizer in `folder`, whatever it is called."""
    formats = {path: format_of(path) for path in sorted(folder.iterdir()) if path.is_file()}
    # Any JSON object of numbers looks like a vocab.json, so only the file of merges counts.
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
    if head.startswith(LFS_POINTER):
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
