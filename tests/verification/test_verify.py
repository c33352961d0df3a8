"""Each check of `verify`, tripped by a file that is broken in that way."""

import json
import logging
import os

import pytest
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer

import tok_train
from helpers.foreign_files import clip_folder
from helpers.toy_tokenizers import (
    ROBERTA,
    append,
    byte_level,
    change,
    from_hub,
    llama_style,
    mixed_texts,
    needs_llama_cpp,
    read,
    rendered,
    write_folder,
)
from tok_train.runtime.json_files import json_bytes


def said(outcome, level, *words):
    lines = [line for line in outcome.out.splitlines() if line.startswith(f"{level}: ")]
    return any(all(word in line for word in words) for line in lines)


@pytest.fixture
def verify(cli, tmp_path):
    def run(document, *options, after=None):
        if after:
            after(document)
        (tmp_path / "alone.json").write_bytes(json_bytes(document))
        return cli("verify", "alone.json", *options)

    return run


def test_a_sound_folder_passes_every_check(cli, tmp_path):
    document = byte_level("gpt2")
    append(document, "<|filler_0|>")
    write_folder(tmp_path / "toy", document, ["tiktoken", "vocab-merges"])
    (tmp_path / "text.txt").write_text("".join(mixed_texts(2, 20)) + "<s>", encoding="utf-8")
    outcome = cli("verify", "toy", "--corpus", "text.txt")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (0, "0 errors, 0 warnings")
    assert said(outcome, "checked", "hashes", "corpus", "tiktoken", "vocab-merges", "transformers")


def test_a_llama_style_folder_has_no_errors(cli, tmp_path):
    outcome = cli("verify", write_folder(tmp_path / "toy", llama_style(), ["sentencepiece"]))
    assert outcome.status == 0
    assert said(outcome, "checked", "sentencepiece")
    outcome = cli("verify", write_folder(tmp_path / "metaspace", llama_style(True)))
    assert outcome.status == 0 and said(outcome, "warning", "leading space")


def gap(document):
    document["model"]["vocab"]["qz"] = len(document["model"]["vocab"]) + 3


def doubled(document):
    document["model"]["vocab"]["qz"] = document["model"]["vocab"]["a"]


def declared_beyond_the_vocabulary(document):
    append(document, "<far>", inside=False, special=True)
    document["added_tokens"][-1]["id"] = 8067


def wrong_id_in_the_post_processor(document):
    document["post_processor"] = {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 5]}


def special_under_ignore_merges(document):
    append(document, "STOP", special=True)
    document["model"]["ignore_merges"] = True


def spaces_removed(document):
    document["pre_tokenizer"]["pretokenizers"][0] = {"type": "Whitespace"}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (gap, ["gap", "'qz'"]),
        (doubled, ["doubled", "'a', 'qz'"]),
        (declared_beyond_the_vocabulary, ["'<far>' as id 8067", "loads as"]),
        (wrong_id_in_the_post_processor, ["'</s>' as id 5", "loads as 2"]),
        (lambda d: d["model"]["merges"].append(["q", "nowhere"]), ["lacks 'nowhere'"]),
        (lambda d: d["model"]["merges"].append(["q", "z"]), ["lacks 'qz'"]),
        (lambda d: d["model"].update(unk_token="<gone>"), ["unk_token '<gone>'"]),
        (lambda d: append(d, "the", special=True), ["ordinary text", "'the'"]),
        (special_under_ignore_merges, ["ordinary text", "'STOP'"]),
        (lambda d: append(d, "<|été|>", special=True), ["'<|été|>' would decode as"]),
        (spaces_removed, ["lost", "'one,twothreefour56th'"]),
    ],
)
def test_errors_in_tokenizer_json(verify, damage, words):
    outcome = verify(byte_level(), after=damage)
    assert outcome.status == 1
    assert said(outcome, "error", *words), outcome.out


def learned_across_a_split(document):
    append(document, "a1")
    document["model"]["merges"].append(["a", "1"])


@pytest.mark.parametrize(
    ("oddity", "words"),
    [
        (lambda d: append(d, "qz"), ["merges never build", "'qz'"]),
        (learned_across_a_split, ["breaks them up", "'a1'"]),
        (lambda d: d.update(normalizer={"type": "NFKC"}), ["normalizer changes text"]),
        (lambda d: d["model"].update(dropout=0.1), ["dropout"]),
        (lambda d: d["model"]["merges"].append(d["model"]["merges"][-1]), ["listed twice"]),
    ],
)
def test_warnings_do_not_fail(verify, oddity, words):
    outcome = verify(byte_level(), after=oddity)
    assert outcome.status == 0
    assert said(outcome, "warning", *words), outcome.out


