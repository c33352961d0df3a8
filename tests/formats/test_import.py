"""Importing each format, against its own loader and against the tokenizer that was exported."""

import json
from base64 import b64encode
from pathlib import Path
from unittest import mock

import pytest
import sentencepiece
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tiktoken_ext import openai_public
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

import tok_train
from formats.importing import TEXTS, exported, ids_of, imported
from helpers.foreign_files import RANKS, sentencepiece_file, train_sentencepiece, write_ranks
from helpers.toy_tokenizers import (
    SPECIALS,
    append,
    as_tokenizer,
    byte_level,
    contents,
    llama_style,
    mixed_texts,
    read,
    write_folder,
)
from helpers.training import ENGLISH, ROOT, train
from tok_train.formats.parts import split_steps
from tok_train.formats.ranks import merges_from_ranks
from tok_train.tokenizer.pipeline import bare_tokenizer, pre_tokenized
from tok_train.tokenizer.presets import PATTERNS


@pytest.mark.parametrize(
    ("name", "split", "flags"),
    [
        ("tiktoken", "o200k", []),
        ("tiktoken", r"\p{N}{1,3}|[+=]", []),
        ("gguf", "qwen2", []),
        ("gguf", None, []),
        ("sentencepiece", None, []),
        ("vocab-merges", "gpt2", ["--split", "gpt2", "--special-tokens", "tokens.txt"]),
        ("vocab-merges", "deepseek3", ["--split", "deepseek3", "--special-tokens", "tokens.txt"]),
    ],
)
def test_each_export_imports_back_to_the_same_ids(cli, name, split, flags):
    document = byte_level(split) if split else llama_style()
    append(document, "<|filler_0|>")
    append(document, "<|last|>", special=True)
    Path("tokens.txt").write_text("\r\n".join([*SPECIALS, "<|last|>\r\n"]), encoding="utf-8-sig")
    original, back = as_tokenizer(document), imported(cli, exported(document, name), *flags)
    texts = [*TEXTS, "<s>a</s> b<|last|>"]
    assert back.get_vocab() == original.get_vocab()
    assert ids_of(back, texts) == ids_of(original, texts)
    assert back.decode_batch(ids_of(back)) == original.decode_batch(ids_of(original))
    assert tok_train.verify("out").errors == []
    assert read(Path("out/manifest.json"))["imported"]["format"] == name


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(
    ("name", "file", "keys"),
    [
        ("tiktoken", "tokenizer.tiktoken", {}),
        ("vocab-merges", "vocab.json", {"normalizer": "NFC", "add_eos": True}),
        ("vocab-merges", "merges.txt", {"model": {"end_of_word_suffix": "</w>"}}),
        ("vocab-merges", "vocab.json", {"model": {"continuing_subword_prefix": "##"}}),
    ],
)
def test_what_a_format_cannot_hold_comes_back_without_flags(cli, name, file, keys, in_place):
    tokens = [{"tokens": ["</s>", {"content": "<think>", "special": False}]}]
    keys = {"special_tokens": tokens, "roles": {"eos": "</s>"}, "if_short": "pad"} | keys
    tok_train.train({"vocab_size": 900} | keys, corpus=[ENGLISH[:200]], output="a")
    folder = tok_train.export("a", "a" if in_place else "b", name, inexact=True).output
    back, original = imported(cli, folder / file), Tokenizer.from_file("a/tokenizer.json")
    assert back.to_str() == original.to_str()
    assert read(Path("out/tokenizer_config.json"))["eos_token"] == "</s>"


@pytest.mark.parametrize("name", ["tiktoken", "gguf"])
def test_an_import_restores_the_normalizer_that_its_export_lost(cli, name):
    keys = {"normalizer": "NFC", "pre_tokenizer": "qwen2", "output": {"formats": [name]}}
    keys |= {"vocab_size": 260, "allow": ["inexact"]}
    original = tok_train.train(keys, corpus=[ENGLISH], output="a").tokenizer
    texts = ["cafe\u0301", *TEXTS]
    assert ids_of(imported(cli, f"a/tokenizer.{name}"), texts) == ids_of(original, texts)


def test_the_record_of_an_export_holds_only_for_the_files_that_it_lists(cli):
    toy = write_folder(Path("toy"), byte_level("qwen2"))
    for name in ("vocab-merges", "tiktoken"):
        tok_train.export(toy, "in", name, inexact=True)
    assert ids_of(imported(cli, "in/vocab.json")) == ids_of(as_tokenizer(byte_level("qwen2")))
    exported(byte_level("gpt2"), "vocab-merges")
    assert "do not say how text is split" in cli("show", "in/vocab.json", "a").err
    outcome = cli("import", "in/vocab.json", "--split", "gpt2", "-o", "other")
    assert "export_record.json is ignored" in outcome.err
    Path("in/export_record.json").write_text("{}")
    assert "is damaged" in cli("show", "in/vocab.json", "a").err


