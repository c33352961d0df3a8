"""Finding files, planning, `limit` and `sample`."""

import gzip
import os
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.corpora import (
    as_csv,
    as_jsonl,
    as_parquet,
    as_tar,
    read,
    read_bytes,
    read_source,
    rows_of,
    save,
    sentences,
    small_sizes,
)
from helpers.platforms import needs_posix
from tok_train.corpus.batch import BATCH_BYTES, TextSource
from tok_train.corpus.context import ReadContext
from tok_train.corpus.detection.file_formats import LFS_POINTER
from tok_train.corpus.sources.files import FileReader
from tok_train.corpus.sources.opening import open_iterable, open_source
from tok_train.corpus.sources.selection import ReadingUnit
from tok_train.corpus.sources.small_files import SmallFiles
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.transport import find_files

LINES = [f"{number} {line}" for number, line in enumerate(sentences(2000))]
COPIES = {
    "a.txt": "".join(LINES),
    "crlf.txt.gz": gzip.compress("".join(LINES).replace("\n", "\r\n").encode()),
    "a.jsonl": as_jsonl(rows_of(LINES), "\n\n"),
    "a.csv": as_csv(rows_of(LINES)),
    "a.parquet": as_parquet(rows_of(LINES), row_group_size=300),
}


def plan(folder=".", **keys):
    return open_source(Source(**keys), Path(folder), Reporter())


def test_a_folder_is_sorted_without_hidden_files_and_tells_of_binary_ones():
    for name in ("b.txt", "a/z.md", "C.txt", ".hidden", ".git/config"):
        save(f"data/{name}", name)
    save("data/logo.png", b"\x89PNG\r\n")
    for path in ("data", "data/", "data/*"):
        found = read(path)
        assert found.texts == ["C.txt", "a/z.md", "b.txt"]
        assert "binary files are left out: " in found.warnings[0]
        assert "'data/logo.png'" in found.warnings[0]


@needs_posix
@pytest.mark.parametrize("path", ["data", "data/", "data/*"])
def test_a_link_back_to_a_folder_adds_nothing(path):
    save("data/a/z.md", "z")
    Path("data/a/loop").symlink_to(".")
    assert read(path).texts == ["z"]


def test_no_file_is_read_twice_and_brackets_may_be_part_of_a_name():
    save("data/a/[1].txt", "a")
    assert read("data/**").texts == read("data/a/[1].txt").texts == ["a"]


def test_names_stay_relative_and_units_work_from_any_folder(monkeypatch):
    save("recipes/data/a.txt", "abc")
    found = plan("recipes", path="data/*.txt")
    assert (found.label, found.size) == ("data/*.txt", 3)
    assert [(file.name, file.size) for file in found.files] == [("data/a.txt", 3)]
    monkeypatch.chdir("recipes/data")
    assert read_source(found).texts == ["abc"]


def test_identity_follows_the_files():
    save("a.txt", "abc")
    before = plan(path="a.txt").identity
    assert before and before == plan(path="a.txt").identity
    os.utime("a.txt", (0, 0))
    assert plan(path="a.txt").identity != before


@needs_posix
def test_a_pipe_is_read_once():
    os.mkfifo("pipe")
    found = plan(path="pipe")
    assert (found.repeatable, found.identity, found.size) == (False, None, None)
    threading.Thread(target=save, args=("pipe", "abc"), daemon=True).start()
    assert read_source(found).texts == ["abc"]


@pytest.mark.parametrize("size", [999, 999_999])
def test_a_file_that_changes_after_planning_is_refused(size):
    save("a.txt", "".join(LINES))
    with small_sizes(piece=1000), pytest.raises(TokTrainError, match=r"a\.txt changed"):
        found = plan(path="a.txt")
        os.truncate("a.txt", size)
        read_source(found)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv", "a.parquet"])
@pytest.mark.parametrize("is_moved", [pytest.param(True, marks=needs_posix), False])
def test_a_file_is_one_version_from_its_first_byte_to_its_last(name, is_moved):
    save(name, COPIES[name])
    save("new", Path(name).read_bytes().replace(b"mill", b"MILL"))
    os.utime(name, (0, 0))
    os.utime("new", (0, 0))
    with small_sizes(piece=1000, batch=1000):
        found = plan(path=name, documents="line" if name == "a.txt" else "file")
        Path(name).chmod(0o600)
        assert read_source(found).texts == LINES
        batches = found.batches()
        next(batches)
        Path("new").replace(name) if is_moved else save(name, Path("new").read_bytes())
        with pytest.raises(TokTrainError, match=f"{name} changed after the run began"):
            list(batches)


