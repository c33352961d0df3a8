"""`superwords`, `base` and `whole_characters`, from recipe to file."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import tok_train
from helpers import naive
from helpers.toy_tokenizers import ROBERTA, from_hub
from helpers.training import (
    ENGLISH,
    ROOT,
    VIETNAMESE,
    merges_of,
    model_of,
    random_text,
    read_json,
    train,
)
from tok_train import RecipeError, TokTrainError
from tok_train.merging.rules import Rules
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET, from_stand_ins
from tok_train.tokenizer.characters import mixes_characters

ALPHABET = [from_stand_ins(symbol) for symbol in BYTE_ALPHABET]
RUSSIAN = "Поезд прибывает на станцию (Москва) в семь часов утра. The train is late, xyzzy.\n" * 3
corpora = st.lists(st.text("aab  c.\né中1", min_size=1, max_size=50), min_size=1, max_size=6)


def byte_merges(result):
    return [tuple(map(from_stand_ins, pair)) for pair in merges_of(result)]


def words(result, text):
    pieces = result.tokenizer.pre_tokenizer.pre_tokenize_str(text)
    return [tuple(map(from_stand_ins, word)) for word, _ in pieces]


def naive_merges(result, texts, earlier, count, rules):
    counts = Counter(naive.encode(word, earlier) for text in texts for word in words(result, text))
    return earlier + naive.learn(counts, ALPHABET + [a + b for a, b in earlier], count, rules)


def assert_encodes_as_trained(result, texts):
    merges = byte_merges(result)
    for text in texts:
        ours = [token for word in words(result, text) for token in naive.encode(word, merges)]
        assert list(map(from_stand_ins, result.tokenizer.encode(text).tokens)) == ours


@settings(max_examples=30)
@given(corpora, st.sampled_from([None, 2]), st.booleans())
def test_superwords_equal_naive(texts, max_words, whole):
    model = {"whole_characters": whole}
    first = train(texts, 262, model=model)
    assert byte_merges(first) == naive_merges(first, texts, [], 6, Rules(whole_characters=whole))
    result = train(texts, 270, model=model, superwords={"merges": 8, "max_words": max_words})
    rules = Rules(max_words=max_words, whole_characters=whole)
    assert byte_merges(result) == naive_merges(result, texts, byte_merges(first), 8, rules)
    assert_encodes_as_trained(result, texts)


def test_superwords_span_spaces_and_can_sample():
    lines = ENGLISH.splitlines(keepends=True)
    result = train(lines, 600, superwords={"merges": 50})
    assert "ĠofĠthe" in model_of(result)["vocab"]
    sampled = train(lines, 600, superwords={"merges": 50, "sample": 0.5}).manifest
    assert 0 < sampled["superword_sources"][0]["bytes"] < sampled["sources"][0]["bytes"]


def test_superwords_refuse_what_can_be_read_only_once():
    with pytest.raises(RecipeError, match="reads the corpus twice"):
        train(iter([ENGLISH]), superwords={"merges": 5})
    with pytest.raises(RecipeError, match="reads the corpus twice"):
        train(None, corpus="-", superwords={"merges": 5})

    class Once:
        texts = iter([ENGLISH])

        def __iter__(self):
            return self.texts

    with pytest.raises(TokTrainError, match="second pass"):
        train(Once(), 400, superwords={"merges": 5})


def test_whole_characters_leave_no_mixed_token():
    def mixed(**model):
        vocab = model_of(train([VIETNAMESE], 600, model=model))["vocab"]
        return [token for token in vocab if mixes_characters(from_stand_ins(token))]

    assert mixed()
    assert not mixed(whole_characters=True)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    recipe = {
        "vocab_size": 400,
        "special_tokens": [{"tokens": ["<s>"]}, {"at": "end", "tokens": ["<|end|>"]}],
        "roles": {"bos": "<s>"},
        "add_bos": True,
    }
    return tok_train.train(recipe, [ENGLISH, "abab  c. é"], tmp_path_factory.mktemp("base") / "out")


@settings(max_examples=25)
@given(corpora)
def test_base_equals_naive(base, texts):
    result = train(texts, 410, base=base.output, post_processor=None)
    assert byte_merges(result) == naive_merges(result, texts, byte_merges(base), 10, Rules())
    assert_encodes_as_trained(result, texts)


def assert_extends(old, folder):
    new = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert old.get_vocab().items() <= new.get_vocab().items()
    assert merges_of(new)[: len(merges_of(old))] == merges_of(old)
    parts = read_json(folder / "new_tokens.json")
    assert list(map(int, parts)) == list(range(old.get_vocab_size(), new.get_vocab_size()))
    for number, old_ids in parts.items():
        token = new.id_to_token(int(number))
        if int(number) not in new.get_added_tokens_decoder():
            assert [piece.id for piece in new.model.tokenize(token)] == [int(number)]
        assert [piece.id for piece in old.model.tokenize(token)] == old_ids
    return new


def test_base_keeps_ids_roles_and_reaches_every_new_token(base, tmp_path):
    recipe = {
        "vocab_size": 500,
        "base": base.output,
        "special_tokens": [{"at": "end", "tokens": "<x>"}],
    }
    tok_train.train(recipe, [VIETNAMESE], tmp_path / "out")
    new = assert_extends(base.tokenizer, tmp_path / "out")
    assert new.encode("<x><|end|>").ids == [0, 499, 399]
    assert read_json(tmp_path / "out/tokenizer_config.json")["bos_token"] == "<s>"


def test_a_character_base_learns_new_characters(tmp_path):
    keys = {
        "pre_tokenizer": "metaspace",
        "model": {"alphabet": "characters", "byte_fallback": True},
    }
    old = tok_train.train({"vocab_size": 400} | keys, [ENGLISH], tmp_path / "old")
    tok_train.train({"vocab_size": 440, "base": tmp_path / "old"}, [RUSSIAN], tmp_path / "new")
    new = assert_extends(old.tokenizer, tmp_path / "new")
    assert new.token_to_id("д") >= 400
    assert new.decode(new.encode("Поезд жук").ids) == "Поезд жук"


def test_scripts_leave_other_text_as_it_was(base, tmp_path):
    (tmp_path / "old.txt").write_text("The train is late, xyzzy.\n(été)\n", encoding="utf-8")

    def changed(**options):
        keys = {"tokenizer": base.output, "old_text": tmp_path / "old.txt"} | options
        result = train([RUSSIAN], 600, base=keys)
        assert len(result.tokenizer.encode(" станцию", add_special_tokens=False)) == 1
        return result.manifest["base"]["old_text"]["changed_lines"]

    assert changed() == 1
    assert changed(scripts="Cyrillic") == 0


def test_a_base_that_ignores_merges_takes_its_own_words_whole(base, tmp_path):
    document = json.loads(base.tokenizer.to_str())
    document["model"]["vocab"]["qqq"] = 400
    document["model"]["ignore_merges"] = True
    (tmp_path / "base.json").write_text(json.dumps(document))
    result = train(["qqq"] * 9 + ["zz"], 410, base=tmp_path / "base.json")
    assert merges_of(result)[len(merges_of(base)) :] == [("z", "z")]
    with pytest.raises(RecipeError, match="plain word 'SEP'"):
        train(["zz"], 410, base=tmp_path / "base.json", special_tokens="SEP")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"normalizer": "NFC"}, "brings its own pipeline"),
        ({"pre_tokenizer": "o200k"}, "brings its own pipeline"),
        ({"vocab_size": 100}, "Set it to 400 or more"),
        ({"special_tokens": ["<s>"]}, "there already"),
    ],
)
def test_base_refusals(base, keys, message):
    with pytest.raises(RecipeError, match=message):
        train([random_text(50, 50)], base=base.output, **keys)


def test_the_recipe_that_continues_roberta(cli, tmp_path):
    old = from_hub(ROBERTA).tokenizer.loaded
    outcome = cli(ROOT / "configs/continued.yaml", "-o", "out")
    assert "lines encode differently" in outcome.out
    assert_extends(old, tmp_path / "out")
    assert cli("verify", "out").status == 0
    # Only config.json gives the base's class, without which add_prefix_space would be ignored.
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out", add_prefix_space=True)
    assert type(loaded).__name__ == "RobertaTokenizer"
    assert loaded(["He", "said"], is_split_into_words=True).tokens()[1:3] == ["ĠHe", "Ġsaid"]


@pytest.mark.parametrize(("preset", "longest"), [("qwen2", 1), ("o200k", 3)])
def test_superwords_group_digits_as_the_first_pass_does(preset, longest):
    texts = [ENGLISH, "at 20240131 x\n" * 300]
    result = train(texts, 330, pre_tokenizer=preset, superwords={"merges": 30})
    runs = re.findall(r"[0-9]+", " ".join(result.tokenizer.get_vocab()))
    assert (max(map(len, runs)), result.warnings) == (longest, [])


def test_a_base_s_free_slots_stay_free(tmp_path):
    block = {"reserve": {"pattern": "<{i}>", "count": 2, "names": {0: "<a>"}}}
    tok_train.train({"vocab_size": 260, "special_tokens": block}, [ENGLISH], tmp_path / "old")
    assert train([VIETNAMESE], 270, base=tmp_path / "old").manifest["reserved_free"] == {"<1>": 1}


def test_min_word_count_leaves_the_second_pass_its_chunks():
    result = train([ENGLISH], 500, model={"min_word_count": 2}, superwords={"merges": 20})
    assert "ĠofĠthe" in model_of(result)["vocab"]


def test_a_sampled_second_pass_keeps_the_mix(tmp_path, monkeypatch):
    monkeypatch.setattr("tok_train.counting.inputs._READ_WHOLE", 2000)
    (tmp_path / "en.txt").write_text(ENGLISH * 5)
    (tmp_path / "vi.txt").write_text(VIETNAMESE, encoding="utf-8")
    corpus = [{"path": tmp_path / "en.txt", "documents": "line"}, {"path": tmp_path / "vi.txt"}]
    manifest = train(None, 400, corpus=corpus, superwords={"merges": 9, "sample": 0.2}).manifest
    first, second = manifest["sources"], manifest["superword_sources"]
    assert [one["share"] for one in first] == [one["share"] for one in second]
    assert (second[0]["bytes"] < first[0]["bytes"] / 2, second[1]["bytes"]) == (
        True,
        first[1]["bytes"],
    )
