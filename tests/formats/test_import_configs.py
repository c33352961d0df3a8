"""Where a config lies beside a file, an import gives the ids of AutoTokenizer on that folder."""

import json
from pathlib import Path

import pytest
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import tok_train
from helpers.foreign_files import clip_folder, sentencepiece_file, write_config
from helpers.toy_tokenizers import append, byte_level, mixed_texts, read, write_folder
from tok_train.tokenizer.hard_texts import HARD_TEXTS

TEXTS = [*mixed_texts(5, 10), *HARD_TEXTS, "a</s>b", "</s> a", " a  b", "a<u>b <u>"]


def assert_same_as_transformers(source, texts=TEXTS):
    result = tok_train.import_tokenizer(source, "out")
    theirs, ours = AutoTokenizer.from_pretrained(source), AutoTokenizer.from_pretrained("out")
    expected = theirs(texts).input_ids
    assert ours(texts).input_ids == expected
    assert [Tokenizer.from_file("out/tokenizer.json").encode(t).ids for t in texts] == expected
    assert ours.encode("a", "b") == theirs.encode("a", "b")
    assert ours.special_tokens_map == theirs.special_tokens_map
    assert not any("differently" in warning for warning in result.warnings)
    return theirs, ours


@pytest.mark.parametrize(
    "keys",
    [
        {"legacy": False},
        {"legacy": True},
        {"legacy": True, "add_prefix_space": False},
        {"legacy": False, "tokenizer_class": "PreTrainedTokenizerFast"},
    ],
)
def test_a_sentencepiece_model_follows_legacy(cli, keys):
    is_llama = "tokenizer_class" not in keys
    sentencepiece_file("in/tokenizer.model", user_defined=["<u>"] * is_llama)
    write_config("in", **{"tokenizer_class": "LlamaTokenizer", "add_bos_token": True} | keys)
    theirs, ours = assert_same_as_transformers("in")
    ids = theirs.encode(" a b</s>a")
    assert ours.decode(ids) == theirs.decode(ids)


def test_an_import_that_transformers_reads_differently_says_so(cli):
    sentencepiece_file("bare/tokenizer.model")
    write_config("bare", tokenizer_class="LlamaTokenizer")
    write_folder(
        Path("named"), byte_level("qwen2"), tokenizer_class="GPT2Tokenizer", unk_token=None
    )
    for source in ("bare", "named"):
        (warning,) = tok_train.import_tokenizer(source, "out", force=True).warnings
        assert f"transformers reads {source} differently" in warning and "gives the ids" in warning


def test_merges_follow_the_scores_where_transformers_goes_by_id(cli):
    processor = sentencepiece_file("in/tokenizer.model", more=[("ab", 0)])
    write_config("in", tokenizer_class="LlamaTokenizer", legacy=False, add_bos_token=False)
    result = tok_train.import_tokenizer("in", "out")
    assert Tokenizer.from_file("out/tokenizer.json").encode("ab").ids == processor.encode("ab")
    assert AutoTokenizer.from_pretrained("in").encode("ab") != processor.encode("ab")
    assert any("transformers reads in differently" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "keys",
    [
        {"tokenizer_class": "GPTNeoXTokenizer"},
        {"tokenizer_class": "GPTNeoXTokenizer", "add_bos_token": True, "add_prefix_space": True},
        {"tokenizer_class": "WhisperTokenizer"},
        {"tokenizer_class": "WhisperTokenizer", "language": "en", "task": "translate"},
        {"tokenizer_class": "WhisperTokenizer", "predict_timestamps": True},
    ],
)
def test_vocab_and_merges_follow_gpt_neox_and_whisper(cli, keys):
    document = byte_level("gpt2")
    append(document, "<|endoftext|>")
    size = append(document, "<|padding|>") + 1
    tok_train.export(write_folder(Path("toy"), document), "in", "vocab-merges")
    Path("in/export_record.json").unlink()
    prompts = [f"<|{name}|>" for name in ("startoftranscript", "en", "translate", "notimestamps")]
    added = {id_: {"content": token, "special": True} for id_, token in enumerate(prompts, size)}
    write_config("in", added_tokens_decoder=added, processor_class="Mine", **keys)
    assert_same_as_transformers("in")
    assert read(Path("out/tokenizer_config.json"))["processor_class"] == "Mine"


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("pad", ["<|endoftext|>", "!"])
def test_clip(cli, pad, saved_again):
    source = clip_folder("in", pad)
    if saved_again:
        AutoTokenizer.from_pretrained(source).save_pretrained(source := "saved")
    theirs, ours = assert_same_as_transformers(source, [*TEXTS, "A cat!! The  CAT's"])
    ids = theirs.encode("A cat, the end", add_special_tokens=False)
    assert ours.decode(ids) == theirs.decode(ids) == "a cat , the end"


@pytest.mark.parametrize("is_user_defined", [False, True])
def test_a_config_renames_a_piece_that_no_merge_builds(cli, is_user_defined):
    spare = {"user_defined": ["[X]"]} if is_user_defined else {"more": [("[X]", 0)]}
    processor = sentencepiece_file("in/tokenizer.model", **spare)
    id_ = processor.piece_to_id("[X]")
    write_config("in", added_tokens_decoder={id_: {"content": "<|end|>", "special": True}})
    assert tok_train.import_tokenizer("in", "out").special_token_ids["<|end|>"] == id_
    back = Tokenizer.from_file("out/tokenizer.json")
    assert back.encode("a b<|end|>").ids == [*processor.encode("a b"), id_]
    assert (back.token_to_id("[X]"), back.get_vocab_size()) == (None, len(processor))


def test_a_config_cannot_rename_a_learned_piece(cli):
    id_ = sentencepiece_file("in/tokenizer.model").piece_to_id("▁a")
    write_config("in", added_tokens_decoder={id_: {"content": "<|end|>"}})
    assert f"both have the id {id_}" in cli("import", "in", "-o", "out").err


def test_another_formats_config_is_carried_whole(cli):
    sentencepiece_file("in/tokenizer.model", user_defined=["<image>", "<boi>"])
    named = {"image_token": "<image>", "extra_special_tokens": {"boi_token": "<boi>"}}
    write_config("in", processor_class="Mine", split_special_tokens=True, **named)
    assert json.loads(cli("import", "in", "-o", "out", "--json").out)["differences"] == []
    loaded = AutoTokenizer.from_pretrained("out")
    assert (loaded.image_token, loaded.boi_token) == ("<image>", "<boi>")
    assert loaded.split_special_tokens
    assert read(Path("out/tokenizer_config.json"))["processor_class"] == "Mine"
