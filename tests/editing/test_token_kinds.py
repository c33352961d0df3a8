"""`rename --ordinary` and `--special`, and the lists of special tokens that transformers reads."""

import json
from pathlib import Path

import pytest
from tokenizers import processors
from transformers import AutoTokenizer

import tok_train
from helpers.toy_tokenizers import (
    as_tokenizer,
    byte_level,
    change,
    llama_style,
    needs_llama_cpp,
    read,
    write_folder,
)


@pytest.fixture
def toy(cli):
    return write_folder(Path("toy"), byte_level(), ["tiktoken", "gguf"])


def state(folder):
    loaded, manifest = AutoTokenizer.from_pretrained(folder), read(Path(folder, "manifest.json"))
    assert tok_train.verify(folder).to_dict().items() >= {"errors": [], "warnings": []}.items()
    return (
        loaded.decode([3, 4, 5], skip_special_tokens=True),
        set(loaded.all_special_tokens) - {"<s>", "</s>"},
        manifest["reserved_free"],
    )


@needs_llama_cpp
def test_a_slot_changes_its_kind_and_keeps_its_id(cli, toy):
    names = ("<|slot_0|>=<think>", "<|slot_1|>=<|end|>")
    kinds = ("--ordinary", "<think>", "--ordinary", "<|slot_2|>")
    assert "id 3: '<think>' is ordinary" in cli("rename", toy, "-o", "a", *names, *kinds).out
    assert state("a") == ("<think><|slot_2|>", {"<|end|>"}, {"<|slot_2|>": 5})
    result = tok_train.rename("a", "b", {}, ordinary=["<|end|>"], special=["<think>"])
    assert result.tokens == {"<|end|>": 4, "<think>": 3}
    assert state("b") == ("<|end|><|slot_2|>", {"<think>"}, {"<|slot_2|>": 5})
    assert tok_train.import_tokenizer("b/tokenizer.gguf", "c").special_token_ids.keys() == {
        *("<unk>", "<s>", "</s>", "<think>")
    }


def test_a_token_that_loses_its_role_stays_special_in_transformers(cli, toy):
    assert cli("rename", toy, "-o", "a", "--role", "eos=<|slot_0|>").status == 0
    assert read(Path("a/tokenizer_config.json"))["additional_special_tokens"] == ["</s>"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["<|slot_0|>=<x>", "--ordinary", "<|slot_0|>"], "after the renaming"),
        (["--special", "the"], "no special or added token"),
        (["--ordinary", "</s>"], "is the eos token"),
        (["--ordinary", "<|slot_0|>", "--special", "<|slot_0|>"], "Choose one"),
        (["--ordinary", "<|slot_0|>", "--role", "pad=<|slot_0|>"], "no special token"),
        (["--ordinary", "<|slot_2|>"], "encoding itself adds"),
    ],
)
def test_refused_kinds(cli, flags, reason):
    tokenizer, start = as_tokenizer(byte_level()), [("<|slot_2|>", 5)]
    tokenizer.post_processor = processors.TemplateProcessing("<|slot_2|> $A", None, start)
    write_folder(Path("toy"), json.loads(tokenizer.to_str()))
    outcome = cli("rename", "toy", "-o", "out", *flags)
    assert (outcome.status, reason in outcome.err) == (2, True), outcome.err


@needs_llama_cpp
def test_an_ordinary_token_is_exact_in_a_llama_gguf_but_not_in_sentencepiece(cli):
    for name in ("gguf", "sentencepiece"):
        write_folder(Path(name), llama_style(), [name])
    command = ("rename", "gguf", "-o", "a", "--ordinary", "<|slot_0|>")
    assert "gains or loses a space" in cli(*command).err
    allowed = {"allow": ["lost_text"]}
    change(Path("gguf/manifest.json"), lambda keys: keys.update(allowed, recipe=allowed))
    assert cli(*command).status == 0
    assert "gguf" in tok_train.verify("a").checked
    outcome = cli("rename", "sentencepiece", "-o", "b", "--ordinary", "<|slot_0|>")
    assert (outcome.status, "would not be exact" in outcome.err) == (1, True)


def test_verify_warns_of_an_ordinary_token_that_is_listed_as_special(cli, toy):
    tok_train.rename(toy, "a", {}, ordinary=["<|slot_0|>"])
    listing = {"additional_special_tokens": ["<|slot_0|>"]}
    change(Path("a/tokenizer_config.json"), lambda config: config.update(listing))
    assert "lists '<|slot_0|>' as special" in cli("verify", "a").out
