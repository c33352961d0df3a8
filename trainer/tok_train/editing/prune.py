"""`tok-train prune`: a smaller vocabulary for a corpus. This is the one command that moves ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tok_train.corpus.batch import SourcePlan
from tok_train.editing.apply import prove_written, require_consistent
from tok_train.editing.pruned_files import pruned_files
from tok_train.editing.standalone import ID_MAP, is_bound_to_ids, left_out, refuse_overlap
from tok_train.encoding.token_counts import count_tokens
from tok_train.formats.exactness import differing
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.storage.folder import TokenizerFolder
from tok_train.storage.output_folder import claim_folder
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import probe_texts
from tok_train.tokenizer.usefulness import MergeTree
from tok_train.verification.findings import Findings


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


def prune_tokenizer(
    source: TokenizerFolder,
    output: Path,
    corpora: Sequence[SourcePlan],
    size: int,
    force: bool,
    reporter: Reporter,
) -> PruneResult:
    """Write `source` to `output` with the `size` tokens that `corpora` need most."""
    refuse_overlap(output, [source.origin])
    require_consistent(source, reporter)
    tokenizer = source.tokenizer
    tree = MergeTree(tokenizer, keep=source.roles.values())
    _check_size(source, tree, size)
    with claim_folder(output, force, reporter=reporter) as target:
        counts = np.sum([count_tokens(tokenizer, plan, reporter) for plan in corpora], axis=0)
        if not counts.any():
            raise TokTrainError("the corpus holds no text. Check its paths and `field`.")
        order = list(tree.least_useful(counts.tolist()))
        removed = set(order[: len(tokenizer.ids) - size])
        kept = [token for token in tokenizer.ids if token not in removed]
        ids = {token: id_ for id_, token in enumerate(kept)}
        if useless := sorted(tree.unreachable - removed - tokenizer.fillers):
            reporter.warn(
                f"no text reaches {counted(len(useless), 'token')} that this size keeps: "
                f"{some_of(useless)}. --size {len(tokenizer.ids) - len(tree.unreachable)} "
                "removes them all."
            )
        record = {"from": len(tokenizer.ids), "size": size, "corpus": [p.label for p in corpora]}
        files = pruned_files(source, ids, {"prune": record}, reporter)

        def prove(staging: Path) -> None:
            result = TokenizerFolder.find(str(staging))
            errors = list(_differences(tokenizer, result.tokenizer, ids))
            prove_written(source, result, Findings(errors=errors), reporter)

        target.publish(files, prove, is_stale=is_bound_to_ids)
    return PruneResult(
        output,
        output / ID_MAP,
        size,
        len(removed),
        sum(tokenizer.ids[token] != id_ for token, id_ in ids.items()),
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


def _differences(
    before: FinishedTokenizer, after: FinishedTokenizer, ids: dict[str, int]
) -> Iterator[str]:
    if wrong := differing(after.ids, ids):
        yield f"{some_of(wrong)} would get other ids than planned."
    for text in probe_texts(after):
        old = [before.tokens[id_] for id_ in before.loaded.encode(text).ids]
        new = [after.tokens[id_] for id_ in after.loaded.encode(text).ids]
        if old != new and all(token in ids for token in old):
            yield f"{quoted(text)} needs no removed token, but would be encoded differently."
            return
