"""The SVG coordinates of the page's charts, which the templates draw."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.cost import ModelShape, is_within_1_percent
from tok_train.evaluation.curve import ROUND_SIZES, SizeCurve
from tok_train.evaluation.metrics import ParallelResults
from tok_train.runtime.arrays import Floats
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import Kind

PLOT_WIDTH, PLOT_HEIGHT = 280, 170
STRIP_WIDTH = 1000
PARALLEL_WIDTH, PARALLEL_HEIGHT = 1060, 190
# The cost plot reaches this many times the minimum. Small sizes cost more, and would flatten it.
_COST_SHOWN = 1.15

Tick = tuple[float, str]


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    vocab_size: int
    value: float


@dataclass(frozen=True)
class Line:
    tokenizer: str
    points: str
    dots: list[Dot]
    # The points of a stretch that is drawn thicker.
    highlight: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    unit: str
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


@dataclass(frozen=True)
class _Axes:
    """The logarithm of the vocabulary size across, and a value between two of `levels` upwards."""

    least: int
    most: int
    levels: list[float]

    def x(self, size: int) -> float:
        span = math.log(max(self.most, self.least + 1) / self.least)
        return round(PLOT_WIDTH * math.log(size / self.least) / span, 1)

    def y(self, value: float) -> float:
        low, high = self.levels[0], self.levels[-1]
        return round(PLOT_HEIGHT * (high - value) / (high - low), 1)

    def dots(self, curve: SizeCurve, values: Floats, merges: Sequence[int]) -> list[Dot]:
        pairs = zip(curve.vocab_sizes[merges].tolist(), values[merges].tolist(), strict=True)
        return [Dot(self.x(size), self.y(value), size, value) for size, value in pairs]

    def points(self, curve: SizeCurve, values: Floats, is_drawn: NDArray[np.bool_]) -> str:
        """A polyline through the points to be drawn."""
        chosen = np.flatnonzero(is_drawn).tolist()
        return " ".join(f"{dot.x},{dot.y}" for dot in self.dots(curve, values, chosen))

    def plot(self, title: str, unit: str, lines: list[Line]) -> Plot:
        sizes = [size for size in ROUND_SIZES if self.least <= size <= self.most]
        x_ticks = [(self.x(size), f"{size // 1000:,}k") for size in sizes[:: 1 + len(sizes) // 6]]
        if len(x_ticks) < 2:
            x_ticks = [(self.x(size), f"{size:,}") for size in (self.least, self.most)]
        y_ticks = [(self.y(level), f"{level:g}") for level in self.levels]
        return Plot(title, unit, x_ticks, y_ticks, lines)


def size_plot(corpus: CorpusStats, curves: Mapping[str, SizeCurve]) -> Plot:
    """Bytes per token against the vocabulary size."""
    values = {name: corpus.bytes / curve.tokens[corpus.name] for name, curve in curves.items()}
    axes = _Axes(
        min(int(curve.vocab_sizes[0]) for curve in curves.values()),
        max(int(curve.vocab_sizes[-1]) for curve in curves.values()),
        _levels(max(float(each[-1]) for each in values.values())),
    )
    lines = [
        Line(
            name,
            axes.points(curve, values[name], values[name] > 0),
            axes.dots(curve, values[name], curve.marked_merges()),
        )
        for name, curve in curves.items()
    ]
    return axes.plot(corpus.name, "Bytes per token", lines)


def cost_plot(
    model: ModelShape, corpora: list[CorpusStats], curves: Mapping[str, SizeCurve]
) -> Plot:
    """MFLOPs per byte against the vocabulary size, near the minimum of each curve."""
    size = sum(corpus.bytes for corpus in corpora)
    values = {name: model.along(curve, size) / 1e6 for name, curve in curves.items()}
    minima = [float(each.min()) for each in values.values()]
    levels = _levels(_COST_SHOWN * max(minima), min(minima))
    shown = {name: each <= levels[-1] for name, each in values.items()}
    sizes = np.concatenate([curve.vocab_sizes[shown[name]] for name, curve in curves.items()])
    axes = _Axes(int(sizes.min()), int(sizes.max()), levels)
    lines = [
        Line(
            name,
            axes.points(curve, values[name], shown[name]),
            axes.dots(curve, values[name], [int(values[name].argmin())]),
            axes.points(curve, values[name], is_within_1_percent(values[name])),
        )
        for name, curve in curves.items()
    ]
    return axes.plot("MFLOPs per byte against ids", "MFLOPs per byte", lines)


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


def _levels(highest: float, lowest: float = 0) -> list[float]:
    """The ticks of a y axis: about six round steps that span `lowest` to `highest`."""
    span = highest - lowest
    unit = 10.0 ** math.floor(math.log10(span / 6))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 6 >= span)
    return [step * index for index in range(int(lowest / step), math.ceil(highest / step) + 1)]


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
