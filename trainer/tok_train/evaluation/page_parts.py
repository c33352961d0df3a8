"""What the page shows of each tokenizer beside its figures, and the file that it goes to."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from tok_train.evaluation.audit.detectors import KINDS_OF_USE, Auditor
from tok_train.evaluation.audit.results import AuditFinding, AuditResult, by_place
from tok_train.evaluation.comparison import Measurement
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.curve import SizeCurve
from tok_train.evaluation.id_layout import Band, layout_bands
from tok_train.runtime.atomic import replacing
from tok_train.runtime.errors import RecipeError, TokTrainError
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
    # Why there is none.
    no_curve: str | None
    audit: AuditResult
    bands: list[Band]
    longest: list[Shown]
    # By corpus.
    samples: dict[str, list[Shown]]

    @classmethod
    def of(
        cls,
        measurement: Measurement,
        corpora: list[CorpusStats],
        curve: SizeCurve | None,
        no_curve: str | None,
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
            no_curve,
            replace(audit, findings=findings),
            layout_bands(measurement.folder),
            list(islice(longest, _LONGEST_SHOWN)),
            {name: list(_shown_tokens(measurement, text)) for name, text in excerpts.items()},
        )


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
