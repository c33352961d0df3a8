"""manifest.json. Nothing in it depends on the clock, the threads or the output folder."""

from collections.abc import Collection, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from tok_train.runtime.errors import TokTrainError, dotted
from tok_train.runtime.json_files import Json, parse_json
from tok_train.runtime.versions import library_versions
from tok_train.tokenizer.finished import FinishedTokenizer

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


class Manifest(BaseModel):
    """docs/output.md describes the keys. Those that are not listed here are kept as they are."""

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
        """A copy that lists `files` too."""
        hashes = dict(sorted((self.files | file_hashes(files)).items()))
        return self.model_copy(update={"files": hashes})


def describe_tokenizer(
    tokenizer: FinishedTokenizer,
    name: str,
    reserved: Collection[str],
    files: Mapping[str, bytes],
    **more_keys: Any,
) -> Manifest:
    """The manifest of a tokenizer that was not trained here. `reserved` are its unnamed slots."""
    return Manifest(
        name=name,
        vocab_size=len(tokenizer.ids),
        special_token_ids=tokenizer.specials,
        normalization="+".join(step["type"] for step in tokenizer.normalizers) or "none",
        algorithm="Byte-level BPE" if tokenizer.byte_level else "Character-level BPE",
        format_version=FORMAT_VERSION,
        fillers=len(tokenizer.fillers),
        reserved_free={
            token: id_
            for token, id_ in tokenizer.ids.items()
            if token in reserved and token in tokenizer.added
        },
        versions=library_versions(),
        files=file_hashes(files),
        **more_keys,
    )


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
