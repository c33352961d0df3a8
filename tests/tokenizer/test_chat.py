import pytest
from transformers import AutoTokenizer

from helpers.toy_tokenizers import append, as_tokenizer, byte_level, write_folder
from tok_train.runtime.errors import TokTrainError
from tok_train.tokenizer.chat import check_template, load_template, plain_tags

CHATML = ["<|im_start|>", "<|im_end|>"]


def test_chatml_gives_the_expected_ids(tmp_path):
    document = byte_level()
    start, end = (append(document, token, special=True) for token in CHATML)
    template = load_template("chatml", tmp_path)
    check_template(template, {}, CHATML)
    folder = write_folder(tmp_path / "toy", document, chat_template=template)
    chat = [{"role": "system", "content": "the"}, {"role": "user", "content": "中文"}]
    found = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        chat, add_generation_prompt=True
    )

    def ids(text):
        return as_tokenizer(document).encode(text).ids

    assert found["input_ids"] == [
        *(start, *ids("system\nthe"), end, *ids("\n")),
        *(start, *ids("user\n中文"), end, *ids("\n")),
        *(start, *ids("assistant\n")),
    ]


def test_a_template_file_is_relative_to_the_folder(tmp_path):
    (tmp_path / "mine.jinja").write_text("é", encoding="utf-8")
    assert load_template("mine.jinja", tmp_path) == "é"
    with pytest.raises(TokTrainError, match="built-in template: chatml"):
        load_template("chatmll", tmp_path)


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
    ("template", "tags"),
    [
        ("{# <|unused|> #}{{ eos_token }}", []),
        ("{% if bos_token is defined %}{{ bos_token }}{% endif %}", []),
        ("{% generation %}{{ messages | tojson(indent=1) }}{% endgeneration %}", []),
        ("{{ raise_exception('no') }}<|im_start|><tools>", ["<tools>"]),
    ],
)
def test_accepted_templates(template, tags):
    config = {"eos_token": {"content": "<|im_end|>"}}
    check_template(template, config, CHATML)
    assert plain_tags(template, config, CHATML) == tags
