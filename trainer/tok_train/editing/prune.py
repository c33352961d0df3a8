"""`tok-train prune`: a smaller vocabulary for a corpus. This is the one command that moves ids."""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from tok_train.corpus.batch import SourcePlan
from tok_train.editing.apply import prove_written, require_consistent
from tok_train.encoding.token_counts import count_tokens
from tok_train.formats.exactness import differing
from tok_train.formats.registry import FORMATS, render_format
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import Json, json_bytes
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import counted, quoted, some_of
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
from tok_train.storage.output_folder import claim_folder, left_out, with_edit_recorded
from tok_train.tokenizer.config import named_tokens
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import probe_texts
from tok_train.tokenizer.pipeline import flattened
from tok_train.tokenizer.usefulness import MergeTree
from tok_train.verification.findings import Findings

# The endings of files that hold no ids, and so are copied. Others are rewritten or left out.
_WITHOUT_IDS = (".jinja", ".py", "normalizer.json", *SETTINGS)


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
        kept = [token for token in tokenizer.ids if token not in removed]
        ids = {token: id_ for id_, token in enumerate(kept)}
        if useless := sorted(tree.unreachable - removed - tokenizer.fillers):
            reporter.warn(
                f"no text reaches {counted(len(useless), 'token')} that this size keeps: "
                f"{some_of(useless)}. --size {len(tokenizer.ids) - len(tree.unreachable)} "
                "removes them all."
            )
        record = {"from": len(tokenizer.ids), "size": size, "corpus": [p.label for p in corpora]}
        files = _pruned_files(source, ids, {"prune": record}, reporter)

        def prove(staging: Path) -> None:
            result = TokenizerFolder.find(str(staging))
            errors = list(_differences(tokenizer, result.tokenizer, ids))
            prove_written(source, result, Findings(errors=errors), reporter)

        target.publish(files, prove, stale=files_with_ids())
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


def _pruned_files(
    source: TokenizerFolder, ids: dict[str, int], record: Json, reporter: Reporter
) -> dict[str, bytes]:
    """`ids` has the tokens that remain. `record` is the entry for the manifest's list of edits."""
    before = source.tokenizer
    new_ids = {before.ids[token]: id_ for token, id_ in ids.items()}
    after = FinishedTokenizer(_document(before, ids))
    files = {
        name: one for name, one in source.standalone_files().items() if name.endswith(_WITHOUT_IDS)
    }
    files[TOKENIZER] = to_json(after.document, indent=2)
    files[CONFIG] = json_bytes(_config(json.loads(files[CONFIG]), new_ids, len(before.ids)))
    files[ID_MAP] = json_bytes(new_ids)
    if source.has(ADDED_TOKENS):
        added = source.json(ADDED_TOKENS)
        files[ADDED_TOKENS] = json_bytes({token: ids[token] for token in added if token in ids})
    for name in source.formats:
        try:
            files |= render_format(name, after, source.format_config, source.title)
        except TokTrainError as reason:
            reporter.warn(f"the output has no {' or '.join(FORMATS[name].files)}: {reason}")
    files = with_edit_recorded(files, after, source.reserved, source.config, source, record)
    return files | files_matching(source.origin, LICENCES if source.has(CONFIG) else ())


def _document(before: FinishedTokenizer, ids: dict[str, int]) -> Json:
    document = deepcopy(before.document | {"model": None})
    for entry in document.get("added_tokens") or []:
        entry["id"] = ids[entry["content"]]
    for step in flattened(document.get("post_processor")):
        for key in step.keys() & {"cls", "sep"}:
            step[key][1] = ids[step[key][0]]
        for entry in step.get("special_tokens", {}).values():
            entry["ids"] = [ids[token] for token in entry["tokens"]]
    if padding := document.get("padding"):
        padding["pad_id"] = ids[padding["pad_token"]]
    merges = [
        as_written
        for as_written, pair in zip(before.model["merges"], before.merges, strict=True)
        if all(token in ids for token in (*pair, before.joined(*pair)))
    ]
    vocab = {token: id_ for token, id_ in ids.items() if token in before.vocab}
    return document | {"model": before.model | {"vocab": vocab, "merges": merges}}


def _config(config: Json, new_ids: dict[int, int], old_size: int) -> Json:
    for key, value in config.items():
        if key == "added_tokens_decoder":
            entries = ((new_ids.get(int(id_)), entry) for id_, entry in value.items())
            config[key] = {str(id_): entry for id_, entry in entries if id_ is not None}
        elif key.endswith("_token_id") and isinstance(value, int):
            config[key] = new_ids.get(value)
        elif key == "vocab_size" and value == old_size:
            config[key] = len(new_ids)
    return config
