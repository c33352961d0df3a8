"""Each format in its real loader, against `tokenizers`."""

import json
import subprocess
import unicodedata
from base64 import b64decode
from pathlib import Path

import gguf
import pytest
import sentencepiece
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st
from tiktoken.load import load_tiktoken_bpe
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from helpers.toy_tokenizers import (
    GPT2,
    ROBERTA,
    ROLES,
    SMOL,
    append,
    as_tokenizer,
    byte_level,
    contents,
    from_hub,
    llama_style,
    mixed_texts,
    needs_llama_cpp,
    read,
    rendered,
    write_folder,
)
from tok_train.formats.gguf_file import metadata_file, read_metadata
from tok_train.formats.registry import FORMATS, check_format
from tok_train.runtime.errors import TokTrainError
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import HARD_TEXTS

TEXTS = [*mixed_texts(1, 60), *HARD_TEXTS]
WITH_SPECIALS = "<s>it's</s> a <|slot_1|><|slot_0|>\n"


@pytest.fixture
def exported(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")

    def export(source, name, is_exact=True):
        if isinstance(source, dict):
            source = write_folder(tmp_path / "source", source)
        command = ("export", source, "--format", name, "-o", "out")
        outcome = cli(*command)
        if not is_exact:
            assert (outcome.status, "add --inexact" in outcome.err) == (1, True)
            assert not (tmp_path / "out").exists()
            outcome = cli(*command, "--inexact")
        assert outcome.status == 0, outcome.err
        return tmp_path / "out", outcome.err

    return export


def tiktoken_of(folder):
    ranks = load_tiktoken_bpe(str(folder / "tokenizer.tiktoken"))
    return tiktoken.Encoding(**read(folder / "tiktoken.json"), mergeable_ranks=ranks)


def llama_cpp(folder, text, *options):
    command = ["llama-tokenize", "-m", folder / "tokenizer.gguf", "--stdin", "--ids", "--no-escape"]
    run = subprocess.run([*command, *options], input=text.encode(), capture_output=True, check=True)
    return json.loads(run.stdout)


@pytest.mark.parametrize(
    "split", ["gpt2", "llama3", "qwen2", "o200k", r"\p{N}{1,3}|[+=]", r" ?\p{L}++| +(?!\S)"]
)
def test_tiktoken_gives_the_same_ids(exported, split):
    folder, warnings = exported(byte_level(split), "tiktoken")
    encoding, tokenizer = tiktoken_of(folder), as_tokenizer(byte_level(split))
    assert warnings == ""
    for text in [*TEXTS, WITH_SPECIALS]:
        assert encoding.encode(text, allowed_special="all") == tokenizer.encode(text).ids


def test_tiktoken_from_gpt2(exported):
    tokenizer = from_hub(GPT2).tokenizer.loaded
    encoding = tiktoken_of(exported(from_hub(GPT2).source, "tiktoken")[0])
    assert encoding.encode("hello world") == [31373, 995]
    assert [encoding.encode(text) for text in TEXTS] == [tokenizer.encode(t).ids for t in TEXTS]


def test_tiktoken_is_refused_where_ids_are_not_in_merge_order(cli, tmp_path):
    outcome = cli("export", from_hub(ROBERTA).source, "--format", "tiktoken", "-o", "out")
    assert (outcome.status, "merges in id order" in outcome.err) == (1, True)
    assert not (tmp_path / "out").exists()


def test_tiktoken_leaves_out_tokens_that_merges_never_build(exported):
    document = byte_level()
    unreachable = append(document, "qz")
    append(document, "<|filler_0|>")
    encoding = tiktoken_of(exported(document, "tiktoken")[0])
    assert encoding.encode("qz") == as_tokenizer(document).encode("qz").ids != [unreachable]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), max_size=12), st.data())
