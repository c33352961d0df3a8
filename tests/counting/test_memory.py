"""--memory holds, or the run says what it needs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.counting import merges_in
from helpers.training import (
    ENGLISH,
    PROGRAM,
    run_program,
    write_recipe,
)


def peak_megabytes(*arguments):
    """Through a small go-between: a child's peak starts from the size of its parent."""
    code = (
        "import resource as r, subprocess, sys; status = subprocess.call(sys.argv[1:], stdout=2); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6); sys.exit(status)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, *PROGRAM, *arguments], capture_output=True, text=True
    )
    return done, float(done.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory as Linux reports it")
def test_too_many_words_stop_within_the_budget_and_can_resume(cli):
    import numpy as np

    letters = np.random.default_rng(0).integers(97, 123, (2_500_000, 10), np.uint8)
    letters[:, 0] = 32
    Path("a.txt").write_bytes(letters.tobytes() + ENGLISH.encode() * 2)
    write_recipe(vocab_size=400, corpus="a.txt")
    assert (
        run_program("recipe.yaml", "-o", "direct", "--set", "model.min_word_count=2").returncode
        == 0
    )
    Path("out.counts.parquet").write_text("mine")
    done, peak = peak_megabytes("recipe.yaml", "-o", "out", "--memory", "300MB")
    assert Path("out.counts.parquet").read_text() == "mine"
    assert (done.returncode, Path("out").exists()) == (1, False)
    assert "min_word_count: 2" in done.stderr
    assert peak < 330
    Path("a.txt").unlink()
    flags = shlex.split(re.search("same command with: (.*)", done.stderr)[1])
    done, peak = peak_megabytes("recipe.yaml", "-o", "out", "--memory", "300MB", *flags)
    assert done.returncode == 0, done.stderr
    assert peak < 330
    assert merges_in("out") == merges_in("direct")


def test_a_budget_below_the_program_itself_is_refused(cli, pair):
    outcome = cli(write_recipe(vocab_size=300, corpus="en.txt"), "--memory", "20MB")
    assert outcome.status == 1
    assert re.search(r"Give --memory \d+MB or more", outcome.err)


def test_a_reader_that_claims_too_much_is_told_a_budget_that_works(cli):
    Path("g.py").write_text(
        "from tok_train.runtime.budget import holding_memory\n"
        "def texts():\n"
        "    with holding_memory(10**12, 'to read it'):\n"
        "        yield 'ab ab'\n"
    )
    recipe = write_recipe(vocab_size=257, corpus={"generator": "g.py:texts"})
    outcome = cli(recipe, "-o", "out", "--memory", "900GB")
    assert outcome.status == 1
    budget = re.search(r"too small to read it. Give --memory (\w+) or more", outcome.err)[1]
    assert cli(recipe, "-o", "out", "--memory", budget).status == 0
