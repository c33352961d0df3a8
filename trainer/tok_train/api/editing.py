"""The commands that write a changed copy of a finished tokenizer.

In each, `tokenizer` is as for `verify`, and is never changed.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from tok_train.api.arguments import (
    PathLike,
    TokenizerLike,
    as_path,
    as_text,
    file_errors,
    open_folder,
    whole_number,
)
from tok_train.editing.apply import EditResult
from tok_train.editing.export import ExportResult, export_format
from tok_train.editing.importing import ImportResult, import_folder, read_special_tokens
from tok_train.editing.rename import rename_tokens
from tok_train.editing.reserve import reserve_slots
from tok_train.recipe.schema import ChatTemplate
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.chat import load_template


@file_errors()
def reserve(
    tokenizer: TokenizerLike,
    output: PathLike,
    *,
    pattern: str,
    count: int | None = None,
    to_multiple: int | None = None,
    first: int = 0,
    force: bool = False,
) -> EditResult:
    """Append a numbered block of special tokens. No id moves.

    Args:
        tokenizer: A folder, a file, a model id, a `tokenizers.Tokenizer` or a `Result`.
        output: The folder to write.
        pattern: The names, such as "<|extra_{i}|>".
        count: How many tokens to add.
        to_multiple: In place of `count`: add up to the next multiple of this.
        first: The first value of {i}.
        force: Replace an existing output.

    Returns:
        `.output`, `.vocab_size`, `.warnings`, and `.tokens`: the new tokens with their ids.
    """
    whole_number("count", count, 1)
    whole_number("to_multiple", to_multiple, 1)
    whole_number("first", first, 0)
    reporter = Reporter()
    return reserve_slots(
        open_folder(tokenizer, reporter),
        as_path("output", output),
        as_text("pattern", pattern),
        count=count,
        multiple=to_multiple,
        first=first,
        force=force,
        reporter=reporter,
    )


@file_errors()
def rename(
    tokenizer: TokenizerLike,
    output: PathLike,
    names: Mapping[str, str] | None = None,
    *,
    fill: PathLike | None = None,
    roles: Mapping[str, str] | None = None,
    ordinary: Sequence[str] = (),
    special: Sequence[str] = (),
    chat_template: PathLike | Mapping[str, object] | None = None,
    tokenizer_class: str | None = None,
    force: bool = False,
) -> EditResult:
    """Give special or added tokens new names in every file. No id moves.

    Args:
        tokenizer: A folder, a file, a model id, a `tokenizers.Tokenizer` or a `Result`.
        output: The folder to write.
        names: {old: new}. All apply at once, so names can be swapped.
        fill: A file of names, one a line, for the lowest free reserved slots.
        roles: Such as {"eos": "<|end|>"}, by the new names.
        ordinary: Tokens, by their new names, that `skip_special_tokens=True` is to keep.
        special: Added tokens, by their new names, that become special.
        chat_template: As `output.chat_template` in a recipe, or {"text": JINJA}. It uses the
            new names.
        tokenizer_class: A class of transformers that gives the ids of tokenizer.json.
        force: Replace an existing output.

    Returns:
        `.output`, `.renamed`, `.roles`, `.special`, `.warnings`, and `.tokens`: the new names
        with their ids.
    """
    names = {} if names is None else names
    for given in (names, roles or {}):
        if not isinstance(given, Mapping) or not all(
            isinstance(text, str) for pair in given.items() for text in pair
        ):
            raise RecipeError("`names` and `roles` are dicts of strings, such as {'old': 'new'}.")
    for tokens in (ordinary, special):
        if not isinstance(tokens, list | tuple) or not all(isinstance(one, str) for one in tokens):
            raise RecipeError("`ordinary` and `special` are lists of strings, such as ['<think>'].")
    reporter = Reporter()
    return rename_tokens(
        open_folder(tokenizer, reporter),
        as_path("output", output),
        names,
        roles or {},
        ordinary=ordinary,
        special=special,
        fill=None if fill is None else as_path("fill", fill),
        template=None if chat_template is None else _template_text(chat_template),
        class_name=None if tokenizer_class is None else as_text("tokenizer_class", tokenizer_class),
        force=force,
        reporter=reporter,
    )


def _template_text(given: object) -> str:
    if not isinstance(given, Mapping):
        text = load_template(as_text("chat_template", given), Path())
    elif given.keys() == {"text"}:
        text = given["text"]
    else:
        try:
            text = load_template(ChatTemplate.model_validate(dict(given)).model_dump(), Path())
        except ValidationError:
            raise RecipeError(
                "give the chat template as {name: chatml or chatml-tools, bos: true or false, "
                "assistant_mask: true or false}. Only `name` is required."
            ) from None
    if not isinstance(text, str) or not text.strip():
        raise RecipeError("the chat template holds no text. Name a built-in one or a Jinja file.")
    return text


@file_errors()
def export(
    tokenizer: TokenizerLike, output: PathLike, format: str, *, force: bool = False
) -> ExportResult:
    """Write a tokenizer in another format, or raise TokTrainError if that would change its ids.

    Args:
        tokenizer: A folder, a file, a model id, a `tokenizers.Tokenizer` or a `Result`.
        output: The folder to add the files to.
        format: Its name, such as "tiktoken". `tok-train export --help` lists them all.
        force: Replace files of the same names.

    Returns:
        `.files`; `.warnings`: the format's caveats, such as a missing normalizer; and for GGUF,
        `.split`: llama.cpp's name for the split.
    """
    name, folder = as_text("format", format), as_path("output", output)
    reporter = Reporter()
    return export_format(open_folder(tokenizer, reporter), name, folder, force, reporter)


@file_errors()
def import_tokenizer(
    path: PathLike,
    output: PathLike,
    *,
    split: str | None = None,
    special_tokens: PathLike | Mapping[str, int] | Sequence[str] | None = None,
    inexact: bool = False,
    force: bool = False,
) -> ImportResult:
    """Write the standard folder for a tokenizer in another format, with the same ids.

    Raises TokTrainError if it would encode any text differently from the format's own loader,
    unless `inexact` is set.

    Args:
        path: A file, a folder or a model id, with a tokenizer.json or in any format that
            `tok-train import --help` lists.
        output: The folder to write.
        split: A preset such as "llama3", or a regex, for a format that holds none.
        special_tokens: {token: id}; or a list of tokens, which follow the last id; or a file that
            holds either as JSON, or one token a line.
        inexact: Write the closest tokenizer if there is no exact one, and say where it differs.
        force: Replace an existing output.

    Returns:
        `.output`, `.format`, `.vocab_size`, `.special_token_ids`, `.roles`, `.warnings`, and
        `.differences`, which is empty if the import is exact.
    """
    reporter = Reporter()
    split = None if split is None else as_text("split", split)
    tokens = None if special_tokens is None else read_special_tokens(special_tokens)
    source = TokenizerFolder.find(
        as_text("path", path), split=split, special_tokens=tokens, inexact=inexact
    )
    return import_folder(open_folder(source, reporter), as_path("output", output), force, reporter)
