"""A chat's turns end with a token at which generation stops, in every file and after each edit."""

from pathlib import Path

import gguf
import pytest
from jinja2 import TemplateError
from transformers import AutoTokenizer, GenerationConfig

import tok_train
from helpers.toy_models import EMBEDDING, random_tensors, write_model
from helpers.toy_tokenizers import byte_level, read, write_folder
from helpers.training import ENGLISH, train

CHAT = [{"role": "user", "content": "the"}, {"role": "assistant", "content": "end"}]
KEYS = {
    "pre_tokenizer": "qwen35",
    "special_tokens": [{"at": "end", "tokens": ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]}],
    "roles": {"bos": "<s>", "eos": "</s>"},
    "add_bos": True,
    "add_eos": True,
    "output": {"chat_template": "chatml", "formats": ["gguf"], "dir": "out"},
}


def stop_tokens(folder):
    ids = GenerationConfig.from_pretrained(folder).eos_token_id
    return AutoTokenizer.from_pretrained(folder).convert_ids_to_tokens(ids)


@pytest.fixture
def trained(cli):
    return train([ENGLISH], 300, **KEYS).output


def test_both_ends_stop_generation(trained):
    fields = gguf.GGUFReader(trained / "tokenizer.gguf").fields
    ends = [fields[f"tokenizer.ggml.{key}_token_id"].contents() for key in ("eos", "eot")]
    assert ends == [297, 299]
    tok_train.prune(trained, "pruned", corpus=[ENGLISH], size=280)
    tok_train.rename(trained, "renamed", {"<|im_start|>": "<|go|>"})
    tok_train.import_tokenizer(trained, "imported")
    tok_train.train({"vocab_size": 310, "base": trained}, [ENGLISH], "longer")
    for folder in (trained, "pruned", "renamed", "imported", "longer"):
        assert stop_tokens(folder) == ["</s>", "<|im_end|>"]


def test_a_folder_that_would_not_stop_fails_verify(trained):
    for name in ("generation_config.json", "manifest.json"):
        (trained / name).unlink()
    assert "Add 299 to eos_token_id" in tok_train.verify(trained).errors[0]


def train_with_template(each_message):
    Path("t.jinja").write_text(f"{{% for m in messages %}}<s>{each_message}{{% endfor %}}")
    tokens = ["<s>", "</s>", "<|end|>", "<|return|>", "<|call|>"]
    tokens += [{"content": tag, "special": False} for tag in ("<a>", "</a>")]
    keys = {
        "special_tokens": [{"tokens": tokens, "reserve": {"pattern": "<|r{i}|>", "count": 2}}],
        "output": {"chat_template": "t.jinja", "dir": "out"},
    }
    return train([ENGLISH], 300, **KEYS | keys).output


@pytest.mark.parametrize(
    ("each_message", "ends"),
    [
        ("{% for part in m.content %}{{ part['text'] }}{% endfor %}<|end|>", ["<|end|>"]),
        ("<a>{{ m.content }}</a><|end|>", ["<|end|>"]),
        ("{{ m.content }}<a>", ["<a>"]),
        ("{{ m.content }}{{ eos_token if loop.last else '<|end|>' }}", ["<|end|>"]),
        ("{{ m.content }}{{ m.tool_calls }}<|end|>{{ '<|call|>' if loop.last }}", ["<|end|>"]),
        (
            "{% if m.tool_calls %}{{ m.tool_calls | tojson }}<|end|>x<|call|>{% else %}"
            "{{ m.content }}{{ '<|return|>' if loop.last else '<|end|>' }}{% endif %}",
            ["<|return|>", "<|call|>"],
        ),
    ],
)
def test_generation_stops_where_a_reply_or_a_call_really_ends(cli, each_message, ends):
    assert stop_tokens(train_with_template(each_message)) == ["</s>", *ends]


