"""An audit's result, as JSON and as text. docs/reference/checks.md defines each kind."""

from dataclasses import dataclass
from textwrap import wrap
from typing import Literal

from tok_train.runtime.results import Answer
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import counted, printable, table

_PLACES_SHOWN = 5
_LINE_WIDTH = 96
_LONGEST_SHOWN = 32
_SCRIPT_ADVICE = "To shift these, set `share`, `weight`, `mixing.temperature` or `parity`."
FindingKind = Literal[
    "secrets",
    "few_documents",
    "missing_numbers",
    "unused",
    "rare",
    "long_runs",
    "partial_characters",
    "steps",
]


# Not frozen, since that makes each of a large vocabulary's far slower to build.
@dataclass(slots=True)
class AuditedToken:
    # None for a token that is missing.
    id: int | None
    # Bytes that are not UTF-8 are written as \xNN. A secret, or a part of one, is masked.
    text: str
    # How often the corpus encodes to it.
    count: int = 0
    # Where it occurs first, and the text around it there. Given for secrets and few_documents.
    place: str | None = None
    context: str | None = None


@dataclass(frozen=True)
class AuditFinding:
    kind: FindingKind
    summary: str
    # The recipe keys that remove it, and how.
    keys: list[str]
    advice: str
    # The worst first.
    tokens: list[AuditedToken]


@dataclass(frozen=True)
class ScriptShare:
    tokens: int
    # The script's share of the learned tokens, and of their occurrences in the corpus.
    vocabulary_share: float
    corpus_share: float


@dataclass
class AuditResult(Answer):
    tokenizer: str
    learned_tokens: int
    bytes: int
    documents: int
    # False if the tokens hold a key of a known form.
    ok: bool
    # False if the corpus cannot be all the training text: it is smaller, or much is unused.
    covers_vocabulary: bool
    # The worst kind first. A kind with no tokens is left out.
    findings: list[AuditFinding]
    # The largest share first.
    scripts: dict[str, ScriptShare]

    def summary(self) -> str:
        heading = (
            f"{self.tokenizer}: {counted(self.learned_tokens, 'learned token')}, audited on "
            f"{byte_size(self.bytes)} in {counted(self.documents, 'document')}. "
            "--json lists every token."
        )
        scripts = [["script", "tokens", "of the vocabulary", "of the corpus"]] + [
            [name, f"{one.tokens:,}", f"{one.vocabulary_share:.1%}", f"{one.corpus_share:.1%}"]
            for name, one in self.scripts.items()
        ]
        findings = [*map(_finding, self.findings)] or ["Nothing found."]
        return "\n\n".join([heading, *findings, f"{table(scripts, 'lrrr')}\n{_SCRIPT_ADVICE}"])


def by_place(finding: AuditFinding) -> list[tuple[str | None, list[AuditedToken]]]:
    """A finding's tokens, grouped by place. The place with the worst token comes first."""
    places: dict[str | None, list[AuditedToken]] = {}
    for token in finding.tokens:
        places.setdefault(token.place, []).append(token)
    return list(places.items())


def _finding(finding: AuditFinding) -> str:
    lines = []
    places = by_place(finding)
    for place, tokens in places[:_PLACES_SHOWN]:
        lines += [printable(f"{place}: '{tokens[0].context}'")] if place else []
        lines.append("  " * bool(place) + _first_tokens(tokens))
    if len(places) > _PLACES_SHOWN:
        lines.append(f"and in {counted(len(places) - _PLACES_SHOWN, 'other place')}")
    return "\n  ".join([finding.summary, *lines, *wrap(finding.advice, _LINE_WIDTH)])


def _first_tokens(tokens: list[AuditedToken]) -> str:
    """The first tokens, as many as fit on one line."""
    line = ""
    for shown, token in enumerate(tokens):
        text = token.text if token.id is None else _quoted(token.text)
        if line and len(line) + len(text) > _LINE_WIDTH - 16:
            return f"{line}and {len(tokens) - shown:,} more"
        line += f"{text} "
    return line.rstrip()


def _quoted(text: str) -> str:
    if len(text) <= _LONGEST_SHOWN:
        return f"'{printable(text)}'"
    return f"'{printable(text[: _LONGEST_SHOWN // 2])}'… ({len(text):,} long)"