def test_any_merge_list_is_exact_in_tiktoken_or_refused(choices, data):
    document = byte_level()
    vocab = document["model"]["vocab"]
    document["model"] |= {"vocab": {t: i for t, i in vocab.items() if i < 262}, "merges": []}
    tokens = ["a", "b"]
    for left, right in choices:
        pair = [tokens[left % len(tokens)], tokens[right % len(tokens)]]
        if pair not in document["model"]["merges"] and len("".join(pair)) < 7:
            document["model"]["merges"].append(pair)
            append(document, "".join(pair))
            tokens.append("".join(pair))
    try:
        files = rendered("tiktoken", document, {})
    except TokTrainError as refusal:
        assert "merges in id order" in str(refusal)
        return
    lines = map(bytes.split, files["tokenizer.tiktoken"].splitlines())
    ranks = {b64decode(token): int(rank) for token, rank in lines}
    encoding = tiktoken.Encoding(**json.loads(files["tiktoken.json"]), mergeable_ranks=ranks)
    text = " ".join(data.draw(st.lists(st.text("ab", max_size=14), min_size=8, max_size=8)))
    assert encoding.encode(text) == as_tokenizer(document).encode(text).ids


def test_nfc_is_a_caveat_that_the_user_can_make_up_for(exported):
    document = byte_level() | {"normalizer": {"type": "NFC"}}
    folder, warnings = exported(document, "tiktoken", is_exact=False)
    assert "cannot apply the normalizer (NFC)" in warnings
    text = unicodedata.normalize("NFD", "bài TẬP người")
    found = tiktoken_of(folder).encode(unicodedata.normalize("NFC", text))
    assert found == as_tokenizer(document).encode(text).ids


@pytest.mark.parametrize("metaspace", [False, True])
def test_sentencepiece_gives_the_same_ids(exported, metaspace):
    document = llama_style(metaspace)
    append(document, "<|filler_0|>")
    folder, warnings = exported(document, "sentencepiece", is_exact=not metaspace)
    processor = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    assert ("drop one space" in warnings) == metaspace
    assert (processor.unk_id(), processor.bos_id(), processor.eos_id()) == (0, 1, 2)
    for text in [*TEXTS, "<|filler_0|>"]:
        given_text = text.removeprefix(" ") if metaspace else text
        assert processor.encode(given_text) == as_tokenizer(document).encode(text).ids
        assert processor.decode(processor.encode(given_text)) == given_text


@needs_llama_cpp
@pytest.mark.parametrize("split", ["gpt2", "llama3", "qwen2"])
def test_gguf_gives_the_same_ids(exported, split):
    document = byte_level(split)
    append(document, "qz")  # `llama-bpe` would look this word up, though no merge builds it.
    folder, _ = exported(document, "gguf")
    text = "".join([*TEXTS, WITH_SPECIALS, "qz"])
    assert llama_cpp(folder, text) == as_tokenizer(document).encode(text).ids


@needs_llama_cpp
def test_gguf_of_a_llama_style_tokenizer_adds_its_bos(exported):
    tokenizer = as_tokenizer(llama_style())
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    folder, _ = exported(json.loads(tokenizer.to_str()), "gguf")
    text = "".join([*TEXTS, WITH_SPECIALS])
    assert llama_cpp(folder, text) == tokenizer.encode(text).ids


@needs_llama_cpp
def test_gguf_from_smollm2(exported):
    stored, text = from_hub(SMOL), "".join(TEXTS)
    assert (
        llama_cpp(exported(stored.source, "gguf")[0], text)
        == stored.tokenizer.loaded.encode(text).ids
    )


