"""Checks that a corpus comes back from its ids, at the speed of the compiled encoder."""

from collections.abc import Iterator

from tok_train.api.corpora import OpenSource
from tok_train.corpus.batch import Batch
from tok_train.encoding.round_trips import RoundTrips
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.parallel import in_order
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import counted
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.verification.findings import Findings
from tok_train.verification.round_trips import Loss, find_losses

# `tokenizers` and the other loaders get text in passages of this many characters.
_PASSAGE = 2_000
_MOST_SAMPLED = 200


def check_corpus(
    tokenizer: FinishedTokenizer,
    sources: list[OpenSource],
    findings: Findings,
    reporter: Reporter,
    threads: int,
) -> list[str]:
    """Round-trip all the text. Returns passages from all over it, for the slower loaders."""
    encoder = TextEncoder(tokenizer)
    round_trips, label = RoundTrips(encoder), ", ".join(one.text.label for one in sources)
    batches = (batch for one in sources for batch in one.read(one.text.label, reporter))

    def try_batch(batch: Batch) -> tuple[Batch, list[str]]:
        _, failures = round_trips.failures(batch, encoder.encode(batch, label), label)
        return batch, [part for pair in failures for part in _suspects(*pair)]

    judge = tokenizer.changed()  # A copy, since the encoder may use `tokenizer` on other threads.
    losses: dict[Loss, str] = {}
    sample: list[str] = []
    size, passages, spacing = 0, 0, 1
    try:
        for batch, suspects in in_order(try_batch, batches, threads):
            if suspects and Loss.LOST not in losses:
                losses = find_losses(judge, suspects) | losses
            starts = range(0, len(batch.text), _PASSAGE)
            for start in starts[-passages % spacing :: spacing]:
                sample.append(
                    batch.text[start : start + _PASSAGE].tobytes().decode(errors="ignore")
                )
            size, passages = size + len(batch.text), passages + len(starts)
            while len(sample) > _MOST_SAMPLED:
                sample, spacing = sample[::2], spacing * 2
        # `tokenizers` gives up on some regexes that the compiled encoder can run.
        losses = find_losses(judge, sample) | losses
    except TokTrainError as reason:
        if "`tokenizers`" not in str(reason):
            raise
        findings.fail(str(reason))
        sample = []
    findings.checked.append(f"round trips of {counted(size, 'byte')} of the corpus")
    if not passages and findings.ok:
        findings.fail("the corpus holds no text, so nothing was checked on it.")
    for loss, example in losses.items():
        message = f"in the corpus, {loss.value}: {example}."
        if loss in (Loss.NORMALIZED, Loss.SPACE):
            findings.warnings.append(message)
        else:
            findings.fail(message, loss.value, "lost_text")
    return sample


def _suspects(text: str, back: str) -> Iterator[str]:
    """The parts of a text that did not come back as `back`."""
    lines, lines_back = text.split("\n"), back.split("\n")
    if len(lines) == len(lines_back):
        text = "\n".join(a for a, b in zip(lines, lines_back, strict=True) if a != b)
    return (text[at : at + _PASSAGE] for at in range(0, len(text), _PASSAGE))
