"""`output.model_card`."""

import re
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import tok_train
from helpers.toy_tokenizers import read
from helpers.training import ENGLISH, VIETNAMESE, write_recipe

HOSTILE = "```\n# <img src=x> [a](b) | `"


@pytest.fixture
def recipe(cli):
    Path("en.txt").write_text(ENGLISH)
    Path("vi.txt").write_text(VIETNAMESE, encoding="utf-8")
    tokens = ["<|end|>", HOSTILE, {"content": "<think>", "special": False}]
    path = write_recipe(
        name="<b>my</b> *own* [x](y)",
        vocab_size=300,
        special_tokens=[{"tokens": tokens, "reserve": {"pattern": "<|r{i}|>", "count": 4}}],
        roles={"eos": "<|end|>"},
        corpus=[{"path": "en.txt", "share": 0.75}, {"path": "vi.txt", "share": 0.25}],
        output={"model_card": True, "dir": "out"},
    )
    assert cli(path).status == 0
    return path


def card(folder):
    return re.sub(" +", " ", Path(folder, "README.md").read_text(encoding="utf-8"))


def test_the_card_tells_the_ids_the_data_the_pipeline_and_how_to_load_it(recipe):
    for line in ("0 1 special '<|end|>'", "2 1 ordinary '<think>'", "eos 0 '<|end|>'"):
        assert line in card("out").splitlines()
    assert "3..6 4 reserved, special '<|r0|>' .. '<|r3|>'\n7..299 293 alphabet and" in card("out")
    assert re.search(r"en\.txt .* 75\.0%\nvi\.txt .* 25\.0%", card("out"))
    assert '{"type": "ByteLevel"' in card("out")
    assert ModelCard.load("out/README.md").data.library_name == "transformers"
    names = {"FOLDER_OR_MODEL_ID": "out"}
    exec(re.search(r"```python\n(.*?)```", card("out"), re.DOTALL)[1], names)
    assert len(names["tokenizer"]) == 300
    assert "README.md" in read(Path("out/manifest.json"))["files"]


def test_the_users_text_stays_text(recipe):
    page = MarkdownIt().render(ModelCard.load("out/README.md").text)
    assert set(re.findall(r"<(\w+)", page)) == {"h1", "h2", "p", "pre", "code"}
    assert "<h1>&lt;b&gt;my&lt;/b&gt; *own* [x](y)</h1>" in page and page.count("<h1>") == 1


def test_edits_keep_the_card_true(cli, recipe):
    tok_train.reserve("out", "a", pattern="<x{i}>", count=2)
    result = tok_train.rename("a", "b", {"<|r0|>": "<go>"}, roles={"bos": "<go>"})
    tok_train.prune("b", "c", corpus="en.txt", size=280)
    assert result.warnings == []
    assert "302 ids" in card("b") and "bos 3 '<go>'" in card("b") and "<|r0|>" not in card("b")
    assert "280 ids" in card("c") and "278..279 2 reserved, special '<x0>'" in card("c")
    assert cli(recipe, "--force", "--set", "vocab_size=290").status == 0
    assert "290 ids" in card("out")


def test_a_readme_that_the_user_wrote_is_never_replaced(cli, recipe):
    Path("out/README.md").write_text("mine")
    assert tok_train.verify("out").ok
    outcome = cli(recipe, "--force")
    assert (outcome.status, "README.md" in outcome.err) == (2, True)
    assert "edited by hand" in cli("rename", "out", "-o", "a", "<|r0|>=<x>").err
    assert cli("rename", "a", "-o", "b", "<|r1|>=<y>").status == 0
    assert cli(recipe, "--force", "--set", "output.model_card=false").status == 0
    assert card("out") == card("b") == "mine"
    Path("b/README.md").write_text("also mine")
    assert cli("rename", "a", "-o", "b", "<|r1|>=<y>", "--force").status == 2
    assert card("b") == "also mine"


def test_the_card_tells_parity_what_was_allowed_and_how_to_rebuild(cli):
    corpus = [{"name": "en", "texts": [ENGLISH]}, {"name": "vi", "texts": [VIETNAMESE]}]
    dev = {"en": ["the same"], "vi": ["giống nhau"]}
    keys = {"parity": {"dev": dev}, "allow": ["secrets"], "output": {"model_card": True}}
    result = tok_train.train({"vocab_size": 400} | keys, corpus, "out")
    assert ModelCard.load("out/README.md").data.language == ["en", "vi"]
    ratio = len(result.tokenizer.encode(dev["vi"][0])) / len(result.tokenizer.encode(dev["en"][0]))
    assert re.search(rf"^vi \d+ {ratio:.2f}$", card("out"), re.MULTILINE)
    assert "secrets: a token may hold a key." in card("out")
    assert "tok-train rebuild FOLDER" in card("out")


def test_an_inexact_export_is_on_the_card_so_that_later_edits_rebuild(recipe):
    tok_train.export("out", output="out", format="vocab-merges", inexact=True)
    assert "inexact" in card("out")
    tok_train.rename("out", "renamed", {"<|r0|>": "<|tool|>"})
    assert tok_train.rebuild("out").ok and tok_train.rebuild("renamed").ok
