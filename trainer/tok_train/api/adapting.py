"""The commands that adapt an existing model to other text."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tok_train.api.arguments import (
    CorpusLike,
    PathLike,
    TokenizerLike,
    as_path,
    as_text,
    file_errors,
    open_folder,
    whole_number,
)
from tok_train.api.corpora import open_corpus
from tok_train.editing.embedding.embed import EmbedResult, embed_tokenizer
from tok_train.editing.prune import PruneResult, prune_tokenizer
from tok_train.recipe.loading import RecipeLike
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter


@file_errors()
def prune(
    tokenizer: TokenizerLike,
    output: PathLike,
    *,
    corpus: CorpusLike | None = None,
    size: int,
    more_corpora: Sequence[CorpusLike] = (),
    keep: PathLike | Iterable[str] | None = None,
    recipe: RecipeLike | None = None,
    field: str | list[str] | None = None,
    documents: str | None = None,
    limit: int | str | None = None,
    force: bool = False,
    quiet: bool = False,
) -> PruneResult:
    """Shrink a BPE tokenizer to the tokens that a corpus needs most. Ids move.

    The alphabet, the special and added tokens and the chat template's words stay. A model needs
    `embed` afterwards, and then fine-tuning.

    Args:
        tokenizer: A folder, a tokenizer.json, a model id, a `tokenizers.Tokenizer` or a `Result`.
        output: The folder to write.
        corpus: The text to keep tokens for, in any form that `audit` takes.
        size: How many ids to keep, special tokens included.
        more_corpora: Further corpora, whose counts are added to the first one's.
        keep: Texts that must encode as before: a list, or a file with one on each line.
        recipe: Also read the sources of this recipe, with their keys.
        field, documents, limit: The source keys of those names, for every source.
        force: Replace an existing output.
        quiet: Show no progress bar.

    Returns:
        `.output`, `.vocab_size`, `.id_map` (a file), how many tokens were `.removed` and `.moved`,
        `.corpus_tokens`, `.corpus_tokens_removed`, `.held_out_tokens` and `.held_out_tokens_after`
        (of text that a trial did not see), the input's files `.left_out`, and `.warnings`.
    """
    whole_number("size", size, 1)
    reporter = Reporter(quiet)
    corpora = open_corpus(
        [corpus, *more_corpora], recipe, reporter, (), field=field, documents=documents, limit=limit
    )
    if not corpora:
        raise RecipeError("there is no text to keep tokens for. Give --corpus or --recipe.")
    source, target = open_folder(tokenizer, reporter), as_path("output", output)
    return prune_tokenizer(source, target, corpora, size, _kept(keep), force, reporter)


def _kept(keep: object) -> Path | list[str]:
    if keep is None:
        return []
    if isinstance(keep, str) or not isinstance(keep, Iterable):
        return as_path("keep", keep).expanduser()
    texts = list(keep)
    if not all(isinstance(text, str) for text in texts):
        raise RecipeError("`keep` is a list of strings, or the path of a file of lines.")
    return texts


@file_errors()
def embed(
    tokenizer: TokenizerLike,
    output: PathLike,
    *,
    model: PathLike,
    to_multiple: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> EmbedResult:
    """Write a copy of a model that uses another tokenizer. It needs no PyTorch.

    A token that the model has keeps its rows. A new one gets the mean of the rows of its parts,
    or of all rows if it has no parts. The sizes and token ids in the model's configs follow.

    Args:
        tokenizer: A folder, a tokenizer.json, a model id, a `tokenizers.Tokenizer` or a `Result`.
        output: The folder to write.
        model: A folder or a model id, with safetensors weights and the model's own tokenizer.
        to_multiple: Pad the rows to a multiple of this. By default, as the model pads its own.
        force: Replace an existing output.
        quiet: Show no progress bar.

    Returns:
        `.output`, `.vocab_size`, `.rows`; how many tokens were `.kept`, made `.from_parts` or
        `.from_mean`; the `.tensors` that changed, the model's files `.left_out`, and `.warnings`.
    """
    whole_number("to_multiple", to_multiple, 1)
    reporter = Reporter(quiet)
    return embed_tokenizer(
        open_folder(tokenizer, reporter),
        as_text("model", model),
        as_path("output", output),
        to_multiple,
        force,
        reporter,
    )
