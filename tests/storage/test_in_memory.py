"""In and out of transformers, without a file of the user's."""

from html import unescape
from pathlib import Path

import pytest
from transformers import AutoTokenizer

import tok_train
from helpers.toy_tokenizers import GPT2, SMOL, from_hub
from helpers.training import ENGLISH, VIETNAMESE, files_in, read_json
from tok_train.formats.gguf_file import metadata_file, read_metadata

RECIPE = {
    "vocab_size": 300,
    "special_tokens": ["<|eos|>", "<|im_start|>", "<|im_end|>"],
    "roles": {"eos": "<|eos|>"},
    "output": {"chat_template": "chatml"},
}
CHAT = [{"role": "user", "content": "the"}]


def test_save_writes_what_train_writes(cli):
    tok_train.train(RECIPE, [ENGLISH], "trained")
    result = tok_train.train(RECIPE, [ENGLISH])
    result.save("saved")
    assert files_in("saved") == files_in("trained")
    with pytest.raises(tok_train.RecipeError, match="exists already"):
        result.save("saved")
    result.save("saved", force=True)
    result.tokenizer.add_tokens(["mine"])
    with pytest.raises(tok_train.RecipeError, match="change would be lost"):
        result.to_transformers()
    assert tok_train.import_tokenizer(result.tokenizer, "mine").vocab_size == 301


def test_gguf_keeps_the_stop_tokens_in_both_directions(cli):
    result = tok_train.train(RECIPE | {"pre_tokenizer": "qwen2"}, [ENGLISH])
    tok_train.export(result.to_transformers(), "a", "gguf")
    entries = read_metadata(Path("a/tokenizer.gguf").read_bytes())
    assert entries["tokenizer.ggml.eot_token_id"] == 2
    del entries["tokenizer.chat_template"]
    Path("b.gguf").write_bytes(metadata_file(entries | {"tokenizer.ggml.eom_token_id": 1}))
    tok_train.import_tokenizer("b.gguf", "b")
    assert read_json("b/generation_config.json")["eos_token_id"] == [0, 2, 1]


def test_rebuild_takes_the_texts_that_train_and_prune_took(cli):
    two = {"en": ENGLISH.splitlines(), "vi": [VIETNAMESE]}
    tok_train.train({"vocab_size": 400}, two, "a")
    assert tok_train.rebuild("a", corpus=dict(reversed(two.items()))).ok
    tok_train.prune("a", "b", corpus=[ENGLISH], size=300)
    with pytest.raises(tok_train.RecipeError, match=r'set=\{"edits.0.prune.sources.0.texts"'):
        tok_train.rebuild("b", corpus=two)
    assert tok_train.rebuild("b", corpus=two, set={"edits.0.prune.sources.0.texts": [ENGLISH]}).ok


def test_a_transformers_tokenizer_keeps_its_roles_and_template(cli):
    result = tok_train.train(RECIPE, [ENGLISH])
    tokenizer = result.to_transformers()
    assert tokenizer.encode(VIETNAMESE) == result.tokenizer.encode(VIETNAMESE).ids
    tokenizer("the", truncation=True, max_length=1)  # This leaves truncation on in its backend.
    assert tok_train.diff(result, tokenizer).same
    tokenizer.pad_token = "<|eos|>"
    tok_train.reserve(tokenizer, "longer", pattern="<{i}>", count=1)
    longer = AutoTokenizer.from_pretrained("longer")
    assert (longer.eos_token, longer.pad_token) == ("<|eos|>", "<|eos|>")
    assert longer.apply_chat_template(CHAT) == tokenizer.apply_chat_template(CHAT)
    assert tok_train.verify("longer").ok


@pytest.mark.parametrize("model", [GPT2, SMOL])
def test_it_learns_the_tokens_of_train_new_from_iterator(model):
    old, texts = AutoTokenizer.from_pretrained(from_hub(model).directory), [ENGLISH, VIETNAMESE]
    ours = tok_train.train(tok_train.recipe_from(old), texts, set={"vocab_size": 500})
    new, theirs = ours.to_transformers(), old.train_new_from_iterator(texts, 500)
    assert new.get_vocab().keys() == theirs.get_vocab().keys()
    assert new.tokenize(ENGLISH) == theirs.tokenize(ENGLISH)
    assert (new.eos_token, new.chat_template) == (old.eos_token, old.chat_template)


def test_a_changed_response_template_is_taken_along(cli):
    tokenizer = tok_train.train(RECIPE, [ENGLISH]).to_transformers()
    for template in ({"fields": {"content": {"close": "<|im_end|>"}}}, None):
        tokenizer.response_template = template
        tok_train.reserve(tokenizer, "more", pattern="<x{i}>", count=1, force=True)
        assert read_json("more/tokenizer_config.json").get("response_template") == template


