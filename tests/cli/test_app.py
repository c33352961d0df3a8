"""What all commands share: start-up, unknown commands and exit statuses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.platforms import needs_posix
from helpers.training import ENGLISH, ROOT, write_recipe
from tok_train.cli.commands import GROUPS


def run_after(setup, *arguments):
    code = f"import os, signal, sys\n{setup}\nfrom tok_train.__main__ import main; main()"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_loads_no_heavy_library(arguments):
    block = "sys.modules |= dict.fromkeys(['llvmlite', 'numpy', 'tokenizers', 'pyarrow'])"
    done = run_after(block, *arguments)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_ordinary_run_does_not_import_rich():
    report = "import atexit; atexit.register(lambda: print('rich' in sys.modules))"
    done = run_after(report, "check", str(ROOT / "configs/quickstart.yaml"))
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "False")


def test_help_lists_each_command_in_its_group_with_its_whole_description(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    paragraphs = [" ".join(part.split()) for part in cli("--help").out.split("\n\n")]
    for heading, commands in GROUPS.items():
        rows = " ".join(f"{name} {command.help}" for name, command in commands.items())
        assert f"{heading}: {rows}" in paragraphs
    assert any(part.startswith("Options: --version") for part in paragraphs)


@pytest.mark.parametrize("library", ["typer", "numpy"])
@needs_posix
def test_ctrl_c_while_a_library_loads_gives_no_traceback(library):
    hook = f"e == 'import' and a[0] == '{library}' and os.kill(os.getpid(), signal.SIGINT)"
    # A shell's background job starts with Ctrl-C ignored.
    heed = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    done = run_after(f"{heed}; sys.addaudithook(lambda e, a: {hook})", "check", "r.yaml")
    assert (done.returncode, done.stderr.strip()) == (130, "")


@pytest.mark.parametrize(
    ("word", "advice"), [("nosuch", "Choose from: train"), ("verfy", "`verify`?")]
)
def test_an_unknown_command_is_called_that(cli, word, advice):
    outcome = cli(word, "a", "b")
    assert outcome.status == 2
    assert "no such command" in outcome.err
    assert advice in outcome.err


def test_strict_turns_a_warning_into_status_1(cli):
    Path("a.txt").write_text(ENGLISH)
    clean = write_recipe(vocab_size=300, corpus="a.txt")
    assert cli("check", clean, "--strict").status == 0
    assert cli("check", ROOT / "configs/slang.yaml").status == 0
    outcome = cli("check", ROOT / "configs/slang.yaml", "--strict", "--json")
    assert (outcome.status, len(json.loads(outcome.out)["warnings"])) == (1, 2)

    cli(clean, "-o", "clean")
    cli(clean, "-o", "lower", "--set", "normalizer=Lowercase")
    statuses = [
        cli("verify", name, *flag).status
        for name in ("clean", "lower")
        for flag in ([], ["--strict"])
    ]
    assert statuses == [0, 0, 0, 1]


def test_check_says_which_path_splits_the_text(cli):
    Path("a.txt").write_text(ENGLISH)
    recipe = write_recipe(vocab_size=300, corpus="a.txt")
    assert "compiled kernels split" in cli("check", recipe).out
    outcome = cli("check", recipe, "--set", "normalizer=ByteLevel", "--json")
    splitter = json.loads(outcome.out)["splitter"]
    assert (splitter["path"], "ByteLevel" in splitter["reason"]) == ("tokenizers", True)


def test_every_command_takes_json_and_quiet(cli):
    Path("a.txt").write_text(ENGLISH)
    recipe = write_recipe(vocab_size=300, corpus="absent.txt")
    assert cli("train", recipe, "-o", "out", "--corpus", "a.txt", "-q").out == ""
    assert cli("count", recipe, "-o", "a.parquet", "--corpus", "a.txt", "-q").out == ""
    assert cli("reserve", "out", "-o", "more", "--pattern", "<{i}>", "--count", 1, "-q").out == ""
    assert (cli("verify", "more", "-q").out, cli("init", "-o", "new.yaml", "-q").out) == ("", "")
    assert cli("show", "out", "a", "-q").out == cli("show", "out", "a").out != ""
    assert json.loads(cli("show", "more", "<0>", "--json").out)["ids"] == [300]
    assert json.loads(cli("init", "-o", "-", "--json").out)["text"] == cli("init", "-o", "-").out
