import json
from pathlib import Path
from shutil import copytree

import pytest
from tokenizers import AddedToken, normalizers
from transformers import AutoTokenizer

import tok_train
from helpers.toy_tokenizers import as_tokenizer, byte_level, llama_style, mixed_texts, write_folder


def test_a_tokenizer_is_the_same_however_it_was_saved(cli, write, tmp_path):
    document = byte_level()
    write_folder(tmp_path / "toy", document)
    document["model"]["merges"] = list(map(" ".join, document["model"]["merges"]))
    del document["model"]["byte_fallback"], document["decoder"]["use_regex"]
    outcome = cli("diff", "toy", write("old.json", json.dumps(document)))
    assert (outcome.status, outcome.out.splitlines()[2:]) == (0, ["They are the same."])


def test_tokens_settings_and_example_lines(cli, byte_tokenizer, write):
    def edit(tokenizer):
        tokenizer.normalizer = normalizers.NFC()
        tokenizer.add_special_tokens([AddedToken("<s>", lstrip=True), "\x1b[2J"])

    old = byte_tokenizer([(b"a", b"b"), (b"x", b"y")], lambda one: one.add_special_tokens(["<s>"]))
    new = byte_tokenizer([(b"c", b"d"), (b"a", b"b")], edit)
    arguments = "diff", old, new, "--corpus", "en=" + write("a", "ab\n1 2 3 cd\nxy")
    result = json.loads(cli(*arguments, "--json").out)
    assert [(each["name"], each["new"]) for each in result["settings"]] == [
        ("normalizer", [{"type": "NFC"}]),
        ("options of <s>", ["special", "lstrip"]),
    ]
    changes = {key: result[key] for key in ("moved", "gained", "lost", "special_tokens")}
    assert {key: [tuple(one.values()) for one in changes[key]] for key in changes} == {
        "moved": [("ab", 256, 257)],
        "gained": [("cd", None, 256)],
        "lost": [("xy", 257, None)],
        "special_tokens": [("\x1b[2J", None, 259)],
    }
    out = cli(*arguments).out
    assert "256 -> 257: 'ab'" in out and "\x1b" not in out
    assert "en: 2 of 3 lines are cut differently; 12 -> 12 tokens" in out
    assert "- 3| |c|d|\\n\n    + 3| |cd|\\n\n" in out and "- xy\n    + x|y\n" in out


def test_an_example_line_spells_no_key_and_no_address(cli, byte_tokenizer):
    old, new = byte_tokenizer([(b"a", b"b")]), byte_tokenizer([(b"c", b"d")])
    for secret, is_shown in (("", True), ("AKIA" + "Q" * 16, False), ("jo@example.com", False)):
        change = tok_train.diff(old, new, [f"ab {secret}"]).corpora["corpus"]
        assert (change.changed_lines, bool(change.examples)) == (1, is_shown)


def test_reordered_merges_are_a_change(byte_tokenizer, tmp_path):
    document = byte_level()
    document["model"]["merges"][5:7] = document["model"]["merges"][6:4:-1]
    result = tok_train.diff(as_tokenizer(byte_level()), as_tokenizer(document))
    assert (result.same, result.merges.common_start, result.moved) == (False, 5, [])


def test_a_renamed_slot(tmp_path):
    old = write_folder(tmp_path / "old", byte_level())
    tok_train.rename(old, tmp_path / "new", {"<|slot_1|>": "<pad>"}, roles={"pad": "<pad>"})
    result = tok_train.diff(old, tmp_path / "new")
    assert result.to_dict()["renamed"] == [{"id": 4, "old": "<|slot_1|>", "new": "<pad>"}]
    assert not (result.special_tokens or result.moved or result.gained or result.lost)
    assert ("config.pad_token", "<pad>") in [(each.name, each.new) for each in result.settings]