def test_a_notebook_gets_tables_in_which_text_stays_text():
    result = tok_train.train(RECIPE, {"<b>": [ENGLISH]})
    page = result._repr_html_()
    assert page.count("<tr>") == 2
    assert "&lt;b&gt;: corpus</td>" in page
    assert "<pre>tokenizer: 300 ids" in page


def test_a_base_can_be_any_object_and_rebuild_asks_for_it(cli):
    old = tok_train.train(RECIPE, [ENGLISH], "old")
    from_path = tok_train.train({"vocab_size": 400, "base": "old"}, [VIETNAMESE])
    for base in (old, old.to_transformers()):
        new = tok_train.train({"vocab_size": 400, "base": base}, [VIETNAMESE], "new", force=True)
        assert tok_train.diff(from_path, new).same
    bare = tok_train.train({"vocab_size": 400}, [VIETNAMESE], set={"base": old.tokenizer})
    assert bare.tokenizer.get_vocab() == from_path.tokenizer.get_vocab()
    with pytest.raises(tok_train.RecipeError, match=r'set=\{"base.tokenizer"'):
        tok_train.rebuild("new", corpus=[VIETNAMESE])
    assert tok_train.rebuild("new", corpus=[VIETNAMESE], set={"base.tokenizer": base}).ok
    other = tok_train.rebuild("new", corpus=[VIETNAMESE], set={"base.tokenizer": bare})
    assert "the input (given in Python) (base) has changed." in other.differences
    with pytest.raises(tok_train.RecipeError, match=r"base: a tokenizer is a path.* not object"):
        tok_train.train({"vocab_size": 400, "base": object()}, [VIETNAMESE])


def test_dev_lines_can_be_a_dict(cli):
    texts = {"en": ENGLISH, "vi": VIETNAMESE}
    corpus = [{"name": name, "texts": [text]} for name, text in texts.items()]
    dev = {name: [one for one in texts[name].splitlines() if one][:9] for name in texts}
    Path("dev").mkdir()
    for name, lines in dev.items():
        Path("dev", f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
    given = tok_train.train({"vocab_size": 400, "parity": {"dev": dev}}, corpus, "out")
    read = tok_train.train({"vocab_size": 400, "parity": {"dev": "dev"}}, corpus)
    assert given.tokenizer.to_str() == read.tokenizer.to_str()
    assert dev["vi"][0] not in Path("out/manifest.json").read_text(encoding="utf-8")
    with pytest.raises(tok_train.RecipeError, match=r'set=\{"parity.dev"'):
        tok_train.rebuild("out", corpus=corpus)
    assert tok_train.rebuild("out", corpus=corpus, set={"parity.dev": dev}).ok
    for wrong, why in ({"en": ["a"], "vi": []}, "en 1, vi 0"), ({"x": ["a"]}, "source's `name`"):
        with pytest.raises(tok_train.RecipeError, match=why):
            tok_train.train({"vocab_size": 400, "parity": {"dev": wrong}}, corpus)


def test_a_loaded_tokenizer_is_the_same_as_its_folder():
    folder = from_hub(GPT2).directory
    assert tok_train.diff(folder, AutoTokenizer.from_pretrained(folder)).same


def test_a_notebook_gets_an_evaluation_with_its_charts(monkeypatch):
    result = tok_train.train(RECIPE, [ENGLISH])
    assert "<svg" not in unescape(tok_train.evaluate({"<b>": result}, [ENGLISH])._repr_html_())
    monkeypatch.setattr("tok_train.evaluation.run.in_notebook", lambda: True)
    frame = tok_train.evaluate({"<b>": result}, [ENGLISH])._repr_html_()
    assert frame.count("<") == 2
    assert "<svg" in unescape(frame) and "&lt;b&gt;" in unescape(frame)


def test_stop_tokens_that_a_recipe_or_gguf_cannot_hold_are_named(cli):
    names = ["<|eos|>", "<|a|>", "<|b|>", "<|c|>"]
    recipe = {"vocab_size": 300, "special_tokens": names, "roles": {"eos": names[0]}}
    tok_train.train(recipe | {"pre_tokenizer": "gpt2"}, [ENGLISH], "a")
    Path("a/generation_config.json").write_text('{"eos_token_id": [0, 1, 2, 3]}')
    assert "stopping at '<|a|>', '<|b|>', '<|c|>'" in cli("init", "--from", "a").err
    refusal = cli("export", "a", "--format", "gguf", "-o", "a")
    assert (refusal.status, "may not stop at the ids [3]" in refusal.err) == (1, True)
    Path("a/generation_config.json").write_text('{"eos_token_id": [0, 1, 3]}')
    assert cli("export", "a", "--format", "gguf", "-o", "a").status == 0
    assert read_metadata(Path("a/tokenizer.gguf").read_bytes())["tokenizer.ggml.eom_token_id"] == 3
