"""Ids are dense and exactly as declared, and every loader agrees on them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.training import ENGLISH, ROOT, VIETNAMESE, merges_of, model_of, train
from tok_train import TokTrainError
from tok_train.tokenizer.hard_texts import HARD_TEXTS


@settings(max_examples=25)
@given(
    st.integers(0, 5), st.integers(0, 5), st.integers(6, 200), st.integers(210, 280), st.booleans()
)
def test_declared_ids_hold_and_change_no_merge(first, last, middle, pinned, is_short):
    def block(place, count):
        return {"at": place, "reserve": {"pattern": f"<{place}_{{i}}>", "count": count}}

    texts, declared = ["ab"] if is_short else [ENGLISH], first + last + 4
    result = train(
        texts,
        300 + declared,
        if_short="pad",
        special_tokens=[block("end", last), block(middle, 2), block("start", first)],
        added_tokens=[{"content": "@@", "id": pinned}, "%%"],
    )
    vocab, size = model_of(result)["vocab"], 300 + declared
    assert sorted(vocab.values()) == list(range(size))
    expected = {f"<start_{n}>": n for n in range(first)} | {
        f"<{middle}_{n}>": middle + n for n in range(2)
    }
    expected |= {f"<end_{n}>": size - last + n for n in range(last)} | {
        "@@": pinned,
        "%%": size - last - 1,
    }
    assert {token: result.tokenizer.encode(token).ids for token in expected} == {
        t: [n] for t, n in expected.items()
    }
    assert merges_of(result) == merges_of(train(texts, 300))
    assert result.manifest["fillers"] == (43 if is_short else 0)


def test_no_text_encodes_to_a_filler_even_if_its_name_was_learned():
    result = train(["<|filler_0|>"], 280, if_short="pad", pre_tokenizer="none")
    fillers = set(range(280 - result.manifest["fillers"], 280))
    names = [result.tokenizer.id_to_token(number) for number in fillers]
    assert len(names) == 13
    assert not fillers & {n for name in names for n in result.tokenizer.encode(name).ids}


def test_shrinking_moves_the_last_block_but_no_pinned_id():
    assert (
        train(["ab"], special_tokens=[{"at": "end", "tokens": "<e>"}]).tokenizer.token_to_id("<e>")
        == 257
    )
    with pytest.raises(TokTrainError, match="cannot shrink while '<e>' keeps id 900"):
        train(["ab"], special_tokens=[{"at": 900, "tokens": "<e>"}])


def test_a_multiple_and_named_slots():
    reserve = {"pattern": "<r{i}>", "first": 5, "count": 3, "names": {6: "<think>"}}
    manifest = train(
        [ENGLISH], 300, vocab_multiple=64, special_tokens=[{"at": "end", "reserve": reserve}]
    ).manifest
    assert manifest["special_token_ids"] == {"<r5>": 317, "<think>": 318, "<r7>": 319}
    assert (manifest["reserved_free"], manifest["fillers"]) == ({"<r5>": 317, "<r7>": 319}, 0)
    assert train(["ab"], vocab_multiple=64).manifest["vocab_size"] == 320


def test_an_added_token_can_pin_a_symbol_of_the_alphabet():
    tokenizer = train([ENGLISH], 300, added_tokens=[{"content": "0", "id": 299}]).tokenizer
    assert (tokenizer.encode("0").ids, tokenizer.get_vocab_size()) == ([299], 300)


def test_fallback_bytes_follow_the_first_block():
    model = {"alphabet": "characters", "byte_fallback": True}
    vocab = model_of(
        train(["ab"], model=model, special_tokens=[{"tokens": "<a>"}, {"tokens": "<b>"}])
    )["vocab"]
    assert [vocab[token] for token in ("<a>", "<0x00>", "<0xFF>", "<b>", "a")] == [
        0,
        1,
        256,
        257,
        258,
    ]


@pytest.mark.parametrize(
    ("keys", "tokens"),
    [
        ({"add_bos": True, "add_eos": True}, ["<s>", "a", "</s>"]),
        (
            {"post_processor": {"type": "TemplateProcessing", "single": "$A </s> <s>"}},
            ["a", "</s>", "<s>"],
        ),
    ],
)
def test_post_processors(keys, tokens):
    specials = {
        "special_tokens": [{"at": "end", "tokens": ["<s>", "</s>"]}],
        "roles": {"bos": "<s>", "eos": "</s>"},
    }
    tokenizer = train(["ab"], **specials, **keys).tokenizer
    assert tokenizer.encode("a").ids == [tokenizer.token_to_id(token) for token in tokens]


@pytest.mark.parametrize(
    "name", ["slang", "vietnamese", "llama-digits", "llama2", "chat", "superwords"]
)
def test_transformers_gives_the_same_ids(name, cli, tmp_path):
    from tokenizers import Tokenizer
    from transformers import AutoTokenizer

    (tmp_path / "a.txt").write_text(ENGLISH + VIETNAMESE, encoding="utf-8")
    settings = ["--set=corpus=a.txt", "--set=vocab_size=768"] if name in ("llama2", "chat") else []
    assert cli(ROOT / f"configs/{name}.yaml", "-o", "out", *settings).status == 0
    ours, theirs = Tokenizer.from_file("out/tokenizer.json"), AutoTokenizer.from_pretrained("out")
    assert len(theirs) == ours.get_vocab_size()
    for text in (*HARD_TEXTS, ENGLISH, "a<s>b </s> <|eos|>12 + 3=15"):
        assert theirs(text)["input_ids"] == ours.encode(text).ids
    assert "token_type_ids" not in theirs("a")


def test_slot_numbers_can_be_padded_and_slots_can_be_ordinary():
    reserve = {
        "pattern": "<{i:03d}>",
        "first": 9,
        "count": 2,
        "names": {10: "<b>"},
        "special": False,
    }
    block = {"tokens": ["<s>", {"content": "<think>", "special": False}], "reserve": reserve}
    result = train(["a"], special_tokens=[block])
    assert result.tokenizer.encode("<s><think><009><b>").ids == [0, 1, 2, 3]
    assert result.tokenizer.decode([0, 1, 2, 3], skip_special_tokens=True) == "<think><009><b>"
    assert result.manifest["special_token_ids"] == {"<s>": 0}
    assert result.manifest["reserved_free"] == {"<009>": 2}


def test_transformers_knows_named_special_tokens_that_have_no_role(cli):
    from transformers import AutoTokenizer

    block = {"tokens": ["<s>", "<turn>"], "reserve": {"pattern": "<{i}>", "count": 2}}
    recipe = {"vocab_size": 260, "special_tokens": [block], "roles": {"bos": "<s>"}}
    tok_train.train(recipe, ["a"], "out", quiet=True)
    theirs = AutoTokenizer.from_pretrained("out")
    assert theirs.all_special_tokens == ["<s>", "<turn>"]
    assert theirs.get_special_tokens_mask([0, 1, 70], already_has_special_tokens=True) == [1, 1, 0]
