"""The kernels against `tokenizers`, on random text and random patterns."""

import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tok_train.recipe.steps import resolve_steps
from tok_train.splitting.fast import FastSplitter
from tok_train.splitting.pieces import Pieces, Scratch
from tok_train.splitting.reference import ReferenceSplitter
from tok_train.splitting.regex_syntax import Unsupported
from tok_train.tokenizer.pipeline import Pipeline, bare_tokenizer
from tok_train.tokenizer.presets import PRESETS

FRAGMENTS = [
    *"aAbsStT'ſK \t\n\r/.!_-+=0123٣²é▁ǅʰ中あ가😀\0\x85\xa0\u2003\u200d\u3000",
    *"\u0301\u0323\u0328\u0344\u0338\u093c\u094d\u093f\u0958\u1100\u1161\u11a8ﬁΣİÅक",
    *["  ", "\r\n", "'ll", "'RE", "'r", "12345", "<s>", "<s", "</s>", "<m>", "ab", "word", "WORD"],
]
texts = st.lists(
    st.one_of(st.sampled_from(FRAGMENTS), st.sampled_from(FRAGMENTS), st.characters(codec="utf-8")),
    max_size=30,
).map("".join)
documents = st.lists(texts, max_size=5)


def token(content, normalized=False, **options):
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "special": not normalized}
    return {"content": content, "normalized": normalized} | flags | options


def pipeline(steps, normalizers=(), tokens=()):
    normalizers = resolve_steps("normalizer", list(normalizers))
    return Pipeline(normalizers, resolve_steps("pre_tokenizer", list(steps)), list(tokens))


def fast_words(splitter, documents):
    encoded = [document.encode() for document in documents]
    text = np.frombuffer(bytearray().join(encoded), np.uint8)
    ends = np.cumsum([len(document) for document in encoded], dtype=np.int64)
    return splitter.split(Pieces.ending_at(text, ends), Scratch()).words()


def split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert}


