"""`export` writes through the same lock and clean-up as every other command."""

import errno
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, BrokenBarrierError

import pytest

import tok_train
from helpers.platforms import KILLED
from helpers.toy_tokenizers import append, byte_level, contents, llama_style, read, write_folder
from tok_train.runtime.redaction import redacted
from tok_train.storage import output_folder

EXPORT = ("export", "toy", "--format", "tiktoken", "-o", "toy")


@pytest.fixture
def toy(cli):
    return write_folder(Path("toy"), byte_level("gpt2"))


def hidden_files():
    return list(Path().rglob(".*"))


def test_exports_at_once_are_all_listed_in_the_manifest(toy, monkeypatch):
    together, write = Barrier(3), output_folder._write

    def write_in_step(path, content):
        """Without a lock, all three would get here with the same old manifest."""
        if path.name == "manifest.json":
            with pytest.raises(BrokenBarrierError):
                together.wait(timeout=1)
        write(path, content)

    monkeypatch.setattr(output_folder, "_write", write_in_step)
    with ThreadPoolExecutor(3) as pool:
        names = ["tiktoken", "vocab-merges", "gguf"]
        results = list(pool.map(lambda name: tok_train.export(toy, toy, name), names))
    exported = {path.name for result in results for path in result.files}
    assert len(exported) == 5 and exported < read(toy / "manifest.json")["files"].keys()
    assert hidden_files() == []


def test_the_next_run_removes_what_a_killed_export_left(cli, toy):
    before = contents(toy)
    program = (
        "import os, pathlib, tok_train\n"
        "pathlib.Path.replace = lambda *paths: os.kill(os.getpid(), 9)\n"
        "tok_train.export('toy', 'toy', 'tiktoken')"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == KILLED
    assert contents(toy) == before and hidden_files()
    assert cli(*EXPORT).status == 0
    assert hidden_files() == []


@pytest.mark.parametrize("place", ["output", "temporary"])
def test_a_full_disk_is_called_that_with_its_path(cli, toy, monkeypatch, tmp_path, place):
    before, write = contents(toy), Path.write_bytes

    def write_until_full(path, content):
        if path.name == "merges.txt" and (place == "output") == ("staging" in path.parts):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, content)

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    outcome = cli(*EXPORT[:3], "vocab-merges", *EXPORT[4:])
    path = toy.resolve() if place == "output" else tmp_path
    assert outcome.status == 1
    assert outcome.err.splitlines()[-1].startswith(redacted(f"error: {path}"))
    assert "cannot be written: No space left" in outcome.err
    assert (contents(toy), hidden_files()) == (before, [])


@pytest.mark.parametrize("is_mount", [False, True])
def test_export_can_add_to_a_folder_that_cannot_be_replaced(cli, toy, monkeypatch, is_mount):
    beside = []
    monkeypatch.setattr(os.path, "ismount", lambda path: is_mount)
    monkeypatch.setattr(os, "fsync", lambda file: beside.extend(Path("..").glob(".toy*")))
    monkeypatch.chdir(toy)
    assert cli("export", ".", "--format", "tiktoken", "-o", ".").status == 0
    assert "tiktoken.json" in read(Path("manifest.json"))["files"]
    # A file cannot be renamed onto another disk, so a mount point holds the workspace itself.
    assert (bool(beside), hidden_files()) == (not is_mount, [])


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: byte_level("gpt2"), ["tiktoken", "vocab-merges", "gguf"]),
        (llama_style, ["sentencepiece"]),
    ],
)
def test_exporting_before_or_after_edits_gives_the_same_bytes(cli, make, names):
    def export(folder):
        for name in names:
            tok_train.export(folder, folder, name)

    def edit(folder, output):
        tok_train.reserve(folder, "reserved", pattern="<{i}>", count=2, force=True)
        tok_train.rename(
            "reserved", output, {"<1>": "<end>", "<s>": "<go>"}, roles={"eos": "<end>"}
        )

    edit(write_folder(Path("toy"), make()), "after")
    export("after")
    export("toy")
    edit("toy", "before")
    assert contents(Path("before")) == contents(Path("after"))


def test_export_and_import_find_the_same_roles_in_a_bare_tokenizer_json(cli):
    from gguf import GGUFReader

    document = byte_level()
    eos = append(document, "<eos>", special=True)
    Path("bare.json").write_text(json.dumps(document))
    assert tok_train.import_tokenizer("bare.json", "in").roles["eos"] == "<eos>"
    result = tok_train.export("bare.json", "out", "gguf")
    assert GGUFReader(result.files[0]).fields["tokenizer.ggml.eos_token_id"].contents() == eos
    assert not any("no eos" in warning for warning in result.warnings)


def test_edits_and_exports_print_json(cli, toy):
    def printed(*arguments):
        return json.loads(cli(*arguments, "--json").out)

    reserved = printed("reserve", toy, "-o", "a", "--pattern", "<{i}>", "--count", 1)
    assert (reserved["tokens"], reserved["vocab_size"]) == ({"<0>": 520}, 521)
    renamed = printed("rename", "a", "-o", "b", "<0>=<x>", "--role", "pad=<x>")
    assert (renamed["renamed"], renamed["roles"]) == ({"<0>": "<x>"}, {"pad": "<x>"})
    exported = printed("export", "b", "--format", "gguf", "-o", "b")
    assert (exported["files"], exported["split"]) == ([str(Path("b/tokenizer.gguf"))], "gpt-2")