def test_a_tiktoken_file_needs_its_split_and_is_known_by_its_content(cli):
    Path("llama").mkdir()
    write_ranks("llama/tokenizer.model")
    for command in (["verify", "llama"], ["import", "llama", "-o", "out"]):
        outcome = cli(*command)
        assert (outcome.status, "--split" in outcome.err) == (2, True)
    assert "no special tokens" in cli("import", "llama", "-o", "bare", "--split", "llama3").err
    Path("ids.json").write_text('{"<|end|>": 265}')
    back = imported(cli, "llama", "--split", "llama3", "--special-tokens", "ids.json")
    encoding = tiktoken.Encoding(
        "", pat_str=PATTERNS["llama3"][0], mergeable_ranks=RANKS, special_tokens={"<|end|>": 265}
    )
    texts = [*TEXTS, "xyz,xyzw<|end|>"]
    assert ids_of(back, texts) == [encoding.encode(text, allowed_special="all") for text in texts]
    assert read(Path("out/manifest.json"))["fillers"] == 3
    result = tok_train.import_tokenizer("llama", "listed", split="gpt2", special_tokens=["<a>"])
    assert result.special_token_ids == {"<a>": len(RANKS)}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"split": "lama3"}, "Did you mean `llama3`"),
        ({"split": "(a"}, "not a valid regex"),
        ({"split": "deepseek3"}, "one regex"),
        ({"split": r"\p{N}{1,3}+|\D"}, "differently"),
        ({"split": r"\p{L}+"}, "gives the ids"),  # tiktoken drops all but the letters.
        ({"split": "gpt2", "special_tokens": {"<a>": 5}}, "both have the id 5"),
        ({"split": "gpt2", "special_tokens": {"<a>": 10**9}}, "outside 0 to"),
        ({"split": "gpt2", "special_tokens": ["<a>", "<a>"]}, "each token once"),
        ({"split": "gpt2", "special_tokens": "absent.json"}, "cannot be read"),
    ],
)
def test_refused_flags(cli, options, reason):
    with pytest.raises(tok_train.TokTrainError, match=reason):
        tok_train.import_tokenizer(write_ranks("a.tiktoken"), "out", **options)
    assert not Path("out").exists()


def test_special_tokens_follow_an_empty_last_token_as_in_whisper(cli):
    path = write_ranks("a.tiktoken", RANKS | {b"": len(RANKS)})
    result = tok_train.import_tokenizer(path, "out", split="gpt2", special_tokens=["<a>", "<b>"])
    assert result.special_token_ids == {"<a>": len(RANKS) + 1, "<b>": len(RANKS) + 2}
    assert tok_train.import_tokenizer(path, "bare", split="gpt2").vocab_size == len(RANKS) + 1


def test_two_names_for_an_id_are_inexact(cli):
    names = {"<end>": 270, "<spare_270>": 270, "<spare_271>": 271}
    keys = {"split": "o200k", "special_tokens": names}
    with pytest.raises(tok_train.TokTrainError, match="'<spare_270>' shares the id 270"):
        tok_train.import_tokenizer(write_ranks("a"), "out", **keys)
    result = tok_train.import_tokenizer("a", "out", inexact=True, **keys)
    assert result.special_token_ids == {"<end>": 270, "<spare_271>": 271}


def tiktokens_pattern(name):
    """From tiktoken's own definition, without the download of its ranks."""
    with mock.patch.object(openai_public, "load_tiktoken_bpe"):
        return getattr(openai_public, name)()["pat_str"]


@pytest.mark.parametrize("name", ["r50k_base", "cl100k_base", "o200k_base"])
def test_tiktokens_own_patterns_as_the_split(cli, name):
    ranks = {data: n for n, data in enumerate([*RANKS, b"\n ", b"34"])}
    pattern, texts = tiktokens_pattern(name), [*TEXTS, "a\n ", "a\n b", "12345"]
    back = imported(cli, write_ranks("a.tiktoken", ranks), "--split", pattern)
    encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    assert ids_of(back, texts) == [encoding.encode(text) for text in texts]
    assert cli("export", "out", "--format", "tiktoken", "-o", "again").status == 0


@settings(max_examples=60)
@given(st.sampled_from(["r50k_base", "cl100k_base"]), st.text("a'sLl1. \n\r\t", max_size=14))
def test_tiktokens_own_patterns_cut_the_same_words(name, text):
    pattern = tiktokens_pattern(name)
    # With every substring a token, tiktoken gives one id for each word.
    spans = sorted({text[a : b + 1] for b in range(len(text)) for a in range(b + 1)} | {"a"})
    ranks = {span.encode(): n for n, span in enumerate(spans)}
    encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    ours = bare_tokenizer(pre_tokenizer=split_steps(pattern)[0])
    assert pre_tokenized(ours, text) == [spans[n] for n in encoding.encode(text)]


