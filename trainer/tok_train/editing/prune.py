"""`tok-train prune`: a smaller vocabulary for a corpus. It is the only command that moves ids."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Annotated, Unpack

import numpy as np
from pydantic import AfterValidator
from pydantic_core import to_json

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.corpora import Corpora, open_corpora
from tok_train.api.options import (
    CorpusLike,
    MeasuringOptions,
    PathLike,
    TokenizerLike,
    WritingOptions,
)
from tok_train.corpus.sources.arguments import GivenSource, refuse_splits_and_columns
from tok_train.counting.mixing import check_shares, mixed_by_size, whole_weights
from tok_train.editing.apply import apply_edit
from tok_train.editing.edit import Edit
from tok_train.editing.held_out import CorpusSample
from tok_train.encoding.text_encoder import TextEncoder, count_tokens
from tok_train.encoding.usefulness import MergeTree, tokens_of
from tok_train.formats.registry import FORMATS, render_format
from tok_train.recipe.section import Count
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.redaction import redacted
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import CommandResult
from tok_train.runtime.text import counted, some_of
from tok_train.runtime.text_files import read_lines
from tok_train.storage.file_groups import files_with_ids
from tok_train.storage.output_folder import claim_folder, left_out
from tok_train.tokenizer.chat_checks import template_texts
from tok_train.tokenizer.config import named_tokens
from tok_train.tokenizer.file_names import (
    GENERATION_CONFIG,
    ID_MAP,
    MODEL_CONFIG,
    REWRITABLE,
    TOKENIZER,
)
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.verification.gate import require_consistent

_UNUSED_KEYS = ("ratio", "max_repeats")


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
    # The length of some held-out text in the old tokens, and after pruning on the rest.
    held_out_tokens: int
    held_out_tokens_after: int
    # The files and folders of the input that the output does not have, such as weights.
    left_out: list[str]

    def summary(self) -> str:
        share = self.corpus_tokens_removed / self.corpus_tokens
        lines = [f"removed {self.removed:,} tokens, which made up {share:.2%} of the corpus"]
        if held_out := self.held_out_tokens:
            growth = self.held_out_tokens_after / held_out - 1
            lines.append(
                f"held-out text of this corpus needs {growth:.2%} "
                f"more tokens than its {held_out:,}; other kinds of text may need far more"
            )
        lines += [f"left out: {', '.join(self.left_out)}"] * bool(self.left_out)
        lines += [
            f"wrote {self.output}: {self.vocab_size:,} ids, of which {self.moved:,} moved; "
            f"{self.id_map} maps them",
            "Ids have changed: encode your data again, and fit your model with `tok-train embed`.",
            "Then fine-tune the model: it has never seen the removed words spelled in pieces.",
        ]
        return "\n".join(lines)


@dataclass(kw_only=True)
class _Pruning(Edit):
    """Ids move, so this edit keeps only the files that it can rewrite, or that hold no ids."""

    reporter: Reporter

    def __post_init__(self) -> None:
        self.left_out = {MODEL_CONFIG, *self.source.files} - self.source.matching(REWRITABLE).keys()
        self.stale_keys = ("bytes_per_token", "parity")  # The figures of training.

    def _new_files(self) -> dict[str, bytes]:
        ids = self.before.ids
        id_map = {ids[token]: id_ for token, id_ in self.expected_ids.items()}
        return {TOKENIZER: self.after.content, ID_MAP: to_json(id_map, indent=2) + b"\n"}

    def _format_files(self, name: str, result: TokenizerFolder) -> dict[str, bytes]:
        try:
            return render_format(name, replace(result, name=self.source.title, source=None))
        except TokTrainError as reason:
            self.reporter.warn(f"the output has no {' or '.join(FORMATS[name].files)}: {reason}")
            return {}


class _PruningOptions(MeasuringOptions, WritingOptions):
    pass


@command
def prune(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    *,
    corpus: CorpusLike | None = None,
    size: Count,
    keep: PathLike | Annotated[Iterable[str], AfterValidator(list)] | None = None,
    **options: Unpack[_PruningOptions],
) -> PruneResult:
    """Shrink a BPE tokenizer to the tokens that a corpus needs most. Ids move.

    The alphabet, the special and added tokens and the chat template's words stay. A model needs
    `embed` afterwards, and then fine-tuning.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to write.
        corpus: The text to keep tokens for, in any form that `audit` takes. The sources of a
            `recipe` are mixed as in training.
        size: How many ids to keep, special tokens included.
        keep: Texts that must encode as before: a list, or a file with one on each line.
    """
    refuse_splits_and_columns(corpus)
    if not (corpora := open_corpora(corpus, reporter, options, is_mixed=True)):
        raise RecipeError("there is no text to keep tokens for. Give --corpus or --recipe.")
    source, path = open_folder(tokenizer, reporter), Path(output)
    kept = Path(keep) if isinstance(keep, str | os.PathLike) else list(keep or ())
    with claim_folder(path, options["force"], 0, reporter, [source.directory]) as target:
        folder, result = pruned(source, corpora, size, kept, reporter, options["threads"], path)
        target.save(folder, stale=files_with_ids())
    return result


def pruned(
    source: TokenizerFolder,
    corpora: Corpora,
    size: int,
    keep: Path | list[str],
    reporter: Reporter,
    threads: int | None = None,
    output: Path = Path(),
) -> tuple[TokenizerFolder, PruneResult]:
    """`source` with the `size` tokens that a corpus needs most, and the figures for `output`.

    The sources of `corpora` are mixed as in training.
    The texts of `keep`, a list or a file of lines, and of the chat templates encode as before.
    """
    require_consistent(source)
    sources, temperature = corpora.sources, corpora.temperature
    check_shares([one.given for one in sources])
    tokenizer, config = source.tokenizer, source.format_config
    texts = [*template_texts(config), *(read_lines(keep) if isinstance(keep, Path) else keep)]
    tree = MergeTree(tokenizer, keep={*named_tokens(config), *tokens_of(tokenizer, texts)})
    _check_size(source, tree, size)

    def pruning_for(each: Int64s) -> _Pruning:
        weights, _ = whole_weights(mixed_by_size(given, [one.size for one in sources], temperature))
        uses = (np.array(weights, np.int64) @ each).tolist()
        removed = set(islice(tree.least_useful(uses), len(tokenizer.ids) - size))
        return _Pruning(tokenizer, source=source, record=record, removed=removed, reporter=reporter)

    def counts_in(number: int) -> Int64s:
        label = sources[number].text.label
        batches = sample.watch(number, sources[number].read(label, reporter))
        return count_tokens(tokenizer, label, batches, threads)

    sample = CorpusSample()
    each = np.array(list(map(counts_in, range(len(sources)))))
    counts = each.sum(axis=0)
    if not counts.any():
        raise TokTrainError("the corpus holds no text. Check its paths and `field`.")
    given = [one.weighted for one in sources]
    record = {"prune": _record(len(tokenizer.ids), size, given, keep)}
    if temperature != 1:
        record["prune"]["temperature"] = temperature
    edit = pruning_for(each)
    removed = edit.removed
    # To measure the cost on unseen text, prune again without the counts of a held-out part.
    encoder = TextEncoder(tokenizer)
    held_out, other_counts = sample.hold_out(encoder, each)
    trial = TextEncoder(pruning_for(other_counts).after)
    before, after = (
        sum(len(one.encode(batch).ids) for batch in held_out) for one in (encoder, trial)
    )
    if useless := sorted(tree.unreachable - removed - tokenizer.fillers):
        reporter.warn(
            f"no text reaches {counted(len(useless), 'token')} that this size keeps: "
            f"{some_of(useless)}. --size {len(tokenizer.ids) - len(tree.unreachable)} "
            "removes them all."
        )
    folder = apply_edit(edit, reporter)
    # The new generation config has only the stop tokens.
    lost_keys = source.json(GENERATION_CONFIG).keys() - folder.json(GENERATION_CONFIG).keys()
    kept = [name for name in folder.files if name != GENERATION_CONFIG or not lost_keys]
    return folder, PruneResult(
        output,
        output / ID_MAP,
        size,
        len(removed),
        sum(tokenizer.ids[token] != id_ for token, id_ in edit.expected_ids.items()),
        int(counts.sum()),
        int(counts[[tokenizer.ids[token] for token in removed]].sum()),
        before,
        after,
        left_out(source.directory, kept) if source.directory and source.is_whole_folder else [],
    )


def _record(old_size: int, size: int, given: Sequence[GivenSource], keep: Path | list[str]) -> Json:
    """For the manifest: `sources` and `keep` are the arguments that prune in the same way again."""
    keys = (one.keys.as_given() for one in given)
    record: Json = {
        "from": old_size,
        "size": size,
        "corpus": [one.label for one in given],
        "sources": [{key: one[key] for key in one if key not in _UNUSED_KEYS} for one in keys],
    }
    if isinstance(keep, Path):
        record |= {
            "keep": redacted(keep.as_posix()),
            "keep_sha256": sha256(keep.read_bytes()).hexdigest(),
        }
    elif keep:
        record["keep"] = keep
    return record


def _check_size(source: TokenizerFolder, tree: MergeTree, size: int) -> None:
    now = len(source.tokenizer.ids)
    if size >= now:
        raise RecipeError(f"{source.name} has {now:,} ids. Give a --size below that.")
    least = now - tree.removable
    if size < least:
        raise RecipeError(
            "the alphabet, the special and added tokens, and the words of any chat template "
            f"and of --keep need {least:,} ids of {source.name}. Give --size {least} or more."
        )
