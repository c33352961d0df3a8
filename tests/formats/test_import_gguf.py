"""Importing GGUF files, whole and damaged."""

import json
from pathlib import Path

import gguf
import pytest
from tokenizers import processors
from transformers import AutoTokenizer

import tok_train
from formats.importing import exported, ids_of, imported
from helpers.toy_tokenizers import (
    ROLES,
    append,
    as_tokenizer,
    byte_level,
    llama_style,
    needs_llama_cpp,
    write_folder,
)
from tok_train.formats.gguf_file import metadata_file, read_metadata
from tok_train.formats.registry import check_format
from tok_train.tokenizer.finished import FinishedTokenizer


def test_a_token_that_llama_cpp_makes_special_by_its_name(cli):
    document = byte_level("gpt2")
    id_ = append(document, "<|endoftext|>")
    warnings = check_format("gguf", FinishedTokenizer(document), ROLES).differences
    assert any("special by name" in warning for warning in warnings)
    assert imported(cli, exported(document, "gguf")).encode("<|endoftext|>").ids == [id_]


def test_gguf_brings_its_roles_template_and_kinds_of_token(cli):
    tokenizer = as_tokenizer(byte_level())
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    document = json.loads(tokenizer.to_str())
    think = append(document, "<think>", special=False)
    imported(cli, exported(document, "gguf", config=ROLES | {"chat_template": "<s>hi"}))
    loaded = AutoTokenizer.from_pretrained("out")
    assert (loaded.eos_token, loaded.chat_template) == ("</s>", "<s>hi")
    assert loaded.encode("<think></s>") == [1, think, 2]
    assert loaded.decode([1, think, 2], skip_special_tokens=True) == "<think>"


@needs_llama_cpp
def test_a_gguf_split_that_we_do_not_know_must_be_given_and_is_checked(cli):
    path = exported(byte_level("qwen2"), "gguf") / "tokenizer.gguf"
    path.write_bytes(path.read_bytes().replace(b"qwen2", b"kormo"))
    assert "--split" in cli("import", path, "-o", "out").err
    assert "gives the ids" in cli("import", path, "-o", "out", "--split", "gpt2").err
    assert ids_of(imported(cli, path, "--split", "qwen2")) == ids_of(
        as_tokenizer(byte_level("qwen2"))
    )


def test_a_known_split_is_not_overruled_without_llama_cpp(cli, monkeypatch):
    path = exported(byte_level("qwen2"), "gguf") / "tokenizer.gguf"
    monkeypatch.setenv("PATH", "")
    outcome = cli("import", path, "-o", "out", "--split", "gpt2")
    assert (outcome.status, "own split, 'qwen2'" in outcome.err) == (1, True)
    assert cli("import", path, "-o", "same", "--split", "qwen2").status == 0
    assert cli("import", path, "-o", "other", "--split", "gpt2", "--inexact").status == 0


def test_a_gguf_called_phi_3_strips_spaces_after_its_special_tokens(cli):
    document = llama_style()
    for token in ("<|endoftext|>", "<|user|>"):
        append(document, token, special=True)
    path = (folder := exported(document, "gguf")) / "tokenizer.gguf"
    # Our own exports have no name.
    path.write_bytes(metadata_file(read_metadata(path.read_bytes()) | {"general.name": "Phi3"}))
    back = imported(cli, folder)
    assert back.encode("<|user|>\n the").ids == back.encode("<|user|>the").ids
    assert back.encode("<s> the").ids != back.encode("<s>the").ids


def test_a_unigram_gguf_is_named(cli):
    writer = gguf.GGUFWriter("t5.gguf", "t5")
    writer.add_tokenizer_model("t5")
    writer.add_token_list(["a"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert "is a Unigram tokenizer" in cli("show", "t5.gguf", "a").err


def entries(**changes):
    """A damage that changes these entries of `tokenizer.ggml`. None removes one."""

    def damage(data):
        changed = read_metadata(data) | {f"tokenizer.ggml.{k}": v for k, v in changes.items()}
        return metadata_file({key: value for key, value in changed.items() if value is not None})

    return damage


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda data: data[:20], "it ends inside its header"),
        (lambda data: data[:40], "it ends inside the name of entry 1, at byte 24"),
        (lambda data: data[:400], "it ends inside the entry 'tokenizer.ggml.merges', at byte"),
        (
            lambda data: data.replace(b"\x04" + bytes(7) + b"gpt2", b"\xff" * 8 + b"gpt2"),
            "it ends inside the entry 'tokenizer.ggml.model'",
        ),
        (
            lambda data: data.replace(b"gpt2", b"gpt\xff"),
            "not UTF-8 in the entry 'tokenizer.ggml.model'",
        ),
        (
            lambda data: data.replace(b"ggml.model\x08", b"ggml.model\x63"),
            "no such type as that of the entry 'tokenizer.ggml.model'",
        ),
        (entries(model=None), "it lacks the entry 'ggml.model'"),
        (entries(merges=None), "it lacks the entry 'ggml.merges'"),
        (entries(tokens=7), "'ggml.tokens' has the wrong type"),
        (entries(eos_token_id="2"), "'ggml.eos_token_id' has the wrong type"),
        (entries(token_type=[1]), "'ggml.token_type' is not as long as 'ggml.tokens'"),
        (entries(merges=["a n", "an"]), "merge 2, 'an', does not fit its tokens"),
        (entries(merges=["q z"]), "merge 1, 'q z', does not fit its tokens"),
    ],
)
def test_a_damaged_file_is_named_with_the_place_and_the_fix(cli, damage, reason):
    path = exported(byte_level("gpt2"), "gguf") / "tokenizer.gguf"
    path.write_bytes(damage(path.read_bytes()))
    outcome = cli("import", path, "-o", "out")
    assert outcome.status == 1
    assert outcome.err.startswith(f"error: {path}: ")
    assert reason in outcome.err and outcome.err.endswith("Fetch it again.\n")


def test_verify_names_the_place_in_a_damaged_export(cli):
    folder = write_folder(Path("toy"), byte_level("gpt2"))
    (folder / "tokenizer.gguf").write_bytes(b"GGUF")
    expected = "tokenizer.gguf: its loader fails: it ends inside its header. Export it again."
    assert tok_train.verify(folder).errors == [expected]
