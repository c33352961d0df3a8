"""How far counting has come, and what it has read."""

from dataclasses import dataclass, field

from tok_train.corpus.batch import Batch, ReadStats
from tok_train.runtime.json_files import Json

FINISHED = -1


@dataclass
class SourceProgress:
    stats: ReadStats = field(default_factory=ReadStats)
    read: int = 0
    # The unit, the chunk and the description of the earliest skipped or replaced record.
    damage: tuple[int, int, str] | None = None

    @classmethod
    def from_json(cls, saved: Json) -> "SourceProgress":
        """The reverse of `asdict`."""
        damage = saved["damage"] and tuple(saved["damage"])
        return cls(ReadStats(**saved["stats"]), saved["read"], damage)

    def record(self, batch: Batch, unit: int, chunk: int) -> None:
        damage = (unit, chunk, batch.damage) if batch.damage else None
        self.add(SourceProgress(batch.stats, batch.progress, damage))

    def add(self, other: "SourceProgress") -> None:
        self.stats.add(other.stats)
        self.read += other.read
        self.damage = min(filter(None, (self.damage, other.damage)), default=None)


@dataclass
class Progress:
    sources: dict[int, SourceProgress]
    # For each task that has begun, its first chunk that is not counted yet, or FINISHED.
    next_chunks: dict[str, int] = field(default_factory=dict)
