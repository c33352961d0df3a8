"""The folder appears whole or not at all, with the same bytes every time."""

import errno
import hashlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer

import tok_train
from helpers.platforms import needs_posix
from helpers.training import (
    ENGLISH,
    PROGRAM,
    ROOT,
    VIETNAMESE,
    files_in,
    random_text,
    read_json,
    run_program,
    write_recipe,
)
from tok_train.storage import output_folder
from tok_train.tokenizer import finished

FILES = {"tokenizer.json", "tokenizer_config.json", "added_tokens.json", "manifest.json"}


@pytest.fixture
def recipe(cli):
    Path("a.txt").write_text(ENGLISH + '"],\n        ["\x7f\x01\\')
    return write_recipe(vocab_size=300, corpus="a.txt", special_tokens=['<"\n],\t["中>'])


def test_the_same_bytes_at_any_thread_count_and_in_any_folder(cli, tmp_path):
    Path("a.txt").write_text(random_text(600_000, 60_000), encoding="utf-8")
    recipe = write_recipe(vocab_size=3000, corpus="a.txt")
    for threads in (1, 2, 5):
        assert cli(recipe, "-o", tmp_path / f"out{threads}", "--threads", threads).status == 0
    assert run_program(recipe, "-o", "other").returncode == 0
    assert files_in("out1") == files_in("out2") == files_in("out5") == files_in("other")
    assert str(tmp_path).encode() not in files_in("out1")["manifest.json"]


def test_the_files_and_their_hashes(cli, recipe):
    outcome = cli(recipe)
    assert "300 ids" in outcome.out
    files = files_in("out/recipe")
    assert set(files) == FILES
    assert files["tokenizer.json"].decode() == Tokenizer.from_buffer(
        files["tokenizer.json"]
    ).to_str(pretty=True)
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in FILES - {"manifest.json"}}
    assert read_json("out/recipe/manifest.json")["files"] == hashes
    assert [path.name for path in Path("out").iterdir()] == ["recipe"]


def test_python_writes_nothing_unless_asked(recipe, tmp_path):
    before = set(tmp_path.iterdir())
    assert tok_train.train(recipe).output is None
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("can_exchange", [True, False])
def test_force_replaces_ours_and_keeps_the_rest(cli, recipe, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(output_folder, "_exchange", lambda first, second: False)
    pair = ("--set", "output.formats=vocab-merges", "--set", "pre_tokenizer=gpt2")
    assert cli(recipe, "-o", "out", *pair).status == 0
    Path("out/weights").mkdir()
    Path("out/weights/a.bin").write_text("mine")
    Path("out/merges.txt").write_text("edited")
    assert "--force" in cli(recipe, "-o", "out").err
    assert "holds merges.txt" in cli(recipe, "-o", "out", "--force").err
    Path("out/merges.txt").rename("out/my-merges.txt")
    assert cli(recipe, "-o", "out", "--force", "--set", "vocab_size=280").status == 0
    assert {path.name for path in Path("out").iterdir()} == FILES | {"weights", "my-merges.txt"}
    assert Path("out/weights/a.bin").read_text() == "mine"
    assert read_json("out/manifest.json")["vocab_size"] == 280


@pytest.mark.parametrize("target", ["a.txt", "a.txt/out", "."])
def test_an_unwritable_output_is_found_before_any_text_is_read(recipe, target):
    def texts():
        pytest.fail("the corpus was read")
        yield

    with pytest.raises(tok_train.TokTrainError):
        tok_train.train(recipe, texts(), target, force=True)


def test_a_full_disk_leaves_the_old_folder(cli, recipe, monkeypatch, tmp_path):
    cli(recipe, "-o", "out")
    before, listing, write = files_in("out"), set(tmp_path.iterdir()), output_folder._write

    def write_until_full(path, content):
        if path.name == "manifest.json":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, content)

    monkeypatch.setattr(output_folder, "_write", write_until_full)
    outcome = cli(recipe, "-o", "out", "--force", "--set", "vocab_size=280")
    assert (outcome.status, files_in("out"), set(tmp_path.iterdir())) == (1, before, listing)
    assert "No space left" in outcome.err


def test_files_that_load_with_other_ids_are_not_put_in_place(cli, recipe, monkeypatch):
    build = finished.FinishedTokenizer.of

    def build_wrongly(vocab, merges, **parts):
        return build(vocab | {"!": 2} if len(vocab) == 300 else vocab, merges, **parts)

    monkeypatch.setattr(finished.FinishedTokenizer, "of", staticmethod(build_wrongly))
    assert "1 id doubled" in cli(recipe, "-o", "out").err
    assert not Path("out").exists()


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (9, -9)])
@needs_posix
def test_a_stopped_run_leaves_no_folder_and_blocks_no_later_one(cli, recipe, stop, status):
    Path("g.py").write_text(
        "import time\ndef texts():\n yield 'a'\n print('in', flush=True)\n time.sleep(99)"
    )
    command = [*PROGRAM, recipe, "-o", "out", "--set", "corpus={generator: 'g.py:texts'}"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "in\n"
        assert "another run is writing" in cli(recipe, "-o", "out").err
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, Path("out").exists()) == (status, False)
    assert cli(recipe, "-o", "out").status == 0
    assert not list(Path().glob(".out*"))


def test_it_runs_where_no_cache_can_be_written(recipe):
    done = run_program(recipe, env=os.environ | {"TOK_TRAIN_CACHE": "a.txt/cache"})
    assert done.returncode == 0


def test_bars_show_on_a_terminal_only(cli, recipe, monkeypatch):
    assert "%|" not in cli(recipe, "-o", "a").err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    shown = cli(recipe, "-o", "b").err
    assert all(part in shown for part in ("counting words: 100%", "B/s", "merging: 100%"))
    outcome = cli(recipe, "-o", "c", "--quiet")
    assert outcome.out == outcome.err == ""


def test_a_folder_of_format_1_still_verifies_and_can_be_edited(cli):
    stored = ROOT / "tests/stored/folder-format-1"
    assert cli("verify", stored).status == 0
    assert cli("reserve", stored, "-o", "out", "--pattern", "<{i}>", "--count", 2).status == 0
    assert read_json("out/manifest.json")["vocab_size"] == 272
    recipe = read_json(stored / "manifest.json")["recipe"]
    again = tok_train.train(recipe, [VIETNAMESE]).tokenizer
    assert again.to_str() == Tokenizer.from_file(str(stored / "tokenizer.json")).to_str()


def test_verify_tells_of_records_that_it_skips(cli):
    Path("a.jsonl").write_text('{"text": "fine"}\n{"text": null}\n')
    source = "{path: a.jsonl, on_error: skip}"
    outcome = cli("verify", ROOT / "tests/stored/folder-format-1", "--corpus", source)
    assert outcome.status == 0
    assert "The first: a.jsonl, line 2" in outcome.err


def test_check_and_the_summary_say_which_files_are_left_out(cli):
    Path("data").mkdir()
    Path("data/a.jsonl").write_text('{"text": "some words"}')
    for name in ("README.md", ".one", ".two"):
        Path("data", name).write_text("other words")
    recipe = write_recipe(vocab_size=258, corpus="data")
    for outcome in (cli("check", recipe), cli(recipe)):
        assert "(files left out: 1 documentation, 2 hidden)" in outcome.out
    Path("data/.DS_Store").touch()
    assert cli("rebuild", "out/recipe").status == 0