@settings(max_examples=50)
@given(st.lists(st.text("ab", min_size=2, max_size=5), unique=True, max_size=14), st.text("ab"))
def test_merges_encode_as_any_ranks_do(tokens, text):
    ids = {token: id_ for id_, token in enumerate(["a", "b", *tokens])}
    ranks = {token.encode(): id_ for token, id_ in ids.items()}
    encoding = tiktoken.Encoding("", pat_str=".+", mergeable_ranks=ranks, special_tokens={})
    tokenizer = Tokenizer(models.BPE(ids, merges_from_ranks(ids), ignore_merges=True))
    texts = [text, "".join(tokens), *tokens]
    assert ids_of(tokenizer, texts) == [encoding.encode(one) for one in texts]


@pytest.mark.parametrize("listed", [None, ["<unk>", "<s>", "</s>", "[THINK]"]])
def test_tekken(cli, listed):
    pattern = PATTERNS["qwen2"][0]
    sizes = {"default_vocab_size": 30 + len(RANKS) - 1, "default_num_special_tokens": 30}
    vocab = [{"rank": n, "token_bytes": b64encode(data).decode()} for data, n in RANKS.items()]
    content = {"config": {"pattern": pattern} | sizes, "vocab": vocab}
    if listed:
        content["special_tokens"] = [{"rank": n, "token_str": t} for n, t in enumerate(listed)]
    Path("v3.json").write_text(json.dumps(content))
    back = imported(cli, "v3.json")
    used = dict(list(RANKS.items())[:-1])
    encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=used, special_tokens={})
    texts = [*TEXTS, "xyz"]
    assert ids_of(back, texts) == [[30 + n for n in encoding.encode(text)] for text in texts]
    assert back.id_to_token(3) == ("[THINK]" if listed else "[INST]")
    assert read(Path("out/manifest.json"))["reserved_free"]["<SPECIAL_29>"] == 29
    assert read(Path("out/tokenizer_config.json"))["eos_token"] == "</s>"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True},
        {"add_dummy_prefix": False, "byte_fallback": False, "user_defined_symbols": ["[R.]"]},
        {"user_defined_symbols": ["[R.]", "<sep>"], "control_symbols": ["[INST]"]},
    ],
)
def test_a_model_that_sentencepiece_trained(cli, options):
    processor = train_sentencepiece(**options)
    back = imported(cli, "a.bin")
    texts = [*TEXTS, "[R.]the [R.] x<sep><sep>", " ", "a▁"]
    assert ids_of(back, texts) == processor.encode(texts)
    assert back.get_vocab() == {processor.id_to_piece(n): n for n in range(len(processor))}


@pytest.mark.parametrize(
    ("pieces", "trims"),
    [(["▁▁"], True), (["▁▁", "b▁"], True), (["▁▁", "▁▁▁"], False), (["  ", "   "], False)],
)
def test_user_defined_pieces_of_spaces(cli, pieces, trims):
    processor = sentencepiece_file("a.bin", pieces, trims=trims)
    texts = [*TEXTS, " a   b  ", "a▁▁b a▁▁", "ab a b "]
    assert ids_of(imported(cli, "a.bin"), texts) == processor.encode(texts)


def test_user_defined_pieces_survive_a_renaming_and_an_export(cli):
    processor = train_sentencepiece(user_defined_symbols=["[R.]"], remove_extra_whitespaces=False)
    tok_train.rename("a.bin", "out", {"[R.]": "(new)"})
    assert "normalizer" not in cli("export", "out", "--format", "sentencepiece", "-o", "out").err
    again = sentencepiece.SentencePieceProcessor("out/tokenizer.model")
    expected, text = processor.encode("the[R.]the [R.]"), "the(new)the (new)"
    assert Tokenizer.from_file("out/tokenizer.json").encode(text).ids == expected
    assert again.encode(text) == expected


