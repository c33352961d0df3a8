"""Each kind of damage stops the run with its place, or is counted."""

import bz2
import gzip
import json
import lzma
import random
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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
    read_source,
    rows_of,
    save,
    sentences,
    small_sizes,
)
from tok_train.corpus import damage
from tok_train.corpus.containers.streams import zstd
from tok_train.corpus.sources.opening import open_iterable
from tok_train.runtime.errors import TokTrainError

LINES = sentences(9000)
JSONL = as_jsonl(rows_of(LINES))
NOISE = random.Random(0).randbytes(3000)


def between(line):
    return b'{"text": "a"}\n' + line + b'\n{"text": "b"}\n'


def in_array(item):
    return b'[{"text": "a"},\n' + item + b',\n{"text": "b"}]'


def strings(*values):
    return pa.table({"text": pa.array(values, pa.binary()).view(pa.string())})


def message(name, content, **keys):
    with pytest.raises(TokTrainError) as error:
        read_bytes(name, content, **keys)
    return str(error.value)


DEEP = b'{"text": "x", "n": %b}' % (b"[" * 5000 + b"]" * 5000)
# A file with the documents "a" and "b" around a bad one: the message, and what `replace` keeps.
RECORDS = {
    "byte.jsonl": (between(b'{"text": "x\xff"}'), "line 2: invalid UTF-8 (byte 0xff)", "x\ufffd"),
    "half.jsonl": (between(b'{"text": "x\\ud83d"}'), "line 2: a lone surrogate (U+D83D)", "x�"),
    "low.jsonl": (between(b'{"text": "\\udcc3\\udca9"}'), "line 2: a lone surrogate", "��"),
    "null.jsonl": (between(b'{"text": null}'), "line 2: the field 'text' is null", None),
    "number.jsonl": (between(b'{"text": 5}'), "line 2: the field 'text' is a number", None),
    "list.jsonl": (between(b'{"text": ["x"]}'), "line 2: the field 'text' is a list", None),
    "absent.jsonl": (between(b'{"body": "x"}'), "line 2: the record has no field 'text'", None),
    "bare.jsonl": (between(b"null"), "line 2: the record is null", None),
    "broken.jsonl": (between(b'{"text": "x'), "line 2: broken JSON (Unterminated string", None),
    "two.jsonl": (between(b'{"text": "x"}{"text": "y"}'), "line 2: broken JSON (Extra", None),
    "deep.jsonl": (between(DEEP), "line 2: the record is nested deeper than the limit", None),
    "first.json": (b'{"te\n{"text": "a"}\n{"text": "b"}', "line 1: broken JSON", None),
    "packed.jsonl.gz": (gzip.compress(between(b"{")), "line 2: broken JSON", None),
    "byte.json": (in_array(b'"x\xff"'), "line 2: invalid UTF-8", "x\ufffd"),
    "half.json": (in_array(b'"x\\ud83d"'), "line 2: a lone surrogate", "x\ufffd"),
    "broken.json": (in_array(b'{"text": x, "n": [1]}'), "line 2: broken JSON", None),
    "deep.json": (in_array(DEEP), "line 2: the record is nested deeper", None),
    "byte.csv": (b"id,text\n1,a\n2,x\xff\n3,b", "line 3: invalid UTF-8", "x\ufffd"),
    "long.csv": (b"id,text\n1,a\n2,x,y\n3,b", "line 3: the row has 3 columns", None),
    "short.csv": (b'id,text\n"\n1",a\n2\n3,b', "line 4: the row has 1 column", None),
    "quote.csv": (b'id,text\n1,a\n2,"x\n3,b', "line 3: a quoted field is not closed", None),
    "null.parquet": (as_parquet(strings(b"a", None, b"b")), "row 2: the field 'text' is n", None),
    "byte.parquet": (as_parquet(strings(b"a", b"x\xff", b"b")), "row 2: invalid UTF-8", "x\ufffd"),
    "byte.arrow": (as_arrow(strings(b"a", b"x\xff", b"b")), "row 2: invalid UTF-8", "x\ufffd"),
}


