"""Counts stay exact through spills, mixes, count files, shards and restarts."""

import re
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.training import (
    ENGLISH,
    PROGRAM,
    ROOT,
    VIETNAMESE,
    files_in,
    merges_of,
    random_text,
    read_json,
    run_program,
    train,
    write_recipe,
)
from tok_train import TokTrainError
from tok_train.counting import corpus_count
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.runs import RunStore, summed
from tok_train.counting.table import WordTable
from tok_train.counting.words import Words
from tok_train.runtime import machine

LARGE = random_text(700_000, 150_000)


def merges_in(folder):
    return read_json(f"{folder}/tokenizer.json")["model"]["merges"]


@settings(max_examples=40)
@given(
    st.lists(
        st.dictionaries(
            st.one_of(
                st.binary(min_size=1, max_size=40),
                st.text("a\0", min_size=1, max_size=20).map(str.encode),
            ),
            st.integers(1, 2**40),
            max_size=60,
        ),
        max_size=4,
    ),
    st.sampled_from([0, 10**7]),
)
def test_tables_and_runs_sum_as_a_counter_does(parts, memory):
    with tempfile.TemporaryDirectory() as folder:
        store = RunStore(Path(folder), memory)
        table = WordTable(memory, lambda run: store.add(0, run))
        for part in parts:
            table.add_counted(Words.of(part))
        store.add(0, table.drain())
        total = [item for words in summed(store, {0: 3}, 10**7, 2) for item in words.items()]
    expected = sum(map(Counter, parts), Counter())
    assert sorted(total) == sorted((word, 3 * count) for word, count in expected.items())


def test_a_partition_too_large_for_memory_is_partitioned_again(tmp_path):
    counts = {str(number).encode(): number for number in range(1, 40_000)}
    store = RunStore(tmp_path, 0)
    table = WordTable(10**8, None)
    table.add_counted(Words.of(counts))
    store.add(0, table.drain())
    parts = list(summed(store, {0: 1}, 1000, 1))
    assert len(parts) > 64
    assert sorted(item for words in parts for item in words.items()) == sorted(counts.items())
    assert len(list(tmp_path.iterdir())) == 1


def test_an_iterator_is_advanced_only_by_the_thread_that_gave_it():
    rows = sqlite3.connect(":memory:").execute("select 'ab' union all select 'ab'")
    assert merges_of(train(text for (text,) in rows)) == [("a", "b")]


@pytest.fixture
def pair(cli):
    Path("en.txt").write_text(ENGLISH)
    Path("vi.txt").write_text(VIETNAMESE, encoding="utf-8")


@pytest.mark.parametrize(("weights", "copies"), [((2, 1), (2, 1)), ((0.5, 1.25), (2, 5))])
def test_a_weight_is_as_if_the_source_were_there_that_often(pair, weights, copies):
    corpus = [
        {"path": name, "weight": w} for name, w in zip(("en.txt", "vi.txt"), weights, strict=True)
    ]
    plain = train([ENGLISH] * copies[0] + [VIETNAMESE] * copies[1], 600)
    assert merges_of(train(None, 600, corpus=corpus)) == merges_of(plain)


def test_thresholds_apply_to_weighted_counts(cli):
    Path("a.txt").write_text("ab\n" * 4 + "cd\n" * 3)
    for key in ("min_frequency", "min_word_count"):
        result = train(None, corpus={"path": "a.txt", "weight": 0.5}, model={key: 2})
        assert merges_of(result) == [("a", "b")]


def test_a_share_is_of_all_the_weighted_bytes(cli):
    Path("a.txt").write_text("ab\n" * 100)
    Path("b.txt").write_text("xy\n" * 7)
    for share, first in ((0.49, ("a", "b")), (0.51, ("x", "y"))):
        result = train(
            None, corpus=[{"path": "a.txt", "weight": 3}, {"path": "b.txt", "share": share}]
        )
        assert merges_of(result)[0] == first
        assert [source["share"] for source in result.manifest["sources"]] == [1 - share, share]


def test_weights_that_could_overflow_are_refused(pair):
    with pytest.raises(TokTrainError, match="64-bit"):
        train(None, corpus={"path": "en.txt", "weight": 1e18})


@pytest.fixture
def large(cli, pair):
    Path("large.txt").write_text(LARGE, encoding="utf-8")
    corpus = [{"path": "large.txt", "documents": "line"}, {"path": "vi.txt", "share": 0.1}]
    write_recipe(vocab_size=2000, corpus=corpus)
    assert cli("recipe.yaml", "-o", "direct").status == 0
    return "recipe.yaml"


def test_shards_of_one_file_give_the_merges_of_a_direct_run(cli, large):
    for number in range(3):
        assert (
            cli("count", large, "-o", f"parts/{number}.parquet", "--shard", f"{number}/3").status
            == 0
        )
        assert pq.read_table(f"parts/{number}.parquet").num_rows > 1000
    assert cli(large, "-o", "out", "--set", "corpus={counts: parts/*.parquet}").status == 0
    assert merges_in("out") == merges_in("direct")
    assert read_json("out/manifest.json")["sources"][0]["bytes"] == len(
        (LARGE + VIETNAMESE).encode()
    )


def test_count_files_add_up_with_weights_and_beside_text(cli, pair):
    write_recipe(vocab_size=600, corpus="en.txt")
    assert cli("count", "recipe.yaml", "-o", "en.parquet").status == 0
    assert cli("count", "recipe.yaml", "-o", "again.parquet", "--threads", 1).status == 0
    assert Path("en.parquet").read_bytes() == Path("again.parquet").read_bytes()
    mixed = train(None, 600, corpus=[{"counts": "en.parquet", "weight": 3}, "vi.txt"])
    assert merges_of(mixed) == merges_of(train([ENGLISH] * 3 + [VIETNAMESE], 600))


