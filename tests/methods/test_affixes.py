"""Word affixes and `initial_alphabet`, against the naive trainer and `tokenizers`."""

import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import tok_train
from helpers import naive
from helpers.training import ENGLISH, VIETNAMESE, merges_of, model_of, random_text, train
from tok_train.merging.rules import WORD_END, WORD_START, Rules
from tok_train.tokenizer.hard_texts import HARD_TEXTS

PREFIX, SUFFIX = {"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}
AFFIXES = [PREFIX, SUFFIX, PREFIX | SUFFIX]
CHARACTERS = {"alphabet": "characters"}
LOSSY = {"allow": ["lost_text"]}


def by_words(texts, affixes, size=2000, **model):
    model = CHARACTERS | affixes | model
    return train(texts, size, pre_tokenizer="WhitespaceSplit", model=model, **LOSSY)


def theirs(texts, affixes, size):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=size, show_progress=False, **affixes)
    )
    return tokenizer


@settings(max_examples=40)
@given(
    st.lists(st.text("aabé", min_size=1, max_size=6), min_size=1, max_size=8),
    st.sampled_from(AFFIXES),
    st.sampled_from([None, 3]),
)
def test_merges_equal_the_naive_ones(words, affixes, longest):
    def text(token):
        starts = affixes != SUFFIX and not token.startswith("##")
        return WORD_START * starts + token.removeprefix("##").encode().replace(b"</w>", WORD_END)

    def spelled(word):
        symbols = [letter.encode() for letter in word]
        symbols[0] = WORD_START * (affixes != SUFFIX) + symbols[0]
        symbols[-1] += WORD_END * (affixes != PREFIX)
        return tuple(symbols)

    result = by_words(words, affixes, max_token_length=longest)
    merges, vocab = merges_of(result), list(model_of(result)["vocab"])
    alphabet = [text(token) for token in vocab[: len(vocab) - len(merges)]]
    rules = Rules(max_length=longest, characters=True)
    expected = naive.learn(Counter(map(spelled, words)), alphabet, 99, rules)
    assert [(text(left), text(right)) for left, right in merges] == expected


@pytest.mark.parametrize("affixes", AFFIXES)
def test_without_ties_the_vocabulary_is_that_of_tokenizers(affixes):
    # Large random counts do not tie while several words still share each pair.
    rng = random.Random(0)
    words = ["".join(rng.choices("abc", k=5)) for _ in range(60)]
    texts = [f"{word} " * rng.randrange(1, 3000) for word in words]
    size = len(theirs(texts, affixes, 0).get_vocab()) + 15
    ours, expected = by_words(texts, affixes, size).tokenizer, theirs(texts, affixes, size)
    assert merges_of(ours) == merges_of(expected)
    assert ours.get_vocab().keys() == expected.get_vocab().keys()


@pytest.mark.parametrize("affixes", AFFIXES)
def test_it_compresses_as_tokenizers_does(affixes):
    text = random_text(20_000, 3000)
    ours, expected = by_words([text], affixes, 800).tokenizer, theirs([text], affixes, 800)
    assert len(ours.encode(text)) == pytest.approx(len(expected.encode(text)), rel=0.01)


@pytest.mark.parametrize("affixes", AFFIXES)
def test_at_byte_level_no_text_is_lost(affixes):
    result = train([ENGLISH, "a</w> ## ##a </w>" * 50], 1200, model=affixes)
    findings = tok_train.verify(result, [*HARD_TEXTS, "a</w> ## ##a </w>"])
    assert (findings.errors, findings.warnings, result.warnings) == ([], [], [])


