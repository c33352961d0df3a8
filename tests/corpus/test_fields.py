"""Which field is read, and whether the advice on choosing one works."""

import ast
import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.corpora import (
    as_arrow,
    as_csv,
    as_jsonl,
    as_parquet,
    read,
    read_bytes,
    read_source,
    save,
)
from tok_train.corpus.sources.opening import open_iterable
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError

TEXTS = ["the river runs past the mill", "a cat sat on the wall", "rain again on Tuesday"]
IDS = ["a long identifier, longer than any of the texts"] * 3


def refusal(name, content, **keys):
    with pytest.raises(TokTrainError) as error:
        read_bytes(name, content, **keys)
    return str(error.value)


def offered(advice):
    return [ast.literal_eval(name) for name in re.findall(r"'(?:[^'\\]|\\.)*'", advice)]


def beside_ids(values, kind=None):
    return pa.table({"tag": IDS, "x": pa.array(values, kind)})


def rows(wrap):
    return [{"tag": tag, "x": wrap(text)} for tag, text in zip(IDS, TEXTS, strict=True)]


MAP = pa.map_(pa.string(), pa.string())
NESTED = {
    "deep.jsonl": (rows(lambda t: {"a": {"b": [{"c": {"d": {"e": t}}}]}}), "x.a.b.c.d.e"),
    "lists.jsonl": (rows(lambda t: [[t]]), "x.*.*"),
    "later.jsonl": (rows(lambda t: [[], [t]]), "x.*.*"),
    "dotted.jsonl": (rows(lambda t: {"a.b": t}), "x.a.b"),
    "numbered.jsonl": (rows(lambda t: {str(len(t)): t}), "x.*"),
    "lists.parquet": (rows(lambda t: [[t]]), "x.*.*"),
    "binary.parquet": (beside_ids(TEXTS, pa.binary()), "x"),
    "map.parquet": (beside_ids([[("en", text)] for text in TEXTS], MAP), "x.*"),
    "json.arrow": (beside_ids(TEXTS, pa.json_()), "x"),
    "view.arrow": (beside_ids([[text] for text in TEXTS], pa.list_view(pa.string())), "x.*"),
}
WRITERS = {".jsonl": as_jsonl, ".parquet": as_parquet, ".arrow": as_arrow}


@pytest.mark.parametrize("name", NESTED)
def test_an_id_is_not_guessed_beside_other_text_and_the_listed_path_works(name):
    table, path = NESTED[name]
    advice = refusal(name, WRITERS[Path(name).suffix](table)).partition("Set `field:`")[2]
    assert offered(advice) == ["tag", path]
    found = read(name, field=path)
    assert (found.texts, found.stats.fields) == (TEXTS, [path])


def test_a_key_of_a_map_can_be_named():
    table = beside_ids([[("de", "nein"), ("en", text)] for text in TEXTS], MAP)
    assert read_bytes("a.parquet", as_parquet(table), field="x.en").texts == TEXTS


@pytest.mark.parametrize("wrap", [str.encode, lambda t: np.array([t]), lambda t: {1: t}])
def test_python_values_that_hold_text(wrap):
    with pytest.raises(TokTrainError) as error:
        read_source(open_iterable(rows(wrap)))
    path = offered(str(error.value))[-1]
    assert read_source(open_iterable(rows(wrap), Source(field=[path]))).texts == TEXTS


@pytest.mark.parametrize("column", ["id", "doc_id", "UUID", "docId", "url", "author"])
def test_a_column_of_ids_is_not_guessed_even_if_it_is_the_only_one(column):
    early = [{column: f"doc {number}", "input_ids": [1, 2]} for number in range(150)]
    assert "hold only ids" in refusal("a.jsonl", as_jsonl([*early, {"text": TEXTS[0]}]))
    assert len(read("a.jsonl", field=column, on_error="skip").texts) == 150


def test_nested_labels_do_not_hinder_the_guess_but_a_list_of_words_does():
    labelled = [{"body": text, "tags": ["news"], "meta": {"lang": "en"}} for text in TEXTS]
    assert read_bytes("a.jsonl", as_jsonl(labelled)).texts == TEXTS
    words = [{"title": "A day", "words": text.split()} for text in TEXTS]
    assert offered(refusal("b.jsonl", as_jsonl(words)))[-1] == "words.*"


def test_text_without_spaces_is_guessed_beside_an_empty_column():
    rows = [{"content": "今天天气很好", "note": None}]
    assert read_bytes("a.jsonl", as_jsonl(rows)).texts == ["今天天气很好"]


def test_a_pandas_column_with_named_rows_is_offered_whole():
    advice = refusal("a.json", json.dumps({"text": dict(zip("abc", TEXTS, strict=True))}).encode())
    assert "can read 'text.*'" in advice
    assert read("a.json", field="text.*").texts == TEXTS


def test_a_refusal_in_a_chat_is_not_damage():
    chat = {"messages": [{"content": "Hi"}, {"content": None, "refusal": "No"}]}
    assert read_bytes("a.jsonl", as_jsonl([chat]), field="messages.content").texts == ["Hi"]


