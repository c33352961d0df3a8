"""No command writes what `verify` rejects, and each override is recorded."""

import os
import random
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import tok_train
from helpers.toy_tokenizers import (
    append,
    byte_level,
    change,
    llama_style,
    mixed_texts,
    read,
    write_folder,
)
from helpers.training import ENGLISH, run_program, train, write_recipe
from tok_train import RecipeError, TokTrainError
from tok_train.counting.scheduling.threads import ThreadedCount
from tok_train.verification.gate import Refusal

KEY = "AK" + "IA" + "QWZXJVKPLMNBHGFD"  # Made up.
WITH_KEY = ENGLISH + f"id = {KEY}\n" * 99
CHAT = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
CHARACTERS = {"alphabet": "characters"}
FALLBACK = CHARACTERS | {"byte_fallback": True}


@pytest.mark.parametrize(
    ("keys", "place", "allowance"),
    [
        ({"model": CHARACTERS}, "model.alphabet", "lost_text"),
        ({"pre_tokenizer": "whitespace"}, "pre_tokenizer", "lost_text"),
        (
            {"added_tokens": ["<cite>"], "pre_tokenizer": "metaspace", "model": FALLBACK},
            "added_tokens",
            "lost_text",
        ),
        ({"output": {"formats": ["tiktoken"]}, "normalizer": "NFC"}, "output.formats", "inexact"),
        ({"output": {"formats": ["vocab-merges"]}}, "output.formats", "inexact"),
        (
            {
                "output": {"formats": ["tiktoken"]},
                "special_tokens": [{"content": "<mask>", "lstrip": True}],
            },
            "output.formats",
            "inexact",
        ),
        (
            {"output": {"tokenizer_config": {"tokenizer_class": "GPT2Tokenizer"}}},
            "output.tokenizer_config",
            "inexact",
        ),
    ],
)
def test_a_fault_is_refused_before_counting_unless_it_is_allowed(cli, keys, place, allowance):
    Path("a.txt").write_text(ENGLISH, encoding="utf-8")
    recipe = write_recipe(vocab_size=400, corpus="a.txt", **keys)
    for command in (["check", recipe], [recipe, "-o", "out"]):
        outcome = cli(*command)
        assert (outcome.status, f"allow: [{allowance}]" in outcome.err) == (2, True), outcome.err
        assert f"recipe.yaml:1: {place}" in outcome.err
    assert not Path("out").exists()

    assert cli(recipe, "-o", "out", "--set", f"allow=[{allowance}]").status == 0
    assert f"accepted as {allowance}" in cli("verify", "out").out
    assert tok_train.verify("out").ok and tok_train.rebuild("out").ok
    change(Path("out/manifest.json"), lambda manifest: manifest.update(allow=[]))
    assert not tok_train.verify("out").ok


def test_a_learned_key_is_refused_and_never_printed(cli):
    Path("a.txt").write_text(WITH_KEY, encoding="utf-8")
    recipe = write_recipe(vocab_size=320, corpus="a.txt")
    refused = cli(recipe, "-o", "out")
    assert (refused.status, "allow: [secrets]" in refused.err) == (1, True)
    assert "counts are kept" not in refused.err  # So short a count has no checkpoint.
    assert sorted(path.name for path in Path().iterdir()) == ["a.txt", "recipe.yaml"]
    allowed, checked = cli(recipe, "-o", "out", "--set", "allow=[secrets]"), cli("verify", "out")
    assert (allowed.status, checked.status) == (0, 0)
    manifest = Path("out/manifest.json").read_text(encoding="utf-8")
    printed = [refused.err, allowed.err, checked.out, cli("verify", "out", "--json").out, manifest]
    assert not [text for text in printed if KEY[:10] in text]


def test_a_late_refusal_keeps_the_checkpoint(cli, monkeypatch):
    Path("a.txt").write_text(WITH_KEY, encoding="utf-8")
    recipe, run = write_recipe(vocab_size=320, corpus="a.txt"), ThreadedCount.run

    def run_and_save(self, threads, saved):
        """As in a count that is long enough to have a checkpoint."""
        saved.save(self.progress)
        run(self, threads, saved)

    with monkeypatch.context() as patch:
        patch.setattr(ThreadedCount, "run", run_and_save)
        assert "the next run with this -o resumes" in cli(recipe, "-o", "out").err
    assert "resuming an earlier run" in cli(recipe, "-o", "out", "--set", "allow=[secrets]").err
    direct = train([WITH_KEY], 320, allow=["secrets"]).tokenizer
    assert read(Path("out/tokenizer.json"))["model"]["vocab"] == direct.get_vocab()


