"""`python -m benchmarks`, on stand-ins for tok-train and gigabpe that write given merges."""

import os
import re
import subprocess
import sys

import pytest

from helpers.platforms import needs_posix
from helpers.training import ROOT

WRITE = """
import json, os, pathlib
def write(*arguments, **options):
    with open({log!r}, "a") as log:
        log.write("{name} ")
    pathlib.Path("out").mkdir(exist_ok=True)
    pathlib.Path("out/tokenizer.json").write_text(json.dumps({{"model": {{"merges": {merges}}}}}))
"""
FILL_CACHE = 'os.makedirs(os.environ["TOK_TRAIN_CACHE"] + "/kernel", exist_ok=True)\nwrite()'
MERGES = [["a", "b"], ["ab", "c"]]

pytestmark = needs_posix  # For the peak memory.


@pytest.fixture
def benchmarks(tmp_path):
    def run(*arguments, peer=MERGES, other=MERGES, ours=MERGES):
        def program(name, merges):
            return WRITE.format(log=str(tmp_path / "log"), name=name, merges=merges)

        files = {
            "prose.txt": "abc\n",
            "new/tok_train/__init__.py": "",
            "new/tok_train/__main__.py": program("new", ours) + FILL_CACHE,
            "new/gigabpe.py": program("peer", peer) + "train_tokenizer = write",
            "new/gigabpe-1.dist-info/METADATA": "Name: gigabpe\nVersion: 1",
            "new/sitecustomize.py": "import sys; sys.modules['rustbpe'] = None",
            "old/trainer/tok_train/__init__.py": "",
            "old/trainer/tok_train/__main__.py": program("old", other) + "write()",
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return subprocess.run(
            [sys.executable, "-m", "benchmarks", "--corpora", tmp_path, "--repeats=1", *arguments],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(tmp_path / "new")},
            capture_output=True,
            text=True,
        )

    return run


def test_checkouts_and_peers_take_turns_and_compiling_is_not_timed(benchmarks, tmp_path):
    options = ["--against", tmp_path / "old", "--repeats=2", "--peers", "gigabpe", "rustbpe"]
    done = benchmarks("training", *options, peer=[*MERGES, ["c", "d"]])
    assert done.returncode == 0, done.stderr
    turn = "new old peer new old peer new old new old peer "
    assert (tmp_path / "log").read_text() == "new " + turn + turn.replace("new old", "old new")
    cost, ratio = r"[\d.]+ s, \d+ MB", r"[\d.]+"
    cells = ["prose.txt", cost, cost, ratio, "at least 4: (met|missed)", cost, ratio]
    assert re.search(r" \| ".join(cells), done.stdout)
    assert "Skipped rustbpe: not installed" in done.stdout
    assert re.search(r"Skipped a corpus: there is no .*cjk\.txt", done.stdout)


@pytest.mark.parametrize("merges", [MERGES[::-1], MERGES[:1]])
def test_times_are_not_compared_if_the_merges_differ(benchmarks, tmp_path, merges):
    options = ["--against", tmp_path / "old", "--peers", "gigabpe"]
    done = benchmarks("training", *options, peer=merges, other=merges)
    assert (done.returncode, "differ in: training" in done.stderr) == (1, True)
    (row,) = (line for line in done.stdout.split("\n") if line.startswith("| prose.txt |"))
    assert row.count("the merges differ") == 2


def test_a_failing_run_ends_the_command_unless_it_is_the_other_checkouts(benchmarks, tmp_path):
    options = ["training", "--against", tmp_path / "old", "--peers"]
    done = benchmarks(*options, other="no_such_option")
    assert (done.returncode, "Left out" in done.stderr) == (0, True)
    assert "| prose.txt |" in done.stdout and "other checkout" not in done.stdout
    done = benchmarks(*options, ours="no_such_option")
    assert (done.returncode, "no_such_option" in done.stderr) == (1, True)


def test_the_docs_name_every_case(benchmarks):
    cases = re.findall(r"^  (\S+)", benchmarks("--help").stdout.split("cases:")[1], re.MULTILINE)
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert cases
    assert [case for case in cases if f"## {case}\n" not in page and f"`{case}`" not in page] == []
