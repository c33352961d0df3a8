"""In and out of transformers, without a file of the user's."""

import pytest
from transformers import AutoTokenizer

import tok_train
from helpers.toy_tokenizers import GPT2, SMOL, from_hub
from helpers.training import ENGLISH, VIETNAMESE, files_in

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
    result.tokenizer.add_tokens(["mine"])
    result.save("saved")
    assert files_in("saved") == files_in("trained")
    with pytest.raises(tok_train.RecipeError, match="exists already"):
        result.save("saved")
    result.save("saved", force=True)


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


def test_a_notebook_gets_tables_in_which_text_stays_text():
    result = tok_train.train(RECIPE, {"<b>": [ENGLISH]})
    page = result._repr_html_()
    assert page.count("<tr>") == 2
    assert "&lt;b&gt;: corpus</td>" in page
    assert "<pre>tokenizer: 300 ids" in page
