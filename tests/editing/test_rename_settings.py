"""`rename --fill`, `--chat-template` and `--tokenizer-class`."""

from pathlib import Path

import pytest
from transformers import AutoTokenizer

import tok_train
from helpers.toy_tokenizers import byte_level, contents, read, write_folder
from helpers.training import ENGLISH, train

CHAT = [{"role": "user", "content": "the"}]
CHATML = "<|im_start|>user\nthe<|im_end|>\n"


@pytest.fixture
def toy(cli):
    Path("names.txt").write_bytes(b"\xef\xbb\xbf<|im_start|>\r\n \r\n<|im_end|>\r\n")
    return write_folder(Path("toy"), byte_level("gpt2"))


def chat_text(folder):
    return AutoTokenizer.from_pretrained(folder).apply_chat_template(CHAT, tokenize=False)


def test_fill_takes_the_lowest_slots_that_are_not_named_otherwise(cli, toy):
    assert cli("rename", toy, "-o", "a", "<|slot_1|>=<|x|>", "--fill", "names.txt").status == 0
    assert AutoTokenizer.from_pretrained("a").encode("<|im_start|><|x|><|im_end|>") == [3, 4, 5]
    assert read(Path("a/manifest.json"))["reserved_free"] == {}


@pytest.mark.parametrize(
    ("text", "flag", "reason"),
    [
        ("<a>\n<b>\n<c>\n<d>", "--fill", "4 names, but toy has 3 free slots"),
        ("<a>\n<b> \n", "--fill", "line 2"),
        ("<a>\n<a>", "--fill", "given twice"),
        ("</s>", "--fill", "is id 2 already"),
        ("\n", "--fill", "holds no names"),
        ("\n", "--chat-template", "holds no text"),
        ("<|im_start|>", "--chat-template", "which the vocabulary lacks"),
        ("{% for %}", "--chat-template", "not valid Jinja"),
    ],
)
def test_refused_files(cli, toy, text, flag, reason):
    Path("file").write_text(text)
    outcome = cli("rename", toy, "-o", "a", flag, "file")
    assert (outcome.status > 0, reason in outcome.err, Path("a").exists()) == (True, True, False)


@pytest.mark.parametrize(
    ("template", "expected"),
    [("chatml", CHATML), ("{name: chatml, bos: true}", "<s>" + CHATML), ("my.jinja", "<|im_end|>")],
)
def test_the_record_repeats_the_edit_without_the_files(cli, toy, template, expected):
    toy = write_folder(Path("with_gguf"), byte_level("gpt2"), ["gguf"])
    Path("my.jinja").write_text("<|im_end|>")
    flags = ("--fill", "names.txt", "--chat-template", template, "--role", "unk=<unk>")
    assert cli("rename", toy, "-o", "a", *flags, "--tokenizer-class", "GPT2Tokenizer").status == 0
    assert chat_text("a") == expected
    assert type(AutoTokenizer.from_pretrained("a")).__name__.startswith("GPT2Tokenizer")
    assert read(Path("a/tokenizer_config.json"))["chat_template"].encode() in (
        Path("a/tokenizer.gguf").read_bytes()
    )
    Path("my.jinja").unlink()
    Path("names.txt").unlink()
    (record,) = read(Path("a/manifest.json"))["edits"]
    tok_train.rename(toy, "b", record.pop("rename"), **record)
    assert contents(Path("a")) == contents(Path("b"))


@pytest.mark.parametrize("name", ["chat_template.jinja", "additional_chat_templates/rag.jinja"])
def test_the_new_template_wins_over_template_files(cli, toy, name):
    toy = write_folder(Path("with_gguf"), byte_level("gpt2"), ["gguf"])
    (toy / name).parent.mkdir(exist_ok=True)
    (toy / name).write_text("old")
    outcome = cli("rename", toy, "-o", "a", "--fill", "names.txt", "--chat-template", "chatml")
    assert chat_text("a") == CHATML
    assert ("and not 'rag'" in outcome.err) == ("rag" in name)


def test_tags_of_a_new_template_that_are_no_tokens_are_warned_of(toy):
    (warning,) = tok_train.rename(toy, "a", chat_template={"text": "<call></s>"}).warnings
    assert "writes '<call>' as ordinary text" in warning


def test_a_bare_tokenizer_gains_a_config_for_its_template(cli, toy):
    for name in ("tokenizer_config.json", "manifest.json"):
        (toy / name).unlink()
    tok_train.rename(toy, "a", chat_template={"text": "</s>"})
    assert chat_text("a") == "</s>"


@pytest.mark.parametrize("name", ["Qwen2Tokenizer", "LlamaTokenizer", "GPT2Tokenizer", "Mine"])
def test_a_class_that_may_give_other_ids_is_refused(cli, toy, name):
    # GPT-2's class would add <|endoftext|> for the unk role.
    assert (
        "PreTrainedTokenizerFast always"
        in cli("rename", toy, "-o", "a", "--tokenizer-class", name).err
    )


@pytest.mark.parametrize(("scheme", "add_bos"), [("always", True), ("first", False)])
def test_to_llamas_class_and_back(cli, scheme, add_bos):
    trained = train(
        [ENGLISH],
        400,
        pre_tokenizer={"type": "Metaspace", "prepend_scheme": scheme, "split": False},
        model={"alphabet": "characters", "byte_fallback": True},
        special_tokens=["<unk>", "<s>", "</s>"],
        roles={"unk": "<unk>", "bos": "<s>", "eos": "</s>"},
        add_bos=add_bos,
    )
    tok_train.rename(trained, "a", tokenizer_class="LlamaTokenizer")
    tok_train.rename("a", "b", tokenizer_class="PreTrainedTokenizerFast")
    text = "the</s>end"
    for folder in "ab":
        loaded = AutoTokenizer.from_pretrained(folder)
        assert ("Llama" in type(loaded).__name__) == (folder == "a")
        assert loaded.encode(text) == trained.tokenizer.encode(text).ids
