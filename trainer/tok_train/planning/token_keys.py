"""Folds a tokenizer's special and added tokens back into the keys of a recipe."""

import re
from itertools import groupby, takewhile
from typing import Any

from tok_train.runtime.json_files import Json
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS
from tok_train.tokenizer.finished import FinishedTokenizer

_SHORTEST_PATTERN = 3
_NUMBERED = re.compile(r"([^{}]*?)(0|[1-9][0-9]*)([^0-9{}]*)")


def token_keys(tokenizer: FinishedTokenizer) -> Json:
    """`special_tokens` and `added_tokens`, such that each token gets the id that it has now.

    Those at the very end get no fixed id, so that they follow a change of `vocab_size`.
    """
    entries = [
        tokenizer.added[token] | {"id": id_}
        for token, id_ in tokenizer.ids.items()
        if token in tokenizer.added and token not in tokenizer.fallback_tokens
    ]
    runs = _runs(entries)
    tail = runs.pop() if runs and runs[-1][-1]["id"] == tokenizer.id_limit - 1 else []
    pinned = [entry for run in runs for entry in run]
    blocks = [
        block
        for run in _runs([entry for entry in pinned if entry["special"]])
        for block in _blocks(run, "start" if run[0]["id"] == 0 else None)
    ]
    # Added tokens without an id come just before the blocks at the end.
    floating = list(takewhile(lambda entry: not entry["special"], tail))
    added = [_added_token(entry, pinned=True) for entry in pinned if not entry["special"]]
    return {
        "special_tokens": blocks + _blocks(tail[len(floating) :], "end"),
        "added_tokens": added + [_added_token(entry, pinned=False) for entry in floating],
    }


def byte_fallback_at(tokenizer: FinishedTokenizer) -> int:
    """The id that <0x00> has now; or if the byte tokens could not stay there, the first free one.

    They cannot if they are scattered, or if they follow the learned tokens and so pin the size.
    """
    others = tokenizer.added.keys() - tokenizer.fallback_tokens
    ids = [tokenizer.ids.get(token, -1) for token in FALLBACK_TOKENS]
    is_in_order = ids == list(range(ids[0], ids[0] + len(ids)))
    if is_in_order and any(tokenizer.ids[token] > ids[0] for token in tokenizer.ordinary):
        return ids[0]
    first = 0
    for id_ in sorted(tokenizer.ids[token] for token in others):
        if id_ < first + len(ids):
            first = id_ + 1
    return first


def _runs(entries: list[Json]) -> list[list[Json]]:
    """The entries, grouped while their ids follow each other."""
    groups = groupby(enumerate(entries), key=lambda item: item[1]["id"] - item[0])
    return [[entry for _, entry in group] for _, group in groups]


def _blocks(run: list[Json], place: str | None) -> list[Json]:
    """A block is some named tokens and then a numbered series, so each series ends one."""
    blocks: list[Json] = []
    for series, group in groupby(run, key=_series):
        entries = list(group)
        if not blocks or "reserve" in blocks[-1]:
            blocks.append({"at": place or entries[0]["id"]})
        if series and len(entries) >= _SHORTEST_PATTERN:
            pattern, offset = series
            first = entries[0]["id"] - offset
            blocks[-1]["reserve"] = {"pattern": pattern, "first": first, "count": len(entries)}
        else:
            blocks[-1].setdefault("tokens", []).extend(_token(entry) for entry in entries)
    return blocks


def _series(entry: Json) -> tuple[str, int] | None:
    """The same for tokens of one pattern whose numbers rise with their ids."""
    match = _NUMBERED.fullmatch(entry["content"])
    if not match or _token(entry) != entry["content"]:
        return None
    return f"{match[1]}{{i}}{match[3]}", entry["id"] - int(match[2])


def _token(entry: Json) -> Any:
    """As a block lists it."""
    return _with_options(entry, {"normalized": False, "special": True})


def _added_token(entry: Json, pinned: bool) -> Any:
    return _with_options(entry, {"normalized": True} | ({"id": None} if pinned else {}))


def _with_options(entry: Json, defaults: Json) -> Any:
    defaults = dict.fromkeys(("lstrip", "rstrip", "single_word"), False) | defaults
    options = {key: entry[key] for key, default in defaults.items() if entry[key] != default}
    return {"content": entry["content"], **options} if options else entry["content"]
