import pytest

import tok_train
from tok_train.evaluation.variants import unbeaten, variant_rows


@pytest.fixture
def evaluate(byte_tokenizer, tmp_path):
    merges = {"none": [], "ab": [(b"a", b"b")], "xy": [(b"x", b"y")], "idle": [(b"q", b"q")]}
    merges |= {"twin": merges["ab"], "both": merges["ab"] + merges["xy"]}
    tokenizers = {name: tmp_path / byte_tokenizer(pairs) for name, pairs in merges.items()}
    return lambda corpora, **keys: tok_train.evaluate(tokenizers, corpora, **keys)


def test_a_variant_is_beaten_only_on_every_figure(evaluate, write, tmp_path):
    both = {"a": ["abab"], "x": ["xy"]}
    assert unbeaten(evaluate(both)) == ["none", "ab", "xy", "twin", "both"]
    assert unbeaten(evaluate({"a": ["abab"]})) == ["none", "ab", "twin"]
    # For this model, an id costs far less than it saves.
    assert unbeaten(evaluate(both, model_size="1B", hidden_size=8)) == ["both"]
    write("same/en.txt", "abab")
    write("same/fr.txt", "xyxyxy")
    assert "xy" in unbeaten(evaluate({"a": ["abab"]}, parallel=tmp_path / "same"))


def test_long_values_that_differ_look_different(evaluate):
    results = evaluate({"a": ["ab"]})
    values = [None, "a" * 60, "b" + "a" * 59, "a" * 59 + "b", {"split": "a" * 60}, "\n"]
    settings = dict(zip(results.tokenizers, ({"key": value} for value in values), strict=True))
    cells = [row[2] for row in variant_rows(settings, results)[1:]]
    assert len(set(cells)) == 6 and all(len(cell) < 30 and cell.isprintable() for cell in cells)
