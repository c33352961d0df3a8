"""The commands that write a changed copy of a finished tokenizer, which itself never changes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import AS_GIVEN, Count, PathLike, TokenizerLike, WritingOptions
from tok_train.editing.apply import EditResult, save_edit
from tok_train.editing.export import ExportResult, export_format
from tok_train.editing.importing import ImportResult, imported, read_special_tokens
from tok_train.editing.rename import renaming
from tok_train.editing.reserve import reserving
from tok_train.runtime.reporting import Reporter
from tok_train.storage.output_folder import save_folder


@command
def reserve(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    *,
    pattern: str,
    count: Count | None = None,
    to_multiple: Count | None = None,
    first: Annotated[int, Field(ge=0)] = 0,
    **options: Unpack[WritingOptions],
) -> EditResult:
    """Append a numbered block of special tokens. No id moves.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to write.
        pattern: The names, such as "<|extra_{i}|>".
        count: How many tokens to add.
        to_multiple: In place of `count`: add up to the next multiple of this.
        first: The first value of {i}.
    """
    edit = reserving(open_folder(tokenizer, reporter), pattern, first, count, to_multiple)
    return save_edit(edit, Path(output), options.get("force", False), reporter)


@command
def rename(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    names: Mapping[str, str] | Sequence[str] | None = None,
    *,
    fill: PathLike | None = None,
    roles: Mapping[str, str] | None = None,
    ordinary: Sequence[str] = (),
    special: Sequence[str] = (),
    chat_template: Mapping[str, object] | PathLike | None = None,
    tokenizer_class: str | None = None,
    **options: Unpack[WritingOptions],
) -> EditResult:
    """Give special or added tokens new names in every file. No id moves.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to write.
        names: {old: new}, or texts like "OLD=NEW". All apply at once, so names can be swapped.
        fill: A file of names, one a line, for the lowest free reserved slots.
        roles: Such as {"eos": "<|end|>"}, by the new names.
        ordinary: Tokens, by their new names, that `skip_special_tokens=True` is to keep.
        special: Added tokens, by their new names, that become special.
        chat_template: As `output.chat_template` in a recipe, or {"text": JINJA}. It uses the
            new names.
        tokenizer_class: A class of transformers that gives the ids of tokenizer.json.
    """
    source, file = open_folder(tokenizer, reporter), Path(fill) if fill else None
    changes = names or {}, roles or {}, ordinary, special, chat_template, tokenizer_class, file
    edit = renaming(source, reporter, *changes)
    return save_edit(edit, Path(output), options.get("force", False), reporter)


@command
def export(
    reporter: Reporter,
    tokenizer: TokenizerLike,
    output: PathLike,
    format: str,
    *,
    inexact: bool = False,
    **options: Unpack[WritingOptions],
) -> ExportResult:
    """Write a tokenizer in another format, or raise TokTrainError if that would change its ids.

    Args:
        tokenizer: A path, a model id, a `Result`, or a tokenizer of transformers or `tokenizers`.
        output: The folder to add the files to.
        format: Its name, such as "tiktoken". `tok-train export --help` lists them all.
        inexact: Write it although its loader gives other ids for some text, and record that.
    """
    source = open_folder(tokenizer, reporter)
    force = options.get("force", False)
    return export_format(source, format, Path(output), force, inexact, reporter)


@command
def import_tokenizer(
    reporter: Reporter,
    path: TokenizerLike,
    output: PathLike,
    *,
    split: str | None = None,
    special_tokens: Annotated[PathLike | Mapping[str, int] | Sequence[str] | None, AS_GIVEN] = None,
    inexact: bool = False,
    **options: Unpack[WritingOptions],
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
    """
    tokens = None if special_tokens is None else read_special_tokens(special_tokens)
    source = open_folder(path, reporter, split=split, special_tokens=tokens, inexact=inexact)
    save_folder(imported(source, reporter), Path(output), options.get("force", False), reporter)
    size, specials = len(source.tokenizer.ids), source.tokenizer.specials
    return ImportResult(
        Path(output), source.format, size, specials, source.roles, source.differences
    )