TOKENS = [token("<s>"), token("</s>"), token("<s>a"), token("é", True), token("Ab", True)]
PIPELINES = {
    **{name: pipeline([name]) for name in PRESETS},
    **{
        name: pipeline(["o200k"], [name], TOKENS)
        for name in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase")
    },
    "NFKC, Lowercase, NFC": pipeline(["none"], ["NFKC", "Lowercase", "NFC"]),
    "ByteLevel": pipeline(["ByteLevel"], [], TOKENS),
    "Digits": pipeline(["Digits", "WhitespaceSplit"]),
    "single digits": pipeline(["metaspace", {"type": "Digits", "individual_digits": True}]),
    "first": pipeline([{"type": "Metaspace", "prepend_scheme": "first"}], [], TOKENS),
    "first, NFC": pipeline([{"type": "Metaspace", "prepend_scheme": "first"}], ["NFC"], TOKENS[:2]),
    "late Metaspace": pipeline(["Punctuation", {"type": "Metaspace", "split": False}]),
    "delimiter": pipeline([{"type": "CharDelimiterSplit", "delimiter": "a"}]),
    "string": pipeline([{"type": "Split", "pattern": {"String": "."}}]),
    "french": pipeline([split(r"[+=]|[^\S\r\n]*[\n\r]+|[^\S\r\n]+"), split(r"\p{N}{1,3}")]),
    "tiktoken's": pipeline(
        [split(r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+|\s++$|\s+(?!\S)|\s")]
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_kernels_find_the_words_that_tokenizers_finds(name):
    fast, reference = FastSplitter(PIPELINES[name]), ReferenceSplitter(PIPELINES[name])

    @settings(max_examples=80)
    @given(documents)
    def check(documents):
        assert Counter(fast_words(fast, documents)) == reference.count_words(documents)

    check()


@pytest.mark.parametrize("name", ["o200k", "whitespace", "Digits", "NFC", "NFKD", "Lowercase"])
def test_every_assigned_character_and_some_others(name):
    codes = [code for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    characters = [c for c in map(chr, codes) if ord(c) % 16 == 0 or unicodedata.category(c) != "Lo"]
    documents = ["a\u0323".join(characters[n : n + 50]) for n in range(0, len(characters), 50)]
    expected = ReferenceSplitter(PIPELINES[name]).count_words(documents)
    assert Counter(fast_words(FastSplitter(PIPELINES[name]), documents)) == expected


@given(texts)
def test_the_reference_is_the_plain_pre_tokenizer(text):
    steps = pipeline(["llama3"])
    words = bare_tokenizer(**steps.parts()).pre_tokenizer.pre_tokenize_str(text)
    assert ReferenceSplitter(steps).count_words([text]) == Counter(w.encode() for w, _ in words)


atoms = st.sampled_from(
    ["a", "b", " ", r"\n", "é", ".", r"\s", r"\S", r"\p{L}", "[ab]", "[^a]", "(?i:a|b)", r"\x61"]
)
peeks = st.sampled_from(["(?!a)", r"(?=\s)", r"(?!\S)", "$", r"\z"])
repeats = st.sampled_from(
    ["?", "*", "+", "??", "*?", "+?", "?+", "*+", "++", "{2}", "{1,3}", "{2,}", "{1,2}?", "{1,2}+"]
)
patterns = st.recursive(
    atoms | st.tuples(atoms, repeats).map("".join),
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=3).map("".join),
        st.lists(inner, min_size=2, max_size=3).map("|".join),
        st.tuples(inner, peeks).map("".join),
        st.tuples(inner, repeats | st.just("")).map(lambda pair: f"(?:{pair[0]}){pair[1]}"),
    ),
    max_leaves=7,
)
behaviors = st.sampled_from(
    ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
)


@settings(max_examples=400)
@given(
    st.lists(st.builds(split, patterns, behaviors, st.booleans()), min_size=1, max_size=2),
    st.lists(st.text("aaabb A\né", max_size=14), min_size=6, max_size=6),
)
def test_random_patterns(steps, documents):
    steps = pipeline(steps)
    try:
        fast = FastSplitter(steps)
    except Unsupported:
        return
    cut = bare_tokenizer(**steps.parts()).pre_tokenizer.pre_tokenize_str
    assert fast_words(fast, documents) == [w.encode() for text in documents for w, _ in cut(text)]


@settings(max_examples=40)
@given(
    st.sampled_from([r"\s*\n", "a+b|a", "(?:aa)+b", "[aé]+b|é|aa", "(?:a|é)+?b"]),
    st.lists(st.tuples(st.sampled_from("aé \nb"), st.integers(1, 150)), max_size=6),
)
def test_long_failed_matches(pattern, runs):
    steps, text = pipeline([split(pattern)]), "".join(letter * count for letter, count in runs)
    words = bare_tokenizer(**steps.parts()).pre_tokenizer.pre_tokenize_str(text)
    assert fast_words(FastSplitter(steps), [text, text]) == 2 * [w.encode() for w, _ in words]


@pytest.mark.parametrize(
    ("step", "lengths"), [("llama3", [10_999_999, 2]), (split(r"\s*\n"), [11_000_001])]
)
def test_eleven_million_spaces(step, lengths):
    words = fast_words(FastSplitter(pipeline([step])), [" " * 11_000_000 + "x"])
    assert [len(word) for word in words] == lengths


@pytest.mark.parametrize("pattern", [r"\bx", "^a", "(?<=a)b", r"(a)\1", "a*", "(?i:ss)", "(?!ab)."])
def test_what_the_kernels_cannot_do_is_declined(pattern):
    with pytest.raises(Unsupported):
        FastSplitter(pipeline([split(pattern)]))


def test_a_token_with_options_is_declined_only_where_it_occurs():
    fast = FastSplitter(pipeline(["gpt2"], [], [token("<m>", lstrip=True)]))
    assert fast_words(fast, ["a <n>"]) == [b"a", b" <", b"n", b">"]
    with pytest.raises(Unsupported):
        fast_words(fast, ["a <m>"])