@pytest.mark.parametrize(("name", "write"), [("a.jsonl", as_jsonl), ("a.csv", as_csv)])
def test_ids_are_not_guessed_beside_a_column_that_is_empty_at_first(name, write):
    late = [{"id": f"c{number}", "body": None} for number in range(200)]
    assert "Its columns are 'id', 'body'" in refusal(name, write([*late, {"id": "c", "body": "a"}]))
    assert read_bytes(name, write([{"body": text, "note": None} for text in TEXTS])).texts == TEXTS


VALUES = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["a b", "c"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["k", "0", "content", "type"]), inner, max_size=2)
    ),
    max_leaves=5,
)


@settings(max_examples=80)
@given(st.lists(st.fixed_dictionaries({"p": st.just("p"), "q": VALUES}), min_size=1, max_size=3))
def test_every_path_that_is_offered_reads_text(records):
    try:
        assert read_source(open_iterable(records)).texts == ["p"] * len(records)
        assert not re.search('"(a b|c)"', json.dumps(records))
    except TokTrainError as error:
        always, _, sometimes = str(error).partition("Set `field:`")[2].partition("on_error")
        save("a.jsonl", as_jsonl(records))
        for path in offered(always):
            assert read("a.jsonl", field=path).texts
        for path in offered(sometimes):
            assert read("a.jsonl", field=path, on_error="skip").texts


@pytest.mark.parametrize(("orient", "path"), [("columns", "text.*"), ("index", "*.text")])
def test_json_from_pandas(orient, path):
    frame = pytest.importorskip("pandas").DataFrame({"id": [1, 2, 3], "text": TEXTS})
    assert path in offered(refusal("a.json", frame.to_json(orient=orient)))
    found = read("a.json", field=path)
    assert (found.texts, found.stats.documents, found.stats.bytes) == (TEXTS, 3, 70)


PARTS = [{"type": "image_url", "image_url": {"url": "u"}}, {"type": "text", "text": "what is it"}]
CHAT = [
    {"role": "system", "content": "be brief"},
    {"role": "user", "content": PARTS},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "assistant", "tool_calls": [{"id": "2"}]},
    {"role": "assistant", "content": "a mill"},
]


def test_a_chat_with_strings_parts_and_tool_calls():
    advice = refusal("a.jsonl", as_jsonl([{"messages": CHAT}])).partition("Set `field:`")[2]
    assert offered(advice.partition("on_error")[0]) == ["messages.role", "messages.content"]
    found = read("a.jsonl", field="messages.content")
    assert (found.texts, found.stats.skipped) == (["be brief", "what is it", "a mill"], 0)
    table = as_parquet([{"messages": CHAT[1:3]}])
    assert read_bytes("a.parquet", table, field="messages.content").texts == ["what is it"]
    null = as_jsonl([{"messages": [{"content": None}]}])
    assert "is null" in refusal("a.jsonl", null, field="messages.content")


def test_the_hint_for_a_column_of_texts_and_lists_works():
    content = as_jsonl([{"text": TEXTS[0]}, {"text": TEXTS[1:]}])
    assert "(`field:` can read 'text.*')" in refusal("a.jsonl", content)
    assert read("a.jsonl", field="text.*").texts == TEXTS


def test_check_the_summary_and_the_manifest_name_the_fields(cli):
    save("data/a.jsonl", as_jsonl({"text": text} for text in TEXTS))
    save("data/b.parquet", as_parquet([{"Text": text} for text in TEXTS]))
    save("b.txt", "plain")
    save("r.yaml", "vocab_size: 260\ncorpus: [data, b.txt]")
    assert "(fields 'Text', 'text')" in cli("check", "r.yaml").out
    assert "data (fields 'Text', 'text')" in cli("r.yaml", "-o", "out").out
    for threads in (1, 3):
        records, plain = tok_train.train("r.yaml", threads=threads).manifest["sources"]
        assert records["fields"] == ["Text", "text"] and "fields" not in plain


def test_a_column_of_addresses_is_not_guessed_whatever_its_name():
    rows = [{"page": f"https://example.org/{number}", "input_ids": [1]} for number in range(3)]
    assert "Set `field:` to 'page'" in refusal("a.jsonl", as_jsonl(rows))


def test_the_files_of_a_source_agree_on_their_field_even_in_shards(monkeypatch):
    monkeypatch.setattr("tok_train.corpus.sources.opening._GROUP_BYTES", 1)
    save("data/a.jsonl", as_jsonl({"text": text} for text in TEXTS))
    save("data/b.csv", as_csv([{"id": 1, "writer": "Ann Miller"}]))
    places = r"'text' in data/a\.jsonl, but 'writer' in data/b\.csv.*`field`"
    with pytest.raises(TokTrainError, match=places):
        read("data", on_error="skip")
    for number in (0, 1):
        tok_train.count({"vocab_size": 260, "corpus": "data"}, f"{number}.pq", shard=f"{number}/2")
    with pytest.raises(TokTrainError, match="'text' in some files, but 'writer'"):
        tok_train.train({"vocab_size": 260, "corpus": {"counts": "*.pq"}})
