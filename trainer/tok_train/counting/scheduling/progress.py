"""How far counting has come, and what it has read."""

from dataclasses import dataclass, field

from tok_train.corpus.batch import Batch, ReadStats
from tok_train.counting.saved.markers import Markers
from tok_train.runtime.json_files import Json

FINISHED = -1


@dataclass
class SourceProgress:
    stats: ReadStats = field(default_factory=ReadStats)
    read: int = 0
    # The unit, the chunk and the description of the earliest skipped or replaced record.
    damage: tuple[int, int, str] | None = None
    # The bytes of the words that `max_repeats` left out.
    repeated_bytes: int = 0
    markers: Markers = field(default_factory=Markers)

    @classmethod
    def of_batch(cls, batch: Batch, unit: int, chunk: int, markers: Markers) -> "SourceProgress":
        damage = (unit, chunk, batch.damage) if batch.damage else None
        return cls(batch.stats, batch.progress, damage, markers=markers)

    @classmethod
    def from_json(cls, saved: Json) -> "SourceProgress":
        """The reverse of `asdict`."""
        stats, markers = ReadStats(**saved["stats"]), Markers(**saved["markers"])
        damage = saved["damage"] and tuple(saved["damage"])
        return cls(stats, saved["read"], damage, saved["repeated_bytes"], markers)

    def add(self, other: "SourceProgress") -> None:
        self.stats.add(other.stats)
        self.read += other.read
        self.damage = min(filter(None, (self.damage, other.damage)), default=None)
        self.repeated_bytes += other.repeated_bytes
        self.markers = self.markers.joined(other.markers)


@dataclass
class Progress:
    sources: dict[int, SourceProgress]
    # For each task that has begun, its first chunk that is not counted yet, or FINISHED.
    next_chunks: dict[str, int] = field(default_factory=dict)