def test_a_late_refusal_keeps_the_counts_of_a_stream(cli):
    with pytest.raises(Refusal, match=r"counts are kept in .*out\.counts\.parquet"):
        tok_train.train({"vocab_size": 320}, iter([WITH_KEY]), "out")
    resumed = train(None, 320, allow=["secrets"], corpus={"counts": "out.counts.parquet"})
    assert (
        resumed.tokenizer.to_str() == train([WITH_KEY], 320, allow=["secrets"]).tokenizer.to_str()
    )


def test_a_refused_variant_of_a_sweep_leaves_no_count_file(cli):
    texts, vary = [ENGLISH], {"vocab_size": [300, 9000]}
    tok_train.sweep({"vocab_size": 300}, "out", corpus=texts, corpora=texts, vary=vary)
    assert [path.name for path in Path("out").glob("[!.]*")] == ["300"]


def test_a_ratio_without_parity_is_refused():
    with pytest.raises(RecipeError, match="only `parity` uses this"):
        train([{"texts": [ENGLISH], "ratio": 2}])


def test_an_edit_is_refused_only_for_a_fault_that_it_adds(cli):
    document = llama_style()
    for token in ("<a>", "<z>"):
        append(document, token, special=False)
    write_folder(Path("toy"), document)
    assert "gains or loses a space" in tok_train.verify("toy").errors[0]
    for name, keys in {"same": {"names": {"<a>": "<c>"}}, "less": {"special": ["<a>"]}}.items():
        (warning,) = tok_train.rename("toy", name, **keys).warnings
        assert warning.startswith("as in the input")
        assert read(Path(name, "manifest.json"))["inherited"] == ["spaces at added tokens"]
        assert tok_train.verify(name).ok
    with pytest.raises(Refusal, match="gains or loses a space"):
        tok_train.rename("toy", "more", ordinary=["<|slot_0|>"])
    assert tok_train.verify(train([ENGLISH], base="toy")).ok


def test_a_folder_without_a_manifest_gains_one_for_what_it_inherits(cli):
    truncation = {"direction": "Right", "max_length": 999, "strategy": "LongestFirst", "stride": 0}
    document = byte_level() | {"truncation": truncation}
    (write_folder(Path("toy"), document, ["vocab-merges"]) / "manifest.json").unlink()
    assert "cuts long texts short" in tok_train.verify("toy").errors[0]
    tok_train.reserve("toy", "a", pattern="<{i}>", count=1)
    tok_train.rename("a", "b", {"<0>": "<x>"})
    assert tok_train.verify("a").ok and tok_train.verify("b").ok


def test_an_edit_does_not_repeat_the_warnings_of_its_input(cli):
    keys = {"model": CHARACTERS, "special_tokens": ["<unk>"], "roles": {"unk": "<unk>"}}
    result = train([ENGLISH], 200, **keys)
    assert "unknown token" in result.warnings[0]
    assert tok_train.reserve(result, "out", pattern="<{i}>", count=1).warnings == []


def test_an_edit_does_not_sign_a_changed_file(cli):
    folder = write_folder(Path("toy"), byte_level())
    change(folder / "tokenizer.json", lambda document: document["model"]["merges"].reverse())
    with pytest.raises(TokTrainError, match=r"tokenizer\.json has changed"):
        tok_train.rename(folder, "out", {"<s>": "<go>"})


def test_an_inexact_export_is_recorded(cli):
    tok_train.train({"vocab_size": 300, "normalizer": "NFC"}, [ENGLISH], "out")
    with pytest.raises(Refusal, match="--inexact"):
        tok_train.export("out", "out", "tiktoken")
    tok_train.export("out", "out", "tiktoken", inexact=True)
    assert read(Path("out/manifest.json"))["allow"] == ["inexact"]
    assert tok_train.verify("out").ok and tok_train.rebuild("out", corpus=[ENGLISH]).ok


