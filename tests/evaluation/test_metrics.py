import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from helpers.toy_tokenizers import from_hub
from tok_train.corpus import batch
from tok_train.evaluation.corpus_stats import CorpusStats, count_words
from tok_train.evaluation.metrics import gini, renyi_efficiency
from tok_train.evaluation.token_documents import numbered

NOT_MEASURED = (
    "token_difference",
    "joined_punctuation",
    "joined_line_ends",
    "bigram_bits_per_byte",
    "bigram_difference",
)


def test_each_figure_on_a_worked_example(byte_tokenizer, write, eval_json):
    tokenizer = byte_tokenizer([(b"a", b"b"), (b" ", b"ab")])
    write("one", "ab ab ab")  # ab|_ab|_ab
    write("two", "é ab")  # C3|A9|_ab
    results = eval_json(tokenizer, "--corpus", "one", "--corpus", "two")

    assert results["corpora"] == {
        "one": {"bytes": 8, "words": 3, "texts": 1, "share": 8 / 13},
        "two": {"bytes": 5, "words": 2, "texts": 1, "share": 5 / 13},
    }
    scores = results["tokenizers"][tokenizer]
    assert scores["corpora"]["two"] == pytest.approx(
        {
            "tokens": 3,
            "bytes_per_token": 5 / 3,
            "tokens_per_word": 3 / 2,
            "vocab_used": 3 / 258,
            "renyi_efficiency": math.log(3) / math.log(258),
            "round_trip_failures": 0,
        }
        | dict.fromkeys(NOT_MEASURED)
    )
    assert scores["overall"] == pytest.approx(
        {
            "tokens": 6,
            "bytes_per_token": 13 / 6,
            "tokens_per_word": 6 / 5,
            "vocab_used": 4 / 258,
            "renyi_efficiency": math.log(0.5**2.5 + 3 / 6**2.5) / -1.5 / math.log(258),
            "round_trip_failures": 0,
        }
        | dict.fromkeys(NOT_MEASURED)
    )
    assert scores["vocab_size"] == 258
    assert scores["worst_to_best"] == pytest.approx(8 / 5)
    assert scores["gini"] == pytest.approx(3 / 26)


def test_renyi_matches_tokenization_scorer():
    # What version 1.1.8 gives for "pick @@ed pick @@l @@ed pick @@les", with power=2.5.
    assert renyi_efficiency(np.array([3, 2, 1, 1]), 4) == pytest.approx(0.8265064834225245)
    assert renyi_efficiency(np.array([3, 2, 1, 1]), 100) == pytest.approx(0.2488032431209349)


def test_renyi_runs_from_0_to_1():
    assert renyi_efficiency(np.array([9]), 1) == 0
    assert renyi_efficiency(np.array([2**40] * 5), 5) == pytest.approx(1)


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=8))
def test_gini_is_twice_the_area_above_the_lorenz_curve(values):
    lorenz = np.cumsum([0, *sorted(values)]) / sum(values)
    area = (lorenz[1:] + lorenz[:-1]).sum() / 2 / len(values)
    assert gini(values) == pytest.approx(1 - 2 * area, abs=1e-9)


def test_partial_character_tokens(byte_tokenizer, write, eval_json):
    merges = [(b"\xe4", b"\xb8"), (b"\xe4\xb8", b"\xad"), (b" ", b"\xe4")]
    # An added token is text, though its letters are also stand-ins for bytes.
    tokenizer = byte_tokenizer(merges, lambda each: each.add_special_tokens(["<|été|>"]))
    scores = eval_json(tokenizer, "--corpus", write("a", "x"))["tokenizers"][tokenizer]
    assert (scores["partial_character_tokens"], scores["mixed_character_tokens"]) == (128 + 2, 1)


def test_fallback_bytes_are_partial_and_letters_are_not(write, eval_json):
    vocab = {"é": 0, "<0x41>": 1, "<0xC3>": 2}
    write("t.json", Tokenizer(models.BPE(vocab, [], byte_fallback=True)).to_str())
    scores = eval_json("t.json", "--corpus", write("a", "é"))["tokenizers"]["t.json"]
    assert scores["partial_character_tokens"] == 1


def test_round_trip_failures(byte_tokenizer, write, cli):
    def lower(tokenizer):
        tokenizer.normalizer = normalizers.Lowercase()
        tokenizer.add_special_tokens(["<s>"])

    tokenizer = byte_tokenizer(edit=lower)
    write("a", "fine\n<s> too\nNot\nNor\n")
    outcome = cli("eval", tokenizer, "--corpus", "a", "--documents", "line")
    assert outcome.status == 0
    assert "2 of 4" in outcome.out
    assert r"'Not\n' returns as 'not\n'" in outcome.err


