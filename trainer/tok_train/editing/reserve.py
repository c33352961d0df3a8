"""`tok-train reserve`: a numbered block of special tokens after the last id."""

from functools import partial

from tok_train.editing.edit import Edit
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import quoted, some_of
from tok_train.tokenizer.finished import MOST_IDS
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.slots import is_numbered, slot_name
from tok_train.tokenizer.transformers_classes import WHISPER, class_named
from tok_train.verification.gate import require_consistent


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
