"""Saved counts, mixed again by name or used after the special tokens have changed."""

from pathlib import Path

import pytest

import tok_train
from helpers.training import ENGLISH, ROOT, VIETNAMESE, merges_of, train
from tok_train import RecipeError
from tok_train.counting import markers

EN, VI = {"name": "en", "path": "en.txt"}, {"name": "vi", "path": "vi.txt"}
SAVED = {"counts": "all.parquet"}


def save(corpus, name="all.parquet", shard=None, **keys):
    recipe = {"vocab_size": 600, "corpus": corpus} | keys
    tok_train.count(recipe, name, quiet=True, **({"shard": shard} if shard else {}))


def mix(result):
    return [(one.get("name"), one["bytes"], one["share"]) for one in result.manifest["sources"]]


@pytest.mark.parametrize(
    ("saved", "direct"),
    [
        ([SAVED], [EN, VI]),
        ([SAVED | {"name": "vi"}], [VI]),
        ([SAVED, SAVED | {"name": "vi", "weight": 7}], [EN, VI | {"weight": 7}]),
        ([SAVED | {"name": "en", "share": 0.1}, SAVED], [EN | {"share": 0.1}, VI]),
    ],
)
def test_names_are_mixed_again_without_the_text(pair, saved, direct):
    save([EN, VI], mixing={"temperature": 5})
    expected = train(None, 600, corpus=direct)
    Path("en.txt").unlink()
    result = train(None, 600, corpus=saved)
    assert merges_of(result) == merges_of(expected)
    assert mix(result) == mix(expected)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_temperature_applies_to_saved_counts_once(pair, shards):
    corpus = [EN | {"weight": 9}, VI, {"path": "vi.txt", "share": 0.2, "max_repeats": 1}]
    keys = {"mixing": {"temperature": 3}}
    for number in range(shards):
        save(corpus, f"{number}.parquet", f"{number}/{shards}", **keys)
    result = train(None, 600, corpus={"counts": "*.parquet"}, **keys)
    expected = train(None, 600, corpus=corpus, **keys)
    assert merges_of(result) == merges_of(expected)
    assert mix(result) == mix(expected)
    assert result.manifest["bytes_per_token"] == expected.manifest["bytes_per_token"]


def test_a_name_is_given_to_a_file_that_has_none():
    source = {"counts": ROOT / "tests/stored/counts-format-1.parquet", "name": "en"}
    assert mix(train(None, 300, corpus=source)) == [("en", len(ENGLISH.encode()), 1)]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["fr"], "no source named 'fr'. Use one of its names .'en', 'vi'"), (["vi", "vi"], "twice")],
)
def test_a_name_that_is_unknown_or_taken_twice_is_refused(pair, names, message):
    save([EN, VI])
    with pytest.raises(RecipeError, match=message):
        train(None, corpus=[SAVED | {"name": name} for name in names])


def test_a_count_file_of_format_2_still_opens():
    keys = {"mixing": {"temperature": 2}, "special_tokens": ["<|new|>"]}
    stored = train(
        None, 500, corpus={"counts": ROOT / "tests/stored/counts-format-2.parquet"}, **keys
    )
    texts = [
        {"name": "en", "texts": [ENGLISH], "weight": 3},
        {"name": "vi", "texts": [VIETNAMESE], "max_repeats": 2},
    ]
    assert merges_of(stored) == merges_of(train(texts, 500, **keys))
    assert [name for name, _, _ in mix(stored)] == ["en", "vi"]


def block(count, **names):
    reserve = {"pattern": "<|slot_{i}|>", "count": count, "names": {0: names.get("first", "[A]")}}
    return [{"tokens": ["<s>"], "reserve": reserve}]


@pytest.fixture
def with_markers(cli):
    Path("a.txt").write_text(ENGLISH + "<s>x<<|slot_9|>> <b> [1] [2] [3]" * 40)


def test_blocks_may_change_if_the_corpus_holds_none_of_the_changed_tokens(with_markers):
    save("a.txt", special_tokens=block(4))
    keys = {"special_tokens": block(8, first="<think>")}
    assert merges_of(train(None, 600, corpus=SAVED, **keys)) == merges_of(
        train(None, 600, corpus="a.txt", **keys)
    )


@pytest.mark.parametrize(
    ("tokens", "doubt"),
    [
        (block(10), "holds '<|slot_9|>'"),
        (block(4, first="<b>"), "holds '<b>'"),
        ([{"reserve": block(4)[0]["reserve"]}], "holds '<s>'"),
        (block(4, first="END"), "may hold 'END'"),
    ],
)
def test_other_changes_take_a_key(with_markers, tokens, doubt):
    save("a.txt", special_tokens=block(4))
    with pytest.raises(RecipeError, match="add `allow_changed_tokens: true`") as refusal:
        train(None, 600, corpus=SAVED, special_tokens=tokens)
    assert doubt in str(refusal.value)
    result = train(None, 600, corpus=SAVED | {"allow_changed_tokens": True}, special_tokens=tokens)
    assert result.tokenizer.token_to_id("<|slot_3|>") is not None


def test_a_kind_of_marker_that_the_corpus_is_full_of_proves_nothing(with_markers, monkeypatch):
    monkeypatch.setattr(markers, "_MOST_OF_A_KIND", 2)
    save("a.txt", special_tokens=block(4))
    assert train(None, 600, corpus=SAVED, special_tokens=block(5))
    with pytest.raises(RecipeError, match="may hold"):
        train(None, 600, corpus=SAVED, special_tokens=block(4, first="[B]"))
