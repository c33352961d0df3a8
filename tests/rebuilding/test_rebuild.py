"""`rebuild` gives a folder back from its manifest, or names what has changed."""

import io
import json
import shutil
from pathlib import Path

import pytest

import tok_train
from helpers.corpora import save
from helpers.training import ENGLISH, ROOT, VIETNAMESE, files_in, read_json, write_recipe

SLOTS = [{"tokens": ["<s>"], "reserve": {"pattern": "<r{i}>", "count": 4, "names": {1: "<a>"}}}]
INPUTS = {
    "common/en.txt": ENGLISH,
    "common/vi.txt": VIETNAMESE,
    "common/dev/en.txt": "the mill turns\n",
    "common/dev/vi.txt": "cối xay quay\n",
    "recipes/terms.txt": " quartz\n",
    "recipes/chat.jinja": "{% for m in messages %}<s>{{ m.content }}{% endfor %}",
}


@pytest.fixture
def trained(cli):
    for name, text in INPUTS.items():
        save(name, text)
    corpus = [{"name": name, "path": f"{name}.txt"} for name in ("en", "vi")]
    write_recipe("common/shared.yaml", vocab_size=400, corpus=corpus, parity={"dev": "dev"})
    write_recipe(
        "recipes/mine.yaml",
        extends="../common/shared.yaml",
        special_tokens=SLOTS,
        required_tokens=[{"file": "terms.txt"}],
        output={"chat_template": "chat.jinja", "model_card": True, "dir": "out"},
    )
    assert cli("recipes/mine.yaml", "-o", "out").status == 0
    return ["rebuild", "out", "--recipe-dir", "recipes"]


def test_every_file_comes_back_and_nothing_else_is_written(cli, trained):
    before = set(Path().rglob("*"))
    result = json.loads(cli(*trained, "--json").out)
    assert (result["ok"], result["unchecked"], set(result["same"])) == (
        True,
        [],
        {*files_in("out")},
    )
    assert set(Path().rglob("*")) == before
    assert cli(*trained, "-o", "again").status == 0
    assert files_in("again") == files_in("out")
    assert cli(*trained, "-o", "out", "--force").status == 2


def test_edits_and_exports_are_replayed(cli, trained):
    tok_train.export("out", "out", "tiktoken")
    tok_train.reserve("out", "a", pattern="<x{i}>", count=3)
    tok_train.reserve("a", "b", pattern="<y{i}>", to_multiple=403)
    tok_train.rename(
        "b", "c", {"<r0>": "<end>", "<x0>": "<t>"}, roles={"eos": "<end>"}, ordinary=["<t>"]
    )
    save("keep.txt", "the mill\n")
    recipe = write_recipe("recipes/prune.yaml", vocab_size=300, corpus="terms.txt")
    corpus = {"path": "common/en.txt", "documents": "line"}
    tok_train.prune("c", "d", corpus=corpus, recipe=recipe, size=350, keep="keep.txt")
    tok_train.export("d", "d", "vocab-merges", inexact=True)
    for folder in "cd":
        assert tok_train.rebuild(folder, "again", recipe_dir="recipes", force=True).ok
        assert files_in("again") == files_in(folder)
    save("keep.txt", "a mill\n")
    assert "keep.txt (prune --keep) has changed" in cli("rebuild", "d", *trained[2:]).out


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("common/en.txt", "the source en.txt has changed: digest"),
        ("common/dev/en.txt", "the input en.txt (parity.dev) has changed"),
        ("recipes/terms.txt", "the input terms.txt (required_tokens.0) has changed"),
        ("recipes/chat.jinja", "the input chat.jinja (output.chat_template) has changed"),
        ("out/added_tokens.json", "added_tokens.json was changed or removed"),
    ],
)
def test_what_has_changed_is_named(cli, trained, name, named):
    text = Path(name).read_text()
    save(name, text.replace("the", "teh") if "the" in text else text + "\n")
    outcome = cli(*trained)
    assert (outcome.status, named in outcome.out) == (1, True), outcome.out


def edit_manifest(folder, change):
    manifest = read_json(f"{folder}/manifest.json")
    change(manifest)
    Path(folder, "manifest.json").write_text(json.dumps(manifest))


def test_a_library_version_is_blamed_only_if_a_file_differs(cli, trained):
    edit_manifest("out", lambda manifest: manifest["versions"].update(tokenizers="0.1"))
    assert cli(*trained).status == 0
    edit_manifest("out", lambda manifest: manifest["recipe"].update(vocab_size=399))
    outcome = cli(*trained)
    assert outcome.status == 1
    assert "differs: tokenizers is" in outcome.out and "and was 0.1" in outcome.out


def test_another_library_version_does_not_excuse_wrong_ids(cli, trained):
    edit_manifest("out", lambda manifest: manifest["versions"].update(numpy="0.1"))
    save("out/vocab.json", "{}")
    assert "vocab.json was added, and loaders read it" in cli(*trained).out
    Path("out/vocab.json").unlink()
    edit_manifest("out", lambda manifest: manifest["special_token_ids"].update({"<s>": 9}))
    outcome = cli(*trained)
    assert (outcome.status, "differs in 'special_token_ids'" in outcome.out) == (1, True)


