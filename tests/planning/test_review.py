"""Warnings about a recipe that trains, but perhaps not as its author expects."""

from pathlib import Path

import pytest

import tok_train
from helpers.training import ENGLISH

FALLBACK = {"model": {"alphabet": "characters", "byte_fallback": True}}
SPACE_FIRST = {"type": "ByteLevel", "add_prefix_space": True, "use_regex": False}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"pre_tokenizer": [{"split": r"\p{N}"}, "metaspace"]} | FALLBACK, "four  5 6 th"),
        ({"pre_tokenizer": "llama3"}, "cuts words such as किताब"),
        (
            {"pre_tokenizer": ["Digits", "metaspace"]} | FALLBACK,
            "1.0 cannot load Metaspace after Digits",
        ),
        ({"pre_tokenizer": ["o200k", SPACE_FIRST]}, "1.0 cannot load ByteLevel"),
    ],
)
def test_train_gives_every_warning_that_check_gives(cli, keys, words):
    Path("a.txt").write_text(f"किताब {ENGLISH}", encoding="utf-8")
    recipe = {"vocab_size": 350, "corpus": "a.txt", "allow": ["lost_text"]} | keys
    warnings = tok_train.check(recipe).warnings
    assert any(words in warning for warning in warnings), warnings
    assert tok_train.train(recipe).warnings == warnings


def test_an_ordinary_recipe_has_no_warning():
    recipe = {"vocab_size": 300, "normalizer": "NFC", "special_tokens": ["<s>"]}
    assert tok_train.train(recipe, [ENGLISH]).warnings == []


def test_a_normalizer_that_panics_on_another_script_is_refused():
    steps = [{"type": "Replace", "pattern": {"Regex": "[a-z]*"}, "content": "x"}, "Lowercase"]
    with pytest.raises(tok_train.RecipeError, match="normalizer: `tokenizers` fails"):
        tok_train.train({"vocab_size": 300, "normalizer": steps}, ["some text"])
