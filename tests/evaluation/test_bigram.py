import json
import math
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

import tok_train
from helpers.platforms import needs_posix
from helpers.toy_tokenizers import as_tokenizer, byte_level, llama_style, mixed_texts
from helpers.training import random_text
from tok_train.corpus import batch, long_documents
from tok_train.evaluation import bigram


def naive_discount(counts):
    n = Counter(counts)
    y = n[1] / (n[1] + 2 * n[2]) if n[1] else 0

    def discount(count):
        k = min(count, 3)
        estimate = k - (k + 1) * y * n[k + 1] / n[k] if n[k] else 0
        return estimate if estimate > 0 else k / 2

    return discount


def naive_model(documents, vocab_size):
    """P(id | previous id or None), as docs/reference/evaluation.md defines it."""
    pairs = Counter(pair for ids in documents for pair in pairwise(ids))
    predecessors = Counter(second for _, second in pairs)
    discount, lower_discount = naive_discount(pairs.values()), naive_discount(predecessors.values())
    shared = sum(map(lower_discount, predecessors.values())) / vocab_size
    followers = {}
    for (first, _), count in pairs.items():
        followers.setdefault(first, []).append(count)
    lost = {first: sum(map(discount, counts)) for first, counts in followers.items()}

    def probability(first, second):
        lower = (predecessors[second] - lower_discount(predecessors[second]) + shared) / len(pairs)
        if first not in followers:
            return lower
        own = pairs[first, second]
        return (own - discount(own) + lost[first] * lower) / sum(followers[first])

    return probability


def naive_bits(tokenizer, fit, texts):
    """For each text."""
    fitted, scored = ([tokenizer.encode(text).ids for text in one] for one in (fit, texts))
    probability = naive_model(fitted, tokenizer.get_vocab_size())
    return [-sum(math.log2(probability(*p)) for p in pairwise([None, *ids])) for ids in scored]


def size(texts):
    return sum(len(text.encode()) for text in texts)


def letters():
    """It drops all other text, so that a piece of a document can have no tokens."""
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 1, "c": 2, "ab": 3, "never": 4}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


DOCUMENTS = st.lists(
    st.lists(st.sampled_from(["a", "b", "c", "ab", "x", "x " * 40]), max_size=40).map(" ".join),
    max_size=6,
)


@settings(max_examples=20)
@given(DOCUMENTS, DOCUMENTS, st.integers(1, 2))
def test_it_equals_the_naive_model_however_documents_are_cut(fit, texts, threads):
    fit, texts = [*fit, "a c"], [*texts, "b"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bigram, "_FIRST_SLOTS", 2)
        patch.setattr(batch, "BATCH_BYTES", 20)
        for name, value in {"PIECE_BYTES": 16, "REACH": 8, "CONTEXT_BYTES": 4}.items():
            patch.setattr(long_documents, name, value)
        results = tok_train.evaluate(letters(), {"a": texts}, fit={"a": fit}, threads=threads)
    (scores,) = results.tokenizers.values()
    expected = sum(naive_bits(letters(), fit, texts)) / size(texts)
    assert scores.overall.bigram_bits_per_byte == pytest.approx(expected, rel=1e-12)


def test_the_naive_models_probabilities_add_up_to_one():
    tokenizer = as_tokenizer(byte_level())
    ids = range(tokenizer.get_vocab_size())
    probability = naive_model([tokenizer.encode(t).ids for t in mixed_texts(1, 60)], len(ids))
    for first in (None, 0, *tokenizer.encode("the banana").ids):
        assert sum(probability(first, second) for second in ids) == pytest.approx(1)


