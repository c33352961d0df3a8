"""A diff as text for the terminal."""

import json
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from tok_train.evaluation.diff import DiffResult, SettingChange, TokenChange
from tok_train.evaluation.text_changes import CorpusChange
from tok_train.runtime.text import counted, printable

_TOKENS_SHOWN = 8
_SETTING_WIDTH = 90


def diff_summary(result: DiffResult) -> str:
    lines = [f"- {result.old}: {result.old_size:,} ids", f"+ {result.new}: {result.new_size:,} ids"]
    if result.same:
        lines.append("They are the same.")
    for change in result.settings:
        lines += _setting(change)
    merges = result.merges
    if merges.common_start < max(merges.old, merges.new):
        lines.append(
            f"merges: {merges.old:,} -> {merges.new:,}; "
            f"the first {merges.common_start:,} are the same"
        )
    renamed = [f"{each.id}: '{each.old}' -> '{each.new}'" for each in result.renamed]
    lines += _listed("special tokens renamed", renamed)
    for title, changes in (
        ("special tokens changed", result.special_tokens),
        ("ids moved", result.moved),
        ("tokens gained", result.gained),
        ("tokens lost", result.lost),
    ):
        lines += _listed(title, list(map(_token, changes)))
    if not (result.same or result.moved or any(map(_has_moved, result.special_tokens))):
        lines.append("Every token that both have keeps its id.")
    for name, change_in_corpus in result.corpora.items():
        lines += _corpus(name, change_in_corpus)
    return "\n".join(map(printable, lines))


def _has_moved(change: TokenChange) -> bool:
    return change.old_id is not None and change.new_id is not None


def _token(change: TokenChange) -> str:
    if _has_moved(change):
        return f"{change.old_id} -> {change.new_id}: '{change.text}'"
    side = f"+ {change.new_id}" if change.old_id is None else f"- {change.old_id}"
    return f"{side}: '{change.text}'"


def _listed(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"{title}: {len(items):,}"
        yield from (f"  {item}" for item in items[:_TOKENS_SHOWN])
    if len(items) > _TOKENS_SHOWN:
        yield f"  and {len(items) - _TOKENS_SHOWN:,} more, which --json lists"


def _setting(change: SettingChange) -> Iterator[str]:
    """Long values are shown around their first difference."""
    old, new = (json.dumps(value, ensure_ascii=False) for value in (change.old, change.new))
    shared = len(commonprefix([old, new]))  # noqa: RUF071
    start = 0 if shared < _SETTING_WIDTH * 2 // 3 else shared - _SETTING_WIDTH // 3
    yield f"{change.name}:"
    for sign, text in (("-", old), ("+", new)):
        end = start + _SETTING_WIDTH
        yield f"  {sign} {'…' * bool(start)}{text[start:end]}{'…' * (len(text) > end)}"


def _corpus(name: str, change: CorpusChange) -> Iterator[str]:
    growth = change.new_tokens / max(change.old_tokens, 1) - 1
    yield ""
    yield (
        f"{name}: {change.changed_lines:,} of {counted(change.lines, 'line')} are cut differently; "
        f"{change.old_tokens:,} -> {change.new_tokens:,} tokens ({growth:+.1%})"
    )
    for example in change.examples:
        yield f"  a line of {counted(example.old_count, 'token')}, now {example.new_count:,}:"
        yield f"    - {'|'.join(example.old)}"
        yield f"    + {'|'.join(example.new)}"