@pytest.mark.parametrize("name", RECORDS)
def test_a_bad_record(name):
    content, what, replacement = RECORDS[name]
    stopped = message(name, content)
    assert stopped.startswith(f"{name}, {what}") and "on_error" in stopped
    skipped = read(name, on_error="skip")
    assert (skipped.texts, skipped.stats.skipped, skipped.stats.replaced) == (["a", "b"], 1, 0)
    assert len(skipped.damage) == 1 and stopped.startswith(skipped.damage[0])
    replaced = read(name, on_error="replace")
    if replacement:
        assert replaced.texts == ["a", replacement, "b"]
        assert (replaced.stats.skipped, replaced.stats.replaced) == (0, 1)
    else:
        assert replaced == skipped


def test_a_character_split_between_two_rows_is_invalid_in_both():
    content = as_parquet(strings(b"a\xc3", b"\xa9b"))
    assert read_bytes("a.parquet", content, on_error="skip").stats.skipped == 2


@pytest.mark.parametrize("documents", ["file", "paragraph", "line"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bad_byte_in_text_costs_its_line(documents, pack):
    before, after = "".join(LINES[:70]), "".join(LINES[70:99])
    content = pack(before.encode() + b"caf\xe9\n" + after.encode())
    with small_sizes(piece=500, batch=300):
        stopped = message("a.txt", content, documents=documents)
        skipped = read("a.txt", documents=documents, on_error="skip")
        replaced = read("a.txt", documents=documents, on_error="replace")
    assert stopped.startswith("a.txt, line 71: invalid UTF-8 (byte 0xe9)")
    assert "encoding:" in stopped
    assert ("".join(skipped.texts), skipped.stats.skipped) == (before + after, 1)
    assert ("".join(replaced.texts), replaced.stats.replaced) == (f"{before}caf\ufffd\n{after}", 1)


def test_bad_bytes_in_another_encoding():
    content = "a\nb\ud83dc\n".encode("utf-16", "surrogatepass")
    assert message("a.txt", content).startswith("a.txt, line 2: invalid UTF-16")
    assert read("a.txt", on_error="replace").texts == ["a\nb\ufffdc\n"]
    assert "line 2: invalid CP1252" in message("a.txt", b"\xe9\n\x81", encoding="cp1252")


WHOLE = {
    "a.jsonl.gz": (gzip.compress(JSONL), "the gzip data is cut short at offset"),
    "a.jsonl.zst": (zstd.compress(JSONL), "the zstd data is cut short at offset"),
    "a.jsonl.bz2": (bz2.compress(JSONL, 1), "the bzip2 data is cut short at offset"),
    "a.jsonl.xz": (lzma.compress(JSONL, preset=0), "the xz data is cut short at offset"),
    "a.txt.gz": (gzip.compress("".join(LINES).encode()), "the gzip data is cut short"),
    "a.csv.gz": (gzip.compress(as_csv(rows_of(LINES))), "the gzip data is cut short"),
    "a.json": (json.dumps(LINES, indent=0).encode(), "line"),
    "a.arrow": (as_arrow(rows_of(LINES)), "the Arrow data is cut short or damaged at row"),
    "a.tar": (as_tar({"a.jsonl": JSONL}), "cut short"),
    "a.tar.gz": (as_tar({"a.jsonl": JSONL}, "w:gz"), "the gzip data is cut short"),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_truncated_file_keeps_the_records_before_the_cut(name):
    content, what = WHOLE[name]
    keys = {"documents": "line"} if ".txt" in name else {}
    stopped = message(name, content[: len(content) * 3 // 5], **keys)
    assert stopped.startswith(name) and what in stopped
    found = read(name, on_error="skip", **keys)
    assert 3000 < len(found.texts) < 6000 and found.texts == LINES[: len(found.texts)]
    assert found.stats.skipped == (2 if ".tar" in name else 1)


@pytest.mark.parametrize(
    "compress",
    [
        gzip.compress,
        checked_zstd,
        bz2.compress,
        lzma.compress,
    ],
)
def test_every_truncation_and_a_spoilt_second_stream_are_noticed(compress):
    content = compress(b"the mill wheel turns\n" * 5)
    for size in range(len(content)):
        assert message("a.gz", content[:size]).startswith("a.gz: "), size
    assert "is damaged" in message("a.gz", content + b"?" + content[1:])


def test_files_whose_index_is_cut_off():
    parquet, archive = as_parquet(rows_of(LINES)), as_zip({"a.jsonl": JSONL})
    assert "a.parquet: the Parquet file is cut short" in message("a.parquet", parquet[:-9])
    assert "a.zip: the zip archive is cut short" in message("a.zip", archive[:-30])
    assert read("a.*", on_error="skip").stats.skipped == 2


@pytest.mark.parametrize("size", [1024, 1100])
def test_a_tar_cut_between_members(size):
    content = as_tar({"a.txt": b"a", "b.txt": b"b"})[:size]
    assert f"a.tar: the tar archive is cut short or damaged at offset {size:,}" in message(
        "a.tar", content
    )


def test_a_member_is_named_with_its_archive():
    assert message("a.zip", as_zip({"in/b.txt": b"\n\xff"})).startswith("a.zip/in/b.txt, line 2")


def test_binary_members_and_links_are_counted():
    save("a.tar", as_tar({"logo.bin": NOISE, "a.txt": b"a"}))
    with tarfile.open("a.tar", "a") as archive:
        link = tarfile.TarInfo("b.txt")
        link.type, link.linkname = tarfile.SYMTYPE, "a.txt"
        archive.addfile(link)
    found = read("a.tar")
    assert (found.texts, found.stats.left_out) == (["a"], {"binary": 1, "link": 1})
    assert "a.tar/logo.bin is left out, since it seems to be binary data." in found.stats.warnings


def test_a_damaged_row_group_counts_its_rows():
    save("a.parquet", as_parquet(rows_of(LINES[:90]), row_group_size=30, write_page_checksum=True))
    content = bytearray(Path("a.parquet").read_bytes())
    content[pq.read_metadata("a.parquet").row_group(1).column(1).data_page_offset - 5] ^= 1
    assert message("a.parquet", content).startswith("a.parquet, row 31: the row group is damaged")
    found = read("a.parquet", on_error="skip")
    assert (found.texts, found.stats.skipped) == (LINES[:30] + LINES[60:90], 30)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_line_past_the_limit(pack, monkeypatch):
    monkeypatch.setattr(damage, "MOST_RECORD_BYTES", 200)
    content = pack(between(b'{"text": "%b"}' % (b"x" * 999)))
    with small_sizes():
        assert "line 2: the record is larger than the limit" in message("a.jsonl", content)
        found = read("a.jsonl", on_error="skip")
    assert (found.texts, found.stats.skipped) == (["a", "b"], 1)


def test_other_records_past_the_limit(monkeypatch):
    monkeypatch.setattr(damage, "MOST_RECORD_BYTES", 200)
    with small_sizes():
        assert "line 2: the record is larger" in message("a.json", in_array(b'"%b"' % (b"x" * 999)))
        assert read("a.json", on_error="skip").texts == ["a", "b"]
        assert "offset 7, the record is larger" in message("a.csv", b"text\na\n" + b"x" * 999_999)


REFUSED = {
    "records.txt": (JSONL[:999], "looks like JSON, but its name does not say so"),
    "comment.txt": (b"# export\n" + JSONL[:999], "Set `format: jsonl`"),
    "long.txt": (as_jsonl(rows_of(["mill " * 9000])), "looks like JSON"),
    "book.ipynb": (b'{\n "cells": []\n}', "looks like JSON"),
    "table.txt": (b"id\ttext\n1\ta\n2\tb\n", "Set `format: tsv`"),
    "table": (b"id,body\n1,a\n2,b\n", "looks like a table"),
    "noise.txt": (NOISE, "seems to be binary data"),
    "noise.gz": (gzip.compress(NOISE), "seems to be binary data"),
    "a.lz4": (b"\x04\x22\x4d\x18abc", "seems to be LZ4 data"),
    "a.xlsx": (as_zip({"[Content_Types].xml": b"<a/>"}), "a document or a package"),
    "wide.txt": ("the mill\n".encode("utf-16-le"), "name its `encoding`"),
    "pointer.jsonl": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "page.parquet": (b"<html>Not found</html>", "does not start as Parquet files do"),
    "two.jsonl": (b'{"q": "a", "a": "b", "n": 1}', "Its columns are 'q', 'a', 'n'"),
    "two.csv": (b"q,a\nx,y\n", "Its columns are 'q', 'a'"),
    "two.parquet": (as_parquet([{"q": "a", "a": "b"}]), "Its columns are 'q', 'a'"),
    "chat.jsonl": (b'{"id": "a", "turns": [{"says": "b"}]}', "to 'id' or 'turns.says'"),
    "twice.csv": (b"text,text\na,b\n", "two columns named 'text'"),
    "headless.csv": (b"1,The mill turns.\n2,wheel\n", "has no header row"),
    "kind.csv": (b"id,kind,body\n1,text,a\nx,text,b\n", "Its columns are 'id', 'kind', 'body'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_prose_is_refused_with_the_cause(name):
    content, cause = REFUSED[name]
    refusal = message(name, content)
    assert refusal.startswith(name) and cause in refusal


def test_a_misspelt_field_is_no_damage_to_skip():
    assert "no field 'txet'" in message("a.jsonl", JSONL, field=["txet"], on_error="skip")


@pytest.mark.parametrize(
    "text",
    [
        '"Hello," she said.\n',
        "[1] A note\n",
        "{{Infobox}}\n",
        '["a"] is a list\n',
        '{"a": 1} is an object\n',
        "PAR1 is a gene",
        '   ["a]b, a line of a dictionary, with a bracket[u^] in it\n',
        '["a", "b',
        '{"a": is how an object starts\n',
        '{"a": 1}\n[1] A note\n',
        'For example:\n{"a": 1}\n',
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a"])
def test_prose_that_starts_oddly_is_prose(name, text):
    assert read_bytes(name, text).texts == [text]


def test_format_text_reads_json_as_it_stands():
    assert read_bytes("a.json", '{"text": "a"}', format="text").texts == ['{"text": "a"}']


def test_a_space_after_each_delimiter_is_no_text():
    assert read_bytes("a.csv", 'id, text\n1, a\n2, "b, c"\n').texts == ["a", "b, c"]


def test_tsv_that_was_written_without_quoting():
    content = 'id\ttext\n1\t"Hello," she said\n2\t"open\n3\t5" nail\n'
    assert read_bytes("a.tsv", content).texts == ['"Hello," she said', '"open', '5" nail']


@pytest.mark.parametrize(
    ("item", "what"),
    [(None, "the record is null"), (5, "the record is a number"), ("\ud83d", "a lone surrogate")],
)
def test_a_bad_item_of_an_iterable(item, what):
    with pytest.raises(TokTrainError, match=f"corpus, item 2: {what}"):
        read_source(open_iterable(["a", item]))


def test_the_command_stops_or_warns_once_and_counts(cli):
    save("a.jsonl", JSONL + b"{\n" + JSONL + b'{"text": "\\ud83d"}\n' + JSONL + b"null\n")
    save("r.yaml", "vocab_size: 300\ncorpus: [{path: a.jsonl}]")
    stopped = cli("r.yaml", "-o", "out", "--threads", "1")
    assert stopped.status == 1 and "a.jsonl, line 9001: broken JSON" in stopped.err
    save("r.yaml", "vocab_size: 300\ncorpus: [{path: a.jsonl, on_error: replace}]")
    done = cli("r.yaml", "-o", "out")
    assert done.status == 0 and done.err.count("warning:") == 1
    (source,) = json.loads(Path("out/manifest.json").read_bytes())["sources"]
    assert (source["documents"], source["skipped"], source["replaced"]) == (27001, 2, 1)
