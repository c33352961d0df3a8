"""The SVG coordinates of the page's charts, which the templates draw."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import get_args

from tok_train.evaluation.choice import Figure
from tok_train.evaluation.cost import ModelShape, is_within_1_percent
from tok_train.evaluation.curve import ROUND_SIZES, SizeCurve
from tok_train.evaluation.metrics import CorpusSize, ParallelResults
from tok_train.evaluation.mixture import Mixture
from tok_train.evaluation.variants import SweepResult
from tok_train.runtime.arrays import Floats
from tok_train.tokenizer.finished import Kind
from tok_train.tokenizer.folder import TokenizerFolder

PLOT_WIDTH, PLOT_HEIGHT = 280, 170
CHOICE_WIDTH, CHOICE_HEIGHT = 380, 250
PARALLEL_WIDTH, PARALLEL_HEIGHT = 1060, 190
# As in report.html.
_STRIP_WIDTH = 1000
# The cost plot reaches this many times the minimum. Small sizes cost more, and would flatten it.
_COST_SHOWN = 1.15
_STANDINGS = {
    "chosen": "chosen",
    "tied": "tied",
    "costs": "costs more",
    "ruled": "ruled out",
    "baseline": "baseline",
}

# A vocabulary size, and a curve's value there.
Point = tuple[int, float]


@dataclass(frozen=True)
class Line:
    points: list[Point]
    dots: list[Point]
    # A part that is drawn thicker.
    highlight: Sequence[Point] = ()


@dataclass(frozen=True)
class Band:
    """All the ids of one kind, and their SVG path."""

    kind: Kind
    ranges: list[range]
    path: str


class Plot:
    """A line for each tokenizer, against the logarithm of the vocabulary size."""

    def __init__(self, title: str, unit: str, levels: list[float], lines: dict[str, Line]) -> None:
        """`levels` are the ticks of the y axis, from its bottom to its top."""
        self.title, self.unit, self.levels, self.lines = title, unit, levels, lines
        sizes = [size for line in lines.values() for size, _ in line.points]
        self._least, self._most = min(sizes), max(sizes)

    def x(self, size: int) -> float:
        span = math.log(max(self._most, self._least + 1) / self._least)
        return round(PLOT_WIDTH * math.log(size / self._least) / span, 1)

    def y(self, value: float) -> float:
        low, high = self.levels[0], self.levels[-1]
        return round(PLOT_HEIGHT * (high - value) / (high - low), 1)

    def polyline(self, points: Sequence[Point]) -> str:
        return " ".join(f"{self.x(size)},{self.y(value)}" for size, value in points)

    def y_ticks(self) -> list[tuple[float, str]]:
        return [(self.y(level), f"{level:g}") for level in self.levels]

    def x_ticks(self) -> list[tuple[float, str]]:
        sizes = [size for size in ROUND_SIZES if self._least <= size <= self._most]
        if len(sizes) < 2:
            return [(self.x(size), f"{size:,}") for size in (self._least, self._most)]
        return [(self.x(size), f"{size // 1000:,}k") for size in sizes[:: 1 + len(sizes) // 6]]


class ParallelChart:
    """A group of columns for each language, in the order of the first tokenizer's costs."""

    def __init__(self, parallel: ParallelResults, names: Iterable[str]) -> None:
        costs = [parallel.tokenizers[name].relative for name in names]
        self.languages = sorted(costs[0], key=costs[0].__getitem__)
        self.levels = _levels(max(max(relative.values()) for relative in costs))
        self._step = PARALLEL_WIDTH / len(self.languages)
        self.column_width = min(0.8 * self._step / len(costs), 40)

    def x(self, language: str, columns: float = 0) -> float:
        """That many columns to the right of the middle of a language's group."""
        middle = self._step * (self.languages.index(language) + 0.5)
        return round(middle + self.column_width * columns, 1)

    def y(self, value: float) -> float:
        return round(PARALLEL_HEIGHT * (1 - value / self.levels[-1]), 1)


class Axis:
    """One figure of a sweep, from `start` to `end` in the chart's coordinates."""

    def __init__(self, sweep: SweepResult, figure: Figure, start: int, end: int) -> None:
        self.figure, self.start, self.end = figure, start, end
        self.values = {one: figure.of(sweep.evaluation, one) for one in sweep.evaluation.tokenizers}
        self.limits = [one for one in sweep._goal.requirements if one.figure == figure]
        spanned = [value for name, value in self.values.items() if name not in sweep.baselines]
        spanned = [*(spanned or self.values.values()), *(one.bound for one in self.limits)]
        # A baseline that is far off would squeeze the variants into a corner.
        reach = max(max(spanned) - min(spanned), 0.1 * max(spanned))
        near = [
            v for v in self.values.values() if min(spanned) - reach <= v <= max(spanned) + reach
        ]
        low, high = min(spanned + near), max(spanned + near)
        margin = max(0.08 * (high - low), 0.002 * high) if low < high else 0.2 * high
        self._low, self._high = low - margin, high + margin

    def at(self, value: float) -> float:
        part = (value - self._low) / (self._high - self._low)
        return round(self.start + (self.end - self.start) * part, 1)

    def holds(self, name: str) -> bool:
        return self._low <= self.values[name] <= self._high

    def ticks(self) -> list[tuple[float, str]]:
        power = min(len(f"{self._high:.0f}") - 1, 12) // 3
        levels = (one for one in _levels(self._high, self._low) if self._low <= one <= self._high)
        return [(self.at(one), f"{one / 1000**power:g}{' kMGT'[power]}".strip()) for one in levels]


