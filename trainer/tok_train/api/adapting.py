"""The commands that adapt an existing model to other text."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import AfterValidator

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import (
    CorpusLike,
    Count,
    MeasuringOptions,
    PathLike,
    TokenizerLike,
    WritingOptions,
)
from tok_train.corpus.sources.arguments import refuse_splits_and_columns
from tok_train.editing.embedding.embed import EmbedResult, embed_tokenizer
from tok_train.editing.prune import PruneResult, pruned
from tok_train.evaluation.corpora import open_corpora
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.storage.file_groups import files_with_ids
from tok_train.storage.output_folder import claim_folder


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
    with claim_folder(path, options.get("force", False), 0, reporter, [source.directory]) as target:
        mix = corpora.given, corpora.sources, corpora.temperature
        folder, result = pruned(source, *mix, size, kept, reporter, options.get("threads"), path)
        target.save(folder, stale=files_with_ids())
    return result


@command
def embed(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    *,
    model: str | PathLike,
    to_multiple: Count | None = None,
    **options: Unpack[WritingOptions],
) -> EmbedResult:
    """Write a copy of a model that uses another tokenizer. It needs no PyTorch.

    A token that the model has keeps its rows. A new one gets the mean of the rows of its parts,
    or of all rows if it has no parts. The sizes and token ids in the model's configs follow.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to write.
        model: A folder or a model id, with safetensors weights and the model's own tokenizer.
        to_multiple: Pad the rows to a multiple of this. By default, as the model pads its own.
    """
    new, force = open_folder(tokenizer, reporter), options.get("force", False)
    return embed_tokenizer(new, os.fspath(model), Path(output), to_multiple, force, reporter)
