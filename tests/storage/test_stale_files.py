"""A folder that we write never contradicts itself, and never loses a user's file."""

import errno
from pathlib import Path

import pytest
from transformers import AutoTokenizer

import tok_train
from helpers.platforms import needs_posix
from helpers.toy_tokenizers import byte_level, contents, read, write_folder
from helpers.training import ENGLISH, write_recipe

EDITS = [["rename", "<|slot_0|>=<x>"], ["reserve", "--pattern", "<{i}>", "--count", 1]]


@pytest.fixture
def recipe(cli):
    Path("a.txt").write_text(ENGLISH)
    tokens = ["<|im_start|>", "<|im_end|>"]
    output = {"chat_template": "chatml", "dir": "out"}
    path = write_recipe(vocab_size=300, corpus="a.txt", special_tokens=tokens, output=output)
    assert cli(path).status == 0
    return path


@pytest.fixture
def toy(cli):
    return write_folder(Path("toy"), byte_level())


def test_training_again_removes_what_export_added(cli, recipe):
    for name in ("tiktoken", "vocab-merges"):
        assert cli("export", "out", "--format", name, "-o", "out", "--inexact").status == 0
    assert {"tokenizer.tiktoken", "vocab.json"} < read(Path("out/manifest.json"))["files"].keys()
    assert tok_train.verify("out").ok
    outcome = cli(recipe, "--force", "--set", "vocab_size=280")
    assert "removed merges.txt, tiktoken.json, tokenizer.tiktoken, vocab.json" in outcome.err
    assert len(contents(Path("out"))) == 5  # With generation_config.json.


def test_a_saved_template_is_refused_before_training_unless_it_agrees(cli, recipe):
    AutoTokenizer.from_pretrained("out").save_pretrained("out")
    assert cli(recipe, "--force").status == 0
    before = contents(Path("out"))
    Path("new.jinja").write_text("new")
    again = (recipe, "--force", "--set", "output.chat_template=new.jinja")
    Path("unread.py").write_text("def texts():\n    raise SystemExit(9)\n    yield")
    outcome = cli(*again, "--set", "corpus={generator: 'unread.py:texts'}")
    assert (outcome.status, "holds chat_template.jinja" in outcome.err) == (2, True), outcome.err
    assert contents(Path("out")) == before
    Path("out/chat_template.jinja").rename("kept.jinja")
    assert cli(*again).status == 0
    assert AutoTokenizer.from_pretrained("out").chat_template == "new"


def test_files_of_other_kinds_of_tokenizer_are_set_aside(cli, recipe):
    for name in ("vocab.txt", "spiece.model"):
        Path("out", name).write_text("old")
    assert "kept as vocab.txt.old" in cli(recipe, "--force").err
    kept = {path.name for path, content in contents(Path("out")).items() if content == b"old"}
    assert kept == {"vocab.txt.old", "spiece.model.old"}


def test_a_file_that_arrives_during_training_is_set_aside(recipe):
    def texts():
        Path("out/vocab.json").write_text("mine")
        yield ENGLISH

    Path("out/vocab.json.old").write_text("older")
    result = tok_train.train(recipe, texts(), "out", force=True)
    assert any("kept as vocab.json.old1" in warning for warning in result.warnings)
    assert [Path(f"out/vocab.json.old{n}").read_text() for n in ("", 1)] == ["older", "mine"]
    assert tok_train.verify("out").ok


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", ["special_tokens_map.json", "additional_chat_templates/a.jinja"])
def test_an_edit_leaves_no_stale_file(cli, toy, edit, name):
    command = (edit[0], toy, *edit[1:], "-o", "out", "--force")
    assert cli(*command).status == 0
    assert cli("export", "out", "--format", "tiktoken", "-o", "out").status == 0
    Path("out", name).parent.mkdir(exist_ok=True)
    Path("out", name).write_text("{}")
    outcome = cli(*command)
    assert (outcome.status, name in outcome.err) == (2, True)
    Path("out", name).unlink()
    assert cli(*command).status == 0
    assert contents(Path("out")).keys() == contents(toy).keys()


def test_export_refuses_the_folder_of_another_tokenizer(cli, toy):
    write_folder(Path("other"), byte_level("gpt2"))
    write_folder(Path("roles"), byte_level(), eos_token="<s>")
    assert cli("export", "other", "--format", "vocab-merges", "-o", "exports").status == 0
    assert cli("export", "other", "--format", "tiktoken", "-o", "configured").status == 0
    Path("configured/tokenizer_config.json").write_text("{}")
    for target in ("other", "roles", "exports", "configured"):
        before = contents(Path(target))
        outcome = cli("export", toy, "--format", "tiktoken", "-o", target, "--force")
        assert (outcome.status, "another tokenizer" in outcome.err) == (2, True)
        assert contents(Path(target)) == before
    assert cli("export", "other", "--format", "tiktoken", "-o", "exports").status == 0
    write_folder(Path("copy"), byte_level())
    assert cli("export", toy, "--format", "tiktoken", "-o", "copy").status == 0


def test_another_programs_manifest_is_kept(cli, recipe, toy):
    for folder in (toy, Path("out")):
        (folder / "manifest.json").write_text('[{"name": "theirs"}]')
    assert cli("verify", toy).status == 0
    assert cli("export", toy, "--format", "tiktoken", "-o", toy).status == 0
    for _ in range(2):
        assert cli("rename", toy, "<|slot_0|>=<x>", "-o", "edited", "--force").err == ""
    assert cli(recipe, "--force").status == 0
    for path in ("toy/manifest.json", "edited/manifest.json", "out/manifest.json.old"):
        assert read(Path(path)) == [{"name": "theirs"}]


@pytest.mark.filterwarnings("ignore:.*flock")
@needs_posix
def test_it_writes_without_is_mount_and_without_flock(cli, toy, monkeypatch):
    def no_flock(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def as_on_windows(path):
        raise NotImplementedError

    monkeypatch.setattr("fcntl.flock", no_flock)
    monkeypatch.setattr(Path, "is_mount", as_on_windows)
    assert cli("rename", toy, "<|slot_0|>=<x>", "-o", "out").status == 0
    assert sorted(path.name for path in Path().iterdir()) == ["out", "toy"]
