"""Reads the bytes of a tokenizer.json, and explains why a file does not load."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json
from tokenizers import Tokenizer

from tok_train.runtime.errors import Inexact, TokTrainError, damaged, library_errors
from tok_train.runtime.json_files import Json, json_object
from tok_train.runtime.text import some_of
from tok_train.tokenizer.finished import FinishedTokenizer, merge_pairs, repeatable
from tok_train.tokenizer.pipeline import SEQUENCE_KEYS, saved_steps
from tok_train.tokenizer.version_2 import as_version_1


class BrokenMerges(TokTrainError):
    """A merge needs a token that the vocabulary lacks."""


def parse_tokenizer(content: bytes, place: str) -> FinishedTokenizer:
    """`place` names the file in errors. A file that `tokenizers` 1.0 saved is converted."""
    repeated: list[str] = []

    def noting_repeats(pairs: list[tuple[str, Any]]) -> Json:
        if len(found := dict(pairs)) < len(pairs):
            keys = Counter(key for key, _ in pairs)
            repeated.extend(key for key, times in keys.items() if times > 1)
        return found

    roles: Json = {}
    document = json_object(content, place, object_pairs_hook=noting_repeats)
    if document.get("version") == "2.0":
        roles = document.get("role_to_token") or {}
        document = _converted(document, place)
        content = to_json(document, indent=2)

    def explain(reason: str) -> TokTrainError:
        fault = f"`tokenizers` cannot load it: {reason}"
        return _broken_merges(document, place) or damaged(place, fault)

    with library_errors(explain):
        loaded = Tokenizer.from_buffer(content)
    for key, fault in _misshapen_parts(document):
        raise damaged(place, f"`{key}` {fault}")
    noting_repeats([(entry["content"], 0) for entry in document.get("added_tokens") or []])
    saved = saved_steps(loaded)  # Older files leave defaults out.
    document |= {part: saved[part] for part in SEQUENCE_KEYS if saved[part] != document.get(part)}
    tokenizer = FinishedTokenizer(document)
    tokenizer.content, tokenizer.loaded = content, repeatable(loaded)
    tokenizer.repeated, tokenizer.roles = repeated, roles
    return tokenizer


def _converted(document: Json, place: str) -> Json:
    try:
        with library_errors(lambda reason: Inexact(f"a part that it does not know ({reason})")):
            return as_version_1(document)
    except Inexact as lack:
        raise TokTrainError(
            f"{place} was saved by `tokenizers` 1.0 or later. tok-train and transformers use 0.x, "
            f"which cannot express {lack}. Use the file from before it was saved again."
        ) from None


def _broken_merges(document: Json, place: str) -> BrokenMerges | None:
    try:
        model = document["model"]
        vocab, prefix = set(model["vocab"]), model.get("continuing_subword_prefix") or ""
        pairs = merge_pairs(model["merges"])
        needed = {pair: (*pair, pair[0] + pair[1].removeprefix(prefix)) for pair in pairs}
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    if not (broken := [pair for pair, tokens in needed.items() if not vocab.issuperset(tokens)]):
        return None
    missing = {token: None for pair in broken for token in needed[pair] if token not in vocab}
    return BrokenMerges(
        f"{place}: model.vocab lacks {some_of(missing)}, needed by the merges "
        f"{some_of(map(' '.join, broken))}. Restore it from its source."
    )


def _misshapen_parts(document: Json) -> Iterator[tuple[str, str]]:
    """`tokenizers` also takes a list for an object, or a step without a type, and guesses."""

    def is_step(step: object) -> bool:
        if not isinstance(step, dict) or "type" not in step:
            return False
        return all(is_step(one) for key in SEQUENCE_KEYS.values() for one in step.get(key, []))

    for key in SEQUENCE_KEYS:
        if document.get(key) is not None and not is_step(document[key]):
            yield key, 'must be null, or a JSON object with a "type", as must each step in it'
    for key in ("model", "padding", "truncation"):
        if not isinstance(document.get(key), dict | None):
            yield key, "must be a JSON object"
    if not all(isinstance(entry, dict) for entry in document.get("added_tokens") or []):
        yield "added_tokens", "must be a list of JSON objects"
