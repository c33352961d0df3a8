"""Corpora in the working folder, and runs that save a checkpoint at every chance."""

from pathlib import Path

import pytest

from helpers.counting import LARGE
from helpers.training import (
    ENGLISH,
    VIETNAMESE,
    write_recipe,
)
from tok_train.counting.scheduling.checkpoint import Checkpoint
from tok_train.counting.scheduling.threads import ThreadedCount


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


@pytest.fixture
def after_each_checkpoint(monkeypatch):
    """Makes runs save a checkpoint after each chunk, and then call the functions in this list."""
    actions, counted, save, count = [], [], Checkpoint.save, ThreadedCount._count

    def count_and_pause(self, *arguments):
        count(self, *arguments)
        counted.append(self._pause.set())

    def save_and_act(self, progress):
        save(self, progress)
        counted.clear()
        for action in actions:
            action()

    monkeypatch.setattr(Checkpoint, "is_due", property(lambda self: bool(counted)))
    monkeypatch.setattr(Checkpoint, "save", save_and_act)
    monkeypatch.setattr(ThreadedCount, "_count", count_and_pause)
    return actions
