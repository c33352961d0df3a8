"""Sorts the files of a folder that is about to be replaced: ours, the user's, and stale ones."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path

from tok_train.runtime.errors import TokTrainError
from tok_train.storage.folder import LOADED_FILES, MODEL_CARD, TokenizerFolder, template_names
from tok_train.storage.manifest import MANIFEST, read_manifest


def unchanged_outputs(folder: Path) -> set[str]:
    """The files that an earlier run wrote and that nobody has edited since."""
    try:
        manifest = read_manifest(folder / MANIFEST)
    except TokTrainError:
        manifest = None
    if manifest is None:
        return set()
    hashes = manifest.files
    listed = (path for path in folder.iterdir() if path.name in hashes and path.is_file())
    same = (path for path in listed if sha256(path.read_bytes()).hexdigest() == hashes[path.name])
    return {MANIFEST, *(path.name for path in same)}


def has_our_card(folder: TokenizerFolder) -> bool:
    """Whether its README.md is a model card that nobody has edited, so it may be written again."""
    return folder.has(MODEL_CARD) and MODEL_CARD in unchanged_outputs(folder.path)


def files_in_the_way(
    folder: Path, written: Collection[str], harmless: Mapping[str, bytes]
) -> list[str]:
    """The user's files that can neither stay in force nor be dropped when `written` arrives.

    A tokenizer file that is not written again would describe the old tokenizer, and loaders
    prefer some of them to ours. A README.md or another program's manifest.json would be lost.
    A file whose content is the one given in `harmless` is not in the way.
    """
    stale = [name for name in (*LOADED_FILES, *template_names(folder)) if name not in written]
    overwritten = [name for name in (MODEL_CARD, MANIFEST) if name in written]
    present = [name for name in (*stale, *overwritten) if (folder / name).is_file()]
    ours = unchanged_outputs(folder) if present else set()
    return [
        name
        for name in present
        if name not in ours
        and (name not in harmless or harmless[name] != (folder / name).read_bytes())
    ]
