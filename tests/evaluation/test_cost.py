import json

import pytest
from tokenizers import Tokenizer, models

import tok_train
from helpers.training import random_text
from tok_train.evaluation.cost import ModelShape


def test_the_cheapest_size_is_that_of_the_shortened_tokenizers():
    corpora = {"a": [random_text(200, 40, seed=1)], "b": [random_text(10, 40)]}
    whole = tok_train.train({"vocab_size": 340}, [random_text(2000, 40)]).tokenizer
    results = tok_train.evaluate(whole, corpora, model_size=80, hidden_size=8)
    size = sum(each.bytes for each in results.corpora.values())

    document, flops = json.loads(whole.to_str()), {}
    for ids in range(340, 255, -1):
        del document["model"]["merges"][ids - 256 :]
        shortened = Tokenizer.from_str(json.dumps(document))
        tokens = sum(len(shortened.encode(text)) for (text,) in corpora.values())
        flops[ids] = 2 * (80 + 8 * ids) * tokens / size
    cheapest = min(flops, key=flops.get)
    near = [ids for ids in flops if flops[ids] <= 1.01 * flops[cheapest]]
    assert 256 < min(near) < max(near) < 340
    assert results.to_dict()["tokenizers"]["tokenizer"]["cost"] == {
        "flops_per_byte": pytest.approx(flops[340]),
        "embedding_parameters": 8 * 340,
        "cheapest_size": cheapest,
        "sizes_within_1_percent": [min(near), max(near)],
    }
    assert not results.warnings


def test_a_minimum_at_the_end_and_a_tokenizer_without_a_curve(cli, byte_tokenizer, write):
    words = write("words.json", Tokenizer(models.WordLevel({"abab": 0}, "abab")).to_str())
    tokenizers = byte_tokenizer([(b"a", b"b")]), words
    model = "--model-size", "1B", "--hidden-size", "2048"
    outcome = cli("eval", *tokenizers, "--corpus", write("a", "abab"), *model)
    assert [line.split() for line in outcome.out.splitlines()[-2:]] == [
        ["t1.json", "1,000.53", "526,336", "257", "257", "to", "257"],
        ["words.json", "500.00", "-50.0%", "2,048", "-", "-"],
    ]
    assert "the cost still falls at 257 ids" in outcome.err


def test_a_larger_size_is_advised_only_where_it_would_help():
    texts, held_out = random_text(20_000, 400).splitlines(), [random_text(3000, 400)]

    def evaluate(*sizes):
        tokenizers = [tok_train.train({"vocab_size": size}, texts) for size in sizes]
        return tok_train.evaluate(tokenizers, {"a": held_out}, model_size=4_000, hidden_size=8)

    both = evaluate(300, 900)
    cheapest = list(both.tokenizers.values())[1].cost.cheapest_size
    assert 400 < cheapest < 900 and not both.warnings
    assert "still falls at 300 ids" in evaluate(300).warnings[0]
    assert not evaluate(cheapest).warnings


def test_a_tiny_cost_keeps_four_digits(cli, byte_tokenizer, write):
    model = "--model-size", "1000", "--hidden-size", "8"
    outcome = cli("eval", byte_tokenizer(), "--corpus", write("a", "abab"), *model)
    assert outcome.out.splitlines()[-1].split()[1] == "0.006096"


@pytest.mark.parametrize("size", ["1.5B", "1500m", " 1.5 b", "1_500_000_000", "1.5e9", 1.5e9])
def test_ways_to_write_a_model_size(size):
    assert ModelShape.parse(size, 8).parameters == 1_500_000_000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_size": "1B"}, "give both"),
        ({"hidden_size": 8}, "give both"),
        ({"model_size": "1GB", "hidden_size": 8}, "such as 350M"),
        ({"model_size": 7, "hidden_size": 4096}, "such as 350M"),
        ({"model_size": "-1B", "hidden_size": 8}, "such as 350M"),
        ({"model_size": "1B", "hidden_size": 0}, "hidden_size=0"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(tok_train.RecipeError, match=message):
        tok_train.evaluate("unread.json", {"a": ["a"]}, **keys)