def test_a_corpus_that_has_moved_is_found_with_set(cli, trained):
    Path("common/en.txt").rename("moved.txt")
    assert "--set" in cli(*trained).err
    assert "name one key" in cli(*trained, "--set", "edits=3").err
    assert cli(*trained, "--set", "corpus.0.path=moved.txt").status == 0


def test_paths_from_the_command_line_start_in_the_working_folder(cli, trained):
    settings = ["--set", "corpus.0.path=common/vi.txt"]
    assert cli("recipes/mine.yaml", "-o", "out", "--force", *settings).status == 0
    assert cli(*trained).status == 0


def test_a_base_and_saved_counts(cli):
    save("en.txt", ENGLISH)
    tok_train.train({"vocab_size": 280}, [VIETNAMESE], "base")
    tok_train.count({"vocab_size": 320, "corpus": "en.txt"}, "a.parquet")
    recipe = {"vocab_size": 320, "base": "./base", "corpus": {"counts": "a.parquet"}}
    tok_train.train(recipe, output="out")
    assert tok_train.rebuild("out").same == [
        *read_json("out/manifest.json")["files"],
        "manifest.json",
    ]
    tok_train.train({"vocab_size": 281}, [VIETNAMESE], "base", force=True)
    assert "the input tokenizer.json (base) has changed." in tok_train.rebuild("out").differences


@pytest.mark.parametrize("place", ["recipe", "edit"])
def test_a_generator_runs_only_with_consent(cli, place):
    save("g.py", f"open('ran', 'w')\ndef texts(): yield {ENGLISH!r}")
    save("en.txt", ENGLISH)
    generator = {"generator": "g.py:texts"}
    tok_train.train({"vocab_size": 300}, generator if place == "recipe" else "en.txt", "a")
    tok_train.prune("a", "out", corpus=generator if place == "edit" else "en.txt", size=280)
    Path("ran").unlink()
    outcome = cli("rebuild", "out")
    assert (outcome.status, "--run-generators" in outcome.err) == (2, True)
    assert not Path("ran").exists()
    assert cli("rebuild", "out", "--run-generators").status == 0


def test_texts_from_python_must_be_given_again(cli):
    tok_train.train({"vocab_size": 300}, [ENGLISH], "out")
    assert "text that Python gave" in cli("rebuild", "out").err
    assert tok_train.rebuild("out", corpus=[ENGLISH]).ok


def test_waiting_for_stdin_is_explained(cli, monkeypatch):
    for command in ([write_recipe(vocab_size=300, corpus="-"), "-o", "out"], ["rebuild", "out"]):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(ENGLISH.encode())))
        outcome = cli(*command)
    assert (outcome.status, "a source was stdin" in outcome.err) == (0, True)


def test_a_folder_of_the_first_release(cli):
    shutil.copytree(ROOT / "tests/stored/folder-format-1", "old")
    result = tok_train.rebuild("old", recipe_dir=ROOT / "configs")
    assert (result.ok, "tokenizer.json" in result.same) == (True, True), result.differences
    assert any("the words of the source" in one for one in result.unchecked)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.pop("recipe"), "has no recipe"),
        (lambda manifest: manifest.update(edits=[{"shuffle": 1}]), "not an edit that"),
        (lambda manifest: manifest.update(edits=[{"prune": 1}]), "not an edit that"),
        (
            lambda manifest: manifest.update(edits=[{"rename": 1, "roles": {}}]),
            "edits.0: this is not an edit",
        ),
        (lambda manifest: manifest.update(files={}, versions={}), "nothing to compare"),
        (lambda manifest: manifest["recipe"].update(vocab=1), "manifest.json: recipe: vocab"),
        (lambda manifest: manifest["recipe"].update(corpus="https://***@h/a"), "secret was hidden"),
        (lambda manifest: manifest["recipe"].update(corpus={"counts": "s3://***@a"}), "counts=URL"),
    ],
)
def test_a_manifest_that_cannot_be_followed(cli, trained, change, message):
    edit_manifest("out", change)
    outcome = cli(*trained)
    assert (outcome.status > 0, message in outcome.err) == (True, True), outcome.err


def test_training_on_a_manifest_points_to_rebuild(cli, trained):
    assert "tok-train rebuild out" in cli("out/manifest.json").err


@pytest.mark.parametrize("name", ["chat_template.jinja", "additional_chat_templates/rag.jinja"])
def test_an_added_template_is_a_difference(cli, trained, name):
    save(f"out/{name}", "{{ messages }}")
    assert f"differs: {name} was added" in cli(*trained).out


def test_an_edited_model_card_is_none(cli, trained):
    save("out/README.md", "Mine.")
    tok_train.reserve("out", "more", pattern="<x{i}>", count=1)
    assert [cli("rebuild", one, *trained[2:]).status for one in ("out", "more")] == [0, 0]


def test_the_text_of_superwords_is_compared_with_set_too(cli):
    save("a.txt", ENGLISH + " one two")
    tok_train.train({"vocab_size": 300, "superwords": {"merges": 5}}, "a.txt", "out")
    save("a.txt", ENGLISH + " two one")
    outcome = cli("rebuild", "out", "--set", "corpus.0.path=a.txt")
    assert (outcome.status, "`superwords` read other words" in outcome.out) == (1, True)
