"""The `digits` key: a rule for digits in place of the one that a preset has."""

from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.pipeline import split_step
from tok_train.tokenizer.presets import DIGIT_RULES, PATTERNS, with_digits


def steps_with_digits(steps: list[Json], rule: str) -> list[Json]:
    """Pre-tokenizer steps with the rule in their preset. Raises KeyProblem if it cannot apply."""
    if any(step["type"] == "Digits" for step in steps):
        raise KeyProblem(("digits",), "the Digits step also cuts digits. Remove one of the two.")
    known = [split_step(pattern) for patterns in PATTERNS.values() for pattern in patterns]
    patterns = [step in known and with_digits(step["pattern"]["Regex"], rule) for step in steps]
    if not any(patterns):
        # Metaspace puts a space before each piece that it is given.
        has_metaspace = any(step["type"] == "Metaspace" for step in steps)
        place = "after Metaspace" if has_metaspace else "first"
        raise KeyProblem(
            ("digits",),
            f"this changes the regex of a preset ({', '.join(PATTERNS)}), and `pre_tokenizer` "
            f"has none. Use one, or remove this key and put this step {place} in `pre_tokenizer`: "
            f"{{split: '{DIGIT_RULES[rule]}'}}",
        )
    return [split_step(new) if new else step for step, new in zip(steps, patterns, strict=True)]


def superwords_pattern_with_digits(pattern: str, rule: str) -> str:
    if changed := with_digits(pattern, rule):
        return changed
    raise KeyProblem(
        ("superwords", "pattern"),
        r"`digits` replaces this regex's option for digits, and needs exactly one. "
        r"Make \p{N}{1,3} its first option, and remove any other for digits.",
    )
