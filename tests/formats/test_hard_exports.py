"""Exports whose roles are missing or stored oddly, and extra formats that fail in training."""

import re
import subprocess
from pathlib import Path

import pytest
import sentencepiece

import tok_train
from helpers.toy_tokenizers import (
    GPT2,
    append,
    as_tokenizer,
    byte_level,
    from_hub,
    llama_style,
    mixed_texts,
    needs_llama_cpp,
    write_folder,
)
from helpers.training import ENGLISH, train
from tok_train.formats import tiktoken_format

CHARACTERS = {
    "pre_tokenizer": "metaspace",
    "model": {"alphabet": "characters", "byte_fallback": True},
    "special_tokens": ["<unk>", "</s>"],
    "roles": {"unk": "<unk>", "eos": "</s>"},
}


def roles_in_llama_cpp(path):
    run = subprocess.run(["llama-tokenize", "-m", path, "-p", "a"], capture_output=True, check=True)
    return dict(re.findall(r"(BOS|EOS) token += \d+ '(.*)'", run.stderr.decode(errors="replace")))


@needs_llama_cpp
def test_gguf_never_leaves_bos_and_eos_to_llama_cpp(cli):
    write_folder(Path("none"), byte_level(), bos_token=None, eos_token=None)
    outcome = cli("export", "none", "--format", "gguf", "-o", "bare")
    assert (outcome.status, "rename --role eos=" in outcome.err) == (1, True)
    assert cli("rename", "none", "--role", "eos=</s>", "-o", "eos").status == 0
    assert cli("export", "eos", "--format", "gguf", "-o", "out").status == 0
    assert roles_in_llama_cpp("out/tokenizer.gguf") == {"BOS": "</s>", "EOS": "</s>"}


@pytest.mark.parametrize(
    ("keys", "cause"), [({"roles": {}}, "no eos"), ({"normalizer": "lowercase"}, "Lowercase")]
)
def test_an_inexact_gguf_is_refused_without_llama_cpp_too(cli, monkeypatch, keys, cause):
    monkeypatch.setenv("PATH", "")
    recipe = {"special_tokens": ["</s>"], "roles": {"eos": "</s>"}, "allow": ["lost_text"]} | keys
    tok_train.train({"vocab_size": 300, "pre_tokenizer": "gpt2"} | recipe, [ENGLISH], "toy")
    export = "export", "toy", "--format", "gguf", "-o", "out"
    outcome = cli(*export)
    assert (outcome.status, cause in outcome.err, Path("out").exists()) == (1, True, False)
    outcome = cli(*export, "--inexact")
    assert (outcome.status, cause in outcome.err) == (0, True)
    assert cli("export", "toy", "--format", "token-bytes", "-o", "out").status == 0
    assert "exported with --inexact" in cli("verify", "out").err


def test_roles_that_only_the_model_config_has():
    assert from_hub(GPT2).roles == {"bos": "<|endoftext|>", "eos": "<|endoftext|>"}


def test_a_recipe_with_gguf_and_no_eos_is_refused():
    with pytest.raises(tok_train.RecipeError, match=r"output\.formats: .*roles\.eos"):
        train([ENGLISH], 300, pre_tokenizer="gpt2", output={"formats": ["gguf"]})


def test_a_llama_saved_by_transformers_5_exports_to_sentencepiece(cli):
    document = llama_style(metaspace=True)
    document["model"]["unk_token"] = None
    write_folder(Path("toy"), document, unk_token="<unk>")
    assert cli("export", "toy", "--format", "sentencepiece", "-o", "toy", "--inexact").status == 0
    processor = sentencepiece.SentencePieceProcessor("toy/tokenizer.model")
    text = mixed_texts(3, 1)[0] + "\U0010ffff"
    assert (processor.unk_id(), processor.encode(text)) == (
        0,
        as_tokenizer(document).encode(text).ids,
    )
    assert tok_train.verify("toy").ok


def test_a_nul_in_the_corpus_keeps_its_byte_token(tmp_path):
    texts = ["the river runs", "stray\0byte"] * 2
    recipe = CHARACTERS | {"vocab_size": 290, "output": {"formats": ["sentencepiece", "gguf"]}}
    result = tok_train.train(recipe, texts, tmp_path / "out")
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "out/tokenizer.model"))
    assert processor.encode(texts[1]) == result.tokenizer.encode(texts[1]).ids
    assert tok_train.verify(tmp_path / "out").ok


def test_a_token_with_a_nul_is_named(cli):
    document = llama_style()
    append(document, "\0")
    outcome = cli("export", write_folder(Path("toy"), document), "--format", "gguf", "-o", "out")
    assert (outcome.status, "NUL" in outcome.err) == (1, True)


def test_a_failing_format_writes_nothing_and_keeps_the_counts(tmp_path, monkeypatch):
    def render(*arguments):
        raise tiktoken_format.Inexact("it differs")

    monkeypatch.setattr(tiktoken_format.Tiktoken, "render", render)
    recipe = {"vocab_size": 300, "output": {"formats": ["tiktoken"]}}
    with pytest.raises(tok_train.TokTrainError, match=r"(?s)it differs.*counts are kept"):
        tok_train.train(recipe, iter([ENGLISH]), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out.counts.parquet"]


def test_a_byte_fallback_folder_without_a_sentencepiece_model_is_warned_of(cli):
    write_folder(Path("toy"), llama_style())
    assert "but no tokenizer.model" in cli("verify", "toy").out
    assert "but no tokenizer.model" in cli("export", "toy", "--format", "gguf", "-o", "toy").err
    assert cli("export", "toy", "--format", "sentencepiece", "-o", "toy").status == 0
    assert "but no tokenizer.model" not in cli("verify", "toy").out
