"""The page that `--html` writes: one file, with no scripts and no external resources."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from tok_train.evaluation import charts, tables
from tok_train.evaluation.audit.detectors import KINDS_OF_USE, Auditor
from tok_train.evaluation.audit.results import AuditFinding, AuditResult, by_place
from tok_train.evaluation.comparison import Measurement
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.cost import ModelShape
from tok_train.evaluation.curve import ROUND_SIZES, SizeCurve
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.variants import LEGEND, Settings, variant_rows
from tok_train.runtime.atomic import replacing
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import printable
from tok_train.tokenizer.characters import is_partial

_LONGEST_SHOWN = 12


@dataclass(frozen=True)
class Shown:
    """One coloured span: a token, or several tokens that share the bytes of a character."""

    data: bytes
    ids: list[int]


@dataclass(frozen=True)
class PagePart:
    """What the page shows of one tokenizer. It is small, since a sweep keeps up to 200."""

    curve: SizeCurve | None
    audit: AuditResult
    bands: list[charts.Band]
    longest: list[Shown]
    # By corpus.
    samples: dict[str, list[Shown]]

    @classmethod
    def of(
        cls, measurement: Measurement, corpora: list[CorpusStats], curve: SizeCurve | None
    ) -> "PagePart":
        """The measurement must have been made with `follows_documents`, for its audit."""
        auditor = Auditor(measurement)
        audit = auditor.result(corpora)
        left_out = () if audit.covers_vocabulary else KINDS_OF_USE
        findings = [_shortened(one) for one in audit.findings if one.kind not in left_out]
        learned = auditor.learned.items()
        longest = (Shown(data, [id_]) for id_, data in learned if id_ not in auditor.hidden)
        excerpts = {corpus.name: auditor.finder.hide(corpus.excerpt) for corpus in corpora}
        return cls(
            curve,
            replace(audit, findings=findings),
            charts.layout_bands(measurement.folder),
            list(islice(longest, _LONGEST_SHOWN)),
            {name: list(_shown_tokens(measurement, text)) for name, text in excerpts.items()},
        )


def _shortened(finding: AuditFinding) -> AuditFinding:
    """With only the first tokens of its first three places."""
    groups = (tokens[: 8 if place else 20] for place, tokens in by_place(finding)[:3])
    return replace(finding, tokens=list(chain.from_iterable(groups)))


def render_page(
    results: Results,
    parts: Mapping[str, PagePart],
    no_curve: Mapping[str, str],
    model: ModelShape | None,
    variants: Mapping[str, Settings] | None,
) -> str:
    """`parts`, `no_curve` (the reasons) and `variants` are by the tokenizers' names."""
    curves = {name: part.curve for name, part in parts.items() if part.curve}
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
        colour={name: place for place, name in enumerate(parts)},
        tokenizer_rows=tables.tokenizer_rows(results),
        corpus_rows=tables.corpus_rows(results),
        evenness_rows=tables.evenness_rows(results),
        variant_rows=variants and variant_rows(variants, results),
        variant_legend=LEGEND,
        model=model,
        cost_rows=tables.cost_rows(results),
        cost_plot=model and curves and charts.cost_plot(model, results.corpora, curves),
        bigram_rows=tables.bigram_rows(results, by_corpus=False),
        bigram_corpus_rows=tables.bigram_rows(results, by_corpus=True),
        has_failures=any(each.overall.round_trip_failures for each in results.tokenizers.values()),
        best=max(
            score.bytes_per_token
            for scores in results.tokenizers.values()
            for score in scores.corpora.values()
        ),
        plots=[charts.size_plot(*corpus, curves) for corpus in results.corpora.items() if curves],
        size_rows=_size_rows(results, curves),
        no_curve=no_curve,
        parts=parts,
    )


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


def _shown_tokens(measurement: Measurement, text: str) -> Iterator[Shown]:
    tokenizer, one = measurement.tokenizer, Shown(b"", [])
    for id_ in measurement.encode(text):
        one = Shown(one.data + tokenizer.bytes_of(tokenizer.tokens[id_]), [*one.ids, id_])
        if not is_partial(one.data):
            yield one
            one = Shown(b"", [])
    if one.ids:
        yield one


class PageFile:
    """The output file. The constructor checks that it can be written; `write` is atomic."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path.resolve()
        with self._writing():
            if self._path.exists() and not self._path.is_file():
                raise RecipeError(f"--html {path} is not a file. Give a name such as report.html.")
            # A slip such as `--html *.txt` must not overwrite one of the user's files.
            if self._path.is_file() and not _is_replaceable(self._path):
                raise RecipeError(
                    f"--html {path} exists and is not a tok-train report. "
                    "Give another name, or remove it."
                )
            self._path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._path.parent).close()

    def write(self, page: str) -> None:
        with self._writing(), replacing(self._path) as draft:
            draft.write_bytes(page.encode())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TokTrainError(
                f"{self._path} cannot be written: {error.strerror}. Give --html another file."
            ) from None


def _is_replaceable(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(300)
    return not start or b'<meta name="generator" content="tok-train">' in start
