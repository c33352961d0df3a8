"""manifest.json, which describes a folder. It does not depend on the clock, threads or place."""

from collections.abc import Mapping
from hashlib import sha256

from pydantic import BaseModel, ConfigDict, ValidationError

from tok_train.runtime.errors import TokTrainError, damaged, dotted
from tok_train.runtime.json_files import Json, json_bytes, parse_json
from tok_train.tokenizer.file_names import MANIFEST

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
    # None in the manifests of releases before 0.3.
    allow: list[str] | None = None
    inherited: list[str] = []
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

    def excuses(self, key: str, allowance: str | None) -> bool:
        """Whether it accepts a fault. Earlier releases count as having allowed what they wrote."""
        is_allowed = bool(allowance) if self.allow is None else allowance in self.allow
        return is_allowed or key in self.inherited

    def listing(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """`files`, and after them a manifest.json that lists them too."""
        hashes = dict(sorted((self.files | file_hashes(files)).items()))
        return {**files, MANIFEST: json_bytes(self.model_copy(update={"files": hashes}).to_dict())}


def parse_manifest(data: bytes, path: object) -> Manifest | None:
    """None if another program wrote the file. `path` names it in errors."""
    content = parse_json(data, path)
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
        raise damaged(path, f"{dotted(fault['loc'])}: {fault['msg']}") from None


def file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    """The `files` entry of a manifest."""
    return {name: sha256(files[name]).hexdigest() for name in sorted(files)}


def unchanged(files: Mapping[str, bytes], hashes: Mapping[str, str]) -> set[str]:
    """The names of the `files` that still have the SHA-256 that `hashes` gives."""
    found = file_hashes({name: files[name] for name in hashes if name in files})
    return {name for name in found if found[name] == hashes[name]}
