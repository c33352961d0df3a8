"""The named pre-tokenizers, as the `tokenizers` JSON steps that they stand for."""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PATTERNS: dict[str, list[str]] = json.loads(Path(__file__).with_name("patterns.json").read_bytes())


def split_step(pattern: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


PRESETS: dict[str, list[Json]] = {
    **{name: [split_step(pattern) for pattern in patterns] for name, patterns in PATTERNS.items()},
    "whitespace": [{"type": "Whitespace"}],
    "metaspace": [
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    ],
    "none": [],
}

_MEMBERS = ("normalizers", "pretokenizers", "processors", "decoders")


def flattened(component: Json | None) -> list[Json]:
    """The steps of a normalizer, pre-tokenizer, post-processor or decoder, without Sequences."""
    if component is None:
        return []
    if component.get("type") != "Sequence":
        return [component]
    return [step for key in _MEMBERS for part in component.get(key, []) for step in flattened(part)]
