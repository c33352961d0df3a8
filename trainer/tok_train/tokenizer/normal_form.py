"""One spelling for each pipeline: steps that do nothing are dropped, and equal ones made one.

`diff`, the exporters and training judge this form, and never the spelling in a file.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.pipeline import (
    FROM_BYTES,
    TO_BYTES,
    Pipeline,
    bare_tokenizer,
    normalized,
    pre_tokenized,
    replace_step,
    split_step,
)
from tok_train.tokenizer.presets import PATTERNS, is_preset

_IDEMPOTENT = ("NFC", "NFD", "NFKC", "NFKD", "Lowercase", "Strip")


def normal_pipeline(pipeline: Pipeline) -> Pipeline:
    """A pipeline that gives the same words.

    >>> in_one_step = Pipeline([{"type": "NFC"}] * 2, [TO_BYTES | {"use_regex": True}], [])
    >>> in_two = Pipeline([{"type": "NFC"}], [split_step(*PATTERNS["gpt2"]), TO_BYTES], [])
    >>> normal_pipeline(in_one_step) == in_two
    True
    """
    normalizers = _normalizers(pipeline.normalizers)
    steps = [one for step in pipeline.pre_tokenizers for one in _pre_tokenizers(step)]
    if normalizers[-1:] == [replace_step(" ", "▁")]:  # No space is left to split at, as in Gemma.
        steps = [step for step in steps if not _only_splits_at_spaces(step)]
    return replace(pipeline, normalizers=normalizers, pre_tokenizers=steps)


def _normalizers(given: list[Json]) -> list[Json]:
    steps: list[Json] = []
    for step, run in groupby(map(_with_plain_pattern, given)):
        is_idle = (
            step.get("pattern") == {"String": step.get("content")} or step.get("prepend") == ""
        )
        if not is_idle and (step.get("strip_left", True) or step.get("strip_right")):
            steps += [step] if step["type"] in _IDEMPOTENT else run
    marking = [{"type": "Prepend", "prepend": "▁"}, replace_step(" ", "▁")]
    if steps[-2:] in (marking[::-1], [marking[0] | {"prepend": " "}, marking[1]]):
        steps[-2:] = marking
    return steps


def _with_plain_pattern(step: Json) -> Json:
    regex = step.get("pattern", {}).get("Regex", "")
    return step | {"pattern": {"String": regex}} if re.fullmatch(r"[\w ▁]+", regex) else step


def _pre_tokenizers(step: Json) -> Iterator[Json]:
    match step:
        case {"type": "ByteLevel"} if not step.get("add_prefix_space"):
            yield from map(split_step, PATTERNS["gpt2"] if step.get("use_regex", True) else ())
            yield TO_BYTES
        case {"type": "ByteLevel"}:
            yield step | {"trim_offsets": True}
        case {"type": "Digits", "individual_digits": is_single}:
            yield split_step(r"\p{N}" if is_single else r"\p{N}+")
        case {"type": "Split", "pattern": {"Regex": str(regex)}, "behavior": behavior} if (
            behavior == "Isolated"
            # Keeping only the matches is the same as isolating them, if they cover every text.
            or (behavior == "Removed" and step.get("invert") and is_preset([regex]))
        ):
            yield split_step(regex)
        case _:
            yield step


def _only_splits_at_spaces(step: Json) -> bool:
    return _with_plain_pattern(step).get("pattern") == {"String": " "} and not step.get("invert")


def normal_decoder(steps: list[Json]) -> list[Json]:
    """Without the options that decoding ignores."""
    ignored: Json = {"ByteLevel": FROM_BYTES, "Metaspace": {"split": True}}
    return [_with_plain_pattern(step) | ignored.get(step["type"], {}) for step in steps]


def for_learning(pipeline: Pipeline) -> Pipeline:
    """The pipeline for counting words: if it marks spaces, it also splits at them.

    Llama 2's and Gemma's do not, so each whole document would be counted as one word.
    """
    if not (marker := pipeline.space_marker()):
        return pipeline
    steps = [
        s | {"split": True} if s["type"] == "Metaspace" else s for s in pipeline.pre_tokenizers
    ]
    learning = replace(pipeline, pre_tokenizers=steps)
    cutter = bare_tokenizer(**learning.parts())
    if len(pre_tokenized(cutter, normalized(cutter, "a b c"))) > 2:
        return learning
    split = split_step(f"{marker[0]}[^{marker[0]}]*")
    return replace(pipeline, pre_tokenizers=[split, *normal_pipeline(pipeline).pre_tokenizers])


def byte_level_patterns(steps: list[Json]) -> list[str]:
    """The regexes that cut a text in turn, for pre-tokenizers in the normal form."""
    kinds = [step["type"] for step in steps]
    if "ByteLevel" not in kinds:
        raise Inexact("it needs a byte-level tokenizer (model.alphabet: bytes)")
    if kinds[-1] != "ByteLevel":
        raise Inexact("it cannot split the text again after its ByteLevel step")
    if steps[-1].get("add_prefix_space"):
        raise Inexact("it cannot add a space before the text (add_prefix_space)")
    patterns = [step.get("pattern", {}).get("Regex", "") for step in steps[:-1]]
    for step, pattern in zip(steps, patterns, strict=False):
        if step != split_step(pattern):
            raise Inexact(
                f"it cannot express this {step['type']} step, only an Isolated Split by regex"
            )
    return patterns


def splits_with(steps: list[Json], preset: str) -> bool:
    return steps == [*map(split_step, PATTERNS[preset]), TO_BYTES]
