"""The commands that write a changed copy of a finished tokenizer, or of its model."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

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
from tok_train.formats import READ_ONLY, WRITABLE
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import quoted


def reserve(
    tokenizer: Reference,
    output: Folder,
    pattern: Annotated[str, Option(metavar="PATTERN", help="The names, such as '<|extra_{i}|>'.")],
    count: Annotated[int | None, Option(min=1, metavar="N", help="Add N tokens.")] = None,
    to_multiple: Annotated[
        int | None, Option(min=1, metavar="M", help="Add up to the next multiple of M.")
    ] = None,
    first: Annotated[int, Option(min=0, metavar="I", help="The number that {i} starts from.")] = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Append a numbered block of special tokens; no id moves."""
    result = api.reserve(
        tokenizer,
        output,
        pattern=pattern,
        count=count,
        to_multiple=to_multiple,
        first=first,
        force=force,
    )
    if added := result.tokens:
        names, ids = list(added), list(added.values())
        summary = (
            f"{quoted(names[0])} to {quoted(names[-1])} are ids {ids[0]}..{ids[-1]}\n"
            f"wrote {output}: {ids[-1] + 1} ids, and no other id moved"
        )
    else:
        summary = f"wrote {output}: the size is a multiple of {to_multiple} already"
    print_result(result, summary, as_json)


def rename(
    tokenizer: Reference,
    output: Folder,
    pairs: Annotated[
        list[str] | None, Argument(metavar="OLD=NEW", help="A slot and its real name.")
    ] = None,
    fill: Annotated[
        str | None,
        Option(metavar="FILE", help="Names, one a line, for the lowest free slots."),
    ] = None,
    role: Annotated[
        list[str] | None,
        Option(metavar="ROLE=TOKEN", help="Give a token a role, such as 'eos=<|end|>'."),
    ] = None,
    ordinary: Annotated[
        list[str] | None,
        Option(metavar="TOKEN", help="Make a token ordinary: decoding never skips it."),
    ] = None,
    special: Annotated[
        list[str] | None, Option(metavar="TOKEN", help="Make an added token special.")
    ] = None,
    chat_template: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="chatml, chatml-tools, '{name: chatml, bos: true}' or a Jinja file.",
        ),
    ] = None,
    tokenizer_class: Annotated[
        str | None, Option(metavar="NAME", help="The class that transformers is to load.")
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Give reserved slots their real names, in every file."""
    folder = api.open_folder(tokenizer)
    names = _old_and_new(pairs or [], folder.tokenizer.added)
    roles = dict(assignment.partition("=")[::2] for assignment in role or [])
    template: Any = chat_template
    if template and template.startswith("{"):
        from tok_train.recipe.yaml_reader import read_yaml  # Only this needs YAML.

        template = read_yaml(template, "--chat-template").value
    result = api.rename(
        folder,
        output,
        names,
        fill=fill,
        roles=roles,
        ordinary=ordinary or [],
        special=special or [],
        chat_template=template,
        tokenizer_class=tokenizer_class,
        force=force,
    )
    changes = [(new, f"{quoted(old)} is now {quoted(new)}") for old, new in result.renamed.items()]
    for name, token in result.roles.items():
        changes.append((token, f"{quoted(token)} is the {name} token"))
    for token, is_special in result.special.items():
        changes.append((token, f"{quoted(token)} is {'special' if is_special else 'ordinary'}"))
    lines = [f"id {result.tokens[token]}: {change}" for token, change in changes]
    settings = {"chat template": chat_template, "class": tokenizer_class}
    lines += [f"the {name} is now {quoted(value)}" for name, value in settings.items() if value]
    print_result(result, "\n".join([*lines, f"wrote {output}: no id moved"]), as_json)


def _old_and_new(pairs: list[str], tokens: Collection[str]) -> dict[str, str]:
    """A name may itself hold `=`, so each pair is split at the last `=` that follows a token."""
    names: dict[str, str] = {}
    for pair in pairs:
        cuts = [(pair[:at], pair[at + 1 :]) for at, letter in enumerate(pair) if letter == "="]
        if not cuts:
            raise RecipeError(f"{quoted(pair)} is not OLD=NEW.")
        old, new = next((cut for cut in reversed(cuts) if cut[0] in tokens), cuts[0])
        if old in names:
            raise RecipeError(f"{quoted(old)} is given twice. Give each name once.")
        names[old] = new
    return names


def export(
    tokenizer: Reference,
    output: Folder,
    format_name: Annotated[
        str,
        Option("--format", metavar="FORMAT", help=f"One of {', '.join(WRITABLE)}."),
    ],
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write a tokenizer in another format, if that is exact."""
    result = api.export(tokenizer, output, format_name, force=force)
    lines = [f"wrote {path}" for path in result.files]
    if result.split:
        lines.append(f"llama.cpp's name for this split (tokenizer.ggml.pre) is {result.split}")
    print_result(result, "\n".join(lines), as_json)


def import_(
    path: Annotated[
        str,
        Argument(
            metavar="PATH",
            help="A file, a folder or a Hugging Face model id, in one of these formats: "
            f"{', '.join((*WRITABLE, *READ_ONLY))}.",
        ),
    ],
    output: Folder,
    split: Annotated[
        str | None,
        Option(metavar="PRESET|REGEX", help="How text is split, if the file does not say."),
    ] = None,
    special_tokens: Annotated[
        str | None,
        Option(
            metavar="FILE", help="JSON of tokens and ids; or one a line, to follow the last id."
        ),
    ] = None,
    inexact: Annotated[
        bool,
        Option("--inexact", help="Write the closest tokenizer, and say where it differs."),
    ] = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Write the standard folder for a tokenizer in another format."""
    result = api.import_tokenizer(
        path, output, split=split, special_tokens=special_tokens, inexact=inexact, force=force
    )
    sizes = f"{result.vocab_size:,} ids ({len(result.special_token_ids):,} special)"
    print_result(result, f"wrote {output}: {sizes}, read as {result.format}", as_json)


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
