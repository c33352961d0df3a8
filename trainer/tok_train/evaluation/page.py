"""The report: one HTML file that loads nothing and runs nothing."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from tok_train.evaluation import charts, tables
from tok_train.evaluation.curve import NoCurve, SizeCurve, size_curve
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.tally import Candidate, Comparison
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import printable
from tok_train.tokenizer.characters import is_partial

_LONGEST_SHOWN = 12
_UNUSED_SHOWN = 60
_COLOURS = 8


@dataclass(frozen=True)
class Piece:
    """Text to show as one token, or as several that spell whole characters only together."""

    data: bytes
    ids: list[int]


@dataclass(frozen=True)
class TokenLists:
    longest: list[Piece]
    unused: list[Piece]
    unused_count: int
    learned_count: int


def render_page(comparison: Comparison, results: Results) -> str:
    candidates, readings = comparison.candidates, comparison.readings
    curves: dict[str, SizeCurve] = {}
    no_curve: dict[str, str] = {}
    for candidate in candidates:
        try:
            curves[candidate.name] = size_curve(candidate)
        except NoCurve as reason:
            no_curve[candidate.name] = str(reason)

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
        colour={each.name: place % _COLOURS for place, each in enumerate(candidates)},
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
        layouts={each.name: charts.layout_bands(each.vocabulary.layout()) for each in candidates},
        token_lists={each.name: _token_lists(each) for each in candidates},
        samples={
            reading.name: {each.name: list(_pieces(each, reading.excerpt)) for each in candidates}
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


def _token_lists(candidate: Candidate) -> TokenLists:
    vocabulary, counts = candidate.vocabulary, candidate.total_counts()
    learned = [
        Piece(vocabulary.bytes_of(id_), [id_])
        for id_, kind in vocabulary.kinds.items()
        if kind == "learned"
    ]
    unused = [piece for piece in learned if not counts[piece.ids[0]]]
    longest = heapq.nlargest(_LONGEST_SHOWN, learned, key=lambda piece: len(piece.data))
    shown = min(len(unused), _UNUSED_SHOWN)
    spread = [unused[place * len(unused) // shown] for place in range(shown)]
    return TokenLists(longest, spread, len(unused), len(learned))


def _pieces(candidate: Candidate, text: str) -> Iterator[Piece]:
    piece = Piece(b"", [])
    for id_ in candidate.encode(text):
        piece = Piece(piece.data + candidate.vocabulary.bytes_of(id_), [*piece.ids, id_])
        if not is_partial(piece.data):
            yield piece
            piece = Piece(b"", [])
    if piece.ids:
        yield piece