@pytest.mark.parametrize(
    ("keys", "what"),
    [
        ({"path": "none.txt"}, "none.txt: no such file or folder"),
        ({"path": "*.none"}, "matches no files"),
        ({"path": "empty"}, "empty matches no files, other than hidden"),
        ({"path": "images"}, "holds only binary files"),
        ({"path": "memory://none/*.txt"}, "matches no files"),
        ({"path": "memory://none.txt"}, "no such file or folder"),
        ({"path": "nonsense://a.txt"}, "cannot be opened"),
        ({"path": "a.txt", "encoding": "hex"}, "'hex' is not a text encoding"),
        ({"generator": "none.py:lines"}, "none.py: no such file"),
        ({"generator": "a.txt"}, "FILE.py:FUNCTION"),
        ({"dataset": "./none"}, "no such folder"),
        ({"dataset": "a.txt"}, "Name it with `path:`"),
    ],
)
def test_a_wrong_source_is_refused_before_any_work(keys, what):
    save("a.txt", "a")
    save("empty/.hidden", "a")
    save("images/a.png", b"\x89PNG")
    with pytest.raises(RecipeError, match=what):
        plan(**keys)


def test_a_split_must_be_named_and_exist():
    rows = datasets.Dataset.from_list(rows_of("ab"))
    datasets.DatasetDict(train=rows, test=rows).save_to_disk("saved")
    with pytest.raises(RecipeError, match="Name one, as in saved/train"):
        read("saved")
    save("files/train.jsonl", as_jsonl(rows_of("ab")))
    for name in ("saved", "files"):
        with pytest.raises(RecipeError, match="has no split 'dev'"):
            read(dataset=name, split="dev")


def test_warnings_about_keys_and_files_that_may_not_be_meant():
    save("data/a.jsonl", as_jsonl(rows_of(["a\nb"])))
    save("data/notes.md", "About")
    found = read("data", documents="line")
    assert found.texts == ["a\nb", "About"]
    assert "applies to plain text only" in found.warnings[0]
    assert "'data/notes.md' will be trained on as text" in found.warnings[1]


def test_many_small_files_make_few_chunks():
    for number in range(1500):
        save(f"data/{number:04}.txt", LINES[number])
    found = plan(path="data")
    assert sum(1 for unit in found.units for _ in unit.chunks(ReadContext.of())) == 2
    assert read_source(found).texts == LINES[:1500]
    save("data/0007.txt", LINES[7] + "more")
    with pytest.raises(TokTrainError, match=r"data/0007\.txt changed after the run began"):
        read_source(found)
    found = plan(path="data")
    Path("data/0008.txt").unlink()
    with pytest.raises(TokTrainError, match=r"data/0008\.txt: cannot be read"):
        read_source(found)


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.parquet"])
def test_a_large_file_is_shared_by_units(name):
    save(name, COPIES[name])
    with small_sizes(piece=1000, batch=1000):
        found = plan(path=name, documents="line" if name == "a.txt" else "file")
        assert len(found.units) > 3
        assert read_source(found).texts == LINES


