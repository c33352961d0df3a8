"""`init --from`: training on the derived recipe gives the same pipeline and special tokens."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, processors

from helpers.toy_tokenizers import (
    GPT2,
    ROBERTA,
    SMOL,
    append,
    byte_level,
    from_hub,
    llama_style,
    mixed_texts,
    read,
    write_folder,
)
from tok_train.planning.derived_recipe import recipe_yaml
from tok_train.recipe.yaml_writer import to_yaml
from tok_train.runtime.reporting import Reporter
from tok_train.storage.reading import open_tokenizer
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS
from tok_train.tokenizer.pipeline import flattened


def derived(reference):
    return yaml.safe_load(recipe_yaml(open_tokenizer(str(reference)), Reporter()))


def shape(path):
    tokenizer = Tokenizer.from_file(str(path))
    document = json.loads(tokenizer.to_str())
    stages = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
    options = [document["model"][key] for key in ("unk_token", "byte_fallback", "fuse_unk")]
    steps = [flattened(document[stage]) for stage in stages]
    return tokenizer.get_vocab_size(), document["added_tokens"], steps, options


def retrained(cli, tmp_path, path):
    (tmp_path / "text.txt").write_text("".join(mixed_texts(3, 4)), encoding="utf-8")
    assert cli("init", "--from", path, "-o", "like.yaml").status == 0
    outcome = cli("like.yaml", "--set", "corpus=text.txt", "--set", "if_short=pad", "-o", "out")
    assert outcome.status == 0, outcome.err
    assert shape(tmp_path / "out/tokenizer.json") == shape(path)
    return read(tmp_path / "out/tokenizer_config.json")


def with_a_tail(document):
    for token in ("<tool>", "no", "1e3"):
        append(document, token, special=False, normalized=token == "no")
    for token in ("<a>", *(f"<r{n}>" for n in range(8, 12)), "<b>", "<r13>", "<r14>", "<r15>"):
        append(document, token, special=True, lstrip=token == "<b>")
    return document


def test_numbered_runs_fold_into_patterns(tmp_path):
    recipe = derived(write_folder(tmp_path / "toy", with_a_tail(byte_level("qwen2"))))
    assert (recipe["pre_tokenizer"], recipe["roles"]) == ("qwen2", {"bos": "<s>", "eos": "</s>"})
    assert [(block["at"], *block["reserve"].values()) for block in recipe["special_tokens"]] == [
        ("start", "<|slot_{i}|>", 0, 3),
        ("end", "<r{i}>", 8, 4),
        ("end", "<r{i}>", 13, 3),
    ]


def with_a_name_after_the_slots():
    document = llama_style()
    vocab = document["model"]["vocab"]
    symbol = next(token for token, id_ in vocab.items() if id_ == 6)
    append(document, "<after>", special=True)
    vocab[symbol], vocab["<after>"] = vocab["<after>"], 6
    document["added_tokens"][-1]["id"] = 6
    return document


@pytest.mark.parametrize(
    "make", [byte_level, lambda: byte_level(r"\d|'"), llama_style, with_a_name_after_the_slots]
)
def test_training_on_the_recipe_gives_the_same_shape(cli, tmp_path, make):
    folder = write_folder(tmp_path / "toy", with_a_tail(make()), model_max_length=77)
    config = retrained(cli, tmp_path, folder / "tokenizer.json")
    assert (config["bos_token"], config["model_max_length"]) == ("<s>", 77)


@pytest.mark.parametrize(
    ("model", "eos"), [(GPT2, "<|endoftext|>"), (ROBERTA, "</s>"), (SMOL, "<|im_end|>")]
)
def test_published_tokenizers(cli, tmp_path, model, eos):
    stored = from_hub(model)
    config = retrained(cli, tmp_path, stored.source)
    assert (config["eos_token"], config["tokenizer_class"]) == (eos, "PreTrainedTokenizerFast")
    assert config.get("chat_template") == stored.json("tokenizer_config.json").get("chat_template")


def test_what_is_not_carried_over_is_said(tmp_path):
    document, reporter = byte_level(), Reporter()
    document["model"]["ignore_merges"] = True
    text = recipe_yaml(open_tokenizer(str(write_folder(tmp_path / "toy", document))), reporter)
    assert "# Not carried over: model.ignore_merges" in text
    assert "ignore_merges" in reporter.warnings[0]


@given(st.text() | st.text("a \n'#:", min_size=81))
def test_any_text_survives_the_yaml(text):
    value = {"tokens": [text], "inner": {"list": [], "text": text}}
    assert yaml.safe_load(f"{to_yaml('key', value)}\nnext: 1\n") == {"key": value, "next": 1}


def like_gemma():
    """Ordinary added tokens lie between the special tokens and the byte tokens."""
    document = llama_style()
    names = ["<unk>", "<s>", "</s>", "<mask>", "<unused0>", *FALLBACK_TOKENS]
    names += [token for token in document["model"]["vocab"] if token not in names]
    document["model"]["vocab"] = {token: id_ for id_, token in enumerate(names)}
    document["added_tokens"] = document["added_tokens"][:3]
    for token in ("<mask>", "<unused0>"):
        append(document, token, special=False)
    return document


def test_tokens_between_the_specials_and_the_bytes_keep_their_ids(cli, tmp_path):
    folder = write_folder(tmp_path / "toy", like_gemma(), mask_token="<mask>")
    retrained(cli, tmp_path, folder / "tokenizer.json")
    vocab = read(tmp_path / "out/tokenizer.json")["model"]["vocab"]
    assert [vocab[token] for token in FALLBACK_TOKENS] == list(range(5, 261))


def test_the_unk_role_stays_where_transformers_5_saved_a_null_unk_token(tmp_path):
    document = like_gemma()
    document["model"]["unk_token"] = None
    folder = write_folder(tmp_path / "toy", document, unk_token="<unk>")
    assert derived(folder)["roles"]["unk"] == "<unk>"


@pytest.mark.parametrize("kind", ["template", "roberta"])
def test_with_a_smaller_size_the_tokens_at_the_end_move_down(cli, tmp_path, kind):
    document = byte_level()
    for token, special in [
        ("<x>", False),
        ("<cls>", True),
        ("<tool>", False),
        ("<sep>", True),
        ("<y>", False),
    ]:
        append(document, token, special=special)
    tokenizer = Tokenizer.from_str(json.dumps(document))
    cls, sep = ((token, tokenizer.token_to_id(token)) for token in ("<cls>", "<sep>"))
    tokenizer.post_processor = (
        processors.TemplateProcessing("<cls> $A <sep>", "<cls> $A <sep> $B:1 <sep>:1", [cls, sep])
        if kind == "template"
        else processors.RobertaProcessing(sep, cls)
    )
    tokenizer.save(str(tmp_path / "theirs.json"))
    retrained(cli, tmp_path, tmp_path / "theirs.json")
    outcome = cli("like.yaml", "--set", "corpus=text.txt", "--set", "vocab_size=300", "-o", "small")
    assert outcome.status == 0, outcome.err
    small = Tokenizer.from_file("small/tokenizer.json")
    assert small.encode("<x><tool><y>").ids == [296, 295, 297, 299, 298]


def test_a_chat_template_that_check_would_refuse_is_left_out_and_named(cli, tmp_path):
    write_folder(tmp_path / "toy", byte_level(), chat_template="{{ '<|absent|>' }}")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.txt").write_text("text")
    assert "not carried over: output.chat_template" in cli("init", "--from", "toy").err
    assert cli("check", "recipe.yaml").status == 0


def test_no_recipe_is_written_that_check_would_refuse(cli, tmp_path):
    document = byte_level()
    append(document, "<|été|>", special=True)
    write_folder(tmp_path / "toy", document)
    outcome = cli("init", "--from", "toy")
    assert (outcome.status, (tmp_path / "recipe.yaml").exists()) == (1, False)
    assert "<|été|>" in outcome.err
