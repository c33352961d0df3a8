"""However the same text is saved, it gives the same documents and the same merges."""

import bz2
import gzip
import io
import json
import lzma
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import get_args

import datasets
import fsspec
import pyarrow as pa
import pytest

import tok_train
from helpers.corpora import (
    as_arrow,
    as_csv,
    as_jsonl,
    as_parquet,
    as_tar,
    as_zip,
    checked_zstd,
    read,
    read_bytes,
    rows_of,
    save,
    sentences,
    small_sizes,
)
from tok_train.corpus.containers.streams import zstd
from tok_train.recipe.source import FileFormat

LINES = sentences(200)
TEXT = "".join(LINES)
ROWS = rows_of(LINES)
PLAIN, JSONL, CSV = TEXT.encode(), as_jsonl(ROWS), as_csv(ROWS)
TSV = as_csv(ROWS, delimiter="\t")
ARRAY = json.dumps(ROWS).encode()
BY_LINE = {"documents": "line"}
COMPRESSORS = {
    "gz": gzip.compress,
    "zst": checked_zstd,
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
NESTED = [{"doc": {"body": line, "n": 1}, "body": "decoy"} for line in LINES]
PAIRS = [{"q": q, "a": a} for q, a in zip(LINES[::2], LINES[1::2], strict=True)]
CHATS = [{"turns": [{"says": row["q"]}, {"says": row["a"]}]} for row in PAIRS]
ODD = [1, "one", None, [{"text": 1}], {"text": "decoy"}, float("nan"), 10**30, "\ud83d"]


def typed(kind):
    return pa.table({"text": pa.array(LINES).cast(kind)})


FORMS = {
    "bom.txt": (b"\xef\xbb\xbf" + PLAIN, BY_LINE),
    "utf16.txt": (TEXT.encode("utf-16"), BY_LINE),
    "utf16be.txt": (("\ufeff" + TEXT).encode("utf-16-be"), BY_LINE),
    "utf32.txt": (TEXT.encode("utf-32"), BY_LINE),
    "no-bom.txt": (TEXT.encode("utf-16-le"), {**BY_LINE, "encoding": "utf-16-le"}),
    "gb.txt": (TEXT.encode("gb18030"), {**BY_LINE, "encoding": "GB18030"}),
    "crlf.txt": (PLAIN.replace(b"\n", b"\r\n"), BY_LINE),
    "UPPER.TXT": (PLAIN, BY_LINE),
    "text": (PLAIN, BY_LINE),
    "a.jsonl": (JSONL, {}),
    "UPPER.JSONL": (JSONL, {}),
    "jsonl": (JSONL, {}),
    "c4.00001-of-01024.json": (JSONL, {}),
    "forced.txt": (JSONL, {"format": "jsonl"}),
    "raw.jsonl": (as_jsonl(ROWS, ensure_ascii=False), {}),
    "blank.jsonl": (b"\r\n" + as_jsonl(ROWS, "\r\n \r\n").rstrip(), {}),
    "cr.jsonl": (as_jsonl(ROWS, "\r"), {}),
    "boms.jsonl": (b"".join(b"\xef\xbb\xbf" + as_jsonl([row]) for row in ROWS), {}),
    "utf16.jsonl": (as_jsonl(ROWS, ensure_ascii=False).decode().encode("utf-16"), {}),
    "strings.jsonl": (as_jsonl(LINES), {}),
    "case.jsonl": (as_jsonl({"url": "u", "TEXT": line} for line in LINES), {}),
    "only.jsonl": (as_jsonl(rows_of(LINES, "content")), {}),
    "odd.jsonl": (as_jsonl({"x": ODD[row["id"] % len(ODD)], **row} for row in ROWS), {}),
    "nested.jsonl": (as_jsonl(NESTED), {"field": "doc.body"}),
    "dotted.jsonl": (as_jsonl(rows_of(LINES, "doc.body")), {"field": "doc.body"}),
    "pairs.jsonl": (as_jsonl(PAIRS), {"field": ["q", "a"]}),
    "chats.jsonl": (as_jsonl(CHATS), {"field": "turns.says"}),
    "array.json": (ARRAY, {}),
    "array": (ARRAY, {}),
    "pretty.json": (json.dumps(ROWS, indent=2, ensure_ascii=False).encode(), {}),
    "strings.json": (json.dumps(LINES, indent=1).encode(), {}),
    "strings": (json.dumps(LINES).encode(), {}),
    "jq.json": (as_jsonl(ROWS, indent=2), {}),
    "wrapped.json": (json.dumps({"data": ROWS}, indent=1).encode(), {"field": "data.text"}),
    "list.json": (json.dumps({"lines": LINES}).encode(), {"field": "lines.*"}),
    "a.parquet": (as_parquet(ROWS), {}),
    "groups.PARQUET": (as_parquet(ROWS, row_group_size=7, compression="zstd"), {}),
    "parquet": (as_parquet(rows_of(LINES, "Body")), {}),
    "nested.parquet": (as_parquet(NESTED), {"field": "doc.body"}),
    "pairs.parquet": (as_parquet(PAIRS), {"field": ["q", "a"]}),
    "chats.parquet": (as_parquet(CHATS), {"field": "turns.says"}),
    "large.parquet": (as_parquet(typed(pa.large_string())), {}),
    "binary.parquet": (as_parquet(typed(pa.binary())), {}),
    "category.parquet": (as_parquet(pa.table({"x": pa.array(LINES).dictionary_encode()})), {}),
    "a.parquet.gz": (gzip.compress(as_parquet(ROWS)), {}),
    "stream.arrow": (as_arrow(ROWS), {}),
    "stream.arrow.gz": (gzip.compress(as_arrow(ROWS)), {}),
    "file.arrow": (as_arrow(ROWS, pa.ipc.new_file), {}),
    "view.arrow": (as_arrow(typed(pa.string_view())), {}),
    "a.csv": (CSV, {}),
    "csv": (CSV, {}),
    "excel.CSV": (b"\xef\xbb\xbfsep=;\r\n" + as_csv(ROWS, delimiter=";"), {}),
    "title.csv": (b"Mill corpus, March\n\nExported,2024\n" + CSV, {}),
    "padded.csv": (b"Mill corpus,\n,\n" + as_csv(rows_of(LINES, "body")) + b",\n", {}),
    "single.csv": (b"Mill corpus\n" + as_csv([{"Text": line} for line in LINES]), {}),
    "pairs.csv": (as_csv(PAIRS, lineterminator="\n"), {"field": ["q", "a"]}),
    "caret.csv": (as_csv(ROWS, delimiter="^"), {"delimiter": "^"}),
    "a.tsv": (TSV, {}),
    "utf16.tsv": (TSV.decode().encode("utf-16"), {}),
    "a.tar": (as_tar({"./a.jsonl": as_jsonl(ROWS[:9]), "b/c.csv": as_csv(ROWS[9:])}), {}),
    "a.tgz": (as_tar({"a.parquet": as_parquet(ROWS), ".hidden": b"no"}, "w:gz"), {}),
    "joined.tar": (as_tar({"a": as_jsonl(ROWS[:9])}) + as_tar({"b": as_jsonl(ROWS[9:])}), {}),
    "a.zip": (as_zip({"b.csv": as_csv(ROWS[9:]), "a.json": as_jsonl(ROWS[:9])}), {}),
    "mac.zip": (as_zip({"a.txt.gz": gzip.compress(PLAIN), "__MACOSX/._a": b"\0"}), BY_LINE),
    "lies.txt": (gzip.compress(PLAIN), BY_LINE),
    "unpacked.jsonl.gz": (JSONL, {}),
    "skippable.zst": (b"\x50\x2a\x4d\x18\x02\0\0\0ab" + zstd.compress(JSONL), {}),
}
for suffix, compress in COMPRESSORS.items():
    FORMS[f"a.txt.{suffix}"] = (compress(PLAIN), BY_LINE)
    FORMS[f"two-streams-{suffix}"] = (compress(JSONL[:999]) + compress(JSONL[999:]), {})
    for kind, content in {"jsonl": JSONL, "json": ARRAY, "csv": CSV, "tsv": TSV}.items():
        FORMS[f"a.{kind}.{suffix}"] = (compress(content), {})
    FORMS[f"a.tar.{suffix}"] = (compress(as_tar({"a.jsonl": JSONL})), {})


def merges(source=None, texts=None):
    recipe = {"vocab_size": 330, "corpus": [source] if source else []}
    tokenizer = tok_train.train(recipe, corpus=texts).tokenizer
    return json.loads(tokenizer.to_str())["model"]["merges"]


@pytest.fixture(scope="module")
def clean_merges(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "clean.txt"
    path.write_bytes(PLAIN)
    return merges({"path": str(path), **BY_LINE})


@pytest.mark.parametrize("name", FORMS)
def test_form_gives_the_documents(name):
    content, keys = FORMS[name]
    found = read_bytes(name, content, **keys)
    assert found.texts == LINES
    assert (found.stats.documents, found.stats.bytes) == (len(LINES), len(PLAIN))
    assert not found.damage and not found.warnings
    with small_sizes(piece=200, forced_every=1, batch=300):
        assert read(name, **keys) == found


@pytest.mark.parametrize("name", FORMS)
def test_form_gives_the_merges_of_the_clean_file(name, clean_merges):
    content, keys = FORMS[name]
    save(name, content)
    assert merges({"path": name, **keys}) == clean_merges


@pytest.mark.parametrize("name", ["a.jsonl.zst", "a.parquet", "a.zip", "crlf.txt"])
def test_stdin(name, monkeypatch, clean_merges):
    content, keys = FORMS[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert merges({"path": "-", **keys}) == clean_merges


def test_folder_and_glob(clean_merges):
    for number, line in enumerate(LINES):
        save(f"data/{number % 7}/{number}.txt", line)
    assert merges({"path": "data"}) == merges({"path": "data/**/*.txt"}) == clean_merges


@pytest.mark.parametrize("path", ["set", "set/*/*", "set/**"])
def test_fsspec_url(path, tmp_path, clean_merges):
    root = f"memory://{tmp_path.name}"
    files = {"a/1.parquet": as_parquet(ROWS[:50]), "b/2.jsonl": as_jsonl(ROWS[50:]), ".c/3": b"no"}
    for name, content in files.items():
        fsspec.filesystem("memory").pipe(f"{root}/set/{name}", content)
    assert read(f"{root}/{path}").texts == LINES
    assert merges({"path": f"{root}/{path}"}) == clean_merges


def test_file_url_and_chained_url(tmp_path):
    save("a.zip", as_zip({"a.jsonl": JSONL, "b.txt": b"other"}))
    assert read(f"file://{tmp_path}/a.zip").texts == [*LINES, "other"]
    assert read(f"zip://*.jsonl::file://{tmp_path}/a.zip").texts == LINES


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet"])
def test_web_server_without_ranges(name, tmp_path):
    pytest.importorskip("aiohttp")
    save(name, FORMS[name][0])
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert read(f"http://127.0.0.1:{server.server_port}/{name}?download=1").texts == LINES
        finally:
            server.shutdown()


def test_saved_dataset(clean_merges):
    dataset = datasets.Dataset.from_list(ROWS)
    dataset.save_to_disk("saved", num_shards=3)
    save("saved/cache-1.arrow", as_arrow(rows_of(["left by a map"])))
    datasets.DatasetDict(train=dataset, test=dataset.take(2)).save_to_disk("splits")
    for source in ({"path": "saved"}, {"dataset": "saved"}, {"dataset": "splits"}):
        assert merges(source) == clean_merges
    assert read("saved").texts == LINES
    assert read(dataset="splits", split="test").texts == LINES[:2]


def test_dataset_folder_with_configs_and_splits(clean_merges):
    save("hub/mill/train.parquet", as_parquet(ROWS))
    save("hub/mill/test.parquet", as_parquet(ROWS[:3]))
    save("hub/other/train.parquet", as_parquet(rows_of(["other"], "body")))
    configs = [{"config_name": name, "data_dir": name} for name in ("mill", "other")]
    save("hub/README.md", f"---\nconfigs: {json.dumps(configs)}\n---\n")
    assert merges({"dataset": "hub", "config": "mill"}) == clean_merges
    assert read(dataset="hub", config="mill", split="test").texts == LINES[:3]
    assert read(dataset="hub", config="other").texts == ["other"]


def streamed():
    return datasets.Dataset.from_list(ROWS).to_iterable_dataset()


ITERABLES = {
    "strings": lambda: iter(LINES),
    "batches": lambda: [LINES[:70], LINES[70:]],
    "rows": lambda: ROWS,
    "dataset": lambda: datasets.Dataset.from_list(ROWS).shuffle(seed=1),
    "column": lambda: datasets.Dataset.from_list(ROWS)["text"],
    "iterable dataset": streamed,
    "mapped dataset": lambda: streamed().map(lambda row: {"text": LINES[-1 - row["id"]]}),
    "filtered dataset": lambda: (
        datasets.Dataset.from_list(rows_of([*LINES, "zzzz " * 999]))
        .to_iterable_dataset()
        .filter(lambda row: row["id"] < len(LINES))
    ),
    "transformed dataset": lambda: datasets.Dataset.from_list(rows_of(["x"] * 200)).with_transform(
        lambda rows: {"text": [LINES[number] for number in rows["id"]]}
    ),
}


@pytest.mark.parametrize("kind", ITERABLES)
def test_iterable(kind, clean_merges):
    assert merges(texts=ITERABLES[kind]()) == clean_merges


def test_generator(clean_merges):
    Path("make.py").write_text(f"def rows():\n    yield from {ROWS!r}\n", encoding="utf-8")
    assert merges({"generator": "make.py:rows"}) == clean_merges


def test_many_tar_files_joined_with_cat():
    assert read_bytes("a.tar", as_tar({"a.txt": b"a"}) * 1200).texts == ["a"] * 1200


@pytest.mark.parametrize("form", get_args(FileFormat))
def test_each_format_has_a_reader(form):
    others = {"text": PLAIN, "fasta": ">a\nAC", "word-counts": "a\t1", "json": ARRAY}
    tables = {"jsonl": JSONL, "csv": CSV, "tsv": TSV}
    binary = {"parquet": as_parquet(ROWS), "arrow": as_arrow(ROWS)}
    assert read_bytes("a", (others | tables | binary)[form], format=form).texts
