"""What an export cannot hold, kept beside it so that it imports back.

It cannot go in tiktoken.json, whose keys are all passed to `tiktoken.Encoding`.
"""

from collections.abc import Mapping
from pathlib import Path

from tok_train.formats.parts import Original
from tok_train.formats.registry import FORMATS
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json, read_json
from tok_train.storage.manifest import file_hashes
from tok_train.tokenizer.finished import MOST_IDS, FinishedTokenizer

RECORD = "export_record.json"


def original_of(tokenizer: FinishedTokenizer, roles: Mapping[str, str]) -> Original:
    model = {k: v for k, v in tokenizer.model.items() if k not in ("vocab", "merges")}
    return Original(tokenizer.id_limit, dict(roles), tokenizer.document | {"model": model})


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
    if not (folder / RECORD).is_file():
        return None, {}
    match read_json(folder / RECORD):
        case {
            "files": dict(files),
            "vocab_size": int(size),
            "roles": dict(roles),
            "outline": {"model": dict(), "added_tokens": list()} as outline,
        } if size <= MOST_IDS:
            return Original(size, roles, dict(outline)), files
    raise TokTrainError(f"{folder / RECORD} is damaged. Export again, or move it away.")


def are_listed(folder: Path, name: str, hashes: Mapping[str, str]) -> bool:
    """Whether the files of the format `name` are the very ones that `hashes` describes."""
    paths = [folder / file for file in FORMATS[name].FILES]
    if not all(path.name in hashes and path.is_file() for path in paths):
        return False
    return file_hashes({path.name: path.read_bytes() for path in paths}).items() <= hashes.items()
