"""`tok-train reserve`: a numbered block of special tokens after the last id."""

from functools import partial
from pathlib import Path

from tok_train.editing.apply import EditResult, apply_edit, require_consistent
from tok_train.editing.edit import Edit
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import quoted, some_of
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import MOST_IDS
from tok_train.tokenizer.slots import is_numbered, slot_name
from tok_train.tokenizer.transformers_classes import WHISPER, class_named


def reserve_slots(
    source: TokenizerFolder,
    output: Path,
    pattern: str,
    *,
    count: int | None,
    multiple: int | None,
    first: int,
    force: bool,
    reporter: Reporter,
) -> EditResult:
    """Write `source` to `output` with `count` more tokens, or with enough to reach a `multiple`."""
    if (count is None) == (multiple is None):
        raise RecipeError("give either --count or --to-multiple.")
    if not is_numbered(pattern) or not pattern.isprintable():
        raise RecipeError(
            f"--pattern {quoted(pattern)} must be printable and hold {{i}}, as '<|extra_{{i}}|>'."
        )
    require_consistent(source, reporter)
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
        reporter.warn(
            "Whisper reads every id after <|notimestamps|> as a timestamp, so its models cannot "
            "use these slots. Use `tok-train rename` on a token that you do not need."
        )
    record = {"reserve": {"pattern": pattern, "first": first, "count": count, "at": len(ids)}}
    edit = Edit(source.tokenizer, appended=appended, source=source, record=record)
    return apply_edit(edit, output, force, reporter)
