"""Every command carries tokenizer_config.json whole, apart from the keys that go stale."""

import json
from pathlib import Path

import pytest
from tokenizers import pre_tokenizers, processors
from transformers import AutoTokenizer

import tok_train
from helpers.toy_tokenizers import as_tokenizer, byte_level, change, read, write_folder
from helpers.training import ENGLISH
from tok_train.planning.starter import init

KEPT = {
    "image_token": "<|slot_0|>",
    "extra_special_tokens": {"boi_token": "<|slot_1|>"},
    "processor_class": "Gemma3Processor",
    "split_special_tokens": True,
    "clean_up_tokenization_spaces": True,
    "unknown_key": {"a": [1]},
}


def continue_it(source):
    tok_train.train({"vocab_size": 530, "base": source}, [ENGLISH], "out", quiet=True)


def import_vocab_json(source):
    tok_train.export(source, source, "vocab-merges", inexact=True)
    tok_train.import_tokenizer(f"{source}/vocab.json", "out")


def train_one_like_it(source):
    init(source=source, output="like.yaml")
    tok_train.train("like.yaml", [ENGLISH], "out", quiet=True)


REWRITING = {
    "base": continue_it,
    "import": lambda source: tok_train.import_tokenizer(source, "out"),
    "import vocab.json": import_vocab_json,
    "init --from": train_one_like_it,
}
EDITING = {
    "reserve": lambda source: tok_train.reserve(source, "out", pattern="<{i}>", count=1),
    "prune": lambda source: tok_train.prune(source, "out", corpus=[ENGLISH], size=300),
}


@pytest.mark.parametrize("command", REWRITING | EDITING)
def test_keys_and_named_tokens_are_kept(cli, command):
    write_folder(Path("toy"), byte_level(), **KEPT)
    (REWRITING | EDITING)[command]("toy")
    assert KEPT.items() < read(Path("out/tokenizer_config.json")).items()
    loaded = AutoTokenizer.from_pretrained("out")
    assert (loaded.image_token_id, loaded.boi_token_id, loaded.eos_token_id) == (3, 4, 2)
    assert len(loaded) == read(Path("out/manifest.json"))["vocab_size"]


@pytest.mark.parametrize("command", ["base", "import", "init --from"])
def test_stale_keys_are_dropped(cli, command):
    stale = {"auto_map": {"AutoTokenizer": ["a.B", None]}, "vocab_file": "/old/vocab.json"}
    stale |= {"add_bos_token": True, "audio_token": "<absent>", "vocab_size": 520}
    named = {"boi_token": "<|slot_1|>", "eoi_token": "<absent>"}
    write_folder(Path("toy"), byte_level(), extra_special_tokens=named, **stale)
    REWRITING[command]("toy")
    config = read(Path("out/tokenizer_config.json"))
    assert config.pop("add_bos_token") is False  # It now follows tokenizer.json.
    assert stale.keys().isdisjoint(config)
    assert config["extra_special_tokens"] == {"boi_token": "<|slot_1|>"}


def test_a_recipe_sets_a_role_that_the_base_left_null_and_adds_to_its_special_tokens(cli):
    write_folder(Path("toy"), byte_level(), pad_token=None, extra_special_tokens=["<unk>"])
    tokens = [{"at": "end", "tokens": ["<pad>", "<new>"]}]
    keys = {"base": "toy", "special_tokens": tokens, "roles": {"pad": "<pad>"}}
    tok_train.train({"vocab_size": 530} | keys, [ENGLISH], "out", quiet=True)
    loaded = AutoTokenizer.from_pretrained("out")
    assert loaded.pad_token == "<pad>"
    assert {"<unk>", "<new>"} < set(loaded.all_special_tokens)


@pytest.mark.parametrize("command", ["base", "prune"])
@pytest.mark.parametrize("is_exact", [True, False])
def test_a_class_that_only_config_json_gives_is_kept_if_it_is_exact(cli, command, is_exact):
    tokenizer = as_tokenizer(byte_level("gpt2" if is_exact else "qwen2"))
    tokenizer.add_special_tokens(["<pad>", "<mask>"])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    if is_exact:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    toy = write_folder(Path("toy"), json.loads(tokenizer.to_str()))
    (toy / "manifest.json").unlink()
    change(toy / "tokenizer_config.json", dict.clear)
    model = {"model_type": "roberta", "bos_token_id": 1, "eos_token_id": 2}
    (toy / "config.json").write_text(json.dumps(model))
    (REWRITING | EDITING)[command]("toy")
    loaded = AutoTokenizer.from_pretrained("out")
    assert (type(loaded).__name__ == "RobertaTokenizer") == is_exact
    assert (loaded.cls_token, loaded.mask_token) == ("<s>", "<mask>")
    assert tok_train.verify("out").errors == []


def test_a_recipes_own_null_hides_a_role_from_transformers(cli):
    keys = {"special_tokens": ["<s>"], "roles": {"bos": "<s>"}}
    output = {"tokenizer_config": {"bos_token": None}}
    tok_train.train({"vocab_size": 260, "output": output} | keys, [ENGLISH], "out", quiet=True)
    assert read(Path("out/tokenizer_config.json"))["bos_token"] is None
