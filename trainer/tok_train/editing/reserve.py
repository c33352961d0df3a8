"""`tok-train reserve`: a numbered block of special tokens after the last id."""

from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import PathLike, TokenizerLike, WritingOptions
from tok_train.editing.apply import EditResult, save_edit
from tok_train.editing.edit import Edit
from tok_train.recipe.section import Count
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.finished import MOST_IDS
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.slots import is_numbered, slot_name
from tok_train.tokenizer.transformers_classes import WHISPER, class_named
from tok_train.verification.gate import require_consistent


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
    return save_edit(edit, Path(output), options["force"], reporter)


def reserving(
    source: TokenizerFolder,
    pattern: str,
    first: int,
    count: int | None = None,
    multiple: int | None = None,
) -> Edit:
    """The edit that adds `count` tokens, or enough to reach a `multiple`."""
    if (count is None) == (multiple is None):
        raise RecipeError("give either --count or --to-multiple.")
    if not is_numbered(pattern) or not pattern.isprintable():
        raise RecipeError(
            f"--pattern {quoted(pattern)} must be printable and hold {{i}}, as '<|extra_{{i}}|>'."
        )
    require_consistent(source)
    ids = source.tokenizer.ids
    count = count or -len(ids) % (multiple or 1)
    if len(ids) + count > MOST_IDS:
        raise RecipeError(f"that would make more than {MOST_IDS:,} ids. Reserve fewer.")
    name = partial(slot_name, pattern)
    appended = {name(first + place): len(ids) + place for place in range(count)}
    if taken := [token for token in appended if token in ids]:
        free = first
        while clashes := [n for n in range(free, free + count) if name(n) in ids]:
            free = clashes[-1] + 1
        raise RecipeError(
            f"{source.name} has {some_of(taken)} already. Use --first {free}, or another --pattern."
        )
    if appended and class_named(source.class_name) is WHISPER:
        raise RecipeError(
            "Whisper reads every id after <|notimestamps|> as a timestamp, so its models cannot "
            "use these slots. Use `tok-train rename` on a token that you do not need."
        )
    record = {"reserve": {"pattern": pattern, "first": first, "count": count, "at": len(ids)}}
    note = f"the size is a multiple of {multiple} already"
    if count:
        names = f"{quoted(name(first))} to {quoted(name(first + count - 1))}"
        note = f"{names} are ids {len(ids)}..{len(ids) + count - 1}"
    return Edit(source.tokenizer, appended=appended, source=source, record=record, notes=[note])
