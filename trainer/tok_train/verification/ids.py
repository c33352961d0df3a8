"""Checks of tokenizer.json alone: every token has one id, and every id one token."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tok_train.runtime.json_files import Json
from tok_train.runtime.text import counted, quoted, some_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import declared_ids
from tok_train.verification.findings import Findings


def check_merges(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    findings.checked.append("merges")
    if twice := [" ".join(pair) for pair, times in Counter(tokenizer.merges).items() if times > 1]:
        findings.warnings.append(
            f"merges listed twice, so the later rank counts: {some_of(twice)}."
        )


def check_ids(folder: TokenizerFolder, findings: Findings) -> None:
    tokenizer = folder.tokenizer
    findings.checked.append("ids")
    if twice := tokenizer.repeated:
        findings.fail(f"tokenizer.json lists {some_of(twice)} twice; only one is loaded.")
    findings.fail_each(_gaps_and_doubles(tokenizer))
    ids = tokenizer.ids
    moved = [(token, id_) for token, id_ in _declared(tokenizer) if ids.get(token) != id_]
    if moved:
        findings.fail(f"tokenizer.json {mismatches(dict(moved), ids)}.")
    unknown = tokenizer.model.get("unk_token")
    if unknown is not None and unknown not in tokenizer.vocab:
        findings.fail(f"model.unk_token {quoted(unknown)} is not in model.vocab.")


def check_settings(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    if tokenizer.truncation:
        message = "tokenizer.json cuts long texts short for everyone. Set `truncation` to null."
        findings.fail(message, "truncation", "lost_text")
    for key, value in ("dropout", tokenizer.model["dropout"]), ("padding", tokenizer.padding):
        if value:
            findings.warnings.append(f"tokenizer.json turns {key} on for everyone who loads it.")


def mismatches(declared: Json, ids: dict[str, int]) -> str:
    """For a message: how the first few tokens of `declared` differ from the loaded `ids`."""
    parts = [
        f"{quoted(token)} as id {id_}, but it "
        + (f"loads as {ids[token]}" if token in ids else "is not in the vocabulary")
        for token, id_ in list(declared.items())[:3]
    ]
    rest = f"; {len(declared) - 3:,} more differ" if len(declared) > 3 else ""
    return f"declares {'; '.join(parts)}{rest}"


def _gaps_and_doubles(tokenizer: FinishedTokenizer) -> Iterator[str]:
    if len(tokenizer.ids) == len(tokenizer.tokens) == tokenizer.id_limit:
        return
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
    for step in tokenizer.post_processors:
        yield from declared_ids(step)
    if padding := tokenizer.padding:
        yield padding["pad_token"], padding["pad_id"]
