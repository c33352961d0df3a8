"""Each command as a Python function: what it takes, returns and raises."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer

import tok_train
from helpers.platforms import needs_posix
from helpers.training import ENGLISH, VIETNAMESE, files_in, merges_of, read_json, write_recipe

RECIPE = {"vocab_size": 300, "special_tokens": ["<s>", "<slot>"], "roles": {"bos": "<s>"}}


@pytest.fixture(params=["result", "tokenizer", "folder"])
def given(request, cli):
    """One tokenizer, in each form that the functions take."""
    result = tok_train.train(RECIPE, [ENGLISH], "out" if request.param == "folder" else None)
    return {"result": result, "tokenizer": result.tokenizer, "folder": result.output}[request.param]


def test_the_public_names_are_listed_and_documented():
    released = {"Recipe", "RecipeError", "Result", "TokTrainError", "train"}
    commands = {"check", "count", "verify", "reserve", "rename", "export", "evaluate"}
    assert released | commands <= set(tok_train.__all__) <= set(dir(tok_train))
    assert all(getattr(tok_train, name).__doc__ for name in tok_train.__all__)


def test_verify(given):
    findings = tok_train.verify(given, corpus=[VIETNAMESE])
    assert (findings.ok, findings.errors) == (True, [])
    assert f"round trips of {len(VIETNAMESE.encode()):,} bytes of the corpus" in findings.checked


def test_reserve_and_rename(given):
    longer = tok_train.reserve(given, "longer", pattern="<x{i}>", to_multiple=302, first=1)
    assert (longer.tokens, longer.vocab_size) == ({"<x1>": 300, "<x2>": 301}, 302)
    renamed = tok_train.rename(given, "renamed", {"<slot>": "<a=b>"}, roles={"eos": "<a=b>"})
    assert renamed.to_dict()["tokens"] == {"<a=b>": 1}
    assert Tokenizer.from_file("renamed/tokenizer.json").token_to_id("<a=b>") == 1
    assert read_json("renamed/tokenizer_config.json")["eos_token"] == "<a=b>"


def test_export(given):
    result = tok_train.export(given, "other", "vocab-merges", inexact=True)
    assert result.files == [Path("other/vocab.json"), Path("other/merges.txt")]
    assert len(read_json(result.files[0])) == 300


def test_evaluate_reads_a_path_a_source_and_texts_alike(given):
    Path("a.txt").write_text(ENGLISH)
    corpora = {"path": Path("a.txt"), "source": {"path": "a.txt"}, "texts": iter([ENGLISH])}
    scores = tok_train.evaluate({"mine": given}, corpora).tokenizers["mine"]
    expected = len(tok_train.train(RECIPE, [ENGLISH]).tokenizer.encode(ENGLISH))
    assert [score.tokens for score in scores.corpora.values()] == [expected] * 3


def test_a_result_keeps_its_roles_and_is_not_changed_by_evaluating(cli):
    result = tok_train.train(RECIPE, [ENGLISH])
    result.tokenizer.enable_truncation(3)
    names = tok_train.evaluate([result, result.tokenizer], {"a": [ENGLISH]}).tokenizers
    assert (len(names), len(result.tokenizer.encode(ENGLISH))) == (2, 3)
    tok_train.reserve(result, "longer", pattern="<{i}>", count=1)
    assert read_json("longer/tokenizer_config.json")["bos_token"] == "<s>"


def test_counts_from_python_train_as_the_text_does(cli):
    counted = tok_train.count(RECIPE, "a.parquet", corpus=[ENGLISH])
    assert counted.to_dict()["sources"][0]["bytes"] == len(ENGLISH.encode())
    saved = tok_train.train(RECIPE | {"corpus": {"counts": counted.output}})
    assert merges_of(saved) == merges_of(tok_train.train(RECIPE, [ENGLISH]))


@pytest.mark.parametrize(
    "call",
    [
        lambda: tok_train.check({"vocab_size": 300}),
        lambda: tok_train.verify(42),
        lambda: tok_train.verify("./absent"),
        lambda: tok_train.reserve("out", "new", pattern="<{i}>", count=0),
        lambda: tok_train.rename("out", "new", ["a=b"]),
        lambda: tok_train.export("out", "new", "nosuch"),
        lambda: tok_train.export("out", "new", ["tiktoken"]),
        lambda: tok_train.export("out", None, "tiktoken"),
        lambda: tok_train.reserve("out", "new", pattern=5, count=1),
        lambda: tok_train.train(RECIPE, ["a"], output=5),
        lambda: tok_train.verify("out", ["out/tokenizer.json"]),
        lambda: tok_train.evaluate("out", {"en": ["out/tokenizer.json"]}),
        lambda: tok_train.evaluate("out", ["a.txt"]),
        lambda: tok_train.evaluate([], {"a": ["text"]}),
        lambda: tok_train.count(RECIPE, "a.parquet", corpus=["a"], shard="3/2"),
    ],
)
def test_a_wrong_argument_is_a_recipe_error(cli, call):
    tok_train.train(RECIPE, [ENGLISH], "out")
    with pytest.raises(tok_train.RecipeError):
        call()


@pytest.mark.parametrize("function", [tok_train.train, tok_train.check])
def test_texts_in_place_of_the_recipe_are_named(function):
    with pytest.raises(tok_train.RecipeError, match="a recipe is a path, a dict or a Recipe, not"):
        function([ENGLISH])


def test_a_failing_disk_is_our_error(cli):
    Path("file").touch()
    with pytest.raises(tok_train.TokTrainError, match="file"):
        tok_train.export(tok_train.train(RECIPE, [ENGLISH]), "file/inside", "vocab-merges")


@needs_posix
def test_an_output_that_is_a_loop_of_links_is_our_error(cli):
    Path("loop").symlink_to("loop")
    with pytest.raises(tok_train.TokTrainError, match="loop"):
        tok_train.train(RECIPE, [ENGLISH], "loop/inside")


def test_a_tilde_that_names_no_user_is_part_of_the_name(cli):
    tok_train.train(RECIPE, [ENGLISH], "~draft")
    tok_train.train(RECIPE, [ENGLISH], set={"output.dir": "~again"})
    assert tok_train.diff("~draft", "~again").same
    assert files_in("~draft")["tokenizer.json"]


def test_json_is_the_functions_result(cli):
    Path("a.txt").write_text(ENGLISH)
    recipe = write_recipe(**RECIPE | {"vocab_size": 3000}, corpus="a.txt", if_short="pad")
    assert json.loads(cli("check", recipe, "--json").out) == tok_train.check(recipe).to_dict()
    printed, files = json.loads(cli(recipe, "-o", "out", "--json").out), files_in("out")
    result = tok_train.train(recipe, output="out", force=True)
    assert (printed, files) == (result.to_dict(), files_in("out"))
    assert "fillers" in result.warnings[0]
    assert json.loads(cli("verify", "out", "--json").out) == tok_train.verify("out").to_dict()


def test_tokenizers_1_is_named_with_a_way_out():
    code = (
        "import sys, types\n"
        "sys.modules['tokenizers'] = types.SimpleNamespace(__version__='1.0.0')\n"
        "from tok_train.__main__ import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "r.yaml"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert all(words in done.stderr for words in ("tokenizers 1.0.0", "uv tool install", "pipx"))


@pytest.mark.parametrize("settings", [{"vocab_size": 290}, ["vocab_size=290"]])
def test_set_changes_the_recipe(cli, settings):
    Path("a.txt").write_text(ENGLISH)
    assert tok_train.train(RECIPE, [ENGLISH], set=settings).manifest["vocab_size"] == 290
    assert tok_train.check(RECIPE | {"corpus": "a.txt"}, set=settings).vocab_size == 290
    assert tok_train.count(RECIPE, "a.parquet", set={"corpus.path": "a.txt"}).rows


def test_a_result_prints_what_the_command_prints(given, cli):
    result = tok_train.reserve(given, "longer", pattern="<{i}>", count=2)
    assert "'<0>' to '<1>' are ids 300..301" in str(result)
    assert f"{tok_train.verify('longer')}\n" == cli("verify", "longer").out


def test_help_lists_the_shared_options():
    assert {"field", "limit", "quiet"} <= inspect.signature(tok_train.audit).parameters.keys()
    assert "field, documents, limit: The source keys" in tok_train.audit.__doc__
    with pytest.raises(TypeError, match="feild"):
        tok_train.audit("out", feild="text")
