"""Checks what the post-processor makes of a pair of texts, such as a question and a passage."""

from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.text import some_of
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.verification.findings import Findings

PAIR = ("the question", "an answer")


def check_pairs(tokenizer: FinishedTokenizer, findings: Findings) -> None:
    findings.checked.append("pairs")
    fix = "Fix the post-processor's `pair` template."
    try:
        with library_errors(TokTrainError):
            pair = tokenizer.loaded.encode(*PAIR)
    except TokTrainError as reason:
        findings.errors.append(f"a pair of texts cannot be encoded: {reason}. {fix}")
        return
    text_ids = [id_ for text in PAIR for id_ in tokenizer.encode(text)]
    kept = [id_ for id_, added in zip(pair.ids, pair.special_tokens_mask, strict=True) if not added]
    around_one = [tokenizer.tokens.get(id_, "") for ids in tokenizer.framing for id_ in ids]
    if not set(text_ids) <= set(kept):
        findings.errors.append(f"one text of a pair is lost. {fix}")
    elif around_one and not any(pair.special_tokens_mask):
        # This is what `tokenizers` makes of a template for single texts, so it is common.
        findings.warnings.append(
            f"a single text gets {some_of(around_one)}, but a pair of texts gets no special "
            f"token. {fix}"
        )
