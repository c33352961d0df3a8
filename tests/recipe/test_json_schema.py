"""`tok-train schema` accepts what the loader accepts, as judged by the `jsonschema` library."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from helpers.training import ROOT
from tok_train.planning.starter import schema
from tok_train.recipe.loading import load_recipe

VALIDATOR = Draft202012Validator(schema().to_dict())
RECIPES = [*ROOT.glob("configs/*.yaml"), *ROOT.glob("trainer/tok_train/recipe/templates/*.yaml")]


def test_the_command_prints_a_valid_schema_that_describes_each_key(cli):
    schema = json.loads(cli("schema").out)
    Draft202012Validator.check_schema(schema)
    for section in (schema, *schema["$defs"].values()):
        assert [
            key for key, rule in section["properties"].items() if not rule.get("description")
        ] == []


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.name)
def test_every_example_is_accepted(path):
    VALIDATOR.validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize(
    "line",
    [
        "corpus: a.txt",
        "corpus: {path: a.txt, field: text, limit: 2GB, sample: 1e-3}",
        "corpus: [a.txt, {counts: a.parquet}, {path: b, field: [a, b], limit: 5}]",
        "special_tokens: '<s>'",
        "special_tokens: ['<s>', {content: '<m>', lstrip: true}]",
        "special_tokens: {tokens: '<s>', at: 4}",
        "special_tokens: [{reserve: {pattern: '<{i}>', count: 2, names: {0: '<a>'}}}]",
        "special_tokens:",
        "added_tokens: [0, no, {content: a, id: 7}]",
        "normalizer: nfc",
        "pre_tokenizer: [{split: a}, {type: Metaspace, split: false}, gpt2]",
        "base: some/model",
        "output: {formats: tiktoken}",
    ],
)
def test_short_forms_are_accepted_by_both(tmp_path, line):
    (tmp_path / "r.yaml").write_text(text := f"vocab_size: 1_000\n{line}")
    load_recipe(tmp_path / "r.yaml")
    VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "line",
    [
        "normaliser: NFC",
        "model: {alphabett: bytes}",
        "corpus: {pth: a}",
        "corpus: [{path: a, limit: lots}]",
        "special_tokens: [{content: a, lstripp: true}]",
        "special_tokens: [{reserve: {pattern: a, count: 1, frist: 2}}]",
        "pre_tokenizer: {splt: a}",
        "superwords: {sample: 0.5}",
    ],
)
def test_a_misspelt_or_missing_key_is_rejected(line):
    assert not VALIDATOR.is_valid(yaml.safe_load(f"vocab_size: 1000\n{line}"))


def test_required_keys_may_come_from_the_recipe_that_is_extended():
    assert not VALIDATOR.is_valid({"corpus": "a"})
    VALIDATOR.validate({"extends": "a.yaml", "superwords": {"sample": 0.5}})
