"""How far counting has come, and what it has read."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

from tok_train.corpus.batch import ReadStats
from tok_train.counting.saved.markers import Markers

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
