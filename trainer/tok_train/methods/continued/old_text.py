"""`base.old_text`: how much of the text that a base was made for now encodes differently."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from tok_train.corpus.batch import TextSource
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import some_of
from tok_train.tokenizer.finished import FinishedTokenizer

_BUILT_IN_TEXT = Path(__file__).with_name("old_text.txt")
# The share of changed lines above which the run warns.
_WARNING_SHARE = 0.1


def built_in_lines() -> list[str]:
    return _BUILT_IN_TEXT.read_text(encoding="utf-8").splitlines(keepends=True)


@dataclass
class Change:
    """What the new tokenizer does to the lines of the old text."""

    text: str
    lines: int = 0
    changed_lines: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    # For the text of each new token and of each replaced one, how many lines it changes.
    gained: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)

    def to_dict(self) -> Json:
        """For the manifest."""
        return {key: value for key, value in vars(self).items() if not isinstance(value, Counter)}

    def warning(self) -> str | None:
        if self.changed_lines <= _WARNING_SHARE * self.lines:
            return None
        sentences = [
            f"{self.changed_lines / self.lines:.0%} of the lines of the old text ({self.text}) "
            "now encode differently, so the model must learn them again."
        ]
        if self.gained:
            sentences.append(
                f"The new tokens that change most lines are {_commonest(self.gained)}; set "
                "`base.scripts`, or remove such text from the corpus."
            )
        if self.lost:
            sentences.append(
                f"The replaced tokens that change most lines are {_commonest(self.lost)}; "
                "lower `base.replace`."
            )
        return " ".join(sentences)


def _commonest(lines: Counter[str]) -> str:
    return some_of(sorted(lines, key=lambda text: (-lines[text], text)), most=8)


def measure_change(
    base: FinishedTokenizer, result: FinishedTokenizer, old_text: TextSource | None
) -> Change:
    """Encode the lines of `old_text`, or of the built-in sample, with both tokenizers."""
    change = Change(old_text.label if old_text else "built-in sample")
    for lines in _batches(old_text):
        encoded = (_encode(tokenizer, lines) for tokenizer in (base, result))
        for before, after in zip(*encoded, strict=True):
            change.lines += 1
            change.tokens_before += len(before)
            change.tokens_after += len(after)
            if before != after:
                change.changed_lines += 1
                change.gained.update({_shown(result, new) for new in after if new not in base.ids})
                change.lost.update({_shown(base, old) for old in before if old not in result.ids})
    return change


def _encode(tokenizer: FinishedTokenizer, lines: list[str]) -> list[list[str]]:
    """Each line's tokens. Ids would mislead, since a new token can have a replaced one's id."""
    encodings = tokenizer.loaded.encode_batch_fast(lines, add_special_tokens=False)
    return [[tokenizer.tokens[id_] for id_ in encoding.ids] for encoding in encodings]


def _shown(tokenizer: FinishedTokenizer, token: str) -> str:
    return tokenizer.bytes_of(token).decode(errors="backslashreplace")


def _batches(old_text: TextSource | None) -> Iterator[list[str]]:
    if old_text is None:
        yield built_in_lines()
        return
    for batch in old_text.batches():
        lines = list(chain.from_iterable(text.splitlines(True) for text in batch.texts()))
        yield from (lines[start : start + 2000] for start in range(0, len(lines), 2000))
