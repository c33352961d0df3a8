"""The named pre-tokenizers, as the `tokenizers` JSON steps that they stand for."""

import json
from pathlib import Path

from tok_train.runtime.json_files import Json
from tok_train.tokenizer.pipeline import split_step

PATTERNS: dict[str, list[str]] = json.loads(Path(__file__).with_name("patterns.json").read_bytes())


PRESETS: dict[str, list[Json]] = {
    **{name: [split_step(pattern) for pattern in patterns] for name, patterns in PATTERNS.items()},
    "whitespace": [{"type": "Whitespace"}],
    "metaspace": [
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    ],
    "none": [],
}
