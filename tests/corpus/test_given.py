"""The `corpus=` argument in Python, and `--corpus`."""

import tracemalloc
from collections import namedtuple
from pathlib import Path

import datasets
import pytest

import tok_train
from helpers.corpora import as_jsonl, read_source, rows_of, save, sentences
from tok_train.corpus.sources.arguments import resolve_corpus
from tok_train.corpus.sources.opening import open_iterable
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError, TokTrainError

LINES, OTHERS = sentences(30), sentences(10, seed=1)


def train(corpus, sources=(), **recipe):
    return tok_train.train({"vocab_size": 280, "corpus": sources, **recipe}, corpus=corpus)


def column(result, key):
    return [source[key] for source in result.manifest["sources"]]


def test_sources_and_iterables_mix_as_a_recipe_does():
    save("a.jsonl", as_jsonl(rows_of(LINES)))
    save("b.jsonl", as_jsonl(rows_of(OTHERS)))
    files = [{"path": "a.jsonl", "share": 0.2}, {"path": Path("b.jsonl")}]
    expected = train(None, files)
    for result, labels in [
        (train(files), ["a.jsonl", "b.jsonl"]),
        (train([files[0], "b.jsonl"]), ["a.jsonl", "b.jsonl"]),
        (train([files[0], {"texts": iter(OTHERS)}]), ["a.jsonl", "corpus[1]"]),
        (train(OTHERS, [files[0], {"weight": 1}]), ["a.jsonl", "corpus"]),
        (train([LINES, OTHERS], [{"share": 0.2}, {"name": "b"}]), ["corpus[0]", "corpus[1]"]),
    ]:
        assert result.tokenizer.to_str() == expected.tokenizer.to_str()
        assert (column(result, "source"), column(result, "share")) == (labels, [0.2, 0.8])
    assert column(train([iter(LINES), iter(OTHERS)]), "documents") == [30, 10]


def test_source_keys_need_no_path():
    rows = [{"q": "no", "a": None}, *({"q": "no", "a": line} for line in LINES)]
    keys = {"field": "a", "on_error": "skip"}
    for result in (train(rows, keys), train({"texts": rows, **keys})):
        assert result.tokenizer.to_str() == train(LINES).tokenizer.to_str()
        assert (column(result, "skipped"), column(result, "fields")) == ([1], [["a"]])
    assert column(train(iter(lambda: "abcd", None), {"limit": 400}, vocab_size=256), "bytes") == [
        400
    ]


def test_paths_from_python_are_relative_to_the_working_folder():
    save("recipes/r.yaml", "vocab_size: 256")
    save("a.txt", "abc")
    assert column(tok_train.train("recipes/r.yaml", corpus=[{"path": "a.txt"}]), "bytes") == [3]


def test_rows_with_a_path_column_are_rows():
    rows = [{"path": "a.py", "text": line, "name": "a"} for line in LINES]
    assert (
        column(train(rows), "documents")
        == column(train(rows, {"field": "name"}, vocab_size=256), "documents")
        == [30]
    )
    assert column(train([{"texts": line} for line in LINES]), "fields") == [["texts"]]


@pytest.mark.parametrize(
    ("corpus", "sources", "what"),
    [
        ([{"path": "a.txt", "shar": 0.5}], [], "Did you mean `share`"),
        ([{"path": "a.txt", "text": None}], [], "'text' is null"),
        ([{"path": "none.txt"}], [], "none.txt: no such file"),
        ([{"path": "a.txt", "texts": LINES}], [], "exactly one of texts, path"),
        (iter([{"path": "a.txt", "share": 0.5}]), [], "yields the keys of a source"),
        ({"body": LINES, "label": LINES}, [], "a table's columns"),
        ({"text": LINES}, [], "a table's columns"),
        (datasets.DatasetDict(train=LINES, test=OTHERS), [], "a dataset's splits"),
        ([{"texts": 5}], [], "must be an iterable"),
        (["a.txt"], [], "names of files"),
        (["missing.txt", "a.txt"], [], "names of files, such as 'a.txt'"),
        ({"*.txt"}, [], "names of files"),
        (iter([Path("a.txt")]), [], "names of files"),
        (["s3://bucket/a.jsonl"], [], "names of files"),
        ([{"file": "a.txt", "weight": 2}], [], "names of files"),
        (LINES, [{"share": 0.5}, {"share": 0.5}], "a list of 2 iterables"),
        (None, [{"weight": 2}], "needs exactly one of path"),
    ],
)
def test_what_cannot_be_meant_is_refused(corpus, sources, what):
    save("a.txt", "abc")
    with pytest.raises(TokTrainError, match=what):
        train(corpus, sources)


def test_names_of_files_can_be_the_text():
    save("a.txt", "abc")
    for corpus, sources in [([{"text": "a.txt"}], {"field": "text"}), (["b.txt"], [])]:
        assert column(train(corpus, sources, vocab_size=256), "bytes") == [5]


def test_tuples_are_rows_unless_they_are_as_long_as_batches():
    rows, size = [(f"c{n}", line) for n, line in enumerate(LINES)], len("".join(LINES).encode())
    with pytest.raises(TokTrainError, match="Set `field:` to '0' or '1'"):
        train(rows)
    Row = namedtuple("Row", ["id", "text"])
    for corpus in (
        {"texts": rows, "field": 1},
        list(enumerate(LINES)),
        [Row(*row) for row in rows],
        [(line,) for line in LINES],
        [tuple(LINES[:28]), tuple(LINES[28:])],
    ):
        assert column(train(corpus), "bytes") == [size]


def test_superwords_can_read_lists_twice_but_no_iterator():
    superwords = {"superwords": {"merges": 5}}
    assert column(train([{"texts": LINES}, {"texts": OTHERS}], **superwords), "documents") == [
        30,
        10,
    ]
    with pytest.raises(RecipeError, match="twice"):
        train([{"texts": LINES}, {"texts": iter(OTHERS)}], **superwords)


@pytest.mark.parametrize("form", [None, "numpy", "pandas", "arrow"])
def test_whatever_a_dataset_yields_is_read(form):
    dataset = datasets.Dataset.from_list(rows_of(LINES)).with_format(form)
    streamed = dataset.to_iterable_dataset().with_format(form)
    for texts in (dataset, streamed, dataset["text"]):
        assert read_source(open_iterable(texts)).texts == LINES
    for items in (iter(dataset), iter(streamed), dataset.iter(7), streamed.iter(7)):
        assert read_source(open_iterable(items)).texts == LINES


def test_a_column_of_long_documents_is_not_held_whole():
    column = datasets.Dataset.from_dict({"text": ["the mill wheel " * 20_000] * 200})["text"]
    tracemalloc.start()
    size = sum(len(batch.text) for batch in open_iterable(column).batches())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 60_000_000
    assert peak < size // 3


def test_a_source_on_the_command_line_is_read_as_in_a_recipe():
    (found,) = resolve_corpus("{path: 2024, sample: 1e-3, seed: 010, field: no, header: no}")
    assert found.keys == Source(path="2024", sample=0.001, seed=10, field="no", header=False)
    with pytest.raises(RecipeError, match="is not a YAML mapping"):
        resolve_corpus("{path: a, path: b}")
