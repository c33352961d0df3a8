import json
import subprocess
from itertools import compress
from pathlib import Path

import pytest
from jinja2 import TemplateError
from transformers import AutoTokenizer

from helpers.toy_tokenizers import (
    append,
    as_tokenizer,
    byte_level,
    mixed_texts,
    needs_llama_cpp,
    write_folder,
)
from tok_train.runtime.errors import TokTrainError
from tok_train.tokenizer.chat import load_template
from tok_train.tokenizer.chat_checks import check_template

CHATML = ["<|im_start|>", "<|im_end|>"]


def test_chatml_gives_the_expected_ids(tmp_path):
    document = byte_level()
    start, end = (append(document, token, special=True) for token in CHATML)
    template = load_template("chatml", tmp_path)
    check_template(template, {}, CHATML)
    folder = write_folder(tmp_path / "toy", document, chat_template=template)
    chat = [{"role": "system", "content": "the"}, {"role": "user", "content": "中文"}]
    found = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        chat, add_generation_prompt=True, return_dict=True
    )

    def ids(text):
        return as_tokenizer(document).encode(text).ids

    assert found["input_ids"] == [
        *(start, *ids("system\nthe"), end, *ids("\n")),
        *(start, *ids("user\n中文"), end, *ids("\n")),
        *(start, *ids("assistant\n")),
    ]


def test_a_template_file_is_read_from_its_path(tmp_path):
    (tmp_path / "mine.jinja").write_text("é", encoding="utf-8")
    assert load_template("mine.jinja", tmp_path / "mine.jinja") == "é"
    with pytest.raises(TokTrainError, match="built-in template: chatml"):
        load_template("chatmll")


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{% if tools %}<|tool|>{% endif %}", r"'<\|tool\|>'"),
        ("{% for m in messages %}{{ '<|' + m.role + '|>' }}{% endfor %}", r"'<\|system\|>'"),
        ("<think>", "'<think>'"),
        ("{{ bos_token }}", "roles.bos"),
        ("one\n{% for %}", "line 2"),
        ("{{ messages | nothing }}", "nothing"),
        ("{{ messages.append(1) }}", "sandbox"),
    ],
)
def test_refused_templates(template, reason):
    with pytest.raises(TokTrainError, match=reason):
        check_template(template, {"eos_token": "<|im_end|>"}, CHATML)


@pytest.mark.parametrize(
    ("template", "warning"),
    [
        ("{# <|unused|> #}{{ eos_token }}", None),
        ("{% if bos_token is defined %}{{ bos_token }}{% endif %}", None),
        ("{% generation %}{{ messages | tojson(indent=1) }}{% endgeneration %}", None),
        (
            "{{ raise_exception('no') }}<|im_start|><tools>",
            "the chat template writes '<tools>' as ordinary text, not as tokens.",
        ),
    ],
)
def test_accepted_templates(template, warning):
    config = {"eos_token": {"content": "<|im_end|>"}}
    assert check_template(template, config, CHATML) == warning


TAGS = [f"<{end}{name}>" for name in ("think", "tool_call", "tool_response") for end in ("", "/")]
TOOL = {"type": "function", "function": {"name": "weather", "description": "thời tiết"}}
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Huế"}}}
PLAIN = [
    {"role": role, "content": f" {role}\n"} for role in ("system", "user", "assistant", "user")
]
WITH_TOOLS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Rain"}, {"type": "text", "text": "?"}]},
    {
        "role": "assistant",
        "content": None,
        "reasoning_content": "Look.",
        "tool_calls": [CALL, {"name": "time", "arguments": '{"utc": true}'}],
    },
    {"role": "tool", "content": "wet"},
    {"role": "tool", "content": {"hour": 9}},
    {"role": "assistant", "content": "Yes."},
]
FIRST_REPLY = (
    "<think>\nLook.\n</think>\n\n"
    '<tool_call>\n{"name": "weather", "arguments": {"city": "Huế"}}\n</tool_call>\n'
    '<tool_call>\n{"name": "time", "arguments": {"utc": true}}\n</tool_call><|im_end|>'
)


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    document, folder = byte_level(), tmp_path_factory.mktemp("chat")
    for token in (*CHATML, *TAGS):
        append(document, token, special=token in CHATML)
    template = load_template("chatml-tools", folder)
    return AutoTokenizer.from_pretrained(
        write_folder(folder / "toy", document, chat_template=template)
    )


