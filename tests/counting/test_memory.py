"""--memory holds, or the run says what it needs."""

import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tok_train
from helpers.counting import merges_in
from helpers.training import (
    ENGLISH,
    PROGRAM,
    merges_of,
    run_program,
    write_recipe,
)
from tok_train.corpus.sources.iterables import IterableReader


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


@pytest.fixture
def greedy_reader(monkeypatch):
    """Makes the reader of a source named `greedy` claim a terabyte."""
    chunks = IterableReader.chunks

    def claiming(self, context):
        with context.memory.holding(10**12 * (self.source.name == "greedy"), "to read it"):
            yield from chunks(self, context)

    monkeypatch.setattr(IterableReader, "chunks", claiming)


def test_a_reader_that_claims_too_much_is_told_a_budget_that_works(greedy_reader):
    with pytest.raises(tok_train.TokTrainError, match="too small to read it") as refusal:
        tok_train.train({"vocab_size": 257}, {"greedy": ["ab ab"]}, memory="900GB")
    budget = re.search(r"Give --memory (\w+) or more", str(refusal.value))[1]
    assert tok_train.train({"vocab_size": 257}, {"greedy": ["ab ab"]}, memory=budget).manifest[
        "sources"
    ]


def test_two_runs_in_one_process_each_have_their_own_budget(greedy_reader):
    is_counting, may_finish = threading.Event(), threading.Event()

    def small_run_texts():
        is_counting.set()
        assert may_finish.wait(60)
        yield "cd cd"

    def start_the_small_run():
        runs.append(pool.submit(tok_train.train, recipe, small_run_texts(), memory="900GB"))
        assert is_counting.wait(60)
        yield "ab"

    recipe, runs = {"vocab_size": 257}, []
    with ThreadPoolExecutor(1) as pool:
        try:
            corpus = {"first": start_the_small_run(), "greedy": ["ab"]}
            large = tok_train.train(recipe, corpus, memory="3TB", threads=1)
        finally:
            may_finish.set()
    assert (merges_of(large), merges_of(runs[0].result())) == ([("a", "b")], [("c", "d")])
