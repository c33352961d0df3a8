"""`base.old_text`: how much of the text that a base was made for now encodes differently."""

from pathlib import Path

import numpy as np

from tok_train.corpus.batch import TextSource
from tok_train.corpus.sources.opening import open_iterable
from tok_train.encoding.text_changes import LineComparer, token_text
from tok_train.encoding.text_encoder import count_tokens
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of
from tok_train.tokenizer.finished import FinishedTokenizer

# The share of changed lines above which the run warns.
_WARNING_SHARE = 0.1


def built_in_sample() -> TextSource:
    text = Path(__file__).with_name("old_text.txt").read_text(encoding="utf-8")
    return open_iterable(text.splitlines(keepends=True), label="built-in sample")


def compare_old_text(
    base: FinishedTokenizer, new: FinishedTokenizer, text: TextSource, reporter: Reporter
) -> tuple[Json, str]:
    """The figures for the manifest, and a line for the summary. Warns if many lines change."""
    change = LineComparer(base, new).compare(text.label, text.read(text.label, reporter), 1)
    if change.changed_lines > _WARNING_SHARE * change.lines:
        message = (
            f"{change.changed_lines / change.lines:.0%} of the lines of the old text "
            f"({text.label}) now encode differently, so the model must learn them again."
        )
        if gained := text.can_read_twice and _commonest(new, base, text, reporter):
            message += (
                f" Its commonest new tokens are {gained}; set `base.scripts`, or remove such text "
                "from the corpus."
            )
        if lost := text.can_read_twice and _commonest(base, new, text, reporter):
            message += f" Its commonest replaced tokens are {lost}; lower `base.replace`."
        reporter.warn(message)
    figures = {"text": text.label, "lines": change.lines, "changed_lines": change.changed_lines}
    return figures | {"tokens_before": change.old_tokens, "tokens_after": change.new_tokens}, (
        f"Old text ({text.label}): {change.changed_lines:,} of {change.lines:,} lines encode "
        f"differently; {change.old_tokens:,} tokens became {change.new_tokens:,}"
    )


def _commonest(
    one: FinishedTokenizer, other: FinishedTokenizer, text: TextSource, reporter: Reporter
) -> str:
    """The tokens of `text` that `one` has and `other` lacks, the commonest first."""
    counts = count_tokens(one, text.label, text.read(text.label, reporter))
    used = (one.tokens[id_] for id_ in np.argsort(-counts, kind="stable")[: (counts > 0).sum()])
    return some_of((token_text(one, token) for token in used if token not in other.ids), most=8)