@pytest.mark.parametrize("threads", [1, 2])
def test_changed_lines_equal_those_of_the_library(threads, monkeypatch):
    monkeypatch.setattr("tok_train.corpus.batch.BATCH_BYTES", 500)
    old, new, texts = (
        as_tokenizer(byte_level()),
        as_tokenizer(byte_level("gpt2")),
        mixed_texts(3, 40),
    )
    lines = [line.decode() for text in texts for line in text.encode().splitlines(keepends=True)]
    change = tok_train.diff(old, new, texts, threads=threads).corpora["corpus"]
    assert change.lines == len(lines)
    assert change.changed_lines == sum(
        old.encode(one).tokens != new.encode(one).tokens for one in lines
    )


def test_tokens_are_matched_by_text_across_alphabets():
    result = tok_train.diff(as_tokenizer(byte_level()), as_tokenizer(llama_style()))
    assert "中文" in [each.text for each in result.moved]


def test_expect_passes_named_slots_and_appended_tokens(cli):
    slots = {"tokens": ["<s>"], "reserve": {"pattern": "<|slot_{i}|>", "count": 2}}
    tok_train.train({"vocab_size": 300, "special_tokens": [slots]}, mixed_texts(0, 20), "old")
    tok_train.rename("old", "named", {"<|slot_0|>": "<pad>"}, roles={"pad": "<pad>"})
    assert (
        cli("rename", "named", "<|slot_1|>=<call>", "--ordinary", "<call>", "-o", "both").status
        == 0
    )
    assert cli("reserve", "both", "--count", "3", "--pattern", "<{i}>", "-o", "new").status == 0
    assert cli("diff", "old", "old", "--expect", "same").status == 0
    assert cli("diff", "old", "new", "--expect", "compatible").status == 0
    outcome = cli("diff", "old", "new", "--expect", "same", "--json")
    assert outcome.status == 1 and "new is not the same as old" in outcome.err
    assert json.loads(outcome.out)["compatible"]
    outcome = cli("diff", "new", "old", "--expect", "compatible")
    assert outcome.status == 1 and "'<pad>'" in outcome.err
    assert cli("diff", "old", "new", "--expect", "equal").status == 2


@pytest.mark.parametrize(("split", "is_compatible"), [("gpt2", True), ("o200k", False)])
def test_a_class_that_splits_otherwise_is_not_compatible(cli, split, is_compatible):
    recipe = {"vocab_size": 300, "pre_tokenizer": split, "special_tokens": ["<|endoftext|>"]}
    recipe["roles"] = dict.fromkeys(("bos", "eos", "unk"), "<|endoftext|>")  # As in that class.
    tok_train.train(recipe, mixed_texts(0, 20), "old")
    config = copytree(Path("old"), Path("new")) / "tokenizer_config.json"
    config.write_text(config.read_text().replace("PreTrainedTokenizerFast", "GPT2Tokenizer"))
    assert tok_train.diff("old", "new").compatible == is_compatible
    assert tok_train.diff("new", "old").compatible == is_compatible
    assert tok_train.diff("new", "new").compatible
    config.unlink()
    lost = [f"the {role} role has moved or is gone" for role in recipe["roles"]]
    assert sorted(tok_train.diff("old", "new").incompatibilities) == lost


def swap_two_ids(document):
    vocab = document["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]


def rename_the_bos(document):
    document.update(json.loads(json.dumps(document).replace('"<s>"', '"<bos>"')))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (swap_two_ids, "moved, removed or renamed: 'a', 'b'"),
        (rename_the_bos, "moved, removed or renamed: '<s>'"),
        (lambda document: document["model"]["merges"].pop(), "the merges differ"),
        (lambda document: document.update(normalizer={"type": "NFC"}), "normalizer"),
        (lambda document: document["model"].update(ignore_merges=True), "ignore_merges"),
        (lambda document: document["added_tokens"][1].update(lstrip=True), "options of <s>"),
    ],
)
def test_expect_compatible_raises_for_any_other_change(change, reason):
    document = byte_level()
    change(document)
    old, new = as_tokenizer(byte_level()), as_tokenizer(document)
    assert not tok_train.diff(old, new).compatible
    with pytest.raises(tok_train.TokTrainError, match=reason):
        tok_train.diff(old, new, expect="compatible")


