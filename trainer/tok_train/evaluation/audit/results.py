"""What an audit finds. docs/audit.md defines each kind; `--json` prints them as here."""

from dataclasses import dataclass
from typing import Literal

from tok_train.runtime.results import CommandResult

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


@dataclass(frozen=True)
class AuditedToken:
    # None for a token that is missing.
    id: int | None
    # With stray bytes as \xNN.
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
    # Of the learned tokens, and of their occurrences in the corpus.
    vocabulary_share: float
    corpus_share: float


@dataclass
class AuditResult(CommandResult):
    tokenizer: str
    learned_tokens: int
    bytes: int
    documents: int
    # False if so much is unused that the corpus cannot be all the training text.
    covers_vocabulary: bool
    # The worst kind first. A kind with no tokens is left out.
    findings: list[AuditFinding]
    # The largest share first.
    scripts: dict[str, ScriptShare]
