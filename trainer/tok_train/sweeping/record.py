"""`.sweep.json`, by which a sweep knows which folders are up to date, and which it may replace."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tok_train.runtime.atomic import replacing
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import Json, json_bytes, read_json
from tok_train.storage.output_folder import unchanged_outputs
from tok_train.storage.reading import read_folder
from tok_train.tokenizer.manifest import unchanged


class SweepRecord:
    """An entry for each variant, by the name of its folder. The keys of an entry:

    owner: A hash that stands for the recipe and the varied keys.
    identity: That of the run. It is empty until the run has ended.
    files: The hashes of the files that were last written.
    warnings, refusal: What training said, and why it wrote nothing.
    """

    def __init__(self, output: Path) -> None:
        self._output, self._path = output, output / ".sweep.json"
        self._entries: Json = {}
        with suppress(TokTrainError, OSError):
            self._entries = read_json(self._path)

    def update(self, folder: str, **keys: object) -> None:
        self._entries[folder] = self._entry(folder) | keys
        with replacing(self._path, is_synced=False) as draft:
            draft.write_bytes(json_bytes(self._entries))

    def up_to_date(self, folder: str, identity: str | None) -> Json | None:
        """The variant's entry, if training would give the same again."""
        entry = self._entry(folder)
        if identity is None or entry.get("identity") != identity:
            return None
        is_whole = entry.get("refusal") or self._untouched(folder) == entry.get("files", {}).keys()
        return entry if is_whole else None

    def require_replaceable(
        self, folder: str, owner: str, inputs: Collection[Path], force: bool
    ) -> None:
        """Without `force`, only untouched files of the same `owner` may go. No input ever may."""
        path = self._output / folder
        if any(one.resolve().is_relative_to(path.resolve()) for one in inputs):
            raise RecipeError(f"{path} is an input, which is never changed. Use another -o.")
        if force or not path.exists():
            return
        found = {one.name for one in path.glob("[!.]*")}
        if folder not in self._entries and (found or path.is_file()):
            why = "exists, and no sweep wrote it"
        elif found and self._entry(folder).get("owner") != owner:
            why = "is a variant of another recipe, or of other keys, or from an earlier release"
        elif touched := sorted(found - self._untouched(folder)):
            why = f"has files that were edited or added since it was trained: {', '.join(touched)}"
        else:
            return
        raise RecipeError(f"{path} {why}. Add --force to replace it, or use another -o.")

    def _entry(self, folder: str) -> Json:
        entry = self._entries.get(folder)
        return entry if isinstance(entry, dict) else {}

    def _untouched(self, folder: str) -> set[str]:
        path, entry = self._output / folder, self._entry(folder)
        # A killed sweep may have written the folder, and not yet its hashes.
        if "files" not in entry or entry.get("identity") == "":
            return unchanged_outputs(path)
        return unchanged(read_folder(path).files, entry["files"])