def test_another_programs_export_fails_on_a_corpus_that_gets_other_ids(cli):
    document = byte_level() | {"normalizer": {"type": "NFC"}}
    (write_folder(Path("toy"), document, ["tiktoken"]) / "manifest.json").unlink()
    assert tok_train.verify("toy", ["café </s>"]).ok
    (error,) = tok_train.verify("toy", ["cafe\u0301"]).errors
    assert error.startswith("tiktoken, on the corpus")


def test_a_check_that_cannot_run_is_no_pass(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    (error,) = tok_train.verify(write_folder(Path("toy"), byte_level())).errors
    assert "transformers is needed" in error


def test_training_does_not_import_transformers(tmp_path):
    keys = {"special_tokens": CHAT, "output": {"chat_template": "chatml"}}
    recipe = write_recipe(tmp_path / "r.yaml", vocab_size=280, corpus="-", **keys)
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    run = run_program(
        recipe,
        "-o",
        tmp_path / "out",
        input="some text to learn from " * 9 + ENGLISH[:300],
        env=environment,
    )
    assert (run.returncode, "jinja2" in run.stderr, "transformers\n" in run.stderr) == (
        0,
        True,
        False,
    )


CHOICES = {
    "normalizer": [[], [], "NFC", "Lowercase"],
    "pre_tokenizer": ["o200k", "gpt2", "qwen35", "metaspace", "whitespace"],
    "model": [{}, {}, FALLBACK, CHARACTERS, {"end_of_word_suffix": "</w>"}],
    "added_tokens": [[], [], ["<cite>"], [{"content": "<m>", "lstrip": True}]],
    "roles": [{"bos": "<s>", "eos": "</s>", "unk": "<unk>"}, {"bos": "<s>", "eos": "<|im_end|>"}],
    "add_bos": [False, True],
    "allow": [[], ["lost_text"], ["inexact"], ["lost_text", "inexact"]],
}
FORMATS = ["tiktoken", "vocab-merges", "sentencepiece", "gguf"]


def some_edit(chance, source, output):
    """Returns the folder that it wrote."""
    size = read(source / "manifest.json")["vocab_size"]
    match chance.randrange(7):
        case 0:
            tok_train.reserve(source, output, pattern=chance.choice(["<x{i}>", "é{i}"]), count=2)
        case 1:
            name = chance.choice(["<new>", "new", "<|é|>"])
            kinds = chance.choice([[], [name]])
            tok_train.rename(source, output, {"<|r0|>": name}, ordinary=kinds)
        case 2:
            roles = {chance.choice(["bos", "eos", "unk"]): chance.choice(CHAT)}
            template = chance.choice([None, "chatml"])
            tok_train.rename(source, output, roles=roles, chat_template=template)
        case 3:
            tok_train.prune(source, output, corpus=mixed_texts(1, 5), size=size - 9)
        case 4:
            tok_train.import_tokenizer(source, output)
        case 5:
            recipe = {"vocab_size": size + 20, "if_short": "pad", "base": source}
            tok_train.train(recipe, [ENGLISH], output)
        case 6:
            tok_train.export(source, source, chance.choice(FORMATS), inexact=chance.random() < 0.5)
            return source
    return output


@pytest.mark.parametrize("seed", range(3))
def test_whatever_is_written_passes_verify(tmp_path, seed):
    chance, written = random.Random(seed), 0
    tokens = [{"tokens": CHAT, "reserve": {"pattern": "<|r{i}|>", "count": 2}}]
    for trial in range(12):
        recipe = {key: chance.choice(values) for key, values in CHOICES.items()}
        recipe |= {"vocab_size": 620, "if_short": "shrink", "special_tokens": tokens}
        recipe["output"] = {
            "formats": chance.sample(FORMATS, chance.choice([0, 0, 1])),
            "chat_template": chance.choice([None, "chatml"]),
        }
        try:
            folder = tok_train.train(recipe, mixed_texts(0, 20), tmp_path / f"{trial}").output
        except TokTrainError:
            assert not (tmp_path / f"{trial}").exists()
            continue
        folders = [folder]
        for step in range(3):
            with suppress(TokTrainError):
                folders.append(some_edit(chance, folders[-1], tmp_path / f"{trial}.{step}"))
        for folder in set(folders):
            assert tok_train.verify(folder).errors == [], (recipe, folder)
            written += 1
    assert written >= 8
