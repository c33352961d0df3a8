"""What `train`, `count` and `check` return and print."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import counted, quoted, some_of, table
from tok_train.storage.in_memory import in_transformers
from tok_train.storage.output_folder import save_folder
from tok_train.tokenizer.file_names import MANIFEST
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import saved_steps
from tok_train.transport import local_path

_FILES_SHOWN = 10


@dataclass
class Result(CommandResult):
    """A trained tokenizer. `output` is the folder that holds its files, if they were written."""

    tokenizer: Tokenizer = field(repr=False)
    manifest: dict[str, Any] = field(repr=False)
    output: Path | None
    # The wall time of each phase of training.
    seconds: dict[str, float] = field(repr=False, compare=False)
    _folder: TokenizerFolder = field(repr=False, compare=False)
    # What the training methods have to tell.
    _paragraphs: list[str] = field(repr=False)

    @property
    def folder(self) -> TokenizerFolder:
        """The files as training made them, whatever has been done to `tokenizer` since."""
        return replace(self._folder)

    def save(self, output: str | os.PathLike[str], force: bool = False) -> None:
        """Write the folder that `train` would have written. `force` replaces an existing one."""
        path = local_path(output)
        save_folder(self._unchanged_folder(), path, force, Reporter())
        self.output = path

    def to_transformers(self) -> Any:
        """The tokenizer that `AutoTokenizer.from_pretrained` gives for that folder."""
        return in_transformers(self._unchanged_folder())

    def _unchanged_folder(self) -> TokenizerFolder:
        steps, trained = saved_steps(self.tokenizer), self._folder.tokenizer.steps
        is_same = self.tokenizer.get_vocab_size() == self.manifest["vocab_size"]
        if not is_same or any(steps[part] != trained[part] for part in trained):
            raise RecipeError(
                "`tokenizer` was changed after training, and the change would be lost. Make it "
                "in the recipe, or use tok_train.import_tokenizer(result.tokenizer, FOLDER)."
            )
        return self._folder

    def to_dict(self) -> Json:
        """The manifest, with `output` and `warnings`: what `--json` prints."""
        output = self.output and str(self.output)
        return self.manifest | {"output": output, "warnings": self.warnings}

    def summary(self) -> str:
        manifest = self.manifest
        fillers = f", {manifest['fillers']:,} fillers" if manifest["fillers"] else ""
        last = (
            f"{manifest['name']}: {manifest['vocab_size']:,} ids "
            f"({len(manifest['special_token_ids']):,} special{fillers}), "
            f"{manifest['bytes_per_token']:.2f} bytes per token on its training words, "
            f"{sum(self.seconds.values()):.1f} s"
        )
        if self.output:
            last += f"\nWrote {self.output}: {', '.join([*manifest['files'], MANIFEST])}"
        return "\n\n".join([_sources_table(manifest["sources"]), *self._paragraphs, last])


@dataclass
class CountResult(CommandResult):
    output: Path
    # One for each distinct word of each source.
    rows: int
    # As in a manifest.
    sources: list[Json]

    def summary(self) -> str:
        sources = _sources_table(self.sources, with_shares=False)
        return f"{sources}\nWrote {self.rows:,} word counts to {self.output}."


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
    # By reason, how many of the matching files are not read.
    left_out: dict[str, int]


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

    def summary(self) -> str:
        heading = f"{self.name}: {self.vocab_size:,} ids"
        if self.if_short == "shrink":
            heading += "; fewer, and the last ones lower, if the corpus runs out of merges"
        layout = table([["ids", "count", "kind", "tokens"], *map(_block_row, self.layout)], "lr")
        splitter = f"Splitting: {self.splitter.message}"
        sources = [line for source in self.sources for line in _source_lines(source)]
        return "\n".join([heading, "", layout, "", *sources, "", splitter, "The recipe is valid."])


def _sources_table(sources: list[Json], with_shares: bool = True) -> str:
    rows = [["source", "documents", "text", "skipped", "replaced", "share"]]
    for one in sources:
        label = f"{one['name']}: {one['source']}" if "name" in one else one["source"]
        label += _fields(one.get("fields", []))
        if "files_read" in one:
            label += f" ({one['files_read']:,} of {one['files_found']:,} files, up to the limit)"
        label += _left_out(one.get("left_out", {}))
        counts = [f"{one[key]:,}" for key in ("documents", "skipped", "replaced")]
        rows.append([label, counts[0], byte_size(one["bytes"]), *counts[1:], f"{one['share']:.1%}"])
    return table([row if with_shares else row[:-1] for row in rows], align="lrrrrr")


def _fields(names: list[str]) -> str:
    return f" (field{'s' * (len(names) > 1)} {some_of(names)})" if names else ""


def _left_out(counts: dict[str, int]) -> str:
    parts = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    return parts and f" (files left out: {parts})"


def _block_row(block: IdBlock) -> list[str]:
    count, tokens = block.last - block.first + 1, block.tokens
    shown = (
        " ".join(map(quoted, tokens))
        if len(tokens) <= 4
        else f"{quoted(tokens[0])} .. {quoted(tokens[-1])}"
    )
    ids = f"{block.first}..{block.last}" if count > 1 else str(block.first)
    return [ids, f"{count:,}", block.kind, shown]


def _source_lines(found: FoundSource) -> Iterator[str]:
    files = found.files
    label = f"{found.name}: {found.source}" if found.name else found.source
    limit = f", limit {byte_size(found.limit)}" if found.limit else ""
    if found.kind == "generator":
        yield f"{label}: a generator{limit}. Training runs this Python code; `check` has not."
    elif not files:
        yield f"{label}: a stream{limit}, opened only in training"
    else:
        total = byte_size(sum(file.bytes for file in files))
        details = limit + _fields(found.fields) + _left_out(found.left_out)
        yield f"{label}: {counted(len(files), 'file')}, {total}{details}"
        if [file.name for file in files] != [found.source]:
            rows = [["", file.name, byte_size(file.bytes)] for file in files[:_FILES_SHOWN]]
            yield table(rows, "llr")
        if len(files) > _FILES_SHOWN:
            yield f"  and {len(files) - _FILES_SHOWN:,} more"