@pytest.mark.parametrize(("start", "failures"), [("", 0), (" ", 1)])
def test_cutting_a_long_document_changes_no_figure(write, eval_json, start, failures):
    tokenizer = Tokenizer(models.WordLevel({"▁" + "a" * 99: 0}, "?"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    write("a", start + " ".join(["a" * 99] * 12_000))
    results = eval_json(write("t.json", tokenizer.to_str()), "--corpus", "a")
    score = results["tokenizers"]["t.json"]["overall"]
    assert results["corpora"]["a"]["texts"] == 2
    assert (score["tokens"], score["tokens_per_word"]) == (12_000, 1)
    assert score["round_trip_failures"] == failures and not results["warnings"]


def test_truncation_padding_dropout_and_bos_are_ignored(byte_tokenizer, write, eval_json):
    def for_a_model(tokenizer):
        tokenizer.add_special_tokens(["<s>"])
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 257)]
        )
        tokenizer.enable_truncation(3)
        tokenizer.enable_padding(length=50)
        tokenizer.model.dropout = 1.0

    tokenizer = byte_tokenizer([(b"a", b"b")], for_a_model)
    results = eval_json(tokenizer, "--corpus", write("a", "ab" * 10))
    assert results["tokenizers"][tokenizer]["overall"]["tokens"] == 10


def test_text_without_words(byte_tokenizer, write, eval_json):
    tokenizer = byte_tokenizer()
    results = eval_json(tokenizer, "--corpus", write("a", "  \n"))
    assert results["tokenizers"][tokenizer]["overall"]["tokens_per_word"] is None


def test_batch_size_changes_nothing(byte_tokenizer, write, eval_json, monkeypatch):
    write("a", "".join(f"ab {number}\n" for number in range(50)))
    arguments = byte_tokenizer([(b"a", b"b")]), "--corpus", "a", "--documents", "line"
    at_once = eval_json(*arguments)
    monkeypatch.setattr(batch, "BATCH_BYTES", 64)
    assert eval_json(*arguments) == at_once


@pytest.mark.parametrize(
    ("model", "partial", "failures"),
    [
        ("openai-community/gpt2", 344, 0),
        ("google-bert/bert-base-uncased", 0, 1),
        ("google-t5/t5-small", 0, 1),
    ],
)
def test_published_tokenizers(write, eval_json, tmp_path, model, partial, failures):
    path, text = str(from_hub(model).source), Path(json.__file__).read_text()
    results = eval_json(path, "--corpus", write("a", text), "--html", "page.html")
    scores = results["tokenizers"][path]
    ids = Tokenizer.from_file(path).encode(text, add_special_tokens=False).ids
    assert scores["overall"]["tokens"] == len(ids)
    assert scores["overall"]["round_trip_failures"] == failures
    assert scores["partial_character_tokens"] == partial
    assert ("has no curve" in (tmp_path / "page.html").read_text("utf-8")) == ("gpt2" not in model)


SPACES = [chr(code) for code in range(0x3100) if chr(code).isspace()]


@given(
    st.lists(st.lists(st.sampled_from([*SPACES, *"\0\x1b!é\u200b🙂", "a b\n" * 50])).map("".join))
)
def test_words_are_those_of_str_split(texts):
    joined = batch.Batch.of([text.encode() for text in texts])
    words = count_words(joined.text, joined.ends)
    assert words == sum(len(text.split()) for text in texts)


def test_the_excerpt_is_whole_lines_from_inside_the_corpus_however_it_is_batched():
    texts = ["", *("".join(f"{text} é {line}\n" for line in range(99)) for text in range(60))]
    found = []
    for size in (1, 7, len(texts)):
        stats = CorpusStats("a")
        groups = (texts[first : first + size] for first in range(0, len(texts), size))
        batches = (batch.Batch.of([text.encode() for text in group]) for group in groups)
        for part in numbered(batches, "a", 0):
            stats.add(part, 0)
        found.append((stats.excerpt, stats.texts, stats.bytes))
    ((excerpt, count, size),) = set(found)
    assert (count, size) == (60, len("".join(texts).encode()))
    assert excerpt.count("\n") == 8 and f"\n{excerpt}" in "".join(texts[2:])


def test_joined_punctuation_and_line_ends(byte_tokenizer, write, eval_json):
    merges = [(b"(", b"x"), (b")", b":"), (b"):", b"\n"), (b"_", b"y"), (b"\n", b"\n")]
    merges += [(b"\xc3", b"\xa9"), (b".", b"\xc3\xa9"), (b"-", b"1")]

    def split_nowhere(tokenizer):
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)

    # (x | ):\n | _y | .é | -1 | \n\n | ;
    corpora = write("code", "(x):\n_y.é-1\n\n;"), write("bare", "x_y")
    tokenizer = byte_tokenizer(merges, split_nowhere)
    scores = eval_json(tokenizer, "--corpus", *corpora)["tokenizers"][tokenizer]
    assert [
        (score["joined_punctuation"], score["joined_line_ends"])
        for score in (*scores["corpora"].values(), scores["overall"])
    ] == [(3 / 6, 1 / 3), (None, None), (3 / 6, 1 / 3)]


def test_affixes_and_the_unknown_token_are_not_punctuation(write, eval_json):
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##b": 2, "##,": 3}))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    results = eval_json(write("t.json", tokenizer.to_str()), "--corpus", write("a", "ab, z"))
    assert results["tokenizers"]["t.json"]["overall"]["joined_punctuation"] == 0
