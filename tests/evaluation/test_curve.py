"""Each point of a curve must equal what `tokenizers` gives with the merge list really cut."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from helpers.toy_tokenizers import from_hub
from tok_train.corpus.sources.opening import open_iterable
from tok_train.evaluation.comparison import Measurement, compare
from tok_train.evaluation.curve import NoCurve, size_curve
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.parsing import merge_pairs

REAL_TEXT = Path(json.__file__).read_text() + "Tiếng Việt, 日本語のテキスト <|endoftext|> 🙂"


def curve_of(document, texts):
    folder = TokenizerFolder("toy", {"tokenizer.json": json.dumps(document).encode()})
    measurement = Measurement(folder)
    compare([measurement], {"corpus": open_iterable([*texts, "a"])}, Reporter(), threads=1)
    curve = size_curve(measurement)
    curve.tokens["corpus"] -= 1  # The added `a`, since a corpus without tokens is refused.
    return curve


def assert_exact(document, texts, prefixes=None):
    curve, model = curve_of(document, texts), document["model"]
    merges = merge_pairs(document["model"]["merges"])
    marker = len(model.get("continuing_subword_prefix") or "")
    spelled = [left + right[marker:] for left, right in merges]
    added = {token["content"] for token in document["added_tokens"]}
    for kept in prefixes or range(len(merges) + 1):
        gone = set(spelled) - set(spelled[:kept]) - added
        vocab = {token: id_ for token, id_ in model["vocab"].items() if token not in gone}
        cut = {**document, "model": {**model, "vocab": vocab, "merges": merges[:kept]}}
        tokenizer = Tokenizer.from_str(json.dumps(cut))
        encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
        assert curve.tokens["corpus"][kept] == sum(map(len, encodings)), kept
        assert curve.vocab_sizes[kept] == len(tokenizer.get_vocab()), kept


def document_of(merges, extra=(), **options):
    tokens = dict.fromkeys([*"abc", *extra, *map("".join, merges)])
    model = models.BPE({token: id_ for id_, token in enumerate(tokens)}, merges, **options)
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return json.loads(tokenizer.to_str())


def test_by_hand():
    # a b a b c | a b  ->  ab ab c | ab  ->  ab abc | ab
    curve = curve_of(document_of([("a", "b"), ("ab", "c")]), ["ababc ab"])
    assert curve.tokens["corpus"].tolist() == [7, 4, 3]
    assert curve.vocab_sizes.tolist() == [3, 4, 5]


def test_a_token_that_two_merges_spell():
    # `abc` is in the vocabulary from the third merge on, but text reaches it only by the fourth.
    merges = [("a", "b"), ("b", "c"), ("a", "bc"), ("ab", "c")]
    texts = ["abc", "abcc"]
    assert curve_of(document_of(merges), texts).tokens["corpus"].tolist() == [7, 5, 5, 5, 3]
    looked_up = curve_of(document_of(merges, ignore_merges=True), texts)
    assert looked_up.tokens["corpus"].tolist() == [7, 5, 5, 4, 3]


@st.composite
def merge_lists(draw):
    """Any list whose parts exist, with tokens spelled twice and tokens that cannot be reached."""
    tokens, merges = list("abc"), []
    for _ in range(draw(st.integers(1, 14))):
        pair = draw(st.sampled_from(tokens)), draw(st.sampled_from(tokens))
        word = "".join(pair)
        splits = [(word[:at], word[at:]) for at in range(1, len(word))]
        for split in draw(st.permutations(splits)) if draw(st.booleans()) else [pair]:
            if set(split) <= set(tokens) and split not in merges and len(word) < 9:
                merges.append(split)
                tokens.append(word)
    return merges


@st.composite
def texts_for(draw, merges):
    parts = st.sampled_from([" ", " ", *"abc", *map("".join, merges)])
    return draw(st.lists(st.lists(parts, min_size=1).map("".join), min_size=1, max_size=5))


@settings(max_examples=200)
@given(st.data(), merge_lists(), st.booleans())
def test_any_merge_list(data, merges, ignore_merges):
    texts = [*data.draw(texts_for(merges)), *map("".join, merges)]
    assert_exact(document_of(merges, ignore_merges=ignore_merges), texts)


@settings(max_examples=100)
@given(st.data(), merge_lists())
def test_merges_listed_before_their_parts(data, merges):
    texts = data.draw(texts_for(merges))
    document = document_of(data.draw(st.permutations(merges)))
    # Such a prefix loads only while the vocabulary stays whole, which changes no encoding.
    for kept, tokens in enumerate(curve_of(document, texts).tokens["corpus"]):
        model = {**document["model"], "merges": document["model"]["merges"][:kept]}
        tokenizer = Tokenizer.from_str(json.dumps({**document, "model": model}))
        assert tokens == sum(map(len, tokenizer.encode_batch(texts)))


@pytest.mark.parametrize(
    "affixes", [{}, {"end_of_word_suffix": "</w>"}, {"continuing_subword_prefix": "@@"}]
)
def test_trained_on_characters(affixes):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", **affixes))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=["<unk>"], show_progress=False, **affixes
    )
    tokenizer.train_from_iterator([REAL_TEXT[:9000]], trainer)
    tokenizer.add_tokens(["on"])
    assert_exact(json.loads(tokenizer.to_str()), [REAL_TEXT], range(0, 300, 37))


def test_gpt2():
    document = json.loads(from_hub("openai-community/gpt2").source.read_bytes())
    assert_exact(document, [REAL_TEXT], [0, 1, 777, 20_000, 50_000])


def test_fillers_do_not_count_as_size():
    curve = curve_of(document_of([("a", "b")], extra=["<|filler_0|>"]), ["ab"])
    assert curve.vocab_sizes.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (document_of([]), "no merges"),
        (document_of([("a", "b")], unk_token="ab"), "more than one way"),
    ],
)
def test_no_curve_rather_than_a_wrong_one(document, reason):
    with pytest.raises(NoCurve, match=reason):
        curve_of(document, ["ab x"])


def test_no_curve_when_a_pair_is_listed_twice():
    document = document_of([("a", "b"), ("b", "c")])
    document["model"]["merges"].append(["a", "b"])
    with pytest.raises(NoCurve, match="twice"):
        curve_of(document, ["abc"])