def test_an_added_space_does_not_hide_tokens_that_start_a_word(verify):
    document = llama_style(metaspace=True)
    append(document, " ", special=False)
    outcome = verify(document)
    assert said(outcome, "checked", "reachable") and not said(outcome, "warning", "no text")


def test_a_token_listed_twice(cli, tmp_path):
    text = json_bytes(byte_level()).replace(b'"vocab": {', b'"vocab": {"a": 7,')
    (tmp_path / "twice.json").write_bytes(text)
    assert said(cli("verify", "twice.json"), "error", "'a' twice")


def test_the_size_of_the_corpus_is_told(verify, tmp_path):
    (tmp_path / "text.jsonl").write_text('{"text": "the"}\n' * 2)
    outcome = verify(byte_level(), "--corpus", "text.jsonl", "--json")
    assert "round trips of 6 bytes of the corpus" in json.loads(outcome.out)["checked"]


def test_a_missing_byte_is_an_error(verify, tmp_path):
    document = byte_level()
    vocab = document["model"]["vocab"]
    vocab["qz"] = vocab.pop("Ą")  # The byte 04, which no built-in text has.
    (tmp_path / "text.jsonl").write_text('{"text": "end\\u0004of it"}\n')
    assert said(verify(document), "error", "bytes 04")
    assert said(verify(document, "--corpus", "text.jsonl"), "error", "corpus", "'endof it'")


def test_unknown_tokens_are_an_error_only_on_the_corpus(verify, tmp_path):
    document = llama_style()
    document["model"]["byte_fallback"] = False
    (tmp_path / "text.txt").write_text("the Ω", encoding="utf-8")
    assert said(verify(document), "warning", "unknown token")
    assert said(verify(document, "--corpus", "text.txt"), "error", "unknown token", "corpus")


def stale_decoder(config):
    config["added_tokens_decoder"]["3"]["content"] = "<old>"


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("tokenizer_config.json", stale_decoder, ["tokenizer_config.json", "'<old>' as id 3"]),
        ("tokenizer_config.json", lambda c: c.update(pad_token="<pad>"), ["names '<pad>'"]),
        ("tokenizer_config.json", lambda c: c.update(pad_token="<pad>"), ["AutoTok", "'<pad>'"]),
        ("tokenizer_config.json", lambda c: c.update(note=1), ["config.json has changed"]),
        ("tokenizer_config.json", lambda c: c.update(chat_template="<|x|>"), ["uses '<|x|>'"]),
        (
            "tokenizer_config.json",
            lambda c: c.update(added_tokens_decoder=[]),
            ["not a JSON object"],
        ),
        (
            "tokenizer_config.json",
            lambda c: c.update(tokenizer_class="GPT2Tokenizer", unk_token="<unk>"),
            ["AutoTokenizer (GPT2Tokenizer", "gives the ids"],
        ),
        ("added_tokens.json", lambda a: a.update({"<s>": 4}), ["added_tokens.json", "'<s>'"]),
        ("manifest.json", lambda m: m.update(vocab_size=9), ["vocab_size 9"]),
        ("manifest.json", lambda m: m["special_token_ids"].pop("<s>"), ["whether '<s>'"]),
        ("manifest.json", lambda m: m["files"].update(gone=""), ["gone is listed"]),
        ("manifest.json", lambda m: m.update(format_version=2), ["Upgrade"]),
        ("tiktoken.json", lambda t: t.update(pat_str=r"\S+|\s"), ["tiktoken", "gives the ids"]),
        ("tiktoken.json", lambda t: t["special_tokens"].pop("<s>"), ["tiktoken", "on '<s>'"]),
        ("vocab.json", lambda v: v.update({"<old>": v.pop("<s>")}), ["vocab.json", "'<old>'"]),
    ],
)
def test_files_that_disagree(cli, tmp_path, name, damage, words):
    folder = write_folder(tmp_path / "toy", byte_level(), ["tiktoken", "vocab-merges"])
    change(folder / name, damage)
    outcome = cli("verify", folder)
    assert outcome.status == 1
    assert said(outcome, "error", *words), outcome.out


