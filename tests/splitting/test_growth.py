"""Text that the pipeline makes much longer stays within the memory budget."""

from collections import Counter

import pytest
from hypothesis import given, settings

from helpers.splitting import documents, fast_words, pipeline, replace, token
from tok_train.runtime.budget import Allowance
from tok_train.runtime.errors import TokTrainError
from tok_train.splitting import rewriting
from tok_train.splitting.fast import FastSplitter
from tok_train.splitting.pieces import Pieces, Scratch
from tok_train.splitting.reference import ReferenceSplitter

# NFKC makes this four words, 33 bytes in all.
PHRASE = "\ufdfa"
TOKENS = [token("<s>"), token("<m>", rstrip=True)]
PIPELINES = {
    "NFKC": pipeline(["o200k"], ["NFKC"], TOKENS),
    "first": pipeline([{"type": "Metaspace", "prepend_scheme": "first"}], ["NFKD"], TOKENS),
    "Replace": pipeline(["gpt2"], [replace("a long text. " * 3, Regex=r"[b\ufdfa]"), "Lowercase"]),
    "Prepend": pipeline(["metaspace"], ["NFKC", {"type": "Prepend", "prepend": "xy " * 300}]),
    "no cuts": pipeline(["none"], ["NFKC"], TOKENS),
}


def in_parts(splitter, documents):
    return [part.words() for part in splitter.parts(Pieces.of(documents), Scratch())]


@pytest.mark.parametrize("name", PIPELINES)
def test_parts_hold_the_same_words(name, monkeypatch):
    monkeypatch.setattr(rewriting, "_GROWTH", 900)
    fast, reference = FastSplitter(PIPELINES[name]), ReferenceSplitter(PIPELINES[name])

    @settings(max_examples=8)
    @given(documents)
    def check(documents):
        documents = [*(PHRASE * 40 + text + PHRASE * 90 for text in documents), *documents]
        words = [word for part in in_parts(fast, documents) for word in part]
        assert words == fast_words(fast, documents)
        assert Counter(words) == reference.count_words(documents)

    check()


def test_one_long_document_is_never_held_whole(monkeypatch):
    monkeypatch.setattr(rewriting, "_GROWTH", 100_000)
    fast, pieces = FastSplitter(PIPELINES["NFKC"]), Pieces.of([PHRASE * 300_000])
    sizes = [len(part.text) for part in fast.parts(pieces, Scratch(Allowance(0)))]
    assert sum(sizes) == 33 * 300_000
    assert max(sizes) < len(pieces.text) + 102_000


@pytest.mark.parametrize(
    ("steps", "text"),
    [(PIPELINES["no cuts"], PHRASE * 500_000), (pipeline(["gpt2"], ["NFC"]), "\u0344" * 500_000)],
    ids=["no place to cut", "endless accents"],
)
def test_what_cannot_be_cut_is_refused_before_it_passes_the_budget(steps, text):
    fast = FastSplitter(steps)
    scratch = Scratch(Allowance(10_000_000, lambda needed, _: f"Give {needed}."))
    with pytest.raises(TokTrainError, match=r"budget is too small.*Give \d+"):
        list(fast.parts(Pieces.of([text]), scratch))


def test_the_slow_path_budgets_for_the_normalized_text():
    reference = ReferenceSplitter(PIPELINES["NFKC"])
    reference.memory = Allowance(10_000_000)
    assert reference.count_words(["abc" * 10_000])
    with pytest.raises(TokTrainError, match="too small for `tokenizers` to split"):
        reference.count_words([PHRASE * 10_000])
