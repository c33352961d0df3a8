"""An interrupted run resumes, and trusts nothing that has changed since."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.counting import LARGE
from helpers.platforms import KILLED
from helpers.training import VIETNAMESE, files_in
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.scheduling import memory_shares
from tok_train.counting.table import store

SIZE = len((LARGE + VIETNAMESE).encode())

# Pauses after each chunk, and is killed after its first checkpoint.
DYING = """
import os
from tok_train.cli.app import main
from tok_train.counting.scheduling.checkpoint import Checkpoint
from tok_train.counting.scheduling.threads import ThreadedCount
save, count = Checkpoint.save, ThreadedCount._count
Checkpoint.is_due = property(lambda self: hasattr(ThreadedCount, "has_counted"))
def count_one(self, *rest): count(self, *rest); ThreadedCount.has_counted = self._pause.set()
def save_and_die(self, progress): save(self, progress); os.kill(os.getpid(), 9)
ThreadedCount._count, Checkpoint.save = count_one, save_and_die
main()
"""


def stored(pattern):
    return sorted(Path().glob(f".out*/**/{pattern}"))


@pytest.fixture
def interrupted(cli, large, after_each_checkpoint):
    def interrupt():
        raise KeyboardInterrupt

    after_each_checkpoint.append(interrupt)
    assert cli(large, "-o", "out", "--threads=1").status == 130
    assert stored("checkpoint.json")
    assert stored("*.run")
    after_each_checkpoint.clear()


@pytest.fixture
def run_again(cli, large, monkeypatch):
    """Checks that the files are those of a direct run. Returns stderr, and the bytes counted."""

    def run():
        read, count = [], BatchCounter.count

        def count_and_note(self, batch, *rest):
            read.append(len(batch.text))
            count(self, batch, *rest)

        monkeypatch.setattr(BatchCounter, "count", count_and_note)
        outcome = cli(large, "-o", "out")
        assert files_in("out") == files_in("direct")
        assert not list(Path().glob(".out*"))
        return outcome.err, sum(read)

    return run


def test_a_killed_run_resumes(large, run_again):
    command = [sys.executable, "-c", DYING, large, "-o", "out", "--threads=1"]
    assert subprocess.run(command).returncode == KILLED
    assert stored("checkpoint.json")
    assert stored("*.run")
    err, read = run_again()
    assert "resuming an earlier run" in err
    assert 0 < read < SIZE


def zero_some(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.run", zero_some),
        ("*.run", Path.unlink),
        ("checkpoint.json", lambda path: path.write_text("[]")),
        ("checkpoint.json", lambda path: path.write_text(path.read_text().replace(" 1}", " 2}"))),
    ],
)
def test_a_damaged_checkpoint_is_counted_again(interrupted, run_again, pattern, damage):
    damage(stored(pattern)[0])
    err, read = run_again()
    assert "is damaged" in err
    assert read == SIZE


def test_a_file_replaced_by_one_of_the_same_size_and_time_is_counted_again(cli, interrupted):
    before = Path("large.txt").stat()
    Path("large.txt").write_text(LARGE.replace("e", "x"), encoding="utf-8")
    os.utime("large.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "resuming" not in cli("recipe.yaml", "-o", "out").err
    assert cli("recipe.yaml", "-o", "fresh").status == 0
    assert files_in("out") == files_in("fresh") != files_in("direct")


def test_a_spill_damaged_during_a_run_is_an_error(cli, large, after_each_checkpoint, run_again):
    after_each_checkpoint.append(lambda: zero_some(stored("*.run")[0]))
    outcome = cli(large, "-o", "out")
    assert outcome.status == 1
    assert "are damaged. Check that disk, and run the command again." in outcome.err
    after_each_checkpoint.clear()
    assert "is damaged" in run_again()[0]


def test_checkpoints_spills_and_compaction_change_nothing(
    after_each_checkpoint, run_again, monkeypatch
):
    monkeypatch.setattr(memory_shares, "_LARGEST_TABLE", 5_000_000)
    monkeypatch.setattr(store, "_LEAST_TO_COMPACT", 0)
    monkeypatch.setattr(store, "_MOST_COPIES_WHILE_SMALL", store._MOST_COPIES)
    files, compactions, merged = [], [], store.merged
    monkeypatch.setattr(store, "merged", lambda *given: compactions.append(1) or merged(*given))
    after_each_checkpoint.append(lambda: files.append(stored("*.run")))
    run_again()
    assert len(files) > 1
    assert all(files)
    assert compactions
