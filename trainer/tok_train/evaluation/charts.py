"""Where the marks of each chart go, in the units of its SVG. The template draws them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from tok_train.evaluation.curve import SizeCurve
from tok_train.evaluation.reading import Reading
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import Kind

PLOT_WIDTH, PLOT_HEIGHT = 280, 170
STRIP_WIDTH = 1000

Tick = tuple[float, str]


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    vocab_size: int
    bytes_per_token: float


@dataclass(frozen=True)
class Line:
    tokenizer: str
    points: str
    dots: list[Dot]


@dataclass(frozen=True)
class Plot:
    corpus: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[Line]


@dataclass(frozen=True)
class IdRange:
    kind: Kind
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True)
class Band:
    """All the ids of one kind."""

    kind: Kind
    ranges: list[IdRange]
    path: str

    @property
    def size(self) -> int:
        return sum(each.size for each in self.ranges)


def round_sizes(curves: Mapping[str, SizeCurve]) -> list[int]:
    """1,000 ids, then each double of it, as far as some curve spans them."""
    return [
        size
        for size in (1000 << power for power in range(15))
        if any(merges_within(curve, size) is not None for curve in curves.values())
    ]


def merges_within(curve: SizeCurve, vocab_size: int) -> int | None:
    """The most merges that `vocab_size` ids hold, if the curve spans that size."""
    if not curve.vocab_sizes[0] <= vocab_size <= curve.vocab_sizes[-1]:
        return None
    return int(np.searchsorted(curve.vocab_sizes, vocab_size, side="right")) - 1


def size_plot(reading: Reading, curves: Mapping[str, SizeCurve]) -> Plot:
    """Bytes per token against the logarithm of the vocabulary size."""
    least = min(int(curve.vocab_sizes[0]) for curve in curves.values())
    most = max(least + 1, *(int(curve.vocab_sizes[-1]) for curve in curves.values()))
    best = max(reading.bytes / int(curve.tokens[reading.name][-1]) for curve in curves.values())
    levels = _levels(best)

    def x(size: int) -> float:
        return round(PLOT_WIDTH * math.log(size / least) / math.log(most / least), 1)

    def y(value: float) -> float:
        return round(PLOT_HEIGHT * (1 - value / levels[-1]), 1)

    def dot(curve: SizeCurve, merges: int) -> Dot:
        size = int(curve.vocab_sizes[merges])
        value = reading.bytes / int(curve.tokens[reading.name][merges])
        return Dot(x(size), y(value), size, value)

    lines = []
    for name, curve in curves.items():
        last = len(curve.vocab_sizes) - 1
        drawn = np.unique(np.geomspace(1, last + 1, 200).round().astype(int) - 1)
        marked = [merges_within(curve, size) for size in round_sizes(curves)]
        path = (dot(curve, merges) for merges in drawn.tolist())
        dots = [dot(curve, merges) for merges in (*marked, last) if merges is not None]
        lines.append(Line(name, " ".join(f"{each.x},{each.y}" for each in path), dots))

    sizes = [size for size in (1000 * 4**power for power in range(8)) if least <= size <= most]
    x_ticks = [(x(size), f"{size // 1000:,}k") for size in sizes]
    if len(x_ticks) < 2:
        x_ticks = [(x(size), f"{size:,}") for size in (least, most)]
    return Plot(reading.name, x_ticks, [(y(level), f"{level:g}") for level in levels], lines)


def _levels(highest: float) -> list[float]:
    """At most six round steps from 0 that reach `highest`."""
    unit = 10.0 ** math.floor(math.log10(highest / 6))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 6 >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]


def id_ranges(folder: TokenizerFolder) -> list[IdRange]:
    """The runs of neighbouring ids of one kind."""
    ranges: list[IdRange] = []
    for id_, kind in folder.tokenizer.kinds.items():
        if folder.tokenizer.tokens[id_] in folder.reserved:
            kind = "reserved"
        extends = ranges and ranges[-1].kind == kind and ranges[-1].last == id_ - 1
        ranges.append(IdRange(kind, ranges.pop().first if extends else id_, id_))
    return ranges


def layout_bands(ranges: Sequence[IdRange]) -> list[Band]:
    """A strip from id 0 to the last. Short ranges are widened, or one id would not show."""
    floor = min(7.0, 0.3 * STRIP_WIDTH / len(ranges))
    per_id = (STRIP_WIDTH - floor * len(ranges)) / (ranges[-1].last + 1)
    members: dict[Kind, list[IdRange]] = defaultdict(list)
    paths: dict[Kind, list[str]] = defaultdict(list)
    for index, each in enumerate(ranges):
        start, width = floor * index + per_id * each.first, floor + per_id * each.size
        members[each.kind].append(each)
        paths[each.kind].append(f"M{start:.2f} 0h{width:.2f}v1H{start:.2f}z")
    return [
        Band(kind, members[kind], "".join(paths[kind])) for kind in get_args(Kind) if kind in paths
    ]
