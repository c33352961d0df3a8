"""The JSON readers, held to Python's `json`."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.corpora import as_jsonl, read_bytes, rows_of, sentences
from tok_train.corpus.containers import streams
from tok_train.corpus.parsing import json_kernel

KEYS = st.sampled_from(["text", "doc", "tex", "texts", "", "é"])
STRINGS = st.text(st.sampled_from('ab "\\/\n\t\0\x7fé水\uffff🌾\U0010ffff'), max_size=20)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
RECORDS = st.builds(
    lambda before, text, inner, after: {**before, "text": text, "doc": {"text": inner}} | after,
    st.dictionaries(KEYS, VALUES, max_size=2),
    STRINGS,
    STRINGS,
    st.dictionaries(st.sampled_from(["x", "y"]), VALUES),
)
SLIPS = st.sampled_from(
    [
        *'{}[]",:\\ \t\r\x010-.eE+',
        *["", "\\u", "\\ud83d", "\\udc00", "\\u00E9", "true", "NaN", '"text":"x",', '"doc":{},'],
        '"\\u0074ext":"y",',
    ]
)
FIELDS = [[("text",)], [("doc", "text")], [("text",), ("doc", "text")]]


def by_kernel(line, fields):
    """The texts, or None if the kernel leaves the line to `json`."""
    data = np.frombuffer(bytearray(line.encode() + b"\n" + bytes(json_kernel.PADDING)), np.uint8)
    text, ends = np.empty(len(data) * len(fields), np.uint8), np.empty(9, np.int64)
    at, count = json_kernel.extract(data, 0, json_kernel.lay_out(fields), text, ends)
    if not at:
        return None
    return [part.tobytes().decode() for part in np.split(text, ends[:count])[:-1]]


def by_json(line, fields):
    record = json.loads(line)
    return [record[field[0]] if len(field) == 1 else record["doc"]["text"] for field in fields]


@settings(max_examples=200)
@given(RECORDS, st.booleans(), st.randoms(use_true_random=True), st.lists(SLIPS, min_size=9))
def test_what_the_kernel_accepts_it_reads_as_json_does(record, ascii_only, dice, slips):
    line = json.dumps(record, ensure_ascii=ascii_only)
    for fields in FIELDS:
        if '"\\u00e9"' not in line:
            assert by_kernel(line, fields) == by_json(line, fields)
        for slip in slips * 3:
            at = dice.randrange(len(line) + 1)
            changed = line[:at] + slip + line[at + dice.randrange(2) :]
            if (texts := by_kernel(changed, fields)) is not None:
                assert texts == by_json(changed, fields)


@pytest.mark.parametrize("value", ["01", "1.", "-", "1e", ".5", "+1", "tru", "[1,]", "{,}", "[}"])
def test_the_kernel_checks_other_columns(value):
    assert by_kernel(f'{{"text": "a", "n": {value}}}', FIELDS[0]) is None


def test_the_last_of_repeated_keys_wins():
    lines = '{"text": "a", "text": "b"}\n{"text": "c", "\\u0074ext": "d"}'
    assert read_bytes("a.jsonl", lines).texts == ["b", "d"]


def test_lines_left_to_json_keep_their_order():
    lines = sentences(500)
    rows = [{"text": line, "n": float("nan") if len(line) % 3 else 1} for line in lines]
    assert read_bytes("a.jsonl", as_jsonl(rows)).texts == lines


def test_other_columns_may_hold_huge_numbers_and_bad_bytes():
    line = b'{"n": %b, "x": "\xff", "text": "a"}' % (b"9" * 5000)
    assert read_bytes("a.jsonl", line).texts == read_bytes("a.json", b"[%b]" % line).texts == ["a"]


@pytest.mark.parametrize("block", [1, 7, 64])
def test_an_array_is_read_across_blocks(block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block)
    lines = sentences(30)
    found = read_bytes(
        "a.json", json.dumps([*rows_of(lines), 12345.5], ensure_ascii=False), on_error="skip"
    )
    assert (found.texts, found.stats.skipped) == (lines, 1)


@settings(max_examples=60)
@given(st.lists(RECORDS, max_size=4), st.sampled_from([None, 1, "\t"]), st.integers(1, 40))
def test_any_array_gives_what_json_reads(records, indent, block):
    content = json.dumps(records, indent=indent).replace("\n", "\r\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK_BYTES", block)
        found = read_bytes("a.json", content + content, field="text")
    assert found.texts == [record["text"] for record in records * 2 if record["text"]]