def test_runs_of_spaces_with_one_score_as_in_mistral(cli):
    train_sentencepiece(remove_extra_whitespaces=False)
    model = ModelProto.FromString(Path("a.bin").read_bytes())
    for length in (2, 4, 8, 16, 3, 5, 6, 7, 9, 10, 11, 12, 13, 14):
        model.pieces.add(piece="▁" * length, score=-1e9)
    Path("tokenizer.model").write_bytes(model.SerializeToString())
    Path("tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    texts = [" " * length + "the" for length in range(100)]
    expected = sentencepiece.SentencePieceProcessor("tokenizer.model").encode(texts, add_bos=True)
    assert ids_of(imported(cli, "tokenizer.model"), texts) == expected


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model_type": "unigram"}, "is a SentencePiece Unigram tokenizer"),
        ({"normalization_rule_name": "nmt_nfkc"}, "nmt_nfkc"),
        ({"treat_whitespace_as_suffix": True}, "start of the next word"),
    ],
)
def test_a_healthy_model_that_cannot_be_imported_is_not_called_damaged(cli, options, reason):
    train_sentencepiece(**options)
    outcome = cli("verify", "a.bin")
    assert (outcome.status, reason in outcome.err, "damaged" in outcome.err) == (1, True, False)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("vocab.txt", "[PAD]\n[UNK]\nthe\n##s\n", "is a WordPiece tokenizer"),
        ("tokenizer.model", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("vocab.json", '{"a": 0, "b": 1}', "side by side"),
        ("tokenizer.model", "", "not a tokenizer in a known format"),
        ("a.gguf", "GGUF\x03", "cannot be read as one"),
        ("notes.md", "# Notes", "has no tokenizer.json"),
    ],
)
def test_other_files_are_named_for_what_they_are(cli, name, content, reason):
    Path("in").mkdir()
    Path("in", name).write_text(content)
    assert reason in cli("import", "in", "-o", "out").err


def test_the_split_of_vocab_and_merges_is_never_guessed(cli):
    outcome = cli("show", exported(byte_level("gpt2"), "vocab-merges") / "merges.txt", "the")
    assert (outcome.status, "--split gpt2" in outcome.err) == (2, True)
    with pytest.raises(tok_train.RecipeError, match="--split gpt2"):
        train(["a"], base="in")


@pytest.mark.parametrize(
    "marks", [None, {"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}]
)
def test_vocab_and_merges_of_characters(cli, marks):
    original = Tokenizer(models.BPE(**marks or {}))
    original.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(vocab_size=200, show_progress=False, **marks or {})
    original.train_from_iterator([*mixed_texts(0, 20), "Ġgantija"], trainer)
    original.model.save(".", "mine")
    if marks:
        assert "</w> or ##" in cli("import", "mine-vocab.json", "-o", "out").err
    else:
        assert ids_of(imported(cli, ".", "--split", "whitespace")) == ids_of(original)


@pytest.mark.parametrize("prefix", [False, True])
def test_vocab_and_merges_follow_the_class_in_their_config(cli, prefix):
    document = byte_level("gpt2")
    for token in ("<pad>", "<mask>"):
        append(document, token)
    folder = exported(document, "vocab-merges")
    config = {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": prefix}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "added_tokens.json").write_text(
        json.dumps({"<new>": len(read(folder / "vocab.json"))})
    )
    texts, theirs = [*TEXTS, "a<new>b</s>"], AutoTokenizer.from_pretrained(folder)
    assert ids_of(imported(cli, folder), texts) == [theirs.encode(text) for text in texts]


def test_every_command_and_base_take_another_format(cli):
    document = byte_level()
    source = exported(document, "tiktoken")
    Path("a.txt").write_text(ENGLISH)
    before = contents(source)
    for command in (
        ["verify"],
        ["show", "the"],
        ["eval", "--corpus", "a.txt"],
        ["export", "--format", "vocab-merges", "-o", source, "--inexact"],
        ["rename", "<|slot_0|>=<x>", "-o", "b"],
        ["reserve", "--pattern", "<{i}>", "--count", 1, "-o", "c"],
        ["prune", "--corpus", "a.txt", "--size", 300, "-o", "d"],
    ):
        outcome = cli(command[0], source, *command[1:])
        assert outcome.status == 0, outcome.err
    assert cli("init", "--from", source).status == 0
    assert "pre_tokenizer: llama3" in Path("recipe.yaml").read_text()
    assert "is the input" in cli("import", source, "-o", source, "--force").err
    assert before.items() < contents(source).items()
    extended = train([ENGLISH], 600, base={"tokenizer": str(source)}).tokenizer
    assert document["model"]["vocab"].items() < extended.get_vocab().items()


def test_a_tokenizer_json_gets_the_standard_folder(cli):
    toy = write_folder(Path("toy"), byte_level())
    assert "Remove --split" in cli("import", toy, "-o", "out", "--split", "gpt2").err
    printed = json.loads(cli("import", toy, "-o", "out", "--json").out)
    assert (printed["format"], printed["roles"]["eos"]) == ("tokenizer.json", "</s>")
    assert contents(Path("out")).keys() == contents(toy).keys()


def test_a_stored_export_still_imports_to_its_tokenizer(cli):
    stored = ROOT / "tests/stored"
    assert tok_train.import_tokenizer(stored / "export-format-1", "back").warnings == []
    assert read(Path("back/tokenizer.json")) == read(stored / "folder-format-1/tokenizer.json")
