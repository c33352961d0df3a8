"""Reads a tokenizer from a folder, a file or the Hub, in any format that we know."""

import glob
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tok_train.formats.export_record import Original, read_export_record
from tok_train.formats.parts import Hints
from tok_train.formats.registry import FORMATS, format_of, read_format
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.storage.file_groups import loaded_files, main_files
from tok_train.storage.locating import locate
from tok_train.tokenizer.file_names import (
    ADDED_TOKENS,
    CLASS_FILES,
    EXPORT_RECORD,
    LICENCES,
    MANIFEST,
    MODEL_CARD,
    MODEL_CONFIGS,
    MORE_TEMPLATES,
    NEW_TOKENS,
    OTHER_TOKENIZERS,
    SPECIALS_MAP,
    TOKENIZER,
)
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.manifest import unchanged
from tok_train.tokenizer.transformers_classes import class_named

_BESIDE = (MORE_TEMPLATES, MANIFEST, MODEL_CARD, NEW_TOKENS, EXPORT_RECORD, *MODEL_CONFIGS)


def files_matching(folder: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    """The content of each file that matches a glob, by its path inside `folder`."""
    found = (file for pattern in patterns for file in sorted(folder.glob(pattern)))
    return {f.relative_to(folder).as_posix(): f.read_bytes() for f in found if f.is_file()}


def read_folder(path: Path, name: str | None = None) -> TokenizerFolder:
    """The files in `path` that belong to a tokenizer, which may be none."""
    files = files_matching(path, [*loaded_files(), *_BESIDE, *CLASS_FILES, *LICENCES])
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
    file, is_folder = locate(reference, relative_to)
    if not (name := format_of(file)):
        if split is not None or special_tokens is not None:
            raise RecipeError(
                f"{file} holds its split and special tokens. Remove --split and "
                "--special-tokens; `tok-train reserve` adds tokens."
            )
        if file.name != TOKENIZER:  # Then the files beside it may be another tokenizer's.
            return TokenizerFolder(reference, {TOKENIZER: file.read_bytes()}, file)
        return replace(read_folder(file.parent, reference), is_whole_folder=is_folder)
    hints, doubts = Hints(split, special_tokens), list[str]()
    # A config belongs to a file of another name only if no tokenizer of the usual names is there.
    is_alone = not any(file.with_name(other).is_file() for other in main_files())
    if is_folder or is_alone or file.name in (*loaded_files(), *OTHER_TOKENIZERS):
        beside = read_folder(file.parent)
        hints = replace(
            hints,
            config=beside.json(SPECIALS_MAP) | beside.config,
            added_tokens=beside.json(ADDED_TOKENS),
            tokenizer_class=class_named(beside.class_name),
        )
        if name in FORMATS and file.name in FORMATS[name].files:
            original, doubts = _original(beside, FORMATS[name].files)
            hints = replace(hints, original=original)
    parts, tokenizer = read_format(name, file, hints, inexact)
    folder = TokenizerFolder.of(
        reference,
        tokenizer,
        parts.config(tokenizer, hints),
        source=file,
        format=name,
        differences=parts.differences,
        import_warnings=[f"{file.name}: {warning}" for warning in (*parts.warnings, *doubts)],
    )
    return folder.stopping_at(parts.stop_ids)


def _original(
    folder: TokenizerFolder, exported: Sequence[str]
) -> tuple[Original | None, list[str]]:
    """The tokenizer that the files `exported` were made from, if known; and any warnings."""
    original, recorded = read_export_record(folder)
    if unchanged(folder.files, recorded).issuperset(exported):
        return original, []
    if folder.has(TOKENIZER) and folder.unchanged.issuperset([TOKENIZER, *exported]):
        return Original.of(folder), []
    if exported[0] in recorded:
        return None, [f"it has changed since its export, so {EXPORT_RECORD} is ignored."]
    return None, []