@settings(max_examples=60)
@given(
    st.lists(st.text("a#_@</w>", min_size=1, max_size=7), min_size=1, max_size=6),
    st.sampled_from(
        [
            ("##", None),
            ("#", None),
            (None, "</w>"),
            (None, "_"),
            (None, "@@"),
            ("#", "@@"),
            ("##", "</w>"),
        ]
    ),
    st.sampled_from(["characters", "bytes"]),
    st.sampled_from(["WhitespaceSplit", "gpt2"]),
)
def test_a_marker_in_the_text_is_just_text(words, markers, alphabet, splitter):
    text = " ".join([*words, *(f"{marker}a{marker}" for marker in markers if marker)])
    model = {"alphabet": alphabet} | dict(zip((*PREFIX, *SUFFIX), markers, strict=True))
    tokenizer = train([text], 2000, pre_tokenizer=splitter, model=model, **LOSSY).tokenizer
    assert tokenizer.decode(tokenizer.encode(text).ids) == text


@pytest.mark.parametrize("affixes", AFFIXES)
def test_the_other_commands_take_such_a_tokenizer(cli, affixes):
    first = train([ENGLISH], 1100, model=affixes, if_short="pad", output={"dir": "first"})
    Path("a.txt").write_text(VIETNAMESE, encoding="utf-8")
    assert cli("init", "--from", "first").err == ""
    assert (
        cli("recipe.yaml", "--set", "corpus=a.txt", "--set", "if_short=pad", "-o", "like").status
        == 0
    )
    assert affixes.items() <= model_of(Tokenizer.from_file("like/tokenizer.json")).items()

    longer = train([VIETNAMESE], 1200, base="first")
    assert first.tokenizer.get_vocab().items() <= longer.tokenizer.get_vocab().items()
    scores = tok_train.evaluate({"old": first, "new": longer}, {"vi": "a.txt"}).tokenizers
    old, new = (scores[name].overall for name in ("old", "new"))
    assert new.tokens == len(longer.tokenizer.encode(VIETNAMESE)) < 0.8 * old.tokens
    assert new.round_trip_failures == 0
    pruned = tok_train.prune(longer, "pruned", corpus="a.txt", size=1100)
    assert tok_train.verify(pruned.output, "a.txt").ok
    assert cli("export", "first", "--format", "tiktoken", "-o", "x").status == 1
    assert cli("export", "first", "--format", "vocab-merges", "-o", "x", "--inexact").status == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"model": SUFFIX, "superwords": {"merges": 5}}, "same in training and in use"),
        ({"model": SUFFIX | CHARACTERS | {"byte_fallback": True}}, "byte fallback"),
        ({"model": {"continuing_subword_prefix": "<<"} | SUFFIX}, "two ways"),
        ({"model": PREFIX | {"end_of_word_suffix": "_"}}, "two ways"),
        ({"model": SUFFIX, "vocab_size": 300}, "Set it to 512"),
        ({"model": {"initial_alphabet": ["a"]}}, "alphabet: characters"),
        ({"model": CHARACTERS | {"initial_alphabet": "ACGT"}}, "not one character"),
    ],
)
def test_refusals(keys, words):
    with pytest.raises(tok_train.RecipeError, match=words):
        train(["a"], **{"vocab_size": 2000} | keys)


def test_the_initial_alphabet_is_kept_as_in_tokenizers():
    options = {"initial_alphabet": ["N", "c"], "limit_alphabet": 3}
    expected = theirs(["aaa bb c"], options, 99).get_vocab()
    result = by_words(["aaa bb c"], {}, initial_alphabet=["N", "c"], alphabet_limit=3)
    assert result.tokenizer.get_vocab() == expected
    tight = by_words(["aaa"], SUFFIX, initial_alphabet=["N", "c"], alphabet_limit=1)
    assert list(model_of(tight)["vocab"]) == ["N", "c", "N</w>", "c</w>"]


def test_a_suffix_that_only_clips_class_decodes_is_left_to_the_decoder(cli):
    keys = {"model": {"end_of_word_suffix": "</w>"}, "decoder": {"type": "ByteLevel"}}
    train(["low lower"], pre_tokenizer="whitespace", **keys, **LOSSY).tokenizer.save("clip.json")
    assert cli("init", "--from", "clip.json").status == 0
    assert "Replace" in Path("recipe.yaml").read_text()
    extended = train(["newer"], base="clip.json").tokenizer
    assert extended.decode(extended.encode("low newer").ids) == "low newer"
