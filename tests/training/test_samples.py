"""The recipes in configs/: the five samples come out of real training."""

import random
import re
import runpy

import pytest
from num2words import num2words

from helpers.training import ENGLISH, ROOT, VIETNAMESE, random_text, read_json
from tok_train.tokenizer.byte_alphabet import from_stand_ins

SAMPLES = ROOT / "tests/samples"


def trained(cli, tmp_path, name, *flags):
    outcome = cli(ROOT / f"configs/{name}.yaml", "-o", "out", *flags)
    assert outcome.status == 0, outcome.err
    return outcome, tmp_path / "out"


def test_slang_is_equal_byte_for_byte_and_warns(cli, tmp_path):
    outcome, out = trained(cli, tmp_path, "slang")
    assert (out / "tokenizer.json").read_bytes() == (SAMPLES / "slang/tokenizer.json").read_bytes()
    assert "dropped without a trace" in outcome.err


def test_french_numbers(cli, tmp_path):
    _, out = trained(cli, tmp_path, "french-numbers")
    assert read_json(out / "tokenizer.json") == read_json(SAMPLES / "french-numbers/tokenizer.json")


def test_french_is_spelled_as_num2words_spells_it():
    spell = runpy.run_path(ROOT / "corpora/french_sums.py")["spell"]
    assert [spell(n) for n in range(1999)] == [num2words(n, lang="fr") for n in range(1999)]


def test_vietnamese(cli, tmp_path):
    _, out = trained(cli, tmp_path, "vietnamese")
    expected = read_json(SAMPLES / "vietnamese/manifest.json")
    assert list(read_json(out / "manifest.json").items())[:5] == list(expected.items())


def test_chat_tail(cli, tmp_path):
    _, out = trained(cli, tmp_path, "chat-tail")
    assert read_json(out / "added_tokens.json") == read_json(
        SAMPLES / "chat-tail/added_tokens.json"
    )


def test_llama_digits_with_and_without_fillers(cli, tmp_path):
    expected = read_json(SAMPLES / "llama-digits/tokenizer_config.json")
    outcome, out = trained(cli, tmp_path, "llama-digits")
    assert read_json(out / "tokenizer_config.json") == expected
    assert "gains or loses a space" in outcome.err

    (tmp_path / "large.txt").write_text(random_text(60_000, 40_000), encoding="utf-8")
    trained(cli, tmp_path, "llama-digits", "--set", "corpus=large.txt", "--force")
    assert read_json(out / "tokenizer_config.json") == expected
    assert read_json(out / "manifest.json")["fillers"] == 0


@pytest.mark.parametrize("name", ["chat", "code", "llama2"])
def test_starting_points_are_the_templates_and_verify(cli, tmp_path, name):
    assert cli("init", name).status == 0
    template = (tmp_path / "recipe.yaml").read_text(encoding="utf-8")
    config = (ROOT / f"configs/{name}.yaml").read_text(encoding="utf-8")
    assert template.split() == config.replace("../data/", "data/").split()

    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text(ENGLISH + VIETNAMESE, encoding="utf-8")
    assert cli("recipe.yaml", "--set", "vocab_size=768").status == 0
    outcome = cli("verify", "out/recipe")
    assert outcome.status == 0, outcome.out


def learned_texts(cli, tmp_path, name, *flags):
    """The bytes of each token that a recipe learns, once its folder has passed `verify`."""
    _, out = trained(cli, tmp_path, name, "--force", *flags)
    assert cli("verify", out).status == 0
    merges = read_json(out / "tokenizer.json")["model"]["merges"]
    return [from_stand_ins(left + right) for left, right in merges]


def test_the_superwords_recipe_learns_tokens_that_span_words(cli, tmp_path):
    def spanning(*flags):
        tokens = learned_texts(cli, tmp_path, "superwords", *flags)
        return [token for token in tokens if re.search(rb"\w \w", token)]

    assert len(spanning()) > 10
    assert spanning("--set", "superwords=null", "--set", "if_short=shrink") == []


def test_the_whole_characters_recipe_mixes_no_parts_of_characters(cli, tmp_path):
    def mixed(*flags):
        tokens = learned_texts(cli, tmp_path, "whole-characters", *flags)
        texts = (token.decode(errors="replace") for token in tokens)
        return [text for text in texts if "\ufffd" in text and text.strip("\ufffd")]

    assert mixed() == []
    assert mixed("--set", "model.whole_characters=false") != []


def test_the_quickstart_needs_no_filler_and_prints_what_the_readme_shows(cli):
    outcome = cli(ROOT / "configs/quickstart.yaml")
    assert outcome.err == ""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for line in re.sub(r", [\d.]+ s$", "", outcome.out, flags=re.MULTILINE).splitlines():
        assert line.replace("\\", "/") in readme


def test_the_dna_starter_learns_bases_only_and_is_judged_by_its_corpus(cli, tmp_path):
    bases = "".join(random.Random(0).choices("ACGTacgt", k=6000))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.fa").write_text(f">chr1 test\n{bases[:3000]}\nNNNN{bases[3000:]}\n")
    assert cli("init", "dna").status == 0
    assert cli("recipe.yaml", "--set", "vocab_size=200", "-o", "out").status == 0
    vocab = list(read_json("out/tokenizer.json")["model"]["vocab"])
    assert vocab[5:10] == list("ACGNT")
    assert set("".join(vocab[10:])) == set("ACGT")

    (tmp_path / "same.fa").write_text(">x\nGATTACAN\n")
    (tmp_path / "other.fa").write_text(">x\nGAUUACA\n")
    assert (
        cli("verify", "out", "--corpus", "{path: same.fa, format: fasta}", "--strict").status == 0
    )
    assert cli("verify", "out", "--corpus", "{path: other.fa, format: fasta}").status == 1