def rendered(loaded, name, chat, **options):
    template = load_template(name, Path())
    return loaded.apply_chat_template(chat, chat_template=template, tokenize=False, **options)


@pytest.mark.parametrize("name", ["chatml", "chatml-tools"])
def test_both_templates_give_plain_chatml_for_a_plain_chat(loaded, name):
    turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in PLAIN)
    assert rendered(loaded, name, PLAIN) == turns
    prompt = rendered(loaded, name, PLAIN, add_generation_prompt=True)
    assert prompt == turns + "<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("chat", "tools"), [(PLAIN, [TOOL]), (WITH_TOOLS[2:3], None), (WITH_TOOLS[3:4], None)]
)
def test_chatml_refuses_tools(loaded, chat, tools):
    with pytest.raises(TemplateError, match="chatml-tools"):
        rendered(loaded, "chatml", chat, tools=tools)


def test_chatml_tools_renders_tools_calls_results_and_thinking(loaded):
    system, _, rest = rendered(loaded, "chatml-tools", WITH_TOOLS, tools=[TOOL]).partition(
        CHATML[1]
    )
    assert system.startswith("<|im_start|>system\nBe brief.\n\n")
    assert json.dumps(TOOL, ensure_ascii=False) in system.splitlines()
    assert rest == (
        f"\n<|im_start|>user\nRain?<|im_end|>\n<|im_start|>assistant\n{FIRST_REPLY}\n"
        "<|im_start|>user\n<tool_response>\nwet\n</tool_response>\n"
        '<tool_response>\n{"hour": 9}\n</tool_response><|im_end|>\n'
        "<|im_start|>assistant\nYes.<|im_end|>\n"
    )
    assert (
        rendered(loaded, "chatml-tools", PLAIN[1:], tools=[TOOL]).count("<|im_start|>system") == 1
    )


def test_the_assistant_mask_covers_the_replies_and_nothing_else(loaded):
    found = loaded.apply_chat_template(
        WITH_TOOLS, tools=[TOOL], return_dict=True, return_assistant_tokens_mask=True
    )
    replies = list(compress(found["input_ids"], found["assistant_masks"]))
    assert loaded.decode(replies) == FIRST_REPLY + "Yes.<|im_end|>"
    kept = loaded.decode(replies, skip_special_tokens=True)
    assert kept == FIRST_REPLY.removesuffix("<|im_end|>") + "Yes."


@pytest.mark.parametrize("parts", [["image"], ["text", "image"]])
def test_chatml_tools_drops_no_part_in_silence(loaded, parts):
    chat = [{"role": "user", "content": [{"type": kind, "text": "a"} for kind in parts]}]
    with pytest.raises(TemplateError, match="only the text parts"):
        rendered(loaded, "chatml-tools", chat)


@needs_llama_cpp
def test_the_chat_starter_gives_the_same_ids_in_llama_cpp_and_tiktoken(cli):
    Path("data").mkdir()
    Path("data/a.txt").write_text("".join(mixed_texts(0, 100)) + "किताब\n" * 9, encoding="utf-8")
    assert cli("init", "chat").status == 0
    sizes = ("--set", "vocab_size=896", "--set", "if_short=pad")
    assert cli("recipe.yaml", *sizes, "--set", "output.formats=tiktoken", "-o", "out").status == 0
    assert cli("export", "out", "--format", "gguf", "-o", "out").out.endswith(" is qwen35\n")
    tokenizer = AutoTokenizer.from_pretrained("out")
    text = tokenizer.apply_chat_template(WITH_TOOLS, tools=[TOOL], tokenize=False) + "किताब"
    command = ["llama-tokenize", "-m", "out/tokenizer.gguf", "--stdin", "--ids", "--no-escape"]
    run = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    ids = json.loads(run.stdout)
    assert (ids, tokenizer.decode(ids[-1:])) == (tokenizer.encode(text), "किताब")
    assert "<think>" in tokenizer.decode(ids, skip_special_tokens=True)
    outcome = cli("verify", "out", "--strict")
    assert (outcome.status, "tiktoken, gguf" in outcome.out) == (0, True), outcome.out
    assert cli("init", "--from", "out", "-o", "again.yaml").status == 0
    assert "chat_template: 'chatml-tools'" in Path("again.yaml").read_text()
