"""The two records of what tok-train wrote. Neither depends on the clock, threads or folder.

manifest.json describes a tokenizer's folder. export_record.json goes with an export to any other
folder, and keeps what the format cannot hold, so that `import` can restore it.
"""

from collections.abc import Collection, Mapping
from hashlib import file_digest, sha256
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from tok_train.formats.parts import Original
from tok_train.runtime.errors import TokTrainError, dotted
from tok_train.runtime.json_files import Json, parse_json, read_json
from tok_train.storage.file_names import EXPORT_RECORD, MANIFEST
from tok_train.tokenizer.finished import MOST_IDS, FinishedTokenizer

FORMAT_VERSION = 1


class Manifest(BaseModel):
    """docs/reference/files.md describes the keys. Any other key is kept as it is."""

    model_config = ConfigDict(extra="allow", strict=True, frozen=True, defer_build=True)

    name: str | None = None
    vocab_size: int | None = None
    special_token_ids: dict[str, int]
    normalization: str | None = None
    algorithm: str | None = None
    format_version: int = FORMAT_VERSION
    fillers: int = 0
    reserved_free: dict[str, int] = {}
    recipe: Json = {}
    path_folders: dict[str, str | None] = {}
    inputs: list[Json] = []
    sources: list[Json] = []
    superword_sources: list[Json] = []
    bytes_per_token: float | None = None
    base: Json = {}
    imported: Json = {}
    versions: dict[str, str] = {}
    files: dict[str, str] = {}
    edits: list[Json] = []

    def to_dict(self) -> Json:
        """As in the file: only the keys that were set."""
        return self.model_dump(mode="json", exclude_unset=True)

    def listing(self, files: Mapping[str, bytes]) -> "Manifest":
        """A copy that also lists `files`, with their hashes."""
        hashes = dict(sorted((self.files | file_hashes(files)).items()))
        return self.model_copy(update={"files": hashes})


def build_manifest(
    tokenizer: FinishedTokenizer,
    free_slots: Collection[str],
    files: Mapping[str, bytes],
    keys: Json,
) -> Manifest:
    """The manifest of a folder with these `files`. `keys` say where the tokenizer came from."""
    facts = {
        "vocab_size": len(tokenizer.ids),
        "special_token_ids": tokenizer.specials,
        "normalization": "+".join(step["type"] for step in tokenizer.normalizers) or "none",
        "algorithm": "Byte-level BPE" if tokenizer.byte_level else "Character-level BPE",
        "format_version": FORMAT_VERSION,
        "fillers": len(tokenizer.fillers),
        "reserved_free": {t: id_ for t, id_ in tokenizer.added_ids.items() if t in free_slots},
        "files": file_hashes({name: files[name] for name in files if "/" not in name}),
    }
    return Manifest.model_validate(keys | facts)


def read_manifest(path: Path) -> Manifest | None:
    """None if there is no such file, or if another program wrote it."""
    content = parse_json(path) if path.is_file() else None
    if not isinstance(content, dict) or "special_token_ids" not in content:
        return None
    if (version := content.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise TokTrainError(
            f"{path}: has format_version {version}, and this tok-train reads {FORMAT_VERSION}. "
            "Upgrade tok-train."
        )
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        raise TokTrainError(
            f"{path}: {dotted(fault['loc'])}: {fault['msg']}. Restore it from its source."
        ) from None


def file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """The `files` entry of a manifest."""
    return {name: sha256(files[name]).hexdigest() for name in sorted(files)}


def has_hash(folder: Path, name: str, hashes: Mapping[str, str]) -> bool:
    """Whether `folder` holds the file `name`, with the SHA-256 that `hashes` gives for it."""
    if name not in hashes or Path(name).name != name or not (folder / name).is_file():
        return False
    with (folder / name).open("rb") as file:
        return file_digest(file, "sha256").hexdigest() == hashes[name]


def unchanged_outputs(folder: Path) -> set[str]:
    """The files that tok-train wrote to `folder`, and that nobody has edited since."""
    try:
        manifest = read_manifest(folder / MANIFEST)
    except TokTrainError:
        manifest = None
    if manifest is None:
        return set()
    return {MANIFEST, *(name for name in manifest.files if has_hash(folder, name, manifest.files))}


def export_record_with(folder: Path, original: Original, files: Mapping[str, bytes]) -> Json:
    """The record of `folder` once `files` are exported to it. Earlier exports stay listed."""
    try:
        earlier, listed = read_export_record(folder)
    except TokTrainError:
        earlier, listed = None, {}
    hashes = (listed if earlier == original else {}) | file_hashes(files)
    return {"files": dict(sorted(hashes.items())), **original._asdict()}


def read_export_record(folder: Path) -> tuple[Original | None, Json]:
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
