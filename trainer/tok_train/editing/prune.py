"""`tok-train prune`: a smaller vocabulary for a corpus. It is the only command that moves ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from tok_train.corpus.batch import SourcePlan
from tok_train.editing.apply import check_written, require_consistent
from tok_train.editing.edit import Edit
from tok_train.encoding.text_encoder import count_tokens
from tok_train.formats.registry import FORMATS, render_format
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import json_bytes
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import counted, some_of
from tok_train.storage.file_names import (
    ADDED_TOKENS,
    CONFIG,
    ID_MAP,
    LICENCES,
    SETTINGS,
    TOKENIZER,
    files_with_ids,
)
from tok_train.storage.folder import TokenizerFolder, files_matching
from tok_train.storage.output_folder import claim_folder, left_out
from tok_train.tokenizer.config import named_tokens
from tok_train.tokenizer.usefulness import MergeTree

_KEPT_ENDINGS = (".jinja", ".py", "normalizer.json", ADDED_TOKENS, *SETTINGS)


@dataclass
class PruneResult(CommandResult):
    output: Path
    # The file that maps each old id that remains to its new id.
    id_map: Path
    vocab_size: int
    # How many tokens were removed, and how many of the others have a new id.
    removed: int
    moved: int
    # The corpus's length in the old tokens, and how many of those are removed ones.
    corpus_tokens: int
    corpus_tokens_removed: int
    # The files and folders of the input that the output does not have, such as weights.
    left_out: list[str]


@dataclass(kw_only=True)
class _Pruning(Edit):
    """Ids move, so this edit keeps only the files that it can rewrite, or that hold no ids."""

    reporter: Reporter

    def _starting_files(self) -> dict[str, bytes]:
        own = self.source.standalone_files()
        files = {name: own[name] for name in own if name.endswith(_KEPT_ENDINGS)}
        files[TOKENIZER] = to_json(self._after.document, indent=2)
        return files | {ID_MAP: json_bytes(self.new_ids)}

    def _format_files(self, name: str) -> dict[str, bytes]:
        try:
            return render_format(name, self._after, self._format_config, self.source.title)
        except TokTrainError as reason:
            self.reporter.warn(f"the output has no {' or '.join(FORMATS[name].files)}: {reason}")
            return {}


def prune_tokenizer(
    source: TokenizerFolder,
    output: Path,
    corpora: Sequence[SourcePlan],
    size: int,
    force: bool,
    reporter: Reporter,
) -> PruneResult:
    """Write `source` to `output` with the `size` tokens that `corpora` need most."""
    require_consistent(source, reporter)
    tokenizer = source.tokenizer
    tree = MergeTree(tokenizer, keep=named_tokens(source.format_config))
    _check_size(source, tree, size)
    with claim_folder(output, force, reporter=reporter, inputs=[source.origin]) as target:
        counts = np.sum([count_tokens(tokenizer, plan, reporter) for plan in corpora], axis=0)
        if not counts.any():
            raise TokTrainError("the corpus holds no text. Check its paths and `field`.")
        order = list(tree.least_useful(counts.tolist()))
        removed = set(order[: len(tokenizer.ids) - size])
        if useless := sorted(tree.unreachable - removed - tokenizer.fillers):
            reporter.warn(
                f"no text reaches {counted(len(useless), 'token')} that this size keeps: "
                f"{some_of(useless)}. --size {len(tokenizer.ids) - len(tree.unreachable)} "
                "removes them all."
            )
        record = {"from": len(tokenizer.ids), "size": size, "corpus": [p.label for p in corpora]}
        edit = _Pruning(
            tokenizer, source=source, record={"prune": record}, removed=removed, reporter=reporter
        )
        files = edit.files() | files_matching(source.origin, LICENCES if source.has(CONFIG) else ())
        target.publish(
            files, lambda staging: check_written(edit, staging, reporter), files_with_ids()
        )
    return PruneResult(
        output,
        output / ID_MAP,
        size,
        len(removed),
        sum(old != new for old, new in edit.new_ids.items()),
        int(counts.sum()),
        int(counts[[tokenizer.ids[token] for token in removed]].sum()),
        left_out(source.origin, files) if Path(source.name).expanduser().is_dir() else [],
        warnings=reporter.warnings,
    )


def _check_size(source: TokenizerFolder, tree: MergeTree, size: int) -> None:
    now = len(source.tokenizer.ids)
    if size >= now:
        raise RecipeError(f"{source.name} has {now:,} ids. Give a --size below that.")
    least = now - tree.removable
    if size < least:
        raise RecipeError(
            f"the alphabet and the special and added tokens of {source.name} need {least:,} ids. "
            f"Give --size {least} or more."
        )
