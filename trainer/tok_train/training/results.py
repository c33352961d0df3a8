"""What `train`, `count` and `check` return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tok_train.runtime.json_files import Json
from tok_train.runtime.results import CommandResult


@dataclass(frozen=True)
class Result:
    """A trained tokenizer. `output` is the folder that holds its files, if they were written."""

    tokenizer: Tokenizer = field(repr=False)
    manifest: dict[str, Any] = field(repr=False)
    output: Path | None
    warnings: list[str] = field(default_factory=list)
    # The files as training made them, for the commands that take a Result.
    _files: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    # The wall time of each phase of training.
    seconds: dict[str, float] = field(default_factory=dict, repr=False, compare=False)

    def to_dict(self) -> Json:
        """The manifest, with `output` and `warnings`: what `--json` prints."""
        return self.manifest | {
            "output": self.output and str(self.output),
            "warnings": self.warnings,
            "seconds": self.seconds,
        }


@dataclass
class CountResult(CommandResult):
    output: Path
    # One for each distinct word of each source.
    rows: int
    # As in a manifest.
    sources: list[Json]


@dataclass
class IdBlock:
    """Neighbouring ids of one kind."""

    kind: str
    first: int
    last: int
    # Empty for learned tokens, which are not known before training.
    tokens: list[str]


@dataclass
class FoundFile:
    name: str
    bytes: int


@dataclass
class FoundSource:
    source: str
    # path, dataset, generator or counts
    kind: str
    # Empty for a stream, which is opened only in training.
    files: list[FoundFile]
    # The fields of records that are read, in the local files whose start was looked at.
    fields: list[str]
    # The source's keys of these names.
    name: str | None
    limit: int | None


@dataclass
class Splitter:
    # "compiled", or "tokenizers", which is much slower.
    path: str
    # The step that the compiled path lacks, if any; and a sentence that includes the cost.
    reason: str | None
    message: str


@dataclass
class CheckResult(CommandResult):
    name: str
    vocab_size: int
    if_short: str
    layout: list[IdBlock]
    sources: list[FoundSource]
    splitter: Splitter
    # A recipe that is not valid raises an error instead.
    ok: bool = True
