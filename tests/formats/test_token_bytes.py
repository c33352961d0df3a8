"""token_bytes.npy, whose sum over a text's ids is the denominator of bits per byte."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.toy_tokenizers import GPT2, from_hub
from helpers.training import ENGLISH, VIETNAMESE, train

TEXTS = [ENGLISH, VIETNAMESE]
OUTPUT = {"formats": ["token-bytes"]}
SPACES = {
    "normalizer": "none",
    "pre_tokenizer": "metaspace",
    "model": {"alphabet": "characters", "byte_fallback": True},
    "allow": ["lost_text"],
}
SOME_TEXT = st.text() | st.lists(st.sampled_from([*VIETNAMESE.split()[:99], " ", "\n"])).map(
    "".join
)


def table_of(folder):
    return np.load(f"{folder}/token_bytes.npy")


@pytest.mark.parametrize("model", [None, GPT2])
def test_a_byte_level_sum_is_the_length_in_utf_8(cli, model):
    source = from_hub(model) if model else train(TEXTS, 700, normalizer="none").folder
    assert tok_train.export(source.tokenizer.loaded, "out", format="token-bytes").warnings == []
    table = table_of("out")

    @settings(derandomize=True, deadline=None)
    @given(SOME_TEXT)
    def check(text):
        assert table[source.tokenizer.encode(text)].sum() == len(text.encode())

    check()


def test_a_fallback_byte_and_a_space_mark_are_one_byte_each(cli):
    result = train(TEXTS, 700, output=OUTPUT, **SPACES)
    result.save("out")
    table, tokenizer = table_of("out"), result.tokenizer
    assert [table[tokenizer.token_to_id(one)] for one in ("<0xE2>", "▁", "▁the", "ệ")] == [
        1,
        1,
        4,
        3,
    ]
    for text in ("the end", "a  ☃ b\n", "Việt Nam"):  # The pipeline puts a space before each.
        assert table[tokenizer.encode(text).ids].sum() == len(text.encode()) + 1


def test_a_mark_is_three_bytes_where_it_is_only_a_character(cli):
    keys = SPACES | {"pre_tokenizer": {"split": r"\s+|\S+"}, "output": OUTPUT}
    result = train(["a ▁ b"], 700, **keys)
    result.save("out")
    assert table_of("out")[result.tokenizer.token_to_id("▁")] == 3


def test_special_tokens_and_fillers_are_0_and_edits_keep_the_table_right(cli):
    keys = {"special_tokens": ["<eos>", "<x>"], "added_tokens": ["<a>"], "if_short": "pad"}
    result = train(["few words"], 320, output=OUTPUT, **keys)
    result.save("a")
    ids, table = result.tokenizer.get_vocab(), table_of("a")
    assert len(table) == 320
    assert [table[ids[one]] for one in ("<eos>", "<a>", "<|filler_0|>")] == [0, 3, 0]
    tok_train.rename("a", "b", {"<x>": "<think>"}, ordinary=["<think>"])
    assert table_of("b")[ids["<x>"]] == 7
    assert tok_train.verify("b").ok
    np.save("b/token_bytes.npy", table)
    assert any("its lengths are not" in error for error in tok_train.verify("b").errors)


def test_word_markers_that_stand_for_any_whitespace_are_refused():
    keys = SPACES | {"pre_tokenizer": {"type": "WhitespaceSplit"}, "output": OUTPUT}
    with pytest.raises(tok_train.TokTrainError, match="whitespace of any length"):
        train(TEXTS, **keys | {"model": {"alphabet": "characters", "end_of_word_suffix": "</w>"}})


def test_byte_tokens_count_even_if_they_are_special(cli):
    tokenizer = train(TEXTS, 700, **SPACES).tokenizer
    tokenizer.add_special_tokens(["<0xE2>"])
    tok_train.export(tokenizer, "out", "token-bytes")
    assert table_of("out")[tokenizer.token_to_id("<0xE2>")] == 1
