"""The report: one HTML file that loads nothing and runs nothing."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from tok_train.evaluation import charts, tables
from tok_train.evaluation.comparison import Comparison, Measurement
from tok_train.evaluation.curve import NoCurve, SizeCurve, size_curve
from tok_train.evaluation.metrics import Results
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import printable
from tok_train.tokenizer.characters import is_partial

_LONGEST_SHOWN = 12
_UNUSED_SHOWN = 60
_COLOURS = 8


@dataclass(frozen=True)
class Shown:
    """Text to show as one token, or as several that spell whole characters only together."""

    data: bytes
    ids: list[int]


@dataclass(frozen=True)
class TokenLists:
    longest: list[Shown]
    unused: list[Shown]
    unused_count: int
    learned_count: int


def render_page(comparison: Comparison, results: Results) -> str:
    measurements, readings = comparison.measurements, comparison.readings
    curves: dict[str, SizeCurve] = {}
    no_curve: dict[str, str] = {}
    for measurement in measurements:
        try:
            curves[measurement.name] = size_curve(measurement)
        except NoCurve as reason:
            no_curve[measurement.name] = str(reason)

    environment = Environment(
        loader=PackageLoader("tok_train.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format, byte_size=byte_size, printable=printable, visible=_visible
    )
    return environment.get_template("report.html").render(
        results=results,
        charts=charts,
        colour={each.name: place % _COLOURS for place, each in enumerate(measurements)},
        tokenizer_rows=tables.tokenizer_rows(results),
        corpus_rows=tables.corpus_rows(results),
        warnings=list(tables.round_trip_warnings(comparison)),
        best=max(
            score.bytes_per_token
            for scores in results.tokenizers.values()
            for score in scores.corpora.values()
        ),
        plots=[charts.size_plot(reading, curves) for reading in readings if curves],
        size_rows=_size_rows(comparison, curves),
        no_curve=no_curve,
        layouts={
            each.name: charts.layout_bands(charts.id_ranges(each.folder)) for each in measurements
        },
        token_lists={each.name: _token_lists(each) for each in measurements},
        samples={
            reading.name: {
                each.name: list(_shown_tokens(each, reading.excerpt)) for each in measurements
            }
            for reading in readings
        },
    )


def _visible(data: bytes) -> str:
    """A token's text, with line ends, tabs, control characters and stray bytes made visible."""
    return printable(data.decode(errors="backslashreplace").replace("\n", "↵").replace("\t", "⇥"))


def _size_rows(comparison: Comparison, curves: dict[str, SizeCurve]) -> tables.Rows:
    sizes = charts.round_sizes(curves)
    rows = [["corpus", "tokenizer", *(f"{size:,}" for size in sizes), "all merges"]]
    for reading in comparison.readings:
        for name, curve in curves.items():
            tokens = curve.tokens[reading.name]
            places = [*(charts.merges_within(curve, size) for size in sizes), -1]
            cells = ("" if at is None else f"{reading.bytes / tokens[at]:.3f}" for at in places)
            rows.append([reading.name, name, *cells])
    return rows


def _token_lists(measurement: Measurement) -> TokenLists:
    tokenizer, counts = measurement.tokenizer, measurement.total_counts()
    learned = [
        Shown(tokenizer.bytes_of(tokenizer.tokens[id_]), [id_])
        for id_, kind in tokenizer.kinds.items()
        if kind == "learned"
    ]
    unused = [one for one in learned if not counts[one.ids[0]]]
    longest = heapq.nlargest(_LONGEST_SHOWN, learned, key=lambda one: len(one.data))
    shown = min(len(unused), _UNUSED_SHOWN)
    spread = [unused[place * len(unused) // shown] for place in range(shown)]
    return TokenLists(longest, spread, len(unused), len(learned))


def _shown_tokens(measurement: Measurement, text: str) -> Iterator[Shown]:
    tokenizer, one = measurement.tokenizer, Shown(b"", [])
    for id_ in measurement.encode(text):
        one = Shown(one.data + tokenizer.bytes_of(tokenizer.tokens[id_]), [*one.ids, id_])
        if not is_partial(one.data):
            yield one
            one = Shown(b"", [])
    if one.ids:
        yield one