@pytest.mark.parametrize(
    ("make", "name", "file"),
    [
        (byte_level, "tiktoken", "tokenizer.tiktoken"),
        (byte_level, "vocab-merges", "merges.txt"),
        (byte_level, "gguf", "tokenizer.gguf"),
        (llama_style, "sentencepiece", "tokenizer.model"),
    ],
)
def test_a_truncated_extra_format(cli, tmp_path, make, name, file):
    folder = write_folder(tmp_path / "toy", make(), [name])
    (folder / "manifest.json").unlink()
    content = (folder / file).read_bytes()
    (folder / file).write_bytes(content[: len(content) // 2])
    assert said(cli("verify", folder), "error", file)


def test_a_gguf_with_the_wrong_split(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    folder = write_folder(tmp_path / "toy", byte_level("qwen2"))
    content = rendered("gguf", byte_level("qwen2"))["tokenizer.gguf"]
    (folder / "tokenizer.gguf").write_bytes(content.replace(b"qwen2", b"gpt-2"))
    assert said(cli("verify", folder), "error", "tokenizer.gguf", "'gpt-2', not 'qwen2'")


@needs_llama_cpp
def test_a_gguf_with_a_wrong_split_that_only_llama_cpp_knows(cli, tmp_path):
    folder = write_folder(tmp_path / "toy", byte_level("qwen2"))
    content = rendered("gguf", byte_level("qwen2"))["tokenizer.gguf"]
    (folder / "tokenizer.gguf").write_bytes(content.replace(b"qwen2", b"bloom"))
    assert said(cli("verify", folder), "error", "tokenizer.gguf", "gives the ids")


def test_a_missing_loader_is_reported_as_skipped(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = cli("verify", write_folder(tmp_path / "toy", byte_level(), ["gguf"]))
    assert outcome.status == 0
    assert said(outcome, "skipped", "llama-tokenize") and not said(outcome, "checked", "gguf")


def test_a_model_config_that_disagrees(cli, tmp_path):
    folder = write_folder(tmp_path / "toy", byte_level())
    (folder / "generation_config.json").write_text('{"eos_token_id": [4], "vocab_size": 300}')
    outcome = cli("verify", folder)
    assert said(outcome, "warning", "eos_token_id [4]") and said(outcome, "error", "vocab_size 300")


def test_roberta_passes_with_a_warning_of_its_padding_words(cli):
    outcome = cli("verify", from_hub(ROBERTA).source)
    assert outcome.status == 0
    assert said(outcome, "warning", "madeupword0000") and said(outcome, "checked", "transformers")


@pytest.mark.parametrize(
    "command",
    [
        ["verify"],
        ["show", "text"],
        ["export", "--format", "gguf", "-o", "out"],
        ["rename", "a=b", "-o", "out"],
        ["reserve", "--pattern", "<{i}>", "--count", "1", "-o", "out"],
    ],
)
def test_other_models_and_damaged_files_are_refused(cli, tmp_path, command):
    Tokenizer(models.WordPiece({"[UNK]": 0})).save(str(tmp_path / "pieces.json"))
    (tmp_path / "cut.json").write_bytes(json_bytes(byte_level())[:900])
    (tmp_path / "other.json").write_text('{"model": 3}')
    for name, reason in (("pieces", "BPE only"), ("cut", "damaged"), ("other", "cannot load")):
        outcome = cli(command[0], f"{name}.json", *command[1:])
        assert (outcome.status, reason in outcome.err) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("pair", "problem"),
    [("<s> $A </s> $B", None), ("$A $B", "gets no special token"), ("<s> $A", "is lost")],
)
def test_pairs(verify, pair, problem):
    def template(text):
        return [
            {
                "Sequence" if word[0] == "$" else "SpecialToken": {
                    "id": word.strip("$"),
                    "type_id": 0,
                }
            }
            for word in text.split()
        ]

    tokens = {t: {"id": t, "ids": [id_], "tokens": [t]} for t, id_ in (("<s>", 1), ("</s>", 2))}
    step = {"single": template("<s> $A </s>"), "pair": template(pair), "special_tokens": tokens}
    outcome = verify(byte_level() | {"post_processor": {"type": "TemplateProcessing"} | step})
    assert outcome.status == (problem == "is lost")
    assert said(outcome, "error" if outcome.status else "warning", "pair") == bool(problem)
    assert (problem or "0 warnings") in outcome.out


@pytest.mark.parametrize("key", ["note", "chat_template"])
def test_a_lone_surrogate_in_the_config_gives_no_traceback(cli, tmp_path, key):
    folder = write_folder(tmp_path / "toy", byte_level())
    (folder / "manifest.json").unlink()
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(read(config) | {key: "a\ud83d"}))
    assert cli("verify", folder).status == 0
    assert cli("rename", folder, "<|slot_0|>=<x>", "-o", "out").status == 0
    assert read(tmp_path / "out/tokenizer_config.json")[key] == "a\ud83d"
    assert cli("export", folder, "--format", "gguf", "-o", "gguf").status == (key != "note")
    assert cli("init", "--from", folder).status == 0


def test_a_regex_that_tokenizers_gives_up_on_is_a_finding():
    recipe = {"vocab_size": 258, "pre_tokenizer": {"split": "(q+)+b"}}
    findings = tok_train.verify(tok_train.train(recipe, ["qqq"]).tokenizer, ["q" * 60])
    assert "backtracks too much" in findings.errors[0]


def test_a_warning_about_the_corpus_shows_once(cli, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "fine"}\n{"text": null}\n')
    source = "{path: a.jsonl, on_error: skip}"
    outcome = cli("verify", write_folder(tmp_path / "toy", byte_level()), "--corpus", source)
    assert (outcome.out + outcome.err).count("damaged records") == 1
    assert list(tok_train.verify("toy").to_dict())[-1] == "skipped"


def test_logging_is_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.delenv("TRANSFORMERS_VERBOSITY", raising=False)
    assert "transformers" in tok_train.verify(write_folder(tmp_path / "a", byte_level())).checked
    assert "TRANSFORMERS_VERBOSITY" not in os.environ
    assert logging.root.manager.disable == logging.NOTSET


@pytest.mark.parametrize("pad", ["<|endoftext|>", "!"])
def test_clip_has_one_error_since_it_loses_whitespace(cli, pad):
    AutoTokenizer.from_pretrained(clip_folder("in", pad)).save_pretrained("saved")
    outcome = cli("verify", "saved")
    assert outcome.out.splitlines()[-1].startswith("1 error"), outcome.out
    assert said(outcome, "warning", "leaves </w>") and said(outcome, "error", "whitespace")
    assert said(outcome, "warning", "'!' is ordinary text") == (pad == "!")


def test_a_role_given_to_an_ordinary_token(cli, tmp_path):
    outcome = cli("verify", write_folder(tmp_path / "toy", byte_level(), pad_token="the"))
    assert said(outcome, "warning", "'the' is ordinary text")


@pytest.mark.parametrize(("text", "warns"), [(r"\p{L}+", True), ("[0-9]", True), (".", False)])
def test_a_regex_stored_as_a_string(verify, text, warns):
    document = byte_level()
    document["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"String": text}
    assert said(verify(document), "warning", "looks like a regex") == warns


@pytest.mark.parametrize(
    "part",
    [
        {"normalizer": ["NFC"]},
        {"normalizer": {"type": "Sequence", "normalizers": [["NFC"]]}},
        {"normalizer": {"strip_left": True, "strip_right": True}},
        {"pre_tokenizer": ["Whitespace"]},
        {"decoder": ["Fuse"]},
        {"post_processor": [["</s>", 2], ["<s>", 1]]},
        {"added_tokens": [[0, "<unk>", False, False, False, False, True]]},
        {"truncation": ["Right", 5, "LongestFirst", 0]},
        {"model": None},
    ],
)
def test_a_malformed_tokenizer_json_is_named_by_every_command(cli, tmp_path, part):
    (tmp_path / "bad.json").write_bytes(json_bytes(byte_level() | part))
    (tmp_path / "a.txt").write_text("text")
    for command in (
        ["verify", "bad.json"],
        ["show", "bad.json", "a"],
        ["eval", "bad.json", "--corpus", "a.txt"],
        ["audit", "bad.json", "--corpus", "a.txt"],
        ["diff", "bad.json", "bad.json"],
        ["import", "bad.json", "-o", "out"],
        ["export", "bad.json", "--format", "gguf", "-o", "out"],
        ["rename", "bad.json", "<s>=<x>", "-o", "out"],
        ["reserve", "bad.json", "--pattern", "<{i}>", "--count", 1, "-o", "out"],
        ["prune", "bad.json", "--corpus", "a.txt", "--size", 400, "-o", "out"],
        ["init", "--from", "bad.json"],
    ):
        outcome = cli(*command)
        assert outcome.status == 1 and "bad.json: `" in outcome.err, command