def test_vocab_and_merges_give_the_same_ids(exported):
    folder, warnings = exported(byte_level("gpt2"), "vocab-merges")
    tokenizer = Tokenizer(
        models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    original = as_tokenizer(byte_level("gpt2"))
    assert "pre-tokenizer" not in warnings
    assert [tokenizer.encode(t).ids for t in TEXTS] == [original.encode(t).ids for t in TEXTS]
    assert (
        "carries no pre-tokenizer"
        in check_format("vocab-merges", FinishedTokenizer(byte_level("o200k")), {}).differences[0]
    )


def with_split(pattern):
    document = byte_level()
    document["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern
    return document


def with_added(document, *tokens, **flags):
    for token in tokens:
        append(document, token, **{"special": True} | flags)
    return document


def with_model(document, **options):
    return document | {"model": document["model"] | options}


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("tiktoken", lambda: byte_level("deepseek3"), "one regex"),
        ("tiktoken", llama_style, "byte-level"),
        ("tiktoken", lambda: with_split(r"\w+"), "differently"),
        ("tiktoken", lambda: with_split(r"\p{N}{1,3}+"), "differently"),
        ("tiktoken", lambda: with_split("[[:alpha:]]+"), "differently"),
        ("tiktoken", lambda: with_split("(?m).+"), "differently"),
        ("tiktoken", lambda: with_split("^a"), "differently"),
        ("tiktoken", lambda: with_split("a|b*(?=c)"), "empty"),
        ("tiktoken", lambda: with_added(byte_level(), "<a>", "<a><b>"), "overlap"),
        ("tiktoken", lambda: with_added(byte_level(), "<w>", single_word=True), "single_word"),
        ("sentencepiece", byte_level, "cannot express"),
        ("sentencepiece", lambda: with_model(llama_style(), unk_token=None), "roles.unk"),
        ("sentencepiece", lambda: with_added(llama_style(), "7", special=False), "added tokens"),
        ("gguf", lambda: byte_level("o200k"), "approximates"),
        ("gguf", lambda: byte_level("deepseek3"), "approximates"),
        ("gguf", lambda: with_split("a+"), "built-in"),
        ("gguf", lambda: with_added(byte_level(), "<a>", ">bbbb"), "overlap"),
        ("gguf", lambda: with_model(llama_style(), byte_fallback=False), "byte_fallback"),
        ("vocab-merges", lambda: llama_style(metaspace=True), "line end"),
    ],
)
def test_an_inexact_format_is_refused_before_there_are_merges(name, make, reason):
    with pytest.raises(TokTrainError, match=reason):
        check_format(name, FinishedTokenizer(with_model(make(), merges=[])), ROLES)


def test_a_vocabulary_can_make_a_format_inexact():
    document = llama_style()
    append(document, "hb")
    with pytest.raises(TokTrainError, match="would build 'hb'"):
        rendered("sentencepiece", document)
    with pytest.raises(TokTrainError, match="line end"):
        rendered("vocab-merges", llama_style())


@pytest.mark.parametrize("name", FORMATS)
def test_the_same_tokenizer_gives_the_same_bytes(name):
    make = llama_style if name == "sentencepiece" else byte_level
    files = rendered(name, make())
    assert tuple(files) == FORMATS[name].files
    assert files == rendered(name, make())


def test_export_adds_to_a_folder_and_replaces_only_with_force(cli, tmp_path):
    folder = write_folder(tmp_path / "toy", byte_level())
    before = contents(folder)
    del before[Path("manifest.json")]
    assert cli("export", folder, "--format", "tiktoken", "-o", folder).status == 0
    assert "--force" in cli("export", folder, "--format", "tiktoken", "-o", folder).err
    assert cli("export", folder, "--format", "tiktoken", "-o", folder, "--force").status == 0
    assert before.items() < contents(folder).items()
    assert cli("export", folder, "--format", "onnx", "-o", "out").status == 2


def test_gguf_metadata_is_that_of_the_gguf_package(tmp_path):
    writer = gguf.GGUFWriter(path := tmp_path / "a.gguf", "llama")
    entries = {"texts": ["", "é"], "scores": [-1.0], "types": [1, -3], "id": 7, "adds": False}
    for key, value in entries.items():
        kind = {list: writer.add_array, int: writer.add_uint32, bool: writer.add_bool}[type(value)]
        kind(key, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    entries, theirs = {"general.architecture": "llama"} | entries, path.read_bytes()
    assert (metadata_file(entries), read_metadata(theirs)) == (theirs, entries)
    for size in range(len(theirs)):
        with pytest.raises(ValueError, match="it ends inside"):
            read_metadata(theirs[:size])
