"""`init --from`: training on the derived recipe gives the same pipeline and special tokens."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from helpers.toy_tokenizers import (
    GPT2,
    ROBERTA,
    SMOL,
    append,
    byte_level,
    from_hub,
    llama_style,
    mixed_texts,
    read,
    write_folder,
)
from tok_train.planning.from_tokenizer import _yaml, recipe_from
from tok_train.runtime.reporting import Reporter
from tok_train.storage.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import flattened


def derived(reference):
    return yaml.safe_load(recipe_from(TokenizerFolder.find(str(reference)), Reporter()))


def shape(path):
    tokenizer = Tokenizer.from_file(str(path))
    document = json.loads(tokenizer.to_str())
    stages = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
    options = [document["model"][key] for key in ("unk_token", "byte_fallback", "fuse_unk")]
    steps = [flattened(document[stage]) for stage in stages]
    return tokenizer.get_vocab_size(), document["added_tokens"], steps, options


def retrained(cli, tmp_path, path):
    (tmp_path / "text.txt").write_text("".join(mixed_texts(3, 4)), encoding="utf-8")
    assert cli("init", "--from", path, "-o", "like.yaml").status == 0
    outcome = cli("like.yaml", "--set", "corpus=text.txt", "--set", "if_short=pad", "-o", "out")
    assert outcome.status == 0, outcome.err
    assert shape(tmp_path / "out/tokenizer.json") == shape(path)
    return read(tmp_path / "out/tokenizer_config.json")


def with_a_tail(document):
    for token in ("<tool>", "no", "1e3"):
        append(document, token, special=False, normalized=token == "no")
    for token in ("<a>", *(f"<r{n}>" for n in range(8, 12)), "<b>", "<r13>", "<r14>", "<r15>"):
        append(document, token, special=True, lstrip=token == "<b>")
    return document


def test_numbered_runs_fold_into_patterns(tmp_path):
    recipe = derived(write_folder(tmp_path / "toy", with_a_tail(byte_level("qwen2"))))
    assert (recipe["pre_tokenizer"], recipe["roles"]) == ("qwen2", {"bos": "<s>", "eos": "</s>"})
    assert [(block["at"], *block["reserve"].values()) for block in recipe["special_tokens"]] == [
        ("start", "<|slot_{i}|>", 0, 3),
        ("end", "<r{i}>", 8, 4),
        ("end", "<r{i}>", 13, 3),
    ]


def with_a_name_after_the_slots():
    document = llama_style()
    vocab = document["model"]["vocab"]
    symbol = next(token for token, id_ in vocab.items() if id_ == 6)
    append(document, "<after>", special=True)
    vocab[symbol], vocab["<after>"] = vocab["<after>"], 6
    document["added_tokens"][-1]["id"] = 6
    return document


@pytest.mark.parametrize(
    "make", [byte_level, lambda: byte_level(r"\d|'"), llama_style, with_a_name_after_the_slots]
)
def test_training_on_the_recipe_gives_the_same_shape(cli, tmp_path, make):
    folder = write_folder(tmp_path / "toy", with_a_tail(make()), model_max_length=77)
    config = retrained(cli, tmp_path, folder / "tokenizer.json")
    assert (config["bos_token"], config["model_max_length"]) == ("<s>", 77)


@pytest.mark.parametrize(
    ("model", "eos"), [(GPT2, "<|endoftext|>"), (ROBERTA, "</s>"), (SMOL, "<|im_end|>")]
)
def test_published_tokenizers(cli, tmp_path, model, eos):
    stored = from_hub(model)
    config = retrained(cli, tmp_path, stored.file)
    assert (config["eos_token"], config["tokenizer_class"]) == (eos, "PreTrainedTokenizerFast")
    assert config.get("chat_template") == stored.json("tokenizer_config.json").get("chat_template")


def test_what_is_not_carried_over_is_said(tmp_path):
    document, reporter = byte_level(), Reporter()
    document["model"]["ignore_merges"] = True
    text = recipe_from(
        TokenizerFolder.find(str(write_folder(tmp_path / "toy", document))), reporter
    )
    assert "# Not carried over: model.ignore_merges" in text
    assert "ignore_merges" in reporter.warnings[0]


@given(st.text() | st.text("a \n'#:", min_size=81))
def test_any_text_survives_the_yaml(text):
    value = {"tokens": [text], "inner": {"list": [], "text": text}}
    assert yaml.safe_load(f"{_yaml('key', value)}\nnext: 1\n") == {"key": value, "next": 1}