CHAT = {
    "vocab_size": 400,
    "if_short": "pad",
    "special_tokens": ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"],
    "roles": {"bos": "<s>", "eos": "</s>"},
    "output": {"chat_template": "chatml"},
}
FALLBACK = {"alphabet": "characters", "byte_fallback": True}


def trained(name, **keys):
    return tok_train.train(CHAT | keys, mixed_texts(0, 20), name).output


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"pre_tokenizer": "gpt2", "normalizer": "NFC", "add_bos": True, "add_eos": True},
        {"pre_tokenizer": "metaspace", "model": FALLBACK, "output": {}},
        {"added_tokens": ["<cite>"], "output": {"tokenizer_config": {"model_max_length": 9}}},
    ],
)
def test_a_tokenizer_is_the_same_as_its_save_pretrained_copy(cli, keys):
    AutoTokenizer.from_pretrained(trained("old", **keys)).save_pretrained("new")
    assert tok_train.diff("old", "new").settings == []
    assert cli("diff", "old", "new", "--expect", "same").status == 0


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"roles": {"bos": "</s>", "eos": "<s>"}}, "role has moved"),
        ({"output": {"chat_template": {"name": "chatml", "bos": True}}}, "template has changed"),
        ({"output": {}}, "template has changed or is gone"),
        (
            {"output": CHAT["output"] | {"tokenizer_config": {"split_special_tokens": True}}},
            "split_special_tokens",
        ),
    ],
)
def test_a_config_that_changes_ids_is_not_compatible(cli, keys, reason):
    outcome = cli("diff", trained("old"), trained("new", **keys), "--expect", "compatible")
    assert (outcome.status, reason in outcome.err) == (1, True)


def test_a_new_role_or_a_first_template_is_compatible_and_a_lost_config_is_not(cli):
    bare, full = trained("bare", roles={}, output={}), trained("full")
    assert tok_train.diff(bare, full).compatible and not tok_train.diff(bare, full).same
    (copytree(full, Path("lost")) / "tokenizer_config.json").unlink()
    assert not tok_train.diff(full, "lost").compatible


def test_a_continued_tokenizer_extends_its_base(cli):
    recipe = {"vocab_size": 420, "base": trained("old")}
    tok_train.train(recipe, mixed_texts(1, 40), "new")
    verdicts = [("old", "new", "extends"), ("old", "new", "compatible"), ("new", "old", "extends")]
    assert [cli("diff", a, b, "--expect", word).status for a, b, word in verdicts] == [0, 1, 1]


def test_other_stop_tokens_are_a_change(tmp_path):
    ids = {token["content"]: token["id"] for token in byte_level()["added_tokens"]}
    for name, stops in ("a", [0, 1]), ("b", [1, 0]), ("c", [0]):
        write_folder(tmp_path / name, byte_level())
        keys = {"eos_token_id": [list(ids.values())[n] for n in stops]}
        (tmp_path / name / "generation_config.json").write_text(json.dumps(keys))
    assert tok_train.diff(tmp_path / "a", tmp_path / "b").same
    (change,) = tok_train.diff(tmp_path / "a", tmp_path / "c").settings
    assert (change.name, change.old, change.new) == (
        "config.stop_tokens",
        sorted(list(ids)[:2]),
        list(ids)[:1],
    )


def test_a_lost_generation_config_is_a_change(cli):
    keys = {"special_tokens": ["<e>", "<|im_start|>", "<|im_end|>"], "roles": {"eos": "<e>"}}
    recipe = keys | {"vocab_size": 260, "output": {"chat_template": "chatml"}}
    tok_train.train(recipe, ["the mill"], "a")
    Path(copytree("a", "b"), "generation_config.json").unlink()
    (change,) = tok_train.diff("a", "b").settings
    assert (change.old, change.new) == (["<e>", "<|im_end|>"], ["<e>"])
