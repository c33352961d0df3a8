"""The named pre-tokenizers, as the `tokenizers` JSON steps that they stand for."""

import json
import re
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

DIGIT_RULES = {
    "single": r"\p{N}",
    "threes": r"\p{N}{1,3}",
    # The last group; a short first group; any other. Only the first looks ahead to the number's
    # end. If every group did, as in the usual regex, a long number would take quadratic time.
    "threes-from-right": (
        r"\p{N}{1,3}(?!\p{N})|(?<!\p{N})\p{N}{1,2}(?=(?:\p{N}{3})+(?!\p{N}))|\p{N}{3}"
    ),
}
# An option of a regex that is just ` ?\p{N}+`, `\p{N}+`, `\p{N}{1,3}` or `\p{N}`.
_DIGIT_OPTION = re.compile(r"(?:^|(?<=[^\\]\|))(?: \?)?\\p\{N\}(?:\+|\{1,3\})?(?=\||\Z)")


def with_digits(pattern: str, rule: str) -> str | None:
    r"""The pattern with its option for digits replaced by a rule. None unless it has just one.

    >>> print(with_digits(r"\p{L}+| ?\p{N}+|\s+", "threes"))
    \p{L}+|\p{N}{1,3}|\s+
    """
    changed, count = _DIGIT_OPTION.subn(lambda _: DIGIT_RULES[rule], pattern)
    return changed if count == 1 else None


def is_preset(patterns: list[str]) -> bool:
    """Whether these are the regexes of a preset, with its own rule for digits or another."""
    return any(
        patterns == preset or patterns == [with_digits(one, rule) or one for one in preset]
        for preset in PATTERNS.values()
        for rule in DIGIT_RULES
    )
