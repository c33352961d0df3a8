"""How far counting has come, and the checkpoint from which an interrupted count is resumed."""

import json
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from hashlib import sha256

import numpy as np

from tok_train.corpus.batch import ReadStats
from tok_train.counting.markers import Markers
from tok_train.counting.scheduling.division import DIVISION_VERSION
from tok_train.counting.table.packed import DamagedSpill, SpilledTable, spill_errors
from tok_train.counting.table.store import TableStore
from tok_train.runtime.atomic import replacing, sync
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.versions import __version__

FINISHED = -1


@dataclass
class Progress:
    # Both by the number of the source.
    stats: dict[int, ReadStats] = field(default_factory=partial(defaultdict, ReadStats))
    markers: dict[int, Markers] = field(default_factory=partial(defaultdict, Markers))
    # For each stripe that has begun, its first chunk that is not counted yet, or FINISHED.
    next_chunks: dict[str, int] = field(default_factory=dict)

    def add(self, source: int, stats: ReadStats, markers: Markers) -> None:
        self.stats[source].add(stats)
        self.markers[source] = self.markers[source].joined(markers)


# A checkpoint follows after a quarter of the time spent so far, within these bounds.
_SECONDS_BETWEEN = (5.0, 600.0)
# fsync protects a checkpoint from a power cut, but takes time. Before this much work is done,
# counting again is cheaper, and the checksums show when that is needed.
_SECONDS_WORTH_SYNCING = 120


def digest(*facts: object) -> str:
    """A hash of JSON values, of the release, and of how it divides the work."""
    versioned = [__version__, DIVISION_VERSION, *facts]
    return sha256(json.dumps(versioned, sort_keys=True).encode()).hexdigest()


class Checkpoint:
    """A file beside the spilled tables that says what they hold.

    A source whose entry in `identities` has changed, or is missing, is counted again. So is one
    whose files fail their checksums.
    """

    def __init__(self, store: TableStore, identities: dict[int, str]) -> None:
        self._store = store
        self._identities = identities
        self._path = store.folder / "checkpoint.json"
        self._started = self._last_saved = time.monotonic()

    @property
    def exists(self) -> bool:
        return self._path.exists()

    @property
    def is_due(self) -> bool:
        shortest, longest = _SECONDS_BETWEEN
        wait = min(max((self._last_saved - self._started) / 4, shortest), longest)
        return bool(self._identities) and time.monotonic() > self._last_saved + wait

    def restore(self, reporter: Reporter) -> Progress:
        """Put the saved counts that are still valid in the store, and return their progress."""
        progress = Progress()
        saved = self._load(reporter)
        for source, identity in self._identities.items():
            if not (entry := saved.get(f"{source} {identity}")):
                continue
            try:
                tables = [self._checked_table(*packed) for packed in entry["tables"]]
            except DamagedSpill:
                self._tell_of_damage(reporter)
                continue
            for packed in tables:
                self._store.add_spilled(source, packed)
            damage = entry["stats"]["damage"]
            stats = ReadStats(**entry["stats"] | {"damage": damage and tuple(damage)})
            progress.add(source, stats, Markers(entry["markers"]))
            progress.next_chunks |= entry["next_chunks"]
        if progress.next_chunks:
            size = byte_size(sum(stats.bytes for stats in progress.stats.values()))
            reporter.note(f"resuming an earlier run, which had counted {size}.")
        else:
            shutil.rmtree(self._store.folder, ignore_errors=True)
        self._store.protect_files()
        return progress

    def save(self, progress: Progress) -> None:
        """Call this only while no chunk is being counted, and after spilling all the counts."""
        folder = self._store.folder
        is_synced = time.monotonic() - self._started > _SECONDS_WORTH_SYNCING
        sources = {
            f"{source} {identity}": self._entry(source, progress)
            for source, identity in self._identities.items()
        }
        with spill_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for _, packed in self._store.spilled if is_synced else ():
                sync(packed.path)
            with replacing(self._path, is_synced) as scratch:
                scratch.write_text(json.dumps({"checksum": digest(sources), "sources": sources}))
        self._store.protect_files()
        self._last_saved = time.monotonic()

    def _entry(self, source: int, progress: Progress) -> Json:
        chunks = progress.next_chunks.items()
        return {
            "stats": asdict(progress.stats[source]),
            "markers": progress.markers[source].found,
            "next_chunks": {key: n for key, n in chunks if key.startswith(f"{source} ")},
            "tables": [
                (packed.path.name, packed.index.tolist(), packed.checksums.tolist())
                for owner, packed in self._store.spilled
                if owner == source
            ],
        }

    def _load(self, reporter: Reporter) -> Json:
        if not self.exists:
            return {}
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            saved = json.loads(self._path.read_bytes())
            if saved["checksum"] == digest(saved["sources"]):
                return dict(saved["sources"])
        self._tell_of_damage(reporter)
        return {}

    def _checked_table(
        self, name: str, index: list[list[int]], checksums: list[int]
    ) -> SpilledTable:
        path = self._store.folder / name
        packed = SpilledTable(np.array(index, np.int64), path, np.array(checksums, np.int64))
        for _ in packed.blocks():  # Reading a block checks it.
            pass
        return packed

    def _tell_of_damage(self, reporter: Reporter) -> None:
        reporter.note(
            f"the checkpoint in {self._store.folder} is damaged, or from another version of "
            "tok-train. What cannot be used is counted again."
        )
