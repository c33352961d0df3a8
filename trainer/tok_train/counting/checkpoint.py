"""The checkpoint from which an interrupted count is resumed."""

import json
import os
import shutil
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

from tok_train.corpus.batch import ReadStats
from tok_train.counting.inputs import Inputs
from tok_train.counting.progress import Progress, SourceProgress
from tok_train.counting.runs import RunStore
from tok_train.counting.tasks import Shard
from tok_train.runtime.redaction import unsigned
from tok_train.runtime.versions import __version__, library_versions
from tok_train.tokenizer.pipeline import Pipeline


def digest(*facts: object) -> str:
    """A hash of JSON values, and of this release's version."""
    return sha256(json.dumps([__version__, *facts], sort_keys=True).encode()).hexdigest()


def source_identities(inputs: Inputs, pipeline: Pipeline, shard: Shard) -> dict[int, str | None]:
    """For each source of text, a hash of all that decides its counts, or None if there is none."""
    shared = (pipeline.description(), library_versions()["tokenizers"], shard)
    return {
        number: plan.identity
        and digest(plan.identity, unsigned(inputs.sources[number].model_dump()), shared)
        for number, plan in inputs.plans.items()
    }


class Checkpoint:
    """A file beside the spilled runs that says what they hold.

    A source whose entry in `identities` has changed, or is None, is counted again.
    """

    def __init__(self, store: RunStore, identities: dict[int, str | None]) -> None:
        self._store = store
        self._identities = identities
        self._path = store.folder / "checkpoint.json"

    @property
    def is_possible(self) -> bool:
        return any(self._identities.values())

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def restore(self) -> Progress:
        progress = Progress({source: SourceProgress() for source in self._identities})
        try:
            saved = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            saved = {}
        for source, identity in self._identities.items():
            entry = saved.get(f"{source} {identity}") if identity else None
            if entry and all(self._size(name) == size for name, size in entry["runs"].items()):
                damage = entry["damage"] and tuple(entry["damage"])
                progress.sources[source] = SourceProgress(
                    ReadStats(**entry["stats"]), entry["read"], damage
                )
                progress.next_chunks |= entry["next_chunks"]
                self._store.on_disk += [(source, name) for name in entry["runs"]]
        if not progress.next_chunks:
            shutil.rmtree(self._store.folder, ignore_errors=True)
        kept = {name for _, name in self._store.on_disk}
        for path in self._store.folder.glob("*.run"):
            if path.name not in kept:
                path.unlink()
        return progress

    def save(self, progress: Progress) -> None:
        """Only while no chunk is being counted, and no table holds words."""
        self._store.spill()
        saved = {}
        for source, identity in self._identities.items():
            names = [name for owner, name in self._store.on_disk if owner == source]
            chunks = progress.next_chunks.items()
            saved[f"{source} {identity}"] = asdict(progress.sources[source]) | {
                "runs": {name: self._size(name) for name in names},
                "next_chunks": {key: n for key, n in chunks if key.startswith(f"{source} ")},
            }
        self._store.folder.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps(saved))
        for path in (*self._store.folder.glob("*.run"), partial):
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(self._path)

    def _size(self, name: str) -> int | None:
        path = Path(self._store.folder, name)
        return path.stat().st_size if path.exists() else None
