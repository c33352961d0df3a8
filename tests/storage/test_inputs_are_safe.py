"""No command replaces an input, and one that is stopped leaves nothing behind for long."""

import errno
import os
import subprocess
import time
from pathlib import Path

import pytest

import tok_train
from helpers.toy_tokenizers import contents
from helpers.training import ENGLISH, PROGRAM, write_recipe


@pytest.fixture
def trained(cli):
    Path("a.txt").write_text(ENGLISH, encoding="utf-8")
    assert cli(write_recipe(vocab_size=280, corpus="a.txt"), "-o", "out").status == 0


@pytest.mark.parametrize(
    "command",
    [
        ["count", "recipe.yaml", "-o", "a.txt"],
        ["count", "recipe.yaml", "-o", "recipe.yaml"],
        ["train", "recipe.yaml", "--set", "base=out", "--set", "vocab_size=290", "-o", "out"],
        ["train", "recipe.yaml", "--set", "corpus=out/added_tokens.json", "-o", "out"],
        ["reserve", "out/tokenizer.json", "--pattern", "<{i}>", "--count", 1, "-o", "out"],
        ["prune", "out", "--corpus", "a.txt", "--size", 270, "-o", "out"],
        ["import", "out", "-o", "out"],
        ["rebuild", "out", "-o", "out"],
    ],
)
def test_not_even_force_replaces_an_input(cli, trained, command):
    before = contents(Path())
    outcome = cli(*command, "--force")
    assert (outcome.status, "input, which is never changed" in outcome.err) == (2, True), outcome
    assert contents(Path()) == before


def test_the_next_rebuild_clears_up_after_one_that_was_killed(cli):
    tok_train.train({"vocab_size": 280}, [ENGLISH], "out")
    Path("a.txt").write_text(ENGLISH, encoding="utf-8")
    command = ["rebuild", "out", "-o", "again", "--set"]
    scratch = Path("scratch").absolute()
    scratch.mkdir()
    waiting = [*PROGRAM, *command, "corpus=-"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, env=environment) as process:
        while process.poll() is None and not Path(".again.tok-train/lock").exists():
            time.sleep(0.02)
        process.kill()
    assert Path(".again.tok-train").exists()
    assert cli(*command, "corpus=a.txt").status == 0
    assert sorted(path.name for path in Path().iterdir()) == ["a.txt", "again", "out", "scratch"]


def test_a_rebuild_on_a_full_disk_names_the_path(cli, trained, monkeypatch):
    write = Path.write_bytes

    def write_until_full(path, content):
        if path.name == "tokenizer.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, content)

    before = set(Path().iterdir())
    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    outcome = cli("rebuild", "out", "-o", "again")
    assert (outcome.status, "again: cannot be written: No space left" in outcome.err) == (1, True)
    assert set(Path().iterdir()) == before
