"""The report: one HTML file that loads nothing and runs nothing."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from tok_train.evaluation import charts, tables
from tok_train.evaluation.audit.detectors import audit_of
from tok_train.evaluation.audit.summary import OTHER_TEXT_NOTE, by_place
from tok_train.evaluation.comparison import Comparison, Measurement
from tok_train.evaluation.curve import ROUND_SIZES, NoCurve, SizeCurve
from tok_train.evaluation.metrics import Results
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import printable
from tok_train.tokenizer.characters import is_partial

_LONGEST_SHOWN = 12
_COLOURS = 8


@dataclass(frozen=True)
class Shown:
    """Text to show as one token, or as several that spell whole characters only together."""

    data: bytes
    ids: list[int]


def render_page(
    comparison: Comparison, results: Results, all_curves: Mapping[str, SizeCurve | NoCurve]
) -> str:
    """The measurements must have been made with `follows_documents`, for their audits."""
    measurements, readings = comparison.measurements, comparison.readings
    curves = {name: curve for name, curve in all_curves.items() if isinstance(curve, SizeCurve)}
    environment = Environment(
        loader=PackageLoader("tok_train.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        byte_size=byte_size,
        printable=printable,
        visible=_visible,
        by_place=by_place,
    )
    return environment.get_template("report.html").render(
        results=results,
        charts=charts,
        colour={each.name: place % _COLOURS for place, each in enumerate(measurements)},
        tokenizer_rows=tables.tokenizer_rows(results),
        corpus_rows=tables.corpus_rows(results),
        warnings=results.warnings,
        has_failures=any(each.overall.round_trip_failures for each in results.tokenizers.values()),
        best=max(
            score.bytes_per_token
            for scores in results.tokenizers.values()
            for score in scores.corpora.values()
        ),
        plots=[charts.size_plot(reading, curves) for reading in readings if curves],
        size_rows=_size_rows(comparison, curves),
        no_curve={name: why for name, why in all_curves.items() if name not in curves},
        parallel_chart=results.parallel and charts.parallel_chart(results.parallel),
        other_text_note=OTHER_TEXT_NOTE,
        audits={each.name: audit_of(each, comparison) for each in measurements},
        layouts={
            each.name: charts.layout_bands(charts.id_ranges(each.folder)) for each in measurements
        },
        longest={each.name: _longest_tokens(each) for each in measurements},
        samples={
            reading.name: {
                each.name: list(_shown_tokens(each, reading.excerpt)) for each in measurements
            }
            for reading in readings
        },
    )


def _visible(text: bytes | str) -> str:
    """A token's text, with line ends, tabs, control characters and stray bytes made visible."""
    text = text if isinstance(text, str) else text.decode(errors="backslashreplace")
    return printable(text.replace("\n", "↵").replace("\t", "⇥"))


def _size_rows(comparison: Comparison, curves: dict[str, SizeCurve]) -> tables.Rows:
    sizes = [
        size
        for size in ROUND_SIZES
        if any(curve.merges_within(size) is not None for curve in curves.values())
    ]
    rows = [["corpus", "tokenizer", *(f"{size:,}" for size in sizes), "all merges"]]
    for reading in comparison.readings:
        for name, curve in curves.items():
            tokens = curve.tokens[reading.name]
            places = [*map(curve.merges_within, sizes), -1]
            cells = ("" if at is None else f"{reading.bytes / tokens[at]:.3f}" for at in places)
            rows.append([reading.name, name, *cells])
    return rows


def _longest_tokens(measurement: Measurement) -> list[Shown]:
    tokenizer = measurement.tokenizer
    learned = (
        Shown(tokenizer.bytes_of(tokenizer.tokens[id_]), [id_])
        for id_, kind in tokenizer.kinds.items()
        if kind == "learned"
    )
    return heapq.nlargest(_LONGEST_SHOWN, learned, key=lambda one: len(one.data))


def _shown_tokens(measurement: Measurement, text: str) -> Iterator[Shown]:
    tokenizer, one = measurement.tokenizer, Shown(b"", [])
    for id_ in measurement.encode(text):
        one = Shown(one.data + tokenizer.bytes_of(tokenizer.tokens[id_]), [*one.ids, id_])
        if not is_partial(one.data):
            yield one
            one = Shown(b"", [])
    if one.ids:
        yield one
