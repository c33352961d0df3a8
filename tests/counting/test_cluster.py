"""A real Dask scheduler and two worker processes, all on the loopback address."""

import subprocess
import sys
from pathlib import Path

import dask
import pytest
from distributed import LocalCluster

from helpers import servers
from helpers.servers import LOOPBACK
from helpers.training import ENGLISH, files_in, random_text, read_json, write_recipe

# The first worker that runs this is killed in the middle of its task.
FATAL_GENERATOR = """
import os, pathlib
def texts():
    yield "before the kill"
    bait = pathlib.Path(__file__).with_name("bait")
    try:
        bait.rename(bait.with_name("taken"))
        os.kill(os.getpid(), 9)
    except FileNotFoundError:
        yield "after the kill"
"""


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as made:
        yield made


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_cluster_gives_the_files_of_a_local_run(cli, cluster, is_killed):
    Path("large.txt").write_text(random_text(500_000, 50_000), encoding="utf-8")
    Path("bad.jsonl").write_text('{"text": "fine"}\n{"text": null}\n')
    Path("g.py").write_text(FATAL_GENERATOR)
    corpus = [
        "large.txt",
        {"path": "bad.jsonl", "on_error": "skip", "share": 0.01},
        {"generator": "g.py:texts"},
        {"path": "large.txt", "documents": "line", "holdout": 0.5},
    ]
    recipe = write_recipe(vocab_size=2000, normalizer="NFC", special_tokens=["<s>"], corpus=corpus)
    assert cli(recipe, "-o", "local").status == 0
    if is_killed:
        Path("bait").touch()
    outcome = cli(recipe, "-o", "remote", "--scheduler", cluster.scheduler_address)
    assert outcome.status == 0, outcome.err
    assert Path("taken").exists() == is_killed
    assert files_in("remote") == files_in("local")
    assert read_json("remote/manifest.json")["sources"][1]["skipped"] == 1


def test_damage_on_a_worker_is_reported_with_its_place(cli, cluster):
    Path("a.txt").write_bytes(ENGLISH.encode()[:50] + b"\n\xff")
    outcome = cli(
        write_recipe(vocab_size=300, corpus="a.txt"), "--scheduler", cluster.scheduler_address
    )
    assert outcome.status == 1
    assert "a.txt" in outcome.err
    assert "line 2" in outcome.err


@pytest.mark.parametrize(
    ("is_on", "first_safe", "warns"),
    [(True, (99,), True), (False, (99,), False), (True, sys.version_info[:3], False)],
)
def test_a_profiler_that_can_freeze_workers_is_warned_of(
    cli, cluster, monkeypatch, is_on, first_safe, warns
):
    name = "tok_train.counting.scheduling.cluster._FIRST_PYTHON_SAFE_TO_PROFILE"
    monkeypatch.setattr(name, first_safe)
    Path("a.txt").write_text(ENGLISH, encoding="utf-8")
    recipe = write_recipe(vocab_size=300, corpus="a.txt")
    with dask.config.set({"distributed.worker.profile.enabled": is_on}):
        outcome = cli(recipe, "--scheduler", cluster.scheduler_address)
    assert outcome.status == 0, outcome.err
    assert ("profiler can freeze a worker" in outcome.err) == warns


def test_a_url_is_downloaded_once(cli, cluster):
    content = random_text(20_000, 2_000).encode()
    with servers.serving() as site:
        site.files["a.txt"] = content
        recipe = write_recipe(vocab_size=400, corpus=f"{site.url}/a.txt")
        assert cli(recipe, "-o", "remote", "--scheduler", cluster.scheduler_address).status == 0
        assert site.sent == len(content)
        assert cli(recipe, "-o", "local").status == 0
    assert files_in("remote") == files_in("local")


def test_the_run_gives_up_when_the_last_worker_has_died(cli, monkeypatch):
    monkeypatch.setattr("tok_train.counting.scheduling.cluster._WAIT_SECONDS", 0.2)
    monkeypatch.setattr("tok_train.counting.scheduling.cluster._POLL_SECONDS", 0.05)
    Path("g.py").write_text(FATAL_GENERATOR)
    Path("bait").touch()
    recipe = write_recipe(vocab_size=300, corpus=[{"generator": "g.py:texts"}])
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        address = empty.scheduler_address
        command = ["-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1"]
        options = ["--nthreads", "1", "--no-nanny", "--no-dashboard"]
        options += ["--dashboard-address", "127.0.0.1:0"]
        with subprocess.Popen([sys.executable, *command, *options]) as worker:
            try:
                empty.wait_for_workers(1, timeout=60)
                outcome = cli(recipe, "--scheduler", address)
            finally:
                worker.kill()
    assert Path("taken").exists()
    assert outcome.status == 1
    assert "has no worker. Waiting 0.2 s" in outcome.err
    assert "has had no worker for 0.2 s" in outcome.err
