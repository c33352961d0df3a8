"""Corpora in the working folder."""

from pathlib import Path

import pytest

from helpers.counting import LARGE
from helpers.training import (
    ENGLISH,
    VIETNAMESE,
    write_recipe,
)


@pytest.fixture
def pair(cli):
    Path("en.txt").write_text(ENGLISH)
    Path("vi.txt").write_text(VIETNAMESE, encoding="utf-8")


@pytest.fixture
def large(cli, pair):
    Path("large.txt").write_text(LARGE, encoding="utf-8")
    corpus = [{"path": "large.txt", "documents": "line"}, {"path": "vi.txt", "share": 0.1}]
    write_recipe(vocab_size=2000, corpus=corpus)
    assert cli("recipe.yaml", "-o", "direct").status == 0
    return "recipe.yaml"
