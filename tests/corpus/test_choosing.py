"""Each file that a source matches is read, or left out by a rule, or stops the run."""

import gzip
import re
from pathlib import Path

import pyarrow as pa
import pytest

import tok_train
from helpers.corpora import as_jsonl, as_parquet, as_tar, as_zip, read, rows_of, save, sentences
from tok_train.corpus.sources.opening import open_source
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter

LINES = sentences(2000)
TEXT, JSONL = "".join(LINES), as_jsonl(rows_of(LINES))
DATASET = {"LICENSE": b"Free", "README.md": b"About", "part.jsonl": JSONL, "z/readme.txt": b"More"}


def test_the_manifest_counts_what_was_left_out_once_even_from_shards():
    for name, content in (
        DATASET | {".cache/a": b"a", "_SUCCESS": b"", "a.png": b"\x89PNG"}
    ).items():
        save(f"data/{name}", content)
    save("data/more.zip", as_zip(DATASET | {"logo.png": b"\x89PNG", ".git/HEAD": b"a"}))
    opened = open_source(Source(path="data"), Path(), Reporter())
    assert opened.left_out == {
        "binary": ["data/a.png"],
        "documentation": ["data/LICENSE", "data/README.md", "data/z/readme.txt"],
        "hidden": ["data/.cache", "data/_SUCCESS"],
    }
    recipe = {"vocab_size": 260, "corpus": "data"}
    for number in range(3):
        tok_train.count(recipe, f"{number}.parquet", shard=f"{number}/3")
    for corpus in ("data", {"counts": "*.parquet"}):
        (source,) = tok_train.train(recipe | {"corpus": corpus}).manifest["sources"]
        assert source["left_out"] == {"binary": 2, "documentation": 6, "hidden": 3}
        assert (source["documents"], source["skipped"]) == (4000, 0)


@pytest.mark.parametrize("path", [".", "**/*"])
def test_an_earlier_output_is_not_trained_on(path):
    save("a.txt", TEXT)
    recipe = {"vocab_size": 260, "corpus": {"path": path, "format": "text"}}
    first, second = (tok_train.train(recipe, output=f"out/{name}") for name in "ab")
    (before,), (after,) = first.manifest["sources"], second.manifest["sources"]
    assert after == before | {"left_out": {"output": 4}}
    tok_train.export("out/a", output="exported", format="tiktoken")
    save("out/a/mine.txt", "Mine")
    for name in ("manifest.json", "tokenizer.json"):
        save(f"theirs/{name}", '{"files": {}}')
    (last,) = tok_train.train(recipe).manifest["sources"]
    assert (last["documents"], last["left_out"]) == (4, {"output": 11})


def test_a_readme_is_text_if_it_is_named_or_stands_beside_text():
    files = {"README.md": b"About", "a.py": b"pass", "z/LICENSE": b"Free"}
    for name, content in files.items():
        save(f"code/{name}", content)
    save("code.tar", as_tar(files))
    save("a.jsonl", JSONL)
    assert read("code").texts == read("code.tar").texts == ["About", "pass", "Free"]
    assert read(["code/README.md", "a.jsonl"]).texts == ["About", *LINES]


@pytest.mark.parametrize(
    ("name", "codec"), [("b.txt.lz4", "lz4"), ("b.part", "lz4"), ("b.jsonl.br", "brotli")]
)
def test_text_in_a_packing_that_cannot_be_read_stops_the_run(name, codec):
    save("data/a.txt", "a")
    save(f"data/{name}", pa.compress(JSONL, codec, asbytes=True))
    with pytest.raises(TokTrainError, match=f"{name}: this seems to be .* Unpack"):
        read("data")
    found = read("data", on_error="skip")
    assert (found.texts, found.stats.skipped) == (["a"], 1)


@pytest.mark.parametrize("name", ["a.txt", "a", "a.txt.gz"])
@pytest.mark.parametrize("keys", [{"sample": 0.3}, {"sample": 0.9}, {"max_repeats": 3}])
def test_a_key_for_documents_is_refused_if_the_file_is_one(name, keys):
    text = "".join(sentences(12_000)).encode()
    save(name, gzip.compress(text) if name.endswith("gz") else text)
    with pytest.raises(RecipeError, match=f"`{next(iter(keys))}`.* Set `documents: line`"):
        read(name, **keys)
    assert read(name, documents="line", **keys).texts


def test_many_files_are_documents_enough():
    for number, line in enumerate(LINES[:100]):
        save(f"data/{number}.txt", line)
    assert 15 < len(read("data", sample=0.3, max_repeats=3).texts) < 45


@pytest.mark.parametrize(
    "keys", [{"documents": "line"}, {"newlines": "keep"}, {"encoding": "cp1252"}, {"header": False}]
)
def test_a_key_that_does_nothing_is_refused(keys):
    save("a.parquet", as_parquet(rows_of(LINES)))
    with pytest.raises(RecipeError, match=f"`{next(iter(keys))}` does nothing in parquet files"):
        tok_train.check({"vocab_size": 260, "corpus": {"path": "a.parquet", **keys}})


def test_a_table_is_not_trained_on_as_text_because_its_field_is_misspelt():
    save("a.txt", "id\tbody\n" + "".join(f"{n}\t{line}" for n, line in enumerate(LINES)))
    source = {"path": "a.txt", "field": "bdy"}
    with pytest.raises(RecipeError, match=r"`field` does nothing in text files.* set `format`"):
        tok_train.train({"vocab_size": 260, "corpus": source})
    with pytest.raises(TokTrainError, match=r"has no field 'bdy'\. Its columns are 'id', 'body'"):
        tok_train.train({"vocab_size": 260, "corpus": source | {"format": "tsv"}})


def test_a_source_without_text_is_refused_even_in_shards():
    save("a.txt", TEXT)
    save("b.txt", "")
    recipe = {"vocab_size": 260, "corpus": ["a.txt", "b.txt"]}
    for number in range(2):
        tok_train.count(recipe, f"{number}.parquet", shard=f"{number}/2")
    for corpus in (recipe["corpus"], {"counts": "*.parquet"}):
        with pytest.raises(TokTrainError, match=r"b\.txt holds no text"):
            tok_train.train(recipe | {"corpus": corpus})


def test_a_page_of_charts_is_not_trained_on():
    save("data/a.txt", TEXT)
    save("data/theirs.html", "<html><meta name='generator' content='other'>Mill</html>")
    recipe = {"vocab_size": 260, "corpus": "data"}
    first = tok_train.train(recipe)
    tok_train.evaluate(first, "data/a.txt", html="data/report.html")
    (before,), (after,) = first.manifest["sources"], tok_train.train(recipe).manifest["sources"]
    assert (before["documents"], after) == (2, before | {"left_out": {"output": 1}})
    assert len(read("data/report.html").texts) == 1


def test_a_sample_of_paragraphs_that_the_text_lacks_is_refused():
    save("a.txt", "".join(f"Line {number} of the mill.\n" for number in range(10_000)))

    def bytes_read(**keys):
        recipe = {"vocab_size": 260, "corpus": {"path": "a.txt", "sample": 0.5} | keys}
        return tok_train.train(recipe).manifest["sources"][0]["bytes"]

    refusals = set()
    for seed in range(6):
        with pytest.raises(tok_train.TokTrainError) as caught:
            bytes_read(documents="paragraph", seed=seed)
        refusals.update(re.findall("in only 1 paragraph|holds no text", str(caught.value)))
    assert len(refusals) == 2  # The one paragraph was kept, or it was dropped.
    assert bytes_read(documents="line") == pytest.approx(230_000 / 2, rel=0.05)