def test_the_end_of_the_reasoning_is_no_stop_even_if_it_ends_earlier_turns(cli):
    thinking = "{% if m.thinking %}{{ m.thinking }}<|end|><s>{% endif %}"
    calls = "{% if m.tool_calls %}{{ m.tool_calls | tojson }}<|call|>{% else %}"
    reply = "{{ m.content }}{{ eos_token if loop.last else '<|end|>' }}{% endif %}"
    assert stop_tokens(train_with_template(thinking + calls + reply)) == ["</s>", "<|call|>"]


def test_a_stop_token_that_the_template_lacks_is_kept(cli):
    folder = train_with_template("{{ m.content }}<|end|>")
    (folder / "manifest.json").unlink()
    (folder / "generation_config.json").write_text('{"eos_token_id": [1, 2, 4]}')
    tok_train.prune(folder, "pruned", corpus=[ENGLISH], size=280)
    tok_train.train({"vocab_size": 310, "base": folder}, [ENGLISH], "longer")
    assert stop_tokens("pruned") == stop_tokens("longer") == ["</s>", "<|end|>", "<|call|>"]


def test_fill_passes_over_a_slot_that_ends_the_turns(cli):
    folder = train_with_template("{{ m.content }}<|r0|>")
    Path("names.txt").write_text("<cite>")
    assert tok_train.rename(folder, "filled", fill="names.txt").renamed == {"<|r1|>": "<cite>"}


def test_a_template_whose_replies_have_no_end_is_refused(cli):
    Path("t.jinja").write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    with pytest.raises(tok_train.RecipeError, match="would never stop"):
        train([ENGLISH], 300, output={"chat_template": "t.jinja"})


def test_chatml_has_bos_and_a_mask_and_drops_no_reasoning(trained):
    loaded = AutoTokenizer.from_pretrained(trained)
    chat = loaded.apply_chat_template(CHAT, return_dict=True, return_assistant_tokens_mask=True)
    pairs = zip(chat["input_ids"], chat["assistant_masks"], strict=True)
    assert loaded.decode([id_ for id_, is_reply in pairs if is_reply]) == "end<|im_end|>"
    assert chat["input_ids"][0] == loaded.encode("the")[0] == loaded.bos_token_id
    with pytest.raises(TemplateError, match="reasoning"):
        loaded.apply_chat_template([CHAT[1] | {"reasoning_content": "Hm."}])


def test_a_new_eos_reaches_the_post_processor_and_the_models_configs(trained):
    (trained / "config.json").write_text('{"eos_token_id": 297}')
    tok_train.rename(trained, "moved", roles={"eos": "<|im_end|>"})
    assert AutoTokenizer.from_pretrained("moved").encode("the")[-1] == 299
    assert read(Path("moved/config.json")) == {"eos_token_id": 299}
    assert stop_tokens("moved") == ["<|im_end|>"]


def test_embed_keeps_the_template_that_the_model_was_tuned_with(trained):
    model = write_model(
        Path("model"),
        read(trained / "tokenizer.json"),
        random_tensors({EMBEDDING: (300, 2)}),
        vocab_size=300,
        eos_token_id=297,
    )
    tuned = "TUNED" + read(trained / "tokenizer_config.json")["chat_template"]
    (model / "chat_template.jinja").write_text(tuned)
    tok_train.embed(trained, "fitted", model=model)
    assert AutoTokenizer.from_pretrained("fitted").chat_template == tuned
    assert stop_tokens("fitted") == ["</s>", "<|im_end|>"]
    assert tok_train.verify("fitted").ok


@pytest.mark.parametrize(
    "template",
    [
        "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
        "{{ 'x' * 10**10 }}",
        "{{ 'x'.ljust(10**10) }}",
        "{% set n = namespace(s=1) %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
    ],
)
def test_a_template_that_never_ends_is_refused(tmp_path, template):
    folder = write_folder(tmp_path / "toy", byte_level(), chat_template=template)
    assert "passes the limit" in tok_train.verify(folder).errors[0]
