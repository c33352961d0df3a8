"""The page that `--html` writes: one file, with no scripts and no external resources."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from tok_train.evaluation import charts, tables
from tok_train.evaluation.audit.detectors import KINDS_OF_USE, Auditor
from tok_train.evaluation.audit.results import AuditFinding, by_place
from tok_train.evaluation.comparison import Measurement
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.cost import ModelShape
from tok_train.evaluation.curve import ROUND_SIZES, SizeCurve
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.variants import SweepResult
from tok_train.runtime.atomic import replacing
from tok_train.runtime.errors import RecipeError, file_errors
from tok_train.runtime.invocation import command_line
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import printable
from tok_train.runtime.versions import __version__
from tok_train.tokenizer.characters import is_partial
from tok_train.tokenizer.file_names import PAGE_MARK

# Of a sweep with more, only the choice, the first variant and the baselines are drawn in detail.
_MOST_DRAWN = 6
_LONGEST_SHOWN = 12
_OTHER_FILE = "Give --html another file."


class Shown(NamedTuple):
    """One coloured span: a token, or several tokens that share the bytes of a character."""

    data: bytes
    ids: list[int]


class PagePart:
    """What the page shows of one tokenizer. It is small, since a sweep keeps up to 200."""

    def __init__(
        self,
        measurement: Measurement,
        corpora: list[CorpusStats],
        curve: SizeCurve | None,
        no_curve: str | None,
    ) -> None:
        """`no_curve` says why there is none. The audit needs `measurement.documents`."""
        self.curve, self.no_curve = curve, no_curve
        self.bands = charts.layout_bands(measurement.folder)
        auditor = Auditor(measurement)
        self.audit = audit = auditor.result(corpora)
        left_out = () if audit.covers_vocabulary else KINDS_OF_USE
        audit.findings = [_shortened(one) for one in audit.findings if one.kind not in left_out]
        learned = auditor.learned.items()
        longest = (Shown(data, [id_]) for id_, data in learned if id_ not in auditor.hidden)
        self.longest = list(islice(longest, _LONGEST_SHOWN))
        self.samples = {
            corpus.name: list(_shown_tokens(measurement, auditor.finder.hide(corpus.excerpt)))
            for corpus in corpora
        }


class Page:
    """The constructor checks that the file can be written. A notebook's page needs no file."""

    def __init__(self, path: Path | None, model: ModelShape | None, reporter: Reporter) -> None:
        self._path, self._model, self._reporter = path, model, reporter
        # By the tokenizers' names.
        self.parts: dict[str, PagePart] = {}
        if not path:
            return
        with file_errors(file := path.resolve(), "written", _OTHER_FILE):
            if file.exists() and not file.is_file():
                raise RecipeError(f"--html {path} is not a file. Give a name such as report.html.")
            # A slip such as `--html *.txt` must not overwrite one of the user's files.
            if file.is_file() and not _is_replaceable(file):
                raise RecipeError(
                    f"--html {path} exists and is not a tok-train report. "
                    "Give another name, or remove it."
                )
            file.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=file.parent).close()

    def write(self, results: Results, recipe: object, sweep: SweepResult | None = None) -> None:
        """Give the result its page, and replace the file in one step. `recipe` is as given."""
        from jinja2 import Environment, PackageLoader, StrictUndefined  # It is slow to import.

        parts, model = self.parts, self._model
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
        function = "sweep" if sweep else "evaluate"
        page = environment.get_template("report.html").render(
            results=results,
            sweep=sweep,
            recipe=redacted(os.fspath(recipe)) if isinstance(recipe, str | os.PathLike) else None,
            command=redacted(command_line.get()) or f"tok_train.{function}(…)",
            version=__version__,
            charts=charts,
            tables=tables,
            parts=parts,
            colour={name: place for place, name in enumerate(parts)},
            choice_chart=sweep and results.tokenizers and charts.ChoiceChart(sweep),
            best=max((one.bytes_per_token for one in scores), default=0),
            model=model,
            cost_plot=model and curves and charts.cost_plot(model, results._mixture, curves),
            plots=[
                charts.size_plot(*corpus, curves) for corpus in results.corpora.items() if curves
            ],
            size_rows=_size_rows(results, curves),
        )
        (sweep or results)._page = page
        if self._path:
            file = self._path.resolve()
            with file_errors(file, "written", _OTHER_FILE), replacing(file) as draft:
                draft.write_bytes(page.encode())
            self._reporter.note(f"wrote {self._path}")


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(300)
    return not start or PAGE_MARK in start


def _shortened(finding: AuditFinding) -> AuditFinding:
    """With only the first tokens of its first three places."""
    groups = (tokens[: 8 if place else 20] for place, tokens in by_place(finding)[:3])
    return replace(finding, tokens=list(chain.from_iterable(groups)))


def _shown_tokens(measurement: Measurement, text: str) -> Iterator[Shown]:
    tokenizer, one = measurement.tokenizer, Shown(b"", [])
    for id_ in measurement.encode(text):
        one = Shown(one.data + tokenizer.bytes_of(tokenizer.tokens[id_]), [*one.ids, id_])
        if not is_partial(one.data):
            yield one
            one = Shown(b"", [])
    if one.ids:
        yield one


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
