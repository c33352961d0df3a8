"""What a run on a `base` reports: how to start new embeddings, and how much old text changed."""

from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer

from tok_train.corpus.batch import SourcePlan
from tok_train.methods.learner import Learner
from tok_train.planning.layout import Arrangement
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.finished import loaded

_BUILT_IN_TEXT = Path(__file__).with_name("old_text.txt")


def plain_tokenizer(document: Json) -> Tokenizer:
    """Without what would hide how text is cut."""
    return loaded(document | {"post_processor": None})


def old_ids_of_new_tokens(
    base: Tokenizer, learner: Learner, ids: Arrangement
) -> dict[str, list[int]]:
    """By new id. Empty for a symbol that the base drops; fillers are left out."""
    parts = {token: [number] for number, token in enumerate(learner.tokens[: learner.inherited])}
    for symbol in learner.alphabet:
        parts[symbol] = [token.id for token in base.model.tokenize(symbol)]
    tokens = learner.tokens
    for left, right, result in learner.merges:
        if result >= learner.inherited:
            parts[tokens[result]] = parts[tokens[left]] + parts[tokens[right]]
    return {
        str(number): parts[token] if token in parts else base.encode(token).ids
        for number, token in enumerate(ids.tokens)
        if ids.kinds[number] not in ("base", "filler")
    }


def measure_change(base: Tokenizer, extended: Tokenizer, plan: SourcePlan | None) -> Json:
    totals = dict.fromkeys(("lines", "changed_lines", "tokens_before", "tokens_after"), 0)
    for lines in _lines(plan):
        for before, after in zip(
            base.encode_batch_fast(lines), extended.encode_batch_fast(lines), strict=True
        ):
            totals["lines"] += 1
            totals["changed_lines"] += before.ids != after.ids
            totals["tokens_before"] += len(before)
            totals["tokens_after"] += len(after)
    return {"text": plan.label if plan else "built-in sample"} | totals


def _lines(plan: SourcePlan | None) -> Iterator[list[str]]:
    if plan is None:
        yield _BUILT_IN_TEXT.read_text(encoding="utf-8").splitlines(keepends=True)
        return
    for batch in plan.batches():
        lines = [line for text in batch.texts() for line in text.splitlines(keepends=True)]
        yield from (lines[start : start + 2000] for start in range(0, len(lines), 2000))
