"""`format: fasta` and `format: word-counts`."""

import gzip
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.corpora import as_tar, read, read_bytes, read_source, save, small_sizes
from tok_train.corpus.containers import streams
from tok_train.corpus.sources.opening import open_iterable, open_source
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter


@settings(max_examples=60)
@given(
    st.lists(st.text("ACGTn*-", max_size=9).map(lambda text: text * len(text) * 3), max_size=5),
    st.integers(1, 70),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    st.sampled_from([3, 1000]),
)
def test_each_fasta_record_is_a_document(sequences, width, end, block):
    lines = ["; a comment"]
    for sequence in sequences:
        lines += [">chr1 naïve > 2", *textwrap.wrap(sequence, width)]
    with small_sizes(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK_BYTES", block)
        found = read_bytes("a.fa.gz", gzip.compress(end.join(lines).encode()), format="fasta")
        expected = read_source(open_iterable(list(filter(None, sequences))))
    assert (found.texts, found.stats) == (expected.texts, expected.stats)


@pytest.mark.parametrize(
    ("content", "what", "texts"),
    [
        ("@read\nACGT\n+\nIIII\n", "line 1 comes before any `>` header", []),
        (">a\nAC\nGT>b\n>c\nTT\n", "line 3: a sequence cannot hold '>'", ["AC", "TT"]),
        (b">a\xff\nAC\n\xff\n", "line 3: a sequence cannot hold", ["AC"]),
    ],
)
def test_damaged_fasta(content, what, texts):
    with pytest.raises(TokTrainError, match=what):
        read_bytes("a.fa", content, format="fasta")
    found = read("a.fa", format="fasta", on_error="skip")
    assert (found.texts, found.stats.skipped) == (texts, 1)


FASTA = b">one\nAC\nGT\n"
FASTA_FILES = {
    **dict.fromkeys(("a.fa", "a.fna", "a.faa", "a.FASTA"), FASTA),
    "a.fa.gz": gzip.compress(FASTA),
    "a.tar": as_tar({"a.fa": FASTA}),
}


# By name alone: gzip bytes hold the time, and parallel workers must collect the same test ids.
@pytest.mark.parametrize("name", FASTA_FILES)
def test_fasta_is_known_by_its_name(name):
    save(name, FASTA_FILES[name])
    for form, text in ((None, "ACGT"), ("text", FASTA.decode())):
        found = read(name, format=form)
        assert (found.texts, found.warnings, found.stats.warnings) == ([text], [], [])


def test_persian_is_not_taken_for_fasta():
    assert read_bytes("train.fa", "آسیاب\n").texts == ["آسیاب\n"]


def counted(**keys):
    plan = open_source(Source(path="a.tsv", format="word-counts", **keys), Path(), Reporter())
    batches = [batch for batch in plan.batches() if len(batch.ends)]
    return [pair for batch in batches for pair in zip(batch.texts(), batch.counts, strict=True)]


def test_word_counts_give_texts_with_their_counts():
    save("a.tsv", '\ufeff the\t3\r\n\n"a\tb\t2\nnever\t0\n' + "long text " * 5 + "\t10")
    assert counted() == [(" the", 3), ('"a\tb', 2), ("long text " * 5, 10)]
    with small_sizes():
        assert [count for _, count in counted()] == [3, 2, 10, 10]
        stats = read("a.tsv", format="word-counts").stats
    assert (stats.documents, stats.bytes) == (15, 3 * 4 + 2 * 4 + 10 * 50)


def test_a_space_before_the_count_takes_a_key():
    save("a.tsv", "the 500\r\n New York 40 \n")
    assert counted(delimiter=" ") == [("the", 500), (" New York", 40)]
    with pytest.raises(TokTrainError, match=r"line 1: .* set `delimiter: ' '`"):
        counted()


@pytest.mark.parametrize(("word", "warns"), [("cat", True), (" cat", False), ("▁cat", False)])
def test_a_list_of_bare_words_gets_a_warning(word, warns):
    save("a.tsv", f"The\t9\n{word}\t4\n")
    warnings = read("a.tsv", format="word-counts").stats.warnings
    assert any("starts with a space" in warning for warning in warnings) == warns


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_line_end_will_do(end):
    save("a.tsv", f"a\t1{end}b\t2{end}")
    assert counted() == [("a", 1), ("b", 2)]


@pytest.mark.parametrize(
    "line", ["x", "x\t", "x\t-1", "x\t1.5", "x\t1,000", "x\t1.000", "x\t1e19", "x\t" + "9" * 19]
)
def test_a_bad_count_is_damage_with_its_line(line):
    save("a.tsv", f"a\t1\n{line}\nb\t2\n")
    with pytest.raises(TokTrainError, match=r"a\.tsv, line 2: the (count|line has no tab)"):
        counted()
    assert counted(on_error="skip") == [("a", 1), ("b", 2)]
    assert read("a.tsv", format="word-counts", on_error="skip").stats.skipped == 1


@pytest.mark.parametrize("keys", [{"sample": 0.5}, {"limit": 9}, {"max_repeats": 2}, {"field": 1}])
def test_keys_that_word_counts_cannot_honour_are_refused(keys):
    with pytest.raises(RecipeError, match="does not apply to `format: word-counts`"):
        tok_train.check(
            {"vocab_size": 256, "corpus": {"path": "a", "format": "word-counts", **keys}}
        )


@pytest.mark.parametrize("command", ["eval", "verify"])
def test_word_counts_are_for_training_only(command, cli):
    save("a.tsv", "a\t1\n")
    tok_train.train({"vocab_size": 256}, corpus=["a"], output="out")
    done = cli(command, "out", "--corpus", "{path: a.tsv, format: word-counts}")
    assert done.status == 2 and "for training only" in done.err


def test_word_counts_train_as_the_repeated_text_does():
    counts = {" mill": 40, " wheel turns": 7, "水車": 12, " milled": 1}
    save("a.tsv", "".join(f"{text}\t{count}\n" for text, count in counts.items()))
    save("b.txt", "the other source, which has a share")
    other, recipe = {"path": "b.txt", "share": 0.5}, {"vocab_size": 285}
    repeated = [text for text, count in counts.items() for _ in range(count)]
    expected = tok_train.train(recipe, corpus=[{"texts": repeated}, other])
    found = tok_train.train(recipe, corpus=[{"path": "a.tsv", "format": "word-counts"}, other])
    assert found.tokenizer.to_str() == expected.tokenizer.to_str()
    assert found.manifest["sources"][0] == expected.manifest["sources"][0] | {"source": "a.tsv"}


def test_counts_whose_sum_would_overflow_are_refused():
    recipe = {"vocab_size": 257, "corpus": {"path": "a.tsv", "format": "word-counts"}}
    save("a.tsv", f"ab\t{9 * 10**17}\n" * 30)
    with pytest.raises(TokTrainError, match=r"a\.tsv: its counts are so large"):
        tok_train.train(recipe)
    save("a.tsv", f"ab\t{9 * 10**14}\n" * 30)
    assert tok_train.train(recipe).tokenizer.encode("ab").tokens == ["ab"]


@pytest.mark.parametrize("line", ["{}\t{}.0", '"{}"\t"{}"', '"{}"\t{}', "{}\t{}\t", "{}\t{:.1E}"])
def test_counts_as_spreadsheets_save_them(line):
    pairs = [(" the", 1200), (" mill", 50)]
    save("a.tsv", "".join(line.format(*pair) + "\r\n" for pair in pairs))
    assert counted() == pairs


@pytest.mark.parametrize("delimiter", "\t, ")
def test_a_list_with_ranks_is_refused(delimiter):
    save("a.tsv", "1\tthe\t50\n2\tmill\t7\n".replace("\t", delimiter))
    with pytest.raises(TokTrainError, match="more than two columns"):
        counted(delimiter=delimiter, on_error="skip")
