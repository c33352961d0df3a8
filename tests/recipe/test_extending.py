"""`extends`: variants share one recipe."""

from pathlib import Path

import pytest

import tok_train
from helpers.training import ENGLISH, read_json
from tok_train.recipe.loading import load_recipe

COMMON = """\
vocab_size: 300
corpus: {path: a.txt, documents: line}
normalizer: {type: Replace, pattern: {String: a}, content: b}
special_tokens: ['<a>', '<b>']
model: {min_frequency: 2, max_token_length: 5}
"""


@pytest.fixture(autouse=True)
def common(cli):
    for folder in ("shared", "variants"):
        Path(folder).mkdir()
    Path("shared/a.txt").write_bytes(ENGLISH.encode())
    Path("shared/common.yaml").write_text(COMMON)


def variant(text):
    Path("variants/v.yaml").write_text(f"extends: ../shared/common.yaml\n{text}\n")
    return "variants/v.yaml"


def test_mappings_merge_lists_replace_and_the_manifest_has_the_result(cli):
    recipe = variant("model: {max_token_length: 3}\nspecial_tokens: ['<c>']")
    assert cli(recipe, "-o", "out").status == 0
    manifest = read_json("out/manifest.json")
    model = manifest["recipe"]["model"]
    assert (model["min_frequency"], model["max_token_length"]) == (2, 3)
    assert (manifest["name"], manifest["special_token_ids"]) == ("v", {"<c>": 0})
    assert "extends" not in manifest["recipe"]


@pytest.mark.parametrize(
    ("text", "flags", "size"),
    [
        ("", [], len(ENGLISH.encode())),
        ("corpus: {sample: 1.0}", [], len(ENGLISH.encode())),
        ("corpus: {sample: 1.0}", ["--set", "corpus.seed=1"], len(ENGLISH.encode())),
        ("corpus: {path: a.txt}", [], 7),
        ("corpus: a.txt", ["--set", "corpus.seed=1"], 7),
        ("", ["--set", "corpus.path=a.txt"], 3),
    ],
)
def test_a_path_is_relative_to_the_file_that_gave_it(cli, text, flags, size):
    Path("variants/a.txt").write_text("variant")
    Path("a.txt").write_text("cwd")
    assert cli(variant(text), "--set", "if_short=pad", "-o", "out", *flags).status == 0
    assert read_json("out/manifest.json")["sources"][0]["bytes"] == size


def test_a_dict_can_extend_a_file():
    Path("b.txt").write_text("here")
    inherited = tok_train.check({"extends": "shared/common.yaml", "corpus": {"seed": 1}})
    own = tok_train.check({"extends": "shared/common.yaml", "corpus": {"path": "b.txt"}})
    assert [one.sources[0].files[0].bytes for one in (inherited, own)] == [len(ENGLISH.encode()), 4]


def test_a_step_or_source_of_another_sort_inherits_no_keys():
    recipe, _ = load_recipe(variant("normalizer: {type: NFC}\ncorpus: {dataset: a/b}"))
    assert recipe.normalizer == [{"type": "NFC"}]
    assert recipe.corpus[0].model_dump(exclude_unset=True) == {"dataset": "a/b"}


def test_a_short_form_can_be_added_to():
    Path("shared/common.yaml").write_text("vocab_size: 300\ncorpus: a.txt\n")
    (source,) = tok_train.check(variant("corpus: {limit: 1kB}")).sources
    assert source.files[0].bytes == len(ENGLISH.encode())


def test_an_error_names_the_file_that_holds_the_key(cli):
    assert (
        f"{Path('variants/v.yaml')}:2: model.min_frequncy"
        in cli("check", variant("model: {min_frequncy: 1}")).err
    )
    Path("shared/common.yaml").write_text(COMMON.replace("frequency: 2", "frequency: two"))
    assert (
        "common.yaml:5: model.min_frequency"
        in cli("check", variant("model: {max_token_length: 3}")).err
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("extends: ../variants/v.yaml", "form a cycle"),
        ("extends: common.yaml", "form a cycle"),
        ("extends: absent.yaml", "no such file"),
        ("extends: [a.yaml]", "one recipe"),
    ],
)
def test_a_bad_link_is_refused_with_its_place(cli, line, words):
    Path("shared/common.yaml").write_text(f"{COMMON}{line}\n")
    outcome = cli("check", variant(""))
    assert outcome.status == 2
    assert "common.yaml:6: extends" in outcome.err
    assert words in outcome.err
