"""A post-processor may leave its ids and its pair template to the layout."""

import pytest

from helpers.training import train
from tok_train import RecipeError

KEYS = {"special_tokens": ["<s>", "</s>"], "roles": {"bos": "<s>", "eos": "</s>"}}


@pytest.mark.parametrize(
    ("step", "pair"),
    [
        ({"type": "TemplateProcessing", "single": "<s> $A </s>"}, "<s> a </s> <s> b </s>"),
        ({"type": "TemplateProcessing", "single": "$A </s>", "pair": "$A $B:1"}, "a b"),
        ({"type": "TemplateProcessing", "single": "<s> $A", "pair": None}, "<s> a <s> b"),
        ("RobertaProcessing", "<s> a </s> </s> b </s>"),
        ({"type": "BertProcessing", "sep": "<s>"}, "<s> a <s> b <s>"),
    ],
)
def test_pairs_get_their_special_tokens(step, pair):
    tokenizer = train(["a b"], post_processor=step, **KEYS).tokenizer
    assert [tokenizer.id_to_token(id_) for id_ in tokenizer.encode("a", "b").ids] == pair.split()


def test_the_short_template_equals_add_bos_and_add_eos():
    step = {"type": "TemplateProcessing", "single": "<s> $A </s>"}
    flags = train(["a"], add_bos=True, add_eos=True, **KEYS).tokenizer
    assert train(["a"], post_processor=step, **KEYS).tokenizer.to_str() == flags.to_str()
    assert flags.encode("a", "b").type_ids == [0, 0, 0, 1, 1, 1]


def test_roberta_without_roles_names_the_keys_to_set():
    with pytest.raises(RecipeError, match=r"roles\.cls"):
        train(["a"], post_processor="RobertaProcessing")