def test_each_corpus_and_tokenizer_from_files(eval_json, write):
    tokenizers = {
        "bytes.json": byte_level(),
        "llama.json": llama_style(),
        "same.json": byte_level(),
    }
    corpora = {name: mixed_texts(seed, 30) for seed, name in enumerate(["f1", "f2", "a", "b"])}
    for name, texts in corpora.items():
        write(f"{name}.jsonl", "".join(json.dumps({"body": text}) + "\n" for text in texts))
    names = [write(name, json.dumps(document)) for name, document in tokenizers.items()]
    arguments = "--fit", "f1.jsonl", "f2.jsonl", "--corpus", "a=a.jsonl", "b=b.jsonl"
    results = eval_json(*names, *arguments, "--field", "body", "--threads", "1")
    assert results == eval_json(*names, *arguments, "--field", "body", "--threads", "2")
    for name, document in tokenizers.items():
        scores = results["tokenizers"][name]
        for score, texts in (
            (scores["corpora"]["b"], corpora["b"]),
            (scores["overall"], corpora["a"] + corpora["b"]),
        ):
            bits = naive_bits(as_tokenizer(document), corpora["f1"] + corpora["f2"], texts)
            assert score["bigram_bits_per_byte"] == pytest.approx(sum(bits) / size(texts))
    first, other, same = (one["overall"] for one in results["tokenizers"].values())
    assert first["bigram_difference"] is None
    assert same["bigram_difference"] == {"bits_per_byte": 0, "interval": [0, 0]}
    difference, (low, high) = other["bigram_difference"].values()
    assert low < difference == other["bigram_bits_per_byte"] - first["bigram_bits_per_byte"] < high


@pytest.mark.parametrize("groups", [2048, 128])
def test_the_interval_is_as_wide_as_the_standard_error_says(groups, monkeypatch):
    monkeypatch.setattr(bigram, "GROUPS", groups)
    lines = random_text(9000, 300).splitlines()
    random.Random(0).shuffle(lines)
    fit, texts = lines[:600], lines[600:]
    tokenizers = [tok_train.train({"vocab_size": n}, fit).tokenizer for n in (260, 330)]
    results = tok_train.evaluate(dict(zip("ab", tokenizers, strict=True)), {"a": texts}, fit=fit)
    difference = results.tokenizers["b"].overall.bigram_difference

    first, second = (np.array(naive_bits(one, fit, texts)) for one in tokenizers)
    sizes = np.array([len(text.encode()) for text in texts])
    residuals = second - first - difference.bits_per_byte * sizes
    margin = 1.96 * math.sqrt((residuals**2).sum()) / sizes.sum()
    margins = [end - difference.bits_per_byte for end in difference.interval]
    assert margins == pytest.approx([-margin, margin], rel=0.2)


def test_one_document_gets_no_interval_and_the_advice_gives_one(cli, byte_tokenizer, write):
    write("fit.txt", "abab\n" * 9)
    write("a.txt", "ab\nba\n" * 9)
    tokenizers = byte_tokenizer(), byte_tokenizer([(b"a", b"b")])
    arguments = "eval", *tokenizers, "--corpus", "a.txt", "--fit", "fit.txt"
    outcome = cli(*arguments)
    assert outcome.out.endswith(" -\n") and "a.txt: fewer than 5 documents" in outcome.err
    outcome = cli(*arguments, "--documents", "line")
    assert " to " in outcome.out.splitlines()[-1] and not outcome.err


@pytest.mark.parametrize(
    "fit",
    [
        "data/a.txt",
        "./data",
        "data/*.txt",
        "other/../data/a.txt",
        pytest.param("link", marks=needs_posix),
    ],
)
def test_fitting_on_the_scored_files_is_warned_of(cli, byte_tokenizer, write, tmp_path, fit):
    write("data/a.txt", "abab")
    write("other/a.txt", "baba")
    if fit == "link":
        (tmp_path / "link").symlink_to("data/a.txt")
    arguments = "eval", byte_tokenizer(), "--corpus", "data/a.txt", "--fit"
    assert "the same files" in cli(*arguments, fit).err
    assert cli(*arguments, "other").err == ""


def test_so_is_fitting_on_the_parallel_text_if_it_is_scored(cli, byte_tokenizer, write):
    write("both/en.txt", "abab")
    write("both/vi.txt", "baba")
    arguments = "eval", byte_tokenizer(), "--parallel", "both", "--fit", "both"
    assert "the same files" in cli(*arguments).err
    assert cli(*arguments, "--corpus", write("a.txt", "ab")).err == ""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--corpus", "a", "--fit", "one"], 1, "nothing to fit"),
        (["--corpus", "a", "--fit", "gone.txt"], 2, "gone.txt"),
        (["--corpus", "-", "--fit", "-"], 2, "only once"),
    ],
)
def test_refusals(cli, byte_tokenizer, write, arguments, status, message):
    write("a", "abab")
    write("one", "a")
    outcome = cli("eval", byte_tokenizer(), *arguments)
    assert (outcome.status, outcome.out) == (status, "") and message in outcome.err
