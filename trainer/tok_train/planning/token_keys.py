"""Folds a tokenizer's special and added tokens back into the keys of a recipe."""

import re
from itertools import groupby
from typing import Any

from tok_train.runtime.json_files import Json
from tok_train.tokenizer.finished import FinishedTokenizer

_SHORTEST_PATTERN = 3
_NUMBERED = re.compile(r"([^{}]*?)(0|[1-9][0-9]*)([^0-9{}]*)")


def token_keys(tokenizer: FinishedTokenizer) -> Json:
    """`special_tokens` and `added_tokens`, such that each token gets the id that it has now."""
    size = max(tokenizer.ids.values(), default=0) + 1
    entries = [
        tokenizer.added[token] | {"id": id_}
        for token, id_ in tokenizer.ids.items()
        if token in tokenizer.added and token not in tokenizer.fallback_tokens
    ]
    blocks: list[Json] = []
    end_of_plain = size
    for run in _runs([entry for entry in entries if entry["special"]]):
        place = "start" if run[0]["id"] == 0 else "end" if run[-1]["id"] == size - 1 else None
        if place == "end":
            end_of_plain = run[0]["id"]
        folded = _blocks(run, place)
        if place == "start" and tokenizer.byte_fallback and len(folded) > 1:
            # The byte tokens follow the first block, and would push a second one along.
            folded = [{"at": place, "tokens": [_token(entry) for entry in run]}]
        blocks += folded
    added = []
    for run in _runs([entry for entry in entries if not entry["special"]]):
        # Unpinned tokens come just before the end blocks, and so follow a change of size.
        floats = run[-1]["id"] == end_of_plain - 1
        added += [_token(entry, pinned=not floats) for entry in run]
    return {"special_tokens": blocks, "added_tokens": added}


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


def _token(entry: Json, pinned: bool = False) -> Any:
    options = {flag: True for flag in ("lstrip", "rstrip", "single_word") if entry[flag]}
    if entry["normalized"] == entry["special"]:
        options["normalized"] = entry["normalized"]
    if pinned:
        options["id"] = entry["id"]
    return {"content": entry["content"], **options} if options else entry["content"]
