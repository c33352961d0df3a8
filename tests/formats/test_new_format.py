"""A new format is one class and its registration. Every command then handles it."""

import json
import shutil
from pathlib import Path

import pytest

import tok_train
from helpers.toy_tokenizers import change, read
from helpers.training import ENGLISH, write_recipe
from tok_train.formats.exactness import Note, require_same_ids
from tok_train.formats.interface import Format
from tok_train.formats.registry import FORMATS
from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import json_bytes


class Toy(Format):
    files = ("tokens.toy",)
    holds_nul = False

    def check(self, tokenizer, config):
        if tokenizer.has_affixes:
            raise Inexact("it has no word markers")
        return [Note("it is only a toy")]

    def render(self, tokenizer, config, title):
        content = {"eos": config["eos_token"], "ids": tokenizer.ids, "merges": tokenizer.merges}
        return {"tokens.toy": json_bytes(content)}

    def load(self, files, tokenizer):
        content = json.loads(files["tokens.toy"])
        require_same_ids(content["ids"], tokenizer.ids)
        model = {"vocab": content["ids"], "merges": content["merges"]}
        return tokenizer.changed(model=model).encode


@pytest.fixture
def recipe(cli, monkeypatch):
    monkeypatch.setitem(FORMATS, "toy", Toy())
    Path("a.txt").write_text(ENGLISH + "\0")
    keys = {"special_tokens": ["</s>"], "roles": {"eos": "</s>"}, "output": {"formats": ["toy"]}}
    return write_recipe(vocab_size=400, corpus="a.txt", **keys)


def test_training_and_every_edit_keep_its_file_right(cli, recipe):
    assert "toy: it is only a toy." in cli(recipe, "-o", "a").err
    tok_train.reserve("a", "b", pattern="<{i}>", count=2)
    tok_train.rename("b", "c", {"<1>": "<end>"}, roles={"eos": "<end>"})
    tok_train.prune("c", "d", corpus="a.txt", size=300)
    for folder, size, eos in ("b", 402, "</s>"), ("c", 402, "<end>"), ("d", 300, "<end>"):
        content = read(Path(folder, "tokens.toy"))
        assert (len(content["ids"]), content["eos"]) == (size, eos)
        assert content["ids"] == read(Path(folder, "tokenizer.json"))["model"]["vocab"]
        assert "tokens.toy" in read(Path(folder, "manifest.json"))["files"]
    findings = tok_train.verify("d")
    assert (findings.errors, "toy" in findings.checked) == ([], True)
    assert cli("export", "d", "--format", "toy", "-o", "e").status == 0
    assert read(Path("e/tokens.toy")) == read(Path("d/tokens.toy"))


def test_a_changed_file_is_found_and_never_overwritten(cli, recipe):
    assert cli(recipe, "-o", "a").status == 0
    change(Path("a/tokens.toy"), lambda content: content.update(mine=1))
    assert "tokens.toy has changed" in cli("rename", "a", "-o", "b", "</s>=<end>").err
    shutil.copytree("a", "unlisted", ignore=shutil.ignore_patterns("manifest.json"))
    assert "cannot be updated" in cli("rename", "unlisted", "-o", "b", "</s>=<end>").err
    assert "holds tokens.toy" in cli(recipe, "-o", "a", "--force", "--set", "output.formats=[]").err
    change(Path("a/tokens.toy"), lambda content: content["merges"].reverse())
    assert any("tokens.toy: it gives the ids" in error for error in tok_train.verify("a").errors)


def test_a_recipe_follows_what_the_format_can_hold(cli, recipe):
    assert '"toy"' in json.dumps(json.loads(cli("schema").out)["$defs"]["Output"])
    outcome = cli(
        "check", recipe, "--set", "model.end_of_word_suffix=</w>", "--set", "vocab_size=600"
    )
    assert "output.formats.0: the toy format would not be exact" in outcome.err
    outcome = cli("check", recipe, "--set", "output.formats=tyo")
    assert (outcome.status, "token-bytes, toy" in outcome.err) == (2, True)
    characters = ("--set", "model={alphabet: characters, byte_fallback: true}")
    assert cli(recipe, "-o", "a", *characters).status == 0
    assert "\0" not in read(Path("a/tokens.toy"))["ids"]
