"""What training programs read in the config: the template's forms, BOS and `response_template`."""

from itertools import compress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2 import Environment, TemplateSyntaxError
from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerBase

import tok_train
from helpers.toy_tokenizers import change
from helpers.training import ENGLISH, read_json, write_recipe

TAGS = [f"<{end}{name}>" for name in ("think", "tool_call", "tool_response") for end in ("", "/")]
SPECIALS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
KEYS = {
    "vocab_size": 300,
    "corpus": "a.txt",
    "special_tokens": [*SPECIALS, *({"content": tag, "special": False} for tag in TAGS)],
    "roles": {"bos": "<s>", "eos": "</s>"},
}
GENERIC = "PreTrainedTokenizerFast"
CHAT = [{"role": "user", "content": "Rain?"}, {"role": "assistant", "content": " Yes."}]
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Huế"}}}
REPLY = {"role": "assistant", "reasoning_content": "Hm.", "content": "So", "tool_calls": [CALL] * 2}

needs_parser = pytest.mark.skipif(
    not hasattr(PreTrainedTokenizerBase, "get_response_parser"), reason="it needs transformers 5"
)


def trained(cli, template=None, folder="out", **keys):
    Path("a.txt").write_text(ENGLISH, encoding="utf-8")
    write_recipe(**KEYS | keys, output={"chat_template": template})
    outcome = cli("recipe.yaml", "-o", folder)
    assert outcome.status == 0, outcome.err
    return outcome


def config_of(folder):
    return read_json(f"{folder}/tokenizer_config.json")


@pytest.mark.parametrize(
    ("name", "bos", "mask"),
    [
        ("chatml", True, False),
        ("chatml", False, True),
        ("chatml-tools", True, True),
        ("chatml-tools", False, False),
    ],
)
def test_each_form_of_a_built_in_template(cli, name, bos, mask):
    assert trained(cli, {"name": name, "bos": bos, "assistant_mask": mask}, add_bos=bos).err == ""
    loaded = AutoTokenizer.from_pretrained("out")
    found = loaded.apply_chat_template(CHAT, return_dict=True, return_assistant_tokens_mask=mask)
    assert loaded.decode(found["input_ids"]) == "<s>" * bos + (
        "<|im_start|>user\nRain?<|im_end|>\n<|im_start|>assistant\n Yes.<|im_end|>\n"
    )
    if mask:
        replies = compress(found["input_ids"], found["assistant_masks"])
        assert loaded.decode(list(replies)) == " Yes.<|im_end|>"
        with pytest.raises(TemplateSyntaxError):
            Environment().parse(loaded.chat_template)
    else:
        Environment().parse(loaded.chat_template)
    assert cli("verify", "out", "--strict").status == 0
    assert cli("init", "--from", "out", "-o", "again.yaml").status == 0
    assert "im_start|>'" in (text := Path("again.yaml").read_text())
    assert ("{%" in text, "response_template" in text) == (False, False)
    assert cli("again.yaml", "--set", "corpus=a.txt", "-o", "again").status == 0
    for key in ("chat_template", "response_template"):
        assert config_of("again").get(key) == config_of("out").get(key)


@pytest.mark.parametrize(
    ("template", "add_bos", "message"),
    [
        ({"name": "chatml", "bos": False}, True, "{name: chatml, bos: true}"),
        ({"name": "chatml", "bos": True}, False, "other text does not"),
        ({"name": "chatml", "boss": True}, False, "output.chat_template.boss: unknown key"),
        ({"name": "my.jinja"}, False, "output.chat_template.name: found 'my.jinja'"),
        (["chatml"], False, "output.chat_template: found ['chatml']"),
    ],
)
def test_what_check_says(cli, template, add_bos, message):
    Path("a.txt").write_text(ENGLISH, encoding="utf-8")
    write_recipe(**KEYS, add_bos=add_bos, output={"chat_template": template})
    assert message in cli("check", "recipe.yaml").err


def test_a_bos_that_starts_every_turn_is_no_mismatch(cli):
    assert trained(cli, "chatml", roles={"bos": "<|im_start|>"}).err == ""


def parsed(loaded, reply, tail=()):
    """The reply, written by the chat template and read back, from ids and from text."""
    prefix = loaded.apply_chat_template(CHAT[:1], add_generation_prompt=True, return_dict=False)
    whole = loaded.apply_chat_template([CHAT[0], reply], return_dict=False)
    assert whole[: len(prefix)] == prefix
    ids = [*whole[len(prefix) :], *tail]
    found = loaded.parse_response(ids, prefix=prefix)
    assert found == loaded.parse_response(loaded.decode(ids), prefix=loaded.decode(prefix))
    return found


