"""The SVG coordinates of the page's charts, which the templates draw."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.curve import SizeCurve
from tok_train.evaluation.metrics import ParallelResults
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import Kind

PLOT_WIDTH, PLOT_HEIGHT = 280, 170
STRIP_WIDTH = 1000
PARALLEL_WIDTH, PARALLEL_HEIGHT = 1060, 190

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
class Column:
    tokenizer: str
    language: str
    x: float
    y: float
    width: float


@dataclass(frozen=True)
class ColumnChart:
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    # The height of the reference language.
    reference_y: float
    columns: list[Column]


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


def size_plot(corpus: CorpusStats, curves: Mapping[str, SizeCurve]) -> Plot:
    """Bytes per token against the logarithm of the vocabulary size."""
    least = min(int(curve.vocab_sizes[0]) for curve in curves.values())
    most = max(least + 1, *(int(curve.vocab_sizes[-1]) for curve in curves.values()))
    best = max(corpus.bytes / int(curve.tokens[corpus.name][-1]) for curve in curves.values())
    levels = _levels(best)

    def x(size: int) -> float:
        return round(PLOT_WIDTH * math.log(size / least) / math.log(most / least), 1)

    def y(value: float) -> float:
        return round(PLOT_HEIGHT * (1 - value / levels[-1]), 1)

    def dot(curve: SizeCurve, merges: int) -> Dot:
        size = int(curve.vocab_sizes[merges])
        value = corpus.bytes / int(curve.tokens[corpus.name][merges])
        return Dot(x(size), y(value), size, value)

    lines = []
    for name, curve in curves.items():
        last = len(curve.vocab_sizes) - 1
        drawn = np.unique(np.geomspace(1, last + 1, 200).round().astype(int) - 1)
        path = (dot(curve, merges) for merges in drawn.tolist())
        dots = [dot(curve, merges) for merges in curve.marked_merges()]
        lines.append(Line(name, " ".join(f"{each.x},{each.y}" for each in path), dots))

    sizes = [size for size in (1000 * 4**power for power in range(8)) if least <= size <= most]
    x_ticks = [(x(size), f"{size // 1000:,}k") for size in sizes]
    if len(x_ticks) < 2:
        x_ticks = [(x(size), f"{size:,}") for size in (least, most)]
    return Plot(corpus.name, x_ticks, [(y(level), f"{level:g}") for level in levels], lines)


def parallel_chart(parallel: ParallelResults) -> ColumnChart:
    """A group of columns for each language, in the order of the first tokenizer's costs."""
    costs = {name: scores.relative for name, scores in parallel.tokenizers.items()}
    first = next(iter(costs.values()))
    languages = sorted(first, key=first.__getitem__)
    levels = _levels(max(max(relative.values()) for relative in costs.values()))
    step = PARALLEL_WIDTH / len(languages)
    width = min(0.8 * step / len(costs), 40)

    def x(language: int, tokenizer: float) -> float:
        return round(step * (language + 0.5) + width * (tokenizer - len(costs) / 2), 1)

    def y(value: float) -> float:
        return round(PARALLEL_HEIGHT * (1 - value / levels[-1]), 1)

    return ColumnChart(
        [(x(place, len(costs) / 2), language) for place, language in enumerate(languages)],
        [(y(level), f"{level:g}") for level in levels],
        y(1),
        [
            Column(name, language, x(place, series), y(relative[language]), round(0.9 * width, 1))
            for series, (name, relative) in enumerate(costs.items())
            for place, language in enumerate(languages)
        ],
    )


def _levels(highest: float) -> list[float]:
    """The ticks of a y axis: at most six round steps from 0 that reach `highest`."""
    unit = 10.0 ** math.floor(math.log10(highest / 6))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 6 >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]


def id_ranges(folder: TokenizerFolder) -> list[IdRange]:
    """The ranges of consecutive ids that have the same kind."""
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
