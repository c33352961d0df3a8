"""An interrupted run resumes, and gives the same files."""

import subprocess
import sys
from pathlib import Path

import pytest

from helpers.counting import LARGE
from helpers.training import (
    VIETNAMESE,
    files_in,
)
from tok_train.counting import memory
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.checkpoint import Checkpoint
from tok_train.counting.threads import ThreadedCount


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_killed_run_resumes_unless_its_input_changed(cli, large, monkeypatch, is_changed):
    dying = (
        "import os, sys\n"
        "from tok_train.counting import checkpoint, threads\n"
        "save, count = checkpoint.Checkpoint.save, threads.ThreadedCount._count\n"
        "def count_one(self, *arguments): count(self, *arguments); self._pause.set()\n"
        "def save_and_die(self, state): save(self, state); os.kill(os.getpid(), 9)\n"
        "threads.ThreadedCount._count, checkpoint.Checkpoint.save = count_one, save_and_die\n"
        "from tok_train.cli.app import main; main()"
    )
    assert (
        subprocess.run([sys.executable, "-c", dying, large, "-o", "out", "--threads=1"]).returncode
        == -9
    )
    assert list(Path().glob(".out*/**/checkpoint.json"))
    assert list(Path().glob(".out*/**/*.run"))
    if is_changed:
        Path("large.txt").write_text(LARGE, encoding="utf-8")
    read, count = [], BatchCounter.count
    monkeypatch.setattr(
        BatchCounter,
        "count",
        lambda self, batch, *rest: (read.append(len(batch.text)), count(self, batch, *rest)),
    )
    outcome = cli(large, "-o", "out")
    assert ("resuming an earlier run" in outcome.err) != is_changed
    assert (sum(read) == len((LARGE + VIETNAMESE).encode())) == is_changed
    assert files_in("out") == files_in("direct")
    assert not list(Path().glob(".out*"))


def test_checkpoints_and_spills_change_nothing(cli, large, monkeypatch):
    count = ThreadedCount._count
    monkeypatch.setattr(
        ThreadedCount, "_count", lambda self, *rest: (count(self, *rest), self._pause.set())
    )
    monkeypatch.setattr(memory, "_LARGEST_TABLE", 500_000)
    spilled, save = [], Checkpoint.save

    def save_and_look(self, progress):
        save(self, progress)
        spilled.append(len(list(Path().glob(".out*/**/*.run"))))

    monkeypatch.setattr(Checkpoint, "save", save_and_look)
    assert cli(large, "-o", "out").status == 0
    assert len(spilled) > 1
    assert min(spilled) > 1
    assert files_in("out") == files_in("direct")
