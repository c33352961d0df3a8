"""export_record.json: what an exported format cannot hold, kept so that `import` restores it.

It is a file of its own because every key of tiktoken.json is passed to `tiktoken.Encoding`.
"""

from collections.abc import Mapping
from pathlib import Path

from tok_train.formats.parts import Original
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json, read_json
from tok_train.storage.file_names import EXPORT_RECORD
from tok_train.storage.manifest import file_hashes
from tok_train.tokenizer.finished import MOST_IDS


def record_with(folder: Path, original: Original, files: Mapping[str, bytes]) -> Json:
    """The record of `folder` once `files` are exported to it. Earlier exports stay listed."""
    try:
        earlier, listed = read_record(folder)
    except TokTrainError:
        earlier, listed = None, {}
    hashes = (listed if earlier == original else {}) | file_hashes(files)
    return {"files": dict(sorted(hashes.items())), **original._asdict()}


def read_record(folder: Path) -> tuple[Original | None, Json]:
    """The exported tokenizer, and the hashes of the files that were made from it."""
    if not (folder / EXPORT_RECORD).is_file():
        return None, {}
    match read_json(folder / EXPORT_RECORD):
        case {
            "files": dict(files),
            "vocab_size": int(size),
            "roles": dict(roles),
            "outline": {"model": dict(), "added_tokens": list()} as outline,
        } if size <= MOST_IDS:
            return Original(size, roles, dict(outline)), files
    raise TokTrainError(f"{folder / EXPORT_RECORD} is damaged. Export again, or move it away.")
