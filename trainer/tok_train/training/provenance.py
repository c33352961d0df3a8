"""The manifest's account of a recipe's paths and input files, and the recipe read back from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import file_digest, sha256
from pathlib import Path

from tok_train.methods.method import Input, Job, Method
from tok_train.recipe.origin import GIVEN, Origin
from tok_train.recipe.schema import written_paths
from tok_train.runtime.errors import Key, dotted
from tok_train.runtime.json_files import Json
from tok_train.runtime.redaction import redacted
from tok_train.tokenizer.file_names import MANIFEST
from tok_train.transport import local_path

_TEMPLATE_KEY = ("output", "chat_template")


@dataclass
class RecordedOrigin(Origin):
    """For the recipe in a manifest, whose paths and Hub commits are those of its training."""

    # The manifest, for messages; and the folder that the recipe's file was in.
    manifest: Path = Path(MANIFEST)
    home: Path = Path()
    # The manifest's `path_folders`.
    folders: dict[str, str | None] = field(default_factory=dict)
    # The manifest's `sources`.
    sources: list[Json] = field(default_factory=list)

    is_recorded = True

    def relative_folder(self, key: Key) -> str | None:
        return None if self.is_overridden(key) else self.folders.get(dotted(key), ".")

    def folder(self, *key: str | int) -> Path:
        relative = self.relative_folder(key)
        return Path() if relative is None else local_path(relative, self.home)

    def commit(self, number: int) -> str | None:
        keys = (("corpus", number, key) for key in ("path", "dataset", "revision"))
        if number >= len(self.sources) or any(map(self.is_overridden, keys)):
            return None
        # A list of paths in several repositories has several commits, and is not pinned.
        commit = str(self.sources[number].get("commit"))
        return commit if commit.isalnum() and len(commit) == 40 else None

    def place(self, key: Key) -> str:
        return "--set" if self.is_overridden(key) else f"{self.manifest}: recipe"


def provenance(job: Job, methods: Sequence[Method]) -> Json:
    """Keys for the manifest. Each is there only if it has something to tell."""
    files = [file for method in methods for file in method.input_files()]
    if (path := job.plan.origin.paths.get(_TEMPLATE_KEY)) and path.is_file():  # Or it is built in.
        files.append((_TEMPLATE_KEY, path))
    inputs = [{"key": dotted(key), **_described(file)} for key, file in files]
    folders = {dotted(key): redacted(folder) for key, folder in _path_folders(job) if folder != "."}
    keys = {"path_folders": folders, "inputs": inputs}
    return {key: value for key, value in keys.items() if value}


def _described(file: Input) -> Json:
    if isinstance(file, bytes):
        return {"file": GIVEN, "sha256": sha256(file).hexdigest()}
    with file.open("rb") if isinstance(file, Path) else file.open() as opened:
        digest = file_digest(opened, "sha256")  # type: ignore[call-overload]
    return {"file": file.name.rpartition("/")[2], "sha256": digest.hexdigest()}


def _path_folders(job: Job) -> Iterator[tuple[Key, str | None]]:
    """For each key with a relative path: where the path starts, as `relative_folder` tells it."""
    recipe, origin = job.plan.recipe, job.plan.origin
    for number, given in enumerate(job.given):
        key: Key = ("corpus", number, given.keys.kind)
        places = getattr(given.keys, given.keys.kind, [])
        if any(map(_is_relative, [places] if isinstance(places, str) else places)):
            is_from_python = given.origin is None and origin.path is not None
            yield key, None if is_from_python else origin.relative_folder(key)
    for key, path in written_paths(recipe):
        if _is_relative(path) and path != GIVEN and key != ("output", "dir"):
            yield key, origin.relative_folder(key)


def _is_relative(path: str) -> bool:
    return "://" not in path and not path.startswith("~") and not Path(path).is_absolute()