class ChoiceChart:
    """A dot for each variant: its cost against its worst language, or else against its ids."""

    def __init__(self, sweep: SweepResult) -> None:
        goal = sweep._goal
        across = Figure("worst_language" if sweep.evaluation.parallel else "ids")
        cost = Figure("flops_per_byte" if "flops_per_byte" in goal.figures else "tokens")
        cost = cost if goal.minimize in ("ids", "worst_language") else goal.minimize
        self.x, self.y = Axis(sweep, across, 0, CHOICE_WIDTH), Axis(sweep, cost, CHOICE_HEIGHT, 0)
        shown = [name for name in self.x.values if self.x.holds(name) and self.y.holds(name)]
        # The choice is drawn last, so that nothing covers it.
        self.shown = sorted(shown, key=lambda name: (name == sweep.choice, name in sweep.tied))
        self.beyond = [name for name in self.x.values if name not in shown]
        # For the legend: the first word of each standing that is drawn, and what it means.
        drawn = {sweep.standing(name).split()[0] for name in shown}
        self.kinds = {kind: label for kind, label in _STANDINGS.items() if kind in drawn}


def size_plot(corpus: str, size: CorpusSize, curves: Mapping[str, SizeCurve]) -> Plot:
    """Bytes per token against the vocabulary size."""
    lines = {}
    for name, curve in curves.items():
        points = _points(curve, size.bytes / curve.tokens[corpus])
        lines[name] = Line(points, [points[merges] for merges in curve.marked_merges()])
    highest = max(value for line in lines.values() for _, value in line.points)
    return Plot(corpus, "Bytes per token", _levels(highest), lines)


def cost_plot(model: ModelShape, mixture: Mixture, curves: Mapping[str, SizeCurve]) -> Plot:
    """MFLOPs per byte against the vocabulary size, near the minimum of each curve."""
    costs = {name: model.along(curve, mixture) / 1e6 for name, curve in curves.items()}
    minima = [float(each.min()) for each in costs.values()]
    levels = _levels(_COST_SHOWN * max(minima), min(minima))
    lines = {}
    for name, values in costs.items():
        points = _points(curves[name], values)
        lines[name] = Line(
            list(compress(points, values <= levels[-1])),
            dots=[points[values.argmin()]],
            highlight=list(compress(points, is_within_1_percent(values))),
        )
    return Plot("MFLOPs per byte against ids", "MFLOPs per byte", levels, lines)


def id_ranges(folder: TokenizerFolder) -> list[tuple[Kind, range]]:
    """The ranges of consecutive ids that have the same kind."""
    ranges: list[tuple[Kind, range]] = []
    for id_, kind in folder.tokenizer.kinds.items():
        if folder.tokenizer.tokens[id_] in folder.reserved:
            kind = "reserved"
        extends = ranges and ranges[-1][0] == kind and ranges[-1][1].stop == id_
        ranges.append((kind, range(ranges.pop()[1].start if extends else id_, id_ + 1)))
    return ranges


def layout_bands(folder: TokenizerFolder) -> list[Band]:
    """A strip from id 0 to the last. Short ranges are widened, or one id would not show."""
    ranges = id_ranges(folder)
    floor = min(7.0, 0.3 * _STRIP_WIDTH / len(ranges))
    per_id = (_STRIP_WIDTH - floor * len(ranges)) / folder.tokenizer.id_limit
    members: dict[Kind, list[range]] = defaultdict(list)
    paths: dict[Kind, list[str]] = defaultdict(list)
    for index, (kind, ids) in enumerate(ranges):
        start, width = floor * index + per_id * ids.start, floor + per_id * len(ids)
        members[kind].append(ids)
        paths[kind].append(f"M{start:.2f} 0h{width:.2f}v1H{start:.2f}z")
    return [
        Band(kind, members[kind], "".join(paths[kind])) for kind in get_args(Kind) if kind in paths
    ]


def _points(curve: SizeCurve, values: Floats) -> list[Point]:
    return list(zip(curve.vocab_sizes.tolist(), values.tolist(), strict=True))


def _levels(highest: float, lowest: float = 0) -> list[float]:
    """The ticks of a y axis: about six round steps that span `lowest` to `highest`."""
    span = highest - lowest
    unit = 10.0 ** math.floor(math.log10(span / 6))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 6 >= span)
    return [step * index for index in range(int(lowest / step), math.ceil(highest / step) + 1)]
