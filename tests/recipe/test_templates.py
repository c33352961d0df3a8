"""Every recipe that `init` writes trains and verifies, with no override."""

import random
from pathlib import Path

import pytest

from helpers.training import ENGLISH, ROOT, VIETNAMESE, read_json

NAMES = sorted(path.stem for path in (ROOT / "trainer/tok_train/recipe/templates").glob("*.yaml"))


def trained(cli, name):
    Path("data").mkdir()
    bases = "".join(random.Random(0).choices("ACGT", k=9000))
    file, text = ("a.fa", f">one\n{bases}\n") if name == "dna" else ("a.txt", ENGLISH + VIETNAMESE)
    Path("data", file).write_text(text, encoding="utf-8")
    assert cli("init", name).status == 0
    outcome = cli("recipe.yaml", "--set", "vocab_size=768", "-o", "out")
    assert outcome.status == 0, outcome.err
    return outcome


@pytest.mark.parametrize("name", NAMES)
def test_it_needs_no_override(cli, name):
    trained(cli, name)
    outcome = cli("verify", "out")
    assert (outcome.status, read_json("out/manifest.json")["allow"]) == (0, []), outcome.out


def test_chat_has_no_warning_and_exports_exactly(cli):
    assert "warning" not in trained(cli, "chat").err
    assert cli("verify", "out", "--strict", "--corpus", "data").status == 0
    for name in ("gguf", "tiktoken"):
        assert cli("export", "out", "--format", name, "-o", "out").status == 0
    outcome = cli("verify", "out", "--corpus", "data")
    assert (outcome.status, read_json("out/manifest.json")["allow"]) == (0, [])
    ids, stops = read_json("out/added_tokens.json"), read_json("out/generation_config.json")
    assert stops["eos_token_id"] == [ids["<|eos|>"], ids["<|im_end|>"]]
