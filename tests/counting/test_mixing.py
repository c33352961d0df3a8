"""Weights and shares."""

from pathlib import Path

import pytest

from helpers.training import (
    ENGLISH,
    VIETNAMESE,
    merges_of,
    train,
)
from tok_train import RecipeError, TokTrainError


@pytest.mark.parametrize(("weights", "copies"), [((2, 1), (2, 1)), ((0.5, 1.25), (2, 5))])
def test_a_weight_is_as_if_the_source_were_there_that_often(pair, weights, copies):
    corpus = [
        {"path": name, "weight": w} for name, w in zip(("en.txt", "vi.txt"), weights, strict=True)
    ]
    plain = train([ENGLISH] * copies[0] + [VIETNAMESE] * copies[1], 600)
    assert merges_of(train(None, 600, corpus=corpus)) == merges_of(plain)


def test_thresholds_apply_to_weighted_counts(cli):
    Path("a.txt").write_text("ab\n" * 4 + "cd\n" * 3)
    for key in ("min_frequency", "min_word_count"):
        result = train(None, corpus={"path": "a.txt", "weight": 0.5}, model={key: 2})
        assert merges_of(result) == [("a", "b")]


def test_a_share_is_of_all_the_weighted_bytes(cli):
    Path("a.txt").write_text("ab\n" * 100)
    Path("b.txt").write_text("xy\n" * 7)
    for share, first in ((0.49, ("a", "b")), (0.51, ("x", "y"))):
        result = train(
            None, corpus=[{"path": "a.txt", "weight": 3}, {"path": "b.txt", "share": share}]
        )
        assert merges_of(result)[0] == first
        assert [source["share"] for source in result.manifest["sources"]] == [1 - share, share]


def test_weights_that_could_overflow_are_refused(pair):
    with pytest.raises(TokTrainError, match="64-bit"):
        train(None, corpus={"path": "en.txt", "weight": 1e18})


def test_a_source_that_the_sample_leaves_empty_is_refused(pair):
    with pytest.raises(TokTrainError, match=r"vi\.txt holds no text.*`sample`"):
        train(None, corpus=["en.txt", {"path": "vi.txt", "sample": 1e-9, "documents": "line"}])


def test_shares_may_be_rounded_but_not_wrong(pair):
    def corpus(share):
        return [{"path": name, "share": share} for name in ("en.txt", "vi.txt", "en.txt")]

    result = train(None, 300, corpus=corpus(0.3333))
    assert [source["share"] for source in result.manifest["sources"]] == [0.333333] * 3
    with pytest.raises(RecipeError, match=r"shares add up to 0\.99;"):
        train(None, 300, corpus=corpus(0.33))


def test_a_temperature_evens_out_the_names_that_have_no_share(cli):
    for name, lines in (("a", 400), ("b", 100), ("c", 7)):
        Path(name).write_text(f"{name}x\n" * lines)
    corpus = [
        {"path": "a", "name": "large"},
        {"path": "b", "name": "large", "weight": 5},
        {"path": "b"},
        {"path": "c", "share": 0.1},
    ]
    result = train(None, corpus=corpus, mixing={"temperature": 2})
    # 900 to 100 becomes 3 to 1, of the 90% that the share leaves.
    assert [source["share"] for source in result.manifest["sources"]] == [0.3, 0.375, 0.225, 0.1]
    assert merges_of(result) == [("b", "x"), ("a", "x"), ("c", "x")]
