"""`max_repeats`, and documents that carry a count."""

import json
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.counting import merges_in
from helpers.training import merges_of, random_text, train, write_recipe
from tok_train.corpus import batch, long_documents
from tok_train.counting import batch_counter
from tok_train.counting.scheduling import memory_shares
from tok_train.splitting.unsupported import Unsupported

BY_SPACES = {"pre_tokenizer": "WhitespaceSplit", "model": {"alphabet": "characters"}}
BY_SPACES["allow"] = ["lost_text"]


def capped(documents, most):
    total = Counter()
    for document in documents:
        total.update({word: min(n, most) for word, n in Counter(document.split()).items()})
    return total


def counts_in(*paths):
    total = Counter()
    for path in paths:
        rows = pq.read_table(path).to_pydict()
        total.update(dict(zip(map(bytes.decode, rows["word"]), rows["count"], strict=True)))
    return total


def write_jsonl(documents):
    Path("a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    return "a.jsonl"


@pytest.fixture(params=["compiled", "slow"])
def path(request, monkeypatch):
    def refuse(pipeline):
        raise Unsupported("this test")

    if request.param == "slow":
        monkeypatch.setattr(batch_counter, "FastSplitter", refuse)


@settings(max_examples=8)
@given(
    st.lists(st.lists(st.sampled_from(["a", "ab", "é", "ab" * 9, "ab" * 10])), max_size=6),
    st.integers(1, 3),
)
def test_a_word_counts_at_most_that_often_in_a_document(cli, path, words, most):
    documents = ["a", *map(" ".join, words)]
    source = {"path": write_jsonl(documents), "max_repeats": most}
    recipe = {"vocab_size": 300, "corpus": source} | BY_SPACES
    tok_train.count(recipe, "c.parquet", force=True, quiet=True)
    assert counts_in("c.parquet") == capped(documents, most)


@pytest.fixture
def documents(cli, monkeypatch):
    """Short ones, and some that arrive in pieces, in one batch or in many."""
    monkeypatch.setattr(long_documents, "PIECE_BYTES", 2048)
    monkeypatch.setattr(long_documents, "REACH", 512)
    monkeypatch.setattr(batch, "BATCH_BYTES", 4096)
    sizes = [30, 400, 20, 20, 9000, 700, 700, 10, 2000, 40]
    return [random_text(size, 3000, seed % 2) for seed, size in enumerate(sizes)]


@pytest.mark.parametrize(("shards", "threads"), [(1, 1), (1, 3), (3, 2)])
@pytest.mark.parametrize("form", ["files", "jsonl"])
def test_a_long_document_is_capped_as_a_whole(cli, documents, monkeypatch, form, shards, threads):
    if threads == 3:
        monkeypatch.setattr(memory_shares, "_LARGEST_TABLE", 300_000)
    Path("files").mkdir()
    for number, document in enumerate(documents):
        Path(f"files/{number}.txt").write_text(document, encoding="utf-8")
    source = {"path": write_jsonl(documents) if form == "jsonl" else "files", "max_repeats": 2}
    recipe = write_recipe(vocab_size=300, corpus=source, **BY_SPACES)
    for n in range(shards):
        flags = ["--shard", f"{n}/{shards}", "--threads", threads]
        assert cli("count", recipe, "-o", f"{n}.parquet", *flags).status == 0
    assert sum(bool(counts_in(path)) for path in Path().glob("*.parquet")) >= min(shards, 2)
    assert counts_in(*Path().glob("*.parquet")) == capped(documents, 2)


def test_texts_from_python_are_capped_on_either_path(documents, path):
    result = train([{"texts": iter(documents), "max_repeats": 2}], 200, **BY_SPACES)
    assert merges_of(result) == merges_of(train(capped(documents, 2).elements(), 200, **BY_SPACES))


def test_a_count_that_pauses_and_resumes_is_capped_alike(cli, documents, after_each_checkpoint):
    def interrupt():
        raise KeyboardInterrupt

    source = {"path": write_jsonl(documents), "max_repeats": 2}
    recipe = write_recipe(vocab_size=300, corpus=source, **BY_SPACES)
    after_each_checkpoint.append(interrupt)
    statuses = [cli("count", recipe, "-o", "c.parquet", "--threads=1").status for _ in range(3)]
    after_each_checkpoint.clear()
    assert statuses == [130] * 3
    assert "resuming" in cli("count", recipe, "-o", "c.parquet").err
    assert counts_in("c.parquet") == capped(documents, 2)


def test_spam_in_one_document_is_not_learned_and_bytes_per_token_stays_true(cli):
    write_jsonl(["ab"] * 5 + [" xy" * 100])
    recipe = write_recipe(vocab_size=257, corpus={"path": "a.jsonl", "max_repeats": 4})
    result = tok_train.train(recipe, output="out", quiet=True)
    assert merges_in("out") == [["a", "b"]]
    # Five words of one token, and four of three.
    assert result.manifest["bytes_per_token"] == round((5 * 2 + 4 * 3) / (5 + 4 * 3), 3)


def test_a_document_with_a_count_is_as_if_it_were_there_that_often(cli, documents, path):
    texts = {"low": 5, "lower low": 2, "never": 0, " ".join(documents[1].split()): 3}
    rows = "".join(f"{text}\t{count}\n" for text, count in texts.items())
    Path("w.tsv").write_text(rows, encoding="utf-8")
    recipe = {"vocab_size": 300, "corpus": {"path": "w.tsv", "format": "word-counts"}} | BY_SPACES
    tok_train.count(recipe, "c.parquet", quiet=True)
    assert counts_in("c.parquet") == Counter(" ".join(Counter(texts).elements()).split())


def test_a_large_text_that_is_capped_as_one_document_is_refused():
    source = {"texts": ["some words\n" * 100_000], "max_repeats": 4}
    with pytest.raises(tok_train.RecipeError, match="left out 100% of"):
        train([source])
    assert not train([source | {"texts": ["some words\n"] * 100_000}]).warnings
