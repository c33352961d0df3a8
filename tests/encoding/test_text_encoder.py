"""The compiled encoder and its round trips must equal those of `tokenizers`."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

import tok_train
from helpers.toy_tokenizers import (
    GPT2,
    ROBERTA,
    SMOL,
    byte_level,
    from_hub,
    llama_style,
    mixed_texts,
)
from tok_train.corpus.batch import Batch
from tok_train.corpus.sources.opening import open_iterable
from tok_train.encoding import word_cache
from tok_train.encoding.round_trips import RoundTrips
from tok_train.encoding.text_encoder import TextEncoder, count_tokens
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET, FALLBACK_TOKENS
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.hard_texts import HARD_TEXTS, texts_with_added_tokens


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    """Words must replace each other, and the pool must fill up."""
    monkeypatch.setattr(word_cache, "_LARGE_BITS", 4)
    monkeypatch.setattr(word_cache, "_POOL_LIMIT", 500)


def finished(tokenizer):
    return FinishedTokenizer(json.loads(tokenizer.to_str()))


def assert_equal_to_library(tokenizer, texts, compiled=True):
    encoder, batch = TextEncoder(tokenizer), Batch.of([text.encode() for text in texts])
    round_trips = RoundTrips(encoder)
    encodings = [tokenizer.loaded.encode(text, add_special_tokens=False) for text in texts]
    encoded = encoder.encode(batch)
    found = [encoded.ids[start:end].tolist() for start, end in pairwise([0, *encoded.ends])]
    assert found == [encoding.ids for encoding in encodings]
    # The splitter declines an added token inside the spaces that another strips.
    assert (encoder.slow_reason is None) == compiled or "strips" in encoder.slow_reason

    if tokenizer.ignore_merges:
        whole = [
            id_
            for encoding in encodings
            for id_, word in zip(encoding.ids, encoding.word_ids, strict=True)
            if encoding.word_ids.count(word) == 1
        ]
        expected = np.bincount(whole, minlength=tokenizer.id_limit)
        assert encoded.whole_word_counts().tolist() == expected.tolist()

    decoded = [tokenizer.loaded.decode(ids, skip_special_tokens=False) for ids in found]
    failures = [(text, back) for text, back in zip(texts, decoded, strict=True) if text != back]
    count, pairs = round_trips.failures(batch, encoded)
    assert (count, list(pairs)) == (len(failures), failures)
    return round_trips


def llama_steps():
    return normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])


def llama_decoder():
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    return decoders.Sequence([*steps, decoders.Strip(" ", 1)])


BYTE_PIPELINES = [
    (None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
    (normalizers.NFC(), pre_tokenizers.ByteLevel(add_prefix_space=True)),
    (normalizers.Lowercase(), pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)),
]
CHARACTER_PIPELINES = [
    (None, None),
    (None, pre_tokenizers.WhitespaceSplit()),
    (llama_steps(), None),
    (None, pre_tokenizers.Metaspace()),
    (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
]
DECODERS = [
    None,
    llama_decoder(),
    decoders.ByteLevel(),
    decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", 1)]),
    decoders.Metaspace(),
    decoders.Metaspace(prepend_scheme="never"),
    decoders.BPEDecoder("</w>"),
    decoders.WordPiece("##", cleanup=False),
    decoders.WordPiece("##"),
    decoders.ByteFallback(),
    decoders.Sequence([decoders.Fuse(), decoders.Replace("ab", "a")]),
    decoders.Sequence([decoders.Replace(Regex("▁+"), " "), decoders.Fuse()]),
]
ADDED = ["<s>", "ab", " a", "é", "B", "<0xC3>"]
PARTS = [*"aaabbB   é▁\n中\ufffd", "e\u0301", "ab" * 30, " " * 25, *ADDED]


@st.composite
def tokenizers(draw):
    is_bytes = draw(st.booleans())
    affixes = draw(
        st.sampled_from([("", ""), ("", ""), ("", ""), ("##", ""), ("##", "</w>"), ("", "</w>")])
    )
    prefix, suffix = affixes
    letters = "abĠÃ©" if is_bytes else draw(st.sampled_from(["ab▁é ", "ab▁"]))
    forms = [
        start + letter + end for letter in letters for start in ("", prefix) for end in ("", suffix)
    ]
    has_unknown, has_fallback = draw(st.booleans()), not is_bytes and draw(st.booleans())
    tokens = [*dict.fromkeys(forms), *["<unk>"] * has_unknown, *["<0x0A>"] * has_fallback]
    merges = []
    for _ in range(draw(st.integers(0, 15))):
        left, right = draw(st.sampled_from(tokens)), draw(st.sampled_from(tokens))
        if right.startswith(prefix):
            merges.append((left, right))
            tokens.append(left + right[len(prefix) :])
    tokens += draw(st.sets(st.sampled_from(["ba", "aab", "▁ab", "Ġa", "中"])).map(sorted))
    if is_bytes or has_fallback:
        alphabet = BYTE_ALPHABET if is_bytes else FALLBACK_TOKENS
        tokens += alphabet[: draw(st.sampled_from([256, 256, 200]))]
    model = models.BPE(
        {token: id_ for id_, token in enumerate(dict.fromkeys(tokens))},
        draw(st.permutations(merges)),
        byte_fallback=has_fallback,
        fuse_unk=draw(st.booleans()),
        ignore_merges=draw(st.sampled_from([False, False, True])),
        continuing_subword_prefix=prefix,
        end_of_word_suffix=suffix,
        **{"unk_token": "<unk>"} if has_unknown else {},
    )
    tokenizer = Tokenizer(model)
    pipelines = BYTE_PIPELINES if is_bytes else CHARACTER_PIPELINES
    tokenizer.normalizer, tokenizer.pre_tokenizer = draw(st.sampled_from(pipelines))
    tokenizer.decoder = draw(st.sampled_from(DECODERS))
    for token in draw(st.lists(st.sampled_from(ADDED), max_size=2, unique=True)):
        option = draw(st.sampled_from(["special", "lstrip", "rstrip", "single_word"]))
        tokenizer.add_tokens([AddedToken(token, normalized=draw(st.booleans()), **{option: True})])
    return finished(tokenizer)


TEXTS = st.lists(st.lists(st.sampled_from(PARTS), max_size=25).map("".join), min_size=3, max_size=6)


@settings(max_examples=200)
@given(tokenizers(), TEXTS)
def test_any_bpe_tokenizer(tokenizer, texts):
    assert_equal_to_library(tokenizer, [*texts, *texts, "a" * 30])


@pytest.mark.parametrize("document", [byte_level, llama_style, lambda: llama_style(metaspace=True)])
def test_trained_tokenizers(document):
    tokenizer = FinishedTokenizer(document())
    texts = [*HARD_TEXTS, *mixed_texts(1, 50), *texts_with_added_tokens(tokenizer)]
    assert assert_equal_to_library(tokenizer, texts).spellings


@pytest.mark.parametrize("pre_tokenizer", ["gpt2", [{"type": "WhitespaceSplit"}]])
@pytest.mark.parametrize(
    "affix", [{"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}]
)
def test_our_tokenizers_with_affixes(pre_tokenizer, affix):
    recipe = {
        "vocab_size": 900,
        "if_short": "shrink",
        "pre_tokenizer": pre_tokenizer,
        "model": affix,
        "allow": ["lost_text"],
    }
    tokenizer = finished(tok_train.train(recipe, mixed_texts(0, 50)).tokenizer)
    assert assert_equal_to_library(tokenizer, [*HARD_TEXTS, *mixed_texts(1, 20)]).spellings


@pytest.mark.parametrize("model", [GPT2, ROBERTA, SMOL])
def test_published_tokenizers(model):
    tokenizer = from_hub(model).tokenizer
    texts = [*HARD_TEXTS, Path(json.__file__).read_text(), *texts_with_added_tokens(tokenizer)]
    assert assert_equal_to_library(tokenizer, texts).spellings


def test_an_added_token_that_the_normalizer_changes_decodes_as_in_the_library():
    tokenizer = Tokenizer(models.BPE({"▁": 0, "a": 1}, []))
    tokenizer.normalizer, tokenizer.decoder = llama_steps(), decoders.Fuse()
    tokenizer.add_tokens([AddedToken("<x>", normalized=True)])
    assert_equal_to_library(finished(tokenizer), ["<x>", "a <x>"])


def test_a_whole_document_is_cut_only_where_no_merge_crosses():
    vocab = {token: id_ for id_, token in enumerate(["?", "▁", "a", "b", "▁▁", "a▁"])}
    tokenizer = Tokenizer(models.BPE(vocab, [("a", "▁"), ("▁", "▁")], unk_token="?"))
    tokenizer.normalizer = llama_steps()
    assert_equal_to_library(finished(tokenizer), ["b a b  b"])
    encoded = TextEncoder(finished(tokenizer)).encode(Batch.of([b"b a b  b"]))
    # ▁ b | ▁ a▁ b | ▁▁ b
    assert np.unique(encoded.word_bounds).tolist() == [0, 2, 5, 7]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from("▁ab()1"), st.sampled_from("ab()1")), unique=True))
def test_characters_that_no_merge_joins_are_cut_apart(merges):
    tokens = ["?", *"▁ab()1", *map("".join, merges)]
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="?", fuse_unk=True))
    tokenizer.normalizer = llama_steps()
    pairs = [left + right for left in " ab()1é" for right in " ab()1é"]
    assert_equal_to_library(finished(tokenizer), [*pairs, "".join(pairs)])


@pytest.mark.parametrize(
    "model",
    [
        models.WordLevel({"a": 0, "?": 1}, "?"),
        models.BPE({"a": 0, "b": 0}, []),
        models.BPE({"a": 0, "b": 1, "ab": 2}, [], unk_token="?", ignore_merges=True),
    ],
)
def test_other_models_go_through_the_library(model):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    document = json.loads(tokenizer.to_str())
    document["model"]["vocab"] = tokenizer.get_vocab()
    assert_equal_to_library(FinishedTokenizer(document), ["a ab ba", "", "a"], compiled=False)


@pytest.mark.parametrize("threads", [1, 3])
def test_token_counts(threads, monkeypatch):
    monkeypatch.setattr("tok_train.corpus.batch.BATCH_BYTES", 500)
    tokenizer, texts = FinishedTokenizer(byte_level()), [*mixed_texts(2, 100), "a<s>"]
    counts = count_tokens(tokenizer, "corpus", open_iterable(texts).batches(), threads)
    ids = [id_ for text in texts for id_ in tokenizer.encode(text)]
    assert counts.tolist() == np.bincount(ids, minlength=tokenizer.id_limit).tolist()


def test_text_that_may_be_short_gets_the_same_ids_before_and_after_the_tables_are_built():
    tokenizer = FinishedTokenizer(byte_level())
    encoder, text = TextEncoder(tokenizer, may_be_short=True), "the words of a short text"
    by_kernels = []
    for _ in range(tokenizer.id_limit // len(text) + 2):
        encoded = encoder.encode(Batch.of([text.encode()]))
        assert encoded.ids.tolist() == tokenizer.encode(text)
        by_kernels.append(encoded.is_verbatim)
    assert (by_kernels[0], by_kernels[-1]) == (False, True)
