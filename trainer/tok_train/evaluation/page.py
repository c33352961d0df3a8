"""The page that `--html` writes: one file, with no scripts and no external resources."""

from tok_train.evaluation import charts, tables
from tok_train.evaluation.audit.results import by_place
from tok_train.evaluation.curve import ROUND_SIZES, SizeCurve
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.run import Evaluation
from tok_train.evaluation.variants import SweepResult
from tok_train.runtime.invocation import command_line
from tok_train.runtime.redaction import redacted
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import printable
from tok_train.runtime.versions import __version__

# Of a sweep with more, only the choice, the first variant and the baselines are drawn in detail.
_MOST_DRAWN = 6


def write_page(
    run: Evaluation, results: Results, recipe: str | None, sweep: SweepResult | None = None
) -> None:
    """Give the result its page, if `run` has one, and write it. `recipe` is a path, if any."""
    if not run.has_page:
        return
    from jinja2 import Environment, PackageLoader, StrictUndefined  # It is slow to import.

    parts = run.page_parts
    if sweep and len(parts) > _MOST_DRAWN:
        drawn = (sweep.choice, next(iter(parts)), *sweep.baselines)
        parts = {name: part for name, part in parts.items() if name in drawn}
    curves = {name: part.curve for name, part in parts.items() if part.curve}
    scores = (one for name in parts for one in results.tokenizers[name].corpora.values())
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
    page = environment.get_template("report.html").render(
        results=results,
        sweep=sweep,
        recipe=redacted(recipe),
        command=redacted(command_line.get()) or f"tok_train.{'sweep' if sweep else 'evaluate'}(…)",
        version=__version__,
        charts=charts,
        tables=tables,
        parts=parts,
        colour={name: place for place, name in enumerate(parts)},
        choice_chart=sweep and results.tokenizers and charts.ChoiceChart(sweep),
        best=max((one.bytes_per_token for one in scores), default=0),
        model=run.model,
        cost_plot=run.model and curves and charts.cost_plot(run.model, results._mixture, curves),
        plots=[charts.size_plot(*corpus, curves) for corpus in results.corpora.items() if curves],
        size_rows=_size_rows(results, curves),
    )
    (sweep or results)._page = page
    if run.page_file:
        run.page_file.write(page)
        run.reporter.note(f"wrote {run.page_file.name}")


def _visible(text: bytes | str) -> str:
    """A token's text, with line ends, tabs, control characters and stray bytes made visible."""
    text = text if isinstance(text, str) else text.decode(errors="backslashreplace")
    return printable(text.replace("\n", "↵").replace("\t", "⇥"))


def _size_rows(results: Results, curves: dict[str, SizeCurve]) -> tables.Rows:
    sizes = [
        size
        for size in ROUND_SIZES
        if any(curve.merges_within(size) is not None for curve in curves.values())
    ]
    rows = [["corpus", "tokenizer", *(f"{size:,}" for size in sizes), "all merges"]]
    for corpus, text in results.corpora.items():
        for name, curve in curves.items():
            tokens = curve.tokens[corpus]
            places = [*map(curve.merges_within, sizes), -1]
            cells = ("" if at is None else f"{text.bytes / tokens[at]:.3f}" for at in places)
            rows.append([corpus, name, *cells])
    return rows
