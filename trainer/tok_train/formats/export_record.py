"""export_record.json: what an export's format cannot hold, so that `import` can restore it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.tokenizer.config import roles_of
from tok_train.tokenizer.file_names import EXPORT_RECORD, TOKENIZER
from tok_train.tokenizer.finished import MOST_IDS, FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.manifest import file_hashes, unchanged


class Original(NamedTuple):
    """The tokenizer that one of our exports was made from."""

    vocab_size: int
    roles: dict[str, str]
    # Its tokenizer.json, without the vocabulary and the merges.
    outline: Json

    @property
    def tokenizer(self) -> FinishedTokenizer:
        """Its steps, options and added tokens, with an empty vocabulary."""
        return FinishedTokenizer.of_outline(self.outline)

    @classmethod
    def of(cls, folder: TokenizerFolder) -> "Original":
        tokenizer = folder.tokenizer
        return cls(tokenizer.id_limit, roles_of(folder.format_config), tokenizer.outline)


def export_record(
    target: TokenizerFolder, original: Original, files: Mapping[str, bytes], inexact: bool
) -> bytes:
    """The record of `target` once `files` are exported to it. Earlier exports stay listed."""
    hashes = file_hashes(files)
    with suppress(TokTrainError):
        earlier, listed = _read_record(target)
        if earlier == original:
            hashes, inexact = listed | hashes, inexact or "inexact" in target.json(EXPORT_RECORD)
    record = {"files": dict(sorted(hashes.items())), **original._asdict()}
    return json_bytes(record | ({"inexact": True} if inexact else {}))


def original_of(
    folder: TokenizerFolder, exported: Sequence[str]
) -> tuple[Original | None, list[str]]:
    """The tokenizer that the files `exported` were made from, if known; and any warnings."""
    original, recorded = _read_record(folder)
    if unchanged(folder.files, recorded).issuperset(exported):
        warning = (
            "its folder was exported with --inexact, so the format's own loader may give other ids "
            "than this tokenizer, or stop at another token."
        )
        return original, [warning] if "inexact" in folder.json(EXPORT_RECORD) else []
    if folder.has(TOKENIZER) and folder.unchanged.issuperset([TOKENIZER, *exported]):
        return Original.of(folder), []
    if exported[0] in recorded:
        return None, [f"it has changed since its export, so {EXPORT_RECORD} is ignored."]
    return None, []


def _read_record(folder: TokenizerFolder) -> tuple[Original | None, Json]:
    """The exported tokenizer, and the hashes of the files that were made from it."""
    if not folder.has(EXPORT_RECORD):
        return None, {}
    match folder.json(EXPORT_RECORD):
        case {
            "files": dict(files),
            "vocab_size": int(size),
            "roles": dict(roles),
            "outline": {"model": dict(), "added_tokens": list()} as outline,
        } if size <= MOST_IDS:
            return Original(size, roles, dict(outline)), files
    raise TokTrainError(f"{folder.place(EXPORT_RECORD)} is damaged. Export again, or move it away.")
