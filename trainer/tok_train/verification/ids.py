"""Checks of tokenizer.json alone: every token has one id, and every id one token."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from tok_train.runtime.json_files import Json
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.finished import FinishedTokenizer, merge_pairs
from tok_train.tokenizer.pipeline import declared_ids, flattened
from tok_train.verification.findings import Findings


def check_merges(document: Json, findings: Findings) -> None:
    """Check that each merge has its tokens. This works even if `tokenizers` refuses the file."""
    try:
        vocab, pairs = set(document["model"]["vocab"]), merge_pairs(document)
        prefix = document["model"].get("continuing_subword_prefix") or ""
        needed = {pair: (*pair, pair[0] + pair[1].removeprefix(prefix)) for pair in pairs}
    except (KeyError, TypeError, ValueError, AttributeError):
        return  # Loading the file gives a better error.
    findings.checked.append("merges")
    if broken := [pair for pair, tokens in needed.items() if not vocab.issuperset(tokens)]:
        missing = {token: None for pair in broken for token in needed[pair] if token not in vocab}
        findings.errors.append(
            f"model.vocab lacks {some_of(missing)}, needed by the merges "
            f"{some_of(map(' '.join, broken))}."
        )
    if twice := [" ".join(pair) for pair, times in Counter(pairs).items() if times > 1]:
        findings.warnings.append(
            f"merges listed twice, so the later rank counts: {some_of(twice)}."
        )


def check_ids(folder: TokenizerFolder, findings: Findings) -> None:
    tokenizer = folder.tokenizer
    findings.checked.append("ids")
    findings.errors += _repeated_entries(folder.file, tokenizer)
    findings.errors += _gaps_and_doubles(tokenizer)
    ids = tokenizer.ids
    moved = [(token, id_) for token, id_ in _declared(tokenizer) if ids.get(token) != id_]
    if moved:
        findings.errors.append(f"tokenizer.json {mismatches(dict(moved), ids)}.")
    unknown = tokenizer.model.get("unk_token")
    if unknown is not None and unknown not in tokenizer.vocab:
        findings.errors.append(f"model.unk_token {quoted(unknown)} is not in model.vocab.")
    settings = tokenizer.document | {"dropout": tokenizer.model.get("dropout")}
    for key in filter(settings.get, ("dropout", "truncation", "padding")):
        findings.warnings.append(f"tokenizer.json turns {key} on for everyone who loads it.")


def require_sound_ids(folder: TokenizerFolder) -> None:
    """Refuse a tokenizer that is not BPE, or in which `check_ids` finds an error."""
    findings = Findings()
    check_ids(folder.require_bpe(), findings)
    findings.raise_errors(f"{folder.name} must be fixed first")


def mismatches(declared: Json, ids: dict[str, int]) -> str:
    """For a message: how the first few tokens of `declared` differ from the loaded `ids`."""
    parts = [
        f"{quoted(token)} as id {id_}, but it "
        + (f"loads as {ids[token]}" if token in ids else "is not in the vocabulary")
        for token, id_ in list(declared.items())[:3]
    ]
    rest = f"; {len(declared) - 3:,} more differ" if len(declared) > 3 else ""
    return f"declares {'; '.join(parts)}{rest}"


def _repeated_entries(path: Path, tokenizer: FinishedTokenizer) -> Iterator[str]:
    repeated: list[str] = []

    def note_repeats(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            keys = Counter(key for key, _ in pairs)
            repeated.extend(key for key, times in keys.items() if times > 1)

    json.loads(path.read_bytes(), object_pairs_hook=note_repeats)
    note_repeats([(entry["content"], 0) for entry in tokenizer.document.get("added_tokens") or []])
    if repeated:
        yield f"tokenizer.json lists {some_of(repeated)} twice; only one entry is loaded."


def _gaps_and_doubles(tokenizer: FinishedTokenizer) -> Iterator[str]:
    holders = defaultdict(list)
    for token, id_ in tokenizer.ids.items():
        holders[id_].append(token)
    if doubled := [f"{id_} is {some_of(names)}" for id_, names in holders.items() if names[1:]]:
        yield f"{counted(len(doubled), 'id')} doubled: {'; '.join(doubled[:5])}."
    gaps = [(low + 1, high) for low, high in pairwise([-1, *holders]) if high > low + 1]
    if gaps:
        spans = [
            (f"{first}" if first + 1 == end else f"{first}..{end - 1}")
            + f" (before {quoted(holders[end][0])})"
            for first, end in gaps[:5]
        ]
        yield f"{counted(len(gaps), 'gap')} in the ids: no token has {', '.join(spans)}."


def _declared(tokenizer: FinishedTokenizer) -> Iterator[tuple[str, int]]:
    """Each place in the file that gives a token and its id together."""
    yield from ((token, entry["id"]) for token, entry in tokenizer.added.items() if token)
    for step in flattened(tokenizer.document.get("post_processor")):
        yield from declared_ids(step)
    if padding := tokenizer.document.get("padding"):
        yield padding["pad_token"], padding["pad_id"]