def test_planning_loads_no_kernel_and_plain_text_no_other_reader():
    save("a.txt", "abc")
    script = """
import pathlib, sys
from tok_train.corpus.sources.opening import Reporter, Source, open_source
from tok_train.corpus.context import ReadContext
(unit,) = open_source(Source(path="a.txt"), pathlib.Path(), Reporter()).units
assert "llvmlite" not in sys.modules
assert [list(chunk().texts()) for chunk in unit.chunks(ReadContext.of())] == [["abc"]]
assert not {"pyarrow", "datasets", "fsspec", "tok_train.corpus.readers.jsonl"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "keys", [{"limit": 30_000}, {"sample": 0.3}, {"sample": 0.5, "limit": 999}]
)
def test_limit_and_sample_do_not_depend_on_the_container(keys):
    expected = read_bytes("a.txt", COPIES["a.txt"], documents="line", **keys)
    for name, content in COPIES.items():
        by_line = {"documents": "line"} if ".txt" in name else {}
        with small_sizes(piece=1000, reach=200, batch=700):
            found = read_bytes(name, content, **by_line, **keys)
        found.stats.fields = []
        assert (found.texts, found.stats) == (expected.texts, expected.stats), name


@pytest.mark.parametrize(
    ("limit", "texts"),
    [
        (6, ["one"]),
        (8, ["one two\n"]),
        (10, ["one two\n"]),
        (12, ["one two\n", "水"]),
        (99, ["one two\n", "水車"]),
    ],
)
def test_limit_is_never_passed(limit, texts):
    found = read_bytes("a.txt", "one two\n水車", documents="line", limit=limit)
    assert (found.texts, found.stats.documents) == (texts, len(texts))


def test_limit_opens_no_later_file_and_ends_an_endless_generator():
    save("data/1.txt", "abc")
    save("data/2.txt", b"\xff")
    assert read("data", limit=3, spread=False).texts == ["abc"]
    save("make.py", "def lines():\n    while True:\n        yield 'abcd' * 25")
    assert read(generator="make.py:lines", limit=1000).stats.documents == 10


def test_sample_keeps_its_fraction_by_the_seed():
    save("a.jsonl", COPIES["a.jsonl"])
    small, large, other = (
        set(read("a.jsonl", sample=fraction, seed=seed).texts)
        for fraction, seed in ((0.1, 0), (0.5, 0), (0.5, 1))
    )
    assert 160 < len(small) < 240 and 930 < len(large) < 1070
    assert small < large and 430 < len(large & other) < 570


def test_sample_draws_anew_for_each_file_and_each_piece():
    for number in range(200):
        save(f"data/{number}.txt", "same")
    assert 75 < read("data", sample=0.5).stats.documents < 125
    with small_sizes(piece=200, reach=100):
        found = read_bytes("a.txt", COPIES["a.txt"], sample=0.25)
    assert found.stats.documents == 1
    assert 0.2 < found.stats.bytes / len(COPIES["a.txt"].encode()) < 0.3


def test_planning_does_not_run_a_generator_and_its_failure_names_the_line():
    save("make.py", "def lines():\n    yield 'a'\n    1 / 0\nopen('ran', 'w').close()")
    found = plan(generator="make.py:lines")
    assert not Path("ran").exists()
    with pytest.raises(TokTrainError, match="lines failed at line 3: ZeroDivisionError"):
        read_source(found)
    with pytest.raises(RecipeError, match="defines no `other`"):
        read(generator="make.py:other")


def test_a_generator_stays_on_one_thread():
    query = "sqlite3.connect(':memory:').execute(\"values ('a'), ('b'), ('c')\")"
    save("make.py", f"import sqlite3\ndef rows():\n    return {query}")
    recipe = {"vocab_size": 256, "corpus": {"generator": "make.py:rows"}}
    with small_sizes(batch=1):
        assert tok_train.train(recipe, threads=3).manifest["sources"][0]["documents"] == 3


def test_a_row_that_is_filled_again_and_again():
    def rows():
        row = {}
        for row["body"] in LINES:
            yield row

    assert read_source(open_iterable(rows())).texts == LINES


def test_an_iterable_is_streamed():
    numbers = count()
    (unit,) = open_iterable("x" * 1000 for _ in numbers).units
    assert (
        next(unit.chunks(ReadContext.of()))().stats.documents
        == next(numbers)
        <= BATCH_BYTES // 1000 + 1
    )


@pytest.mark.parametrize("texts", ["a text", Path("a.txt"), {"text": ["a"]}, pa.table({}), 5])
def test_what_would_not_yield_texts_is_refused(texts):
    with pytest.raises(RecipeError, match="`corpus` is"):
        open_iterable(texts)


@pytest.mark.parametrize("keys", [{}, {"sample": 0.5}, {"limit": 198, "spread": False}])
def test_a_batch_tells_the_file_of_each_document(keys):
    names = [f"data/{number}.txt" for number in range(9)]
    for name in names:
        save(name, f"{name}\n" * 2)
    save("data/a.tar", as_tar({"empty": b"", "b.txt": b"data/a.tar/b.txt\n"}))
    (batch,) = plan(path="data", documents="line", **keys).batches()
    texts = [text.strip() for text in batch.texts()]
    assert batch.files == [(texts.index(name), name) for name in dict.fromkeys(texts)]


STARTS = [b"\xef\xbb\xbf", b"BZh91AY&SY", b"%PDF-", LFS_POINTER, gzip.compress(b"a"), b"\0" * 9]
BITS = [b"a b", b" ", b"\r", b"\n", b"\xc3", b"\xa9", "é".encode(), b"[", b'"a"', b"]"]
BITS += [b'{"text": "a"}\n', b'id, "Text"\n1,a\n', b"text;n\na;1\n", b"a,b\n1,2\n3,4\n"]
CONTENTS = st.builds(
    bytes.__add__,
    st.sampled_from([b""] * 12 + STARTS),
    st.lists(st.sampled_from(BITS), max_size=4).map(b"".join),
)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.sampled_from([*[".txt", ".md"] * 3, "", ".gz", ".csv"]), CONTENTS), max_size=4
    ),
    st.sampled_from([{}, {"format": "text"}, {"newlines": "keep"}]),
)
def test_small_files_read_together_give_what_each_gives_alone(contents, keys):
    source, files = Source(path="data", on_error="replace", **keys), []
    for number, (suffix, content) in enumerate(contents):
        save(f"{number}{suffix}", content)
        files += find_files(f"{number}{suffix}", Path())

    def outcome(readers):
        try:
            return read_source(TextSource("data", source, lambda _: [ReadingUnit(source, readers)]))
        except TokTrainError as error:
            return str(error)

    alone = [FileReader(source, file, 0) for file in files]
    assert outcome([SmallFiles(source, files)]) == outcome(alone)