@needs_parser
def test_parse_response_undoes_the_template(cli):
    trained(cli, "chatml-tools", pre_tokenizer={"split": r"\n|[^\n]+"})
    loaded = AutoTokenizer.from_pretrained("out")
    text = st.text('a é\n"<{', min_size=1, max_size=6)
    calls = st.lists(st.just(CALL), min_size=1, max_size=2)
    parts = {"content": text, "reasoning_content": text, "tool_calls": calls}

    @settings(max_examples=40)
    @given(st.fixed_dictionaries({"role": st.just("assistant")}, optional=parts))
    def check(reply):
        assert parsed(loaded, reply, tail=[1, 1]) == reply  # A batch pads its shorter replies.

    check()


@needs_parser
def test_edits_keep_the_response_template_right(cli):
    trained(cli, "chatml-tools")
    names = {"<think>": "</think>", "</think>": "<think>", "<tool_call>": "[CALL]"}
    names |= {"</tool_call>": "(end)", "<|im_start|>": "<|turn|>", "<|im_end|>": "<|stop+|>"}
    tok_train.rename("out", "renamed", names)
    tok_train.prune("renamed", "pruned", size=295, corpus="a.txt", quiet=True)
    tok_train.import_tokenizer("pruned", "imported")
    write_recipe(vocab_size=310, corpus="a.txt", base="imported")
    assert cli("recipe.yaml", "-o", "based").status == 0
    assert parsed(AutoTokenizer.from_pretrained("based"), REPLY) == REPLY

    assert "is removed" in cli("rename", "out", "-o", "plain", "--chat-template", "chatml").err
    write_recipe(vocab_size=310, corpus="a.txt", base="out", output={"chat_template": "chatml"})
    assert cli("recipe.yaml", "-o", "plain-based").status == 0
    assert "response_template" not in config_of("plain") | config_of("plain-based")
    tok_train.rename("plain", "tools", chat_template="chatml-tools")
    assert parsed(AutoTokenizer.from_pretrained("tools"), REPLY) == REPLY


@pytest.mark.parametrize(
    ("keys", "adds_bos"),
    [
        ({}, False),
        ({"add_bos": True, "add_eos": True}, True),
        ({"post_processor": {"type": "TemplateProcessing", "single": "<s> <|im_start|> $A"}}, True),
        ({"post_processor": {"type": "TemplateProcessing", "single": "</s> $A <s>"}}, False),
        ({"post_processor": "RobertaProcessing"}, True),
    ],
)
def test_the_config_says_whether_bos_is_added(cli, keys, adds_bos):
    trained(cli, **keys)
    config = config_of("out")
    assert config.pop("add_bos_token") is adds_bos
    # As an earlier release wrote it.
    Path("old").mkdir()
    Path("old/tokenizer.json").write_bytes(Path("out/tokenizer.json").read_bytes())
    write_recipe("old/tokenizer_config.json", **config)
    tok_train.reserve("old", "reserved", pattern="<|x{i}|>", count=1)
    tok_train.prune("old", "pruned", size=295, corpus="a.txt", quiet=True)
    tok_train.import_tokenizer("old", "imported")
    tok_train.rename("out", "moved", roles={"bos": "<|im_end|>"})
    for folder in ("out", "reserved", "pruned", "imported", "moved"):
        assert config_of(folder)["add_bos_token"] is adds_bos
        loaded = AutoTokenizer.from_pretrained(folder)
        own = Tokenizer.from_file(f"{folder}/tokenizer.json")
        for texts in (["the end"], ["the", "end"]):
            assert loaded.encode(*texts) == own.encode(*texts).ids


def test_rebuild_replays_the_mapping_form_and_a_new_template(cli):
    trained(cli, {"name": "chatml", "assistant_mask": True})
    Path("my.jinja").write_text("<|im_end|>")
    tok_train.rename("out", "a", chat_template="my.jinja")
    tok_train.rename("a", "b", chat_template="chatml-tools", tokenizer_class=GENERIC)
    Path("my.jinja").unlink()
    outcome = cli("rebuild", "b")
    assert outcome.status == 0, outcome
    change(Path("b/manifest.json"), lambda keys: keys["edits"][0].update(chat_template="a.txt"))
    assert "not an edit that this release can replay" in cli("rebuild", "b").err
