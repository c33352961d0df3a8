"""The commands that adapt an existing model to other text."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tok_train import api
from tok_train.cli.options import (
    AsJson,
    Corpus,
    CorpusRecipe,
    Documents,
    Fields,
    Folder,
    Force,
    Limit,
    Reference,
    corpus_argument,
    print_result,
)


def prune(
    tokenizer: Reference,
    output: Folder,
    size: Annotated[int, Option(min=1, metavar="N", help="How many ids to keep.")],
    corpus: Corpus = None,
    recipe: CorpusRecipe = None,
    keep: Annotated[
        Path | None, Option(metavar="FILE", help="Texts, one a line, that must encode as before.")
    ] = None,
    field: Fields = None,
    documents: Documents = None,
    limit: Limit = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Keep only the tokens that a corpus needs most; ids move."""
    result = api.prune(
        tokenizer,
        output,
        size=size,
        corpus=corpus_argument(corpus),
        recipe=recipe,
        keep=keep,
        field=field,
        documents=documents,
        limit=limit,
        force=force,
    )
    share = result.corpus_tokens_removed / result.corpus_tokens
    lines = [f"removed {result.removed:,} tokens, which made up {share:.2%} of the corpus"]
    if held_out := result.held_out_tokens:
        lines.append(
            f"held-out text of this corpus needs {result.held_out_tokens_after / held_out - 1:.2%} "
            f"more tokens than its {held_out:,}; other kinds of text may need far more"
        )
    lines += [
        *_left_out(result.left_out),
        f"wrote {output}: {size:,} ids, of which {result.moved:,} moved; {result.id_map} maps them",
        "Ids have changed: encode your data again, and fit your model with `tok-train embed`.",
        "Then fine-tune the model: it has never seen the removed words spelled in pieces.",
    ]
    print_result(result, "\n".join(lines), as_json)


def embed(
    tokenizer: Reference,
    output: Folder,
    model: Annotated[
        str, Option(metavar="FOLDER|ID", help="A safetensors model with its own tokenizer.")
    ],
    to_multiple: Annotated[
        int | None, Option(min=1, metavar="M", help="Pad the rows to a multiple of M.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Fit a model's embeddings and configs to a new tokenizer."""
    result = api.embed(tokenizer, output, model=model, to_multiple=to_multiple, force=force)
    lines = [
        f"{result.kept:,} tokens keep their rows, {result.from_parts:,} get the mean of their "
        f"parts, and {result.from_mean:,} get the mean of all rows",
        f"resized to {result.rows:,} rows: {', '.join(result.tensors)}",
        *_left_out(result.left_out),
    ]
    advice = ": fine-tune it to train the new rows" if result.kept < result.vocab_size else ""
    print_result(result, "\n".join([*lines, f"wrote {output}{advice}"]), as_json)


def _left_out(names: list[str]) -> list[str]:
    return [f"left out: {', '.join(names)}"] if names else []