def test_a_count_file_of_format_1_still_opens():
    stored = train(None, 500, corpus={"counts": ROOT / "tests/stored/counts-format-1.parquet"})
    assert merges_of(stored) == merges_of(train([ENGLISH], 500))


@pytest.mark.parametrize(
    ("files", "setting", "status", "message"),
    [
        ("[0.parquet]", "name=x", 2, "missing: 1/2"),
        ("[0.parquet, 1.parquet, copy.parquet]", "name=x", 2, "shard 1/2 is given twice"),
        ("[all.parquet, all.parquet]", "name=x", 2, "given twice"),
        ("[0.parquet, 1.parquet, all.parquet]", "name=x", 2, "the same corpus"),
        ("all.parquet", "pre_tokenizer=gpt2", 2, "differs in pre_tokenizer"),
        ("all.parquet", "special_tokens=<s>", 2, "differs in special and added tokens"),
        ("cut.parquet", "name=x", 1, "no whole count file"),
        ("edited.parquet", "name=x", 1, "checksum"),
        ("other.parquet", "name=x", 2, "not written by `tok-train count`"),
    ],
)
def test_count_files_that_do_not_belong_are_refused(cli, pair, files, setting, status, message):
    write_recipe(vocab_size=300, corpus="en.txt")
    for name, shard in (("0", "0/2"), ("1", "1/2"), ("copy", "1/2"), ("all", "0/1")):
        cli("count", "recipe.yaml", "-o", f"{name}.parquet", "--shard", shard)
    Path("cut.parquet").write_bytes(Path("all.parquet").read_bytes()[:-50])
    rows = pq.read_table("all.parquet")
    pq.write_table(rows.replace_schema_metadata(), "other.parquet")
    header = pq.read_metadata("all.parquet").metadata[b"tok_train"]
    pq.write_table(rows[1:].replace_schema_metadata({"tok_train": header}), "edited.parquet")
    outcome = cli("recipe.yaml", "--set", f"corpus={{counts: {files}}}", "--set", setting)
    assert outcome.status == status
    assert message in outcome.err


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_killed_run_goes_on_unless_its_input_changed(cli, large, monkeypatch, is_changed):
    dying = (
        "import os, sys\n"
        "from tok_train.counting import corpus_count, progress, threads\n"
        "save, count = progress.Checkpoint.save, threads.ThreadedCount._count\n"
        "def count_one(self, *arguments): count(self, *arguments); self._pause.set()\n"
        "def save_and_die(self, state): save(self, state); os.kill(os.getpid(), 9)\n"
        "threads.ThreadedCount._count, progress.Checkpoint.save = count_one, save_and_die\n"
        "from tok_train.cli.app import main; main()"
    )
    assert (
        subprocess.run([sys.executable, "-c", dying, large, "-o", "out", "--threads=1"]).returncode
        == -9
    )
    if is_changed:
        Path("large.txt").write_text(LARGE, encoding="utf-8")
    read, count = [], BatchCounter.count
    monkeypatch.setattr(
        BatchCounter,
        "count",
        lambda self, batch, *rest: (read.append(len(batch.text)), count(self, batch, *rest)),
    )
    outcome = cli(large, "-o", "out")
    assert ("going on from an earlier run" in outcome.err) != is_changed
    assert (sum(read) == len((LARGE + VIETNAMESE).encode())) == is_changed
    assert files_in("out") == files_in("direct")
    assert not list(Path().glob(".out*"))


def test_checkpoints_and_spills_change_nothing(cli, large, monkeypatch):
    monkeypatch.setattr(corpus_count, "_CHECKPOINT_SECONDS", (0.01, 0.01))
    monkeypatch.setattr(corpus_count, "_LARGEST_TABLE", 500_000)
    assert cli(large, "-o", "out").status == 0
    assert files_in("out") == files_in("direct")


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
def test_too_many_words_stop_within_the_budget_and_can_go_on(cli):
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


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "50000 100000",
                "job/step/cpu.max": "max 100000",
                "job/memory.max": "3000",
                "job/memory.stat": "anon 1000\nfile 1500",
            },
        ),
        (
            "4:memory:/job\n3:cpu,cpuacct:/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100",
                "cpu,cpuacct/cpu.cfs_period_us": "100",
                "memory/job/memory.limit_in_bytes": "2000",
            },
        ),
    ],
)
def test_container_limits_are_respected(tmp_path, monkeypatch, own, files):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "resident_memory", lambda: 0)
    assert (machine.usable_cores(), machine.default_budget()) == (1, 1700)


def test_a_source_that_the_sample_leaves_empty_is_warned_of(pair, capsys):
    train(None, corpus=["en.txt", {"path": "vi.txt", "sample": 1e-9}])
    assert "the sample kept nothing of vi.txt" in capsys.readouterr().err


def test_shards_of_a_file_that_changed_between_them_do_not_fit_together(cli, pair):
    write_recipe(vocab_size=300, corpus="en.txt")
    for number in (0, 1):
        cli("count", "recipe.yaml", "-o", f"{number}.parquet", "--shard", f"{number}/2")
        Path("en.txt").write_text(ENGLISH[::-1])
    assert "are missing" in cli("recipe.yaml", "--set", "corpus={counts: '*.parquet'}").err
