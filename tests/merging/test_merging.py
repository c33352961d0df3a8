"""The fast trainer against the naive one, and both against `tokenizers`."""

import doctest
import random
import threading
from collections import Counter
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

import tok_train
from helpers import naive, training
from helpers.training import ENGLISH, VIETNAMESE, merges_of, model_of, random_text
from tok_train import RecipeError, TokTrainError
from tok_train.counting.words import Words
from tok_train.encoding.encoder import Encoder
from tok_train.merging import indexing, intake
from tok_train.merging.cells import GAP, byte_values
from tok_train.merging.merger import Merger
from tok_train.merging.rules import Rules
from tok_train.tokenizer.presets import PATTERNS

BYTES = [bytes([byte]) for byte in range(256)]
USED_BYTES = [BYTES[byte] for byte in sorted(set("abc é中😀".encode()))]
CHARACTERS = {"alphabet": "characters"}
# These tests judge merges, on the smallest alphabets and pipelines.
train = partial(training.train, allow=["lost_text"])

word_counts = st.dictionaries(
    st.text("aaabbc é中😀", min_size=1, max_size=12).map(str.encode),
    st.sampled_from([1, 1, 1, 2, 3, 7, 2**33]),
    min_size=1,
    max_size=12,
)
rules = st.builds(
    Rules,
    min_frequency=st.sampled_from([1, 1, 3]),
    max_length=st.sampled_from([None, None, 1, 3, 5]),
    whole_characters=st.booleans(),
    max_words=st.sampled_from([None, 1, 2]),
    taken=st.sets(st.sampled_from([b"aa", b"ab", b"ba", b"aab", b"a ", "é".encode()])),
    accepts=st.sampled_from(
        [None, None, lambda token: b"c" not in token, lambda token: b"b" in token]
    ),
)


@contextmanager
def limits(kept=20_000, segment=2**28, few_tokens=360, spare=2**18):
    """Lower the limits, so that toy words take the paths of large corpora."""
    with (
        mock.patch.multiple(
            indexing,
            _FEWEST_KEPT=kept,
            _KEPT_PER_MERGE=0,
            _FEW_TOKENS=few_tokens,
            _LEAST_SPARE=spare,
        ),
        mock.patch.multiple(
            intake,
            _CELLS_PER_SEGMENT=segment,
            _PART_BYTES=4,
            _CELLS_PER_THREAD=1,
            usable_cores=lambda: 64,
        ),
    ):
        yield


def fast(words, tokens, count, rules, earlier=(), threads=1):
    """Merges as pairs of bytes, continuing from the `earlier` ones."""
    tokens = [*tokens, *(left + right for left, right in earlier)]
    ids = {token: number for number, token in enumerate(tokens)}
    by_byte = np.array([ids.get(byte, GAP) for byte in BYTES], np.int32)
    encoder = Encoder([(ids[left], ids[right], ids[left + right]) for left, right in earlier])

    def encode(part):
        return encoder(byte_values(part)._replace(symbols=by_byte[part.text]))

    taken = intake.take_in([[Words.of(words)]], encode, 10**10, 300, threads)
    with Merger(taken.cells(), tokens, count, rules, taken.threads) as merger:
        merger.learn(count)
    for left, right in merger.merges():
        tokens.append(tokens[left] + tokens[right])
    return [(tokens[left], tokens[right]) for left, right in merger.merges()]


def slow(words, tokens, count, rules, earlier=()):
    encoded = {naive.encode(tuple(BYTES[b] for b in word), earlier): n for word, n in words.items()}
    return naive.learn(encoded, [*tokens, *(left + right for left, right in earlier)], count, rules)


def test_the_example_in_the_naive_trainer():
    assert doctest.testmod(naive) == (0, 1)


# Keeping few pairs forces the floor to rise, and a full pool forces a new index.
low_limits = st.fixed_dictionaries(
    {
        "kept": st.sampled_from([1, 2, 5, 20_000]),
        "segment": st.sampled_from([2**28, 30, 10, 2]),
        "few_tokens": st.sampled_from([360, 0]),
        "spare": st.sampled_from([2**18, 0]),
    }
)


@settings(max_examples=300)
@given(word_counts, rules, st.integers(0, 60), low_limits, st.booleans())
def test_fast_equals_naive(words, rules, count, lowered, with_gaps):
    tokens = [token for token in USED_BYTES if not (with_gaps and token == b"b")]
    with limits(**lowered):
        assert fast(words, tokens, count, rules) == slow(words, tokens, count, rules)


@settings(max_examples=40)
@given(word_counts, rules, low_limits, st.integers(2, 4))
def test_threads_equal_naive(words, rules, lowered, threads):
    with limits(**lowered):
        assert fast(words, USED_BYTES, 20, rules, (), threads) == slow(words, USED_BYTES, 20, rules)


@settings(max_examples=150)
@given(word_counts, word_counts, rules, st.integers(0, 12))
def test_continuing_from_earlier_merges_equals_naive(first, second, rules, count):
    earlier = slow(first, BYTES, count, Rules())
    assert fast(second, BYTES, 20, rules, earlier) == slow(second, BYTES, 20, rules, earlier)


@pytest.mark.parametrize("letters", ["a", "ab", "ACGT"])
@pytest.mark.parametrize("kept", [8, 20_000])
def test_long_words_fill_the_pool_and_the_pair_table(letters, kept):
    words = {"".join(random.Random(n).choices(letters, k=1500)).encode(): n for n in (1, 2)}
    with limits(kept, spare=0):
        assert fast(words, BYTES, 150, Rules()) == slow(words, BYTES, 150, Rules())


def trained_by_tokenizers(texts, size, steps, byte_level, normalizer=None, **options):
    tokenizer = Tokenizer(models.BPE())
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, *[to_bytes] * byte_level])
    tokenizer.normalizer = normalizer
    alphabet = to_bytes.alphabet() if byte_level else []
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=alphabet, show_progress=False, **options
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def preset(name):
    return [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PATTERNS[name]]


@settings(max_examples=60)
@given(
    st.lists(st.text("aab c\né中1", min_size=1, max_size=40), max_size=8),
    st.booleans(),
    st.integers(0, 3),
)
def test_random_corpora_give_the_model_of_tokenizers(texts, byte_level, min_frequency):
    texts, size = [*texts, "a"], 30 + 256 * byte_level
    model = {"alphabet": "bytes" if byte_level else "characters", "min_frequency": min_frequency}
    theirs = trained_by_tokenizers(
        texts, size, preset("gpt2"), byte_level, min_frequency=min_frequency
    )
    assert model_of(train(texts, size, pre_tokenizer="gpt2", model=model)) == model_of(theirs)


@pytest.mark.parametrize("name", PATTERNS)
def test_presets_give_the_model_of_tokenizers(name):
    texts = [ENGLISH, VIETNAMESE, random_text(5000, 2000)]
    theirs = trained_by_tokenizers(texts, 2500, preset(name), True, normalizers.NFC())
    assert model_of(train(texts, 2500, pre_tokenizer=name, normalizer="NFC")) == model_of(theirs)


@pytest.mark.parametrize(
    ("keys", "steps", "normalizer"),
    [
        ({"pre_tokenizer": "UnicodeScripts"}, [pre_tokenizers.UnicodeScripts()], None),
        ({"pre_tokenizer": "FixedLength"}, [pre_tokenizers.FixedLength()], None),
        (
            {"pre_tokenizer": {"split": r"\b"}},
            [pre_tokenizers.Split(Regex(r"\b"), "isolated")],
            None,
        ),
        (
            {"pre_tokenizer": "BertPreTokenizer", "normalizer": "BertNormalizer"},
            [pre_tokenizers.BertPreTokenizer()],
            normalizers.BertNormalizer(),
        ),
    ],
)
@pytest.mark.parametrize("alphabet", ["bytes", "characters"])
def test_other_pipelines_give_the_model_of_tokenizers(keys, steps, normalizer, alphabet):
    texts = (ENGLISH + VIETNAMESE).splitlines()
    ours = train(texts, 500, model={"alphabet": alphabet}, **keys)
    assert model_of(ours) == model_of(
        trained_by_tokenizers(texts, 500, steps, alphabet == "bytes", normalizer)
    )


def test_counts_above_32_bits(tmp_path):
    (tmp_path / "common.txt").write_text("xy")
    (tmp_path / "rare.txt").write_text("ab\nab")
    corpus = [
        {"path": tmp_path / "common.txt", "weight": 2**32 + 1},
        {"path": tmp_path / "rare.txt"},
    ]
    assert merges_of(train(None, corpus=corpus)) == [("x", "y"), ("a", "b")]


def test_text_is_cut_at_special_and_added_tokens():
    result = train(
        ["x<s>y ab12ab"] * 5, pre_tokenizer="none", special_tokens=["<s>"], added_tokens=["12"]
    )
    assert merges_of(result) == [("a", "b"), ("y", "Ġ"), ("yĠ", "ab")]


def test_no_merge_spells_a_special_or_a_fallback_token():
    result = train(
        ["<S> <0X00>"] * 5,
        pre_tokenizer="WhitespaceSplit",
        normalizer="Lowercase",
        special_tokens=["<s>"],
        model=CHARACTERS | {"byte_fallback": True},
    )
    assert not {"<s>", "<0x00>"} & {left + right for left, right in merges_of(result)}
    assert result.tokenizer.decode(result.tokenizer.encode("<S><0X00>").ids) == "<s><0x00>"


@pytest.mark.parametrize(("cap", "longest"), [(1, 1), (3, 2), (4, 4)])
def test_the_length_cap_is_inclusive_and_in_symbols(cap, longest):
    result = train(["wxyé", "wx", "yé"], model=CHARACTERS | {"max_token_length": cap})
    assert max(map(len, model_of(result)["vocab"])) == longest


def test_blank_lines_are_learned_unless_a_line_is_a_document(tmp_path):
    (tmp_path / "a.txt").write_text("a\n\n\nb\n\n\n" * 5)
    assert ("Ċ", "Ċ") in merges_of(train(None, corpus=tmp_path / "a.txt"))
    assert merges_of(train(None, corpus={"path": tmp_path / "a.txt", "documents": "line"})) == []


@pytest.mark.parametrize("model", [{}, CHARACTERS | {"byte_fallback": True}])
@pytest.mark.parametrize("pre_tokenizer", ["o200k", "metaspace"])
def test_unseen_characters_come_back(model, pre_tokenizer):
    tokenizer = train(["abc d"], model=model, pre_tokenizer=pre_tokenizer).tokenizer
    assert tokenizer.decode(tokenizer.encode("a zéb  😀").ids) == "a zéb  😀"
    assert tokenizer.get_added_tokens_decoder() == {}


def test_the_alphabet_limit_breaks_ties_by_code_point_and_leaves_gaps():
    keys = {"special_tokens": ["<unk>"], "roles": {"unk": "<unk>"}}
    result = train(["azb", "ba", "c"], model=CHARACTERS | {"alphabet_limit": 3}, **keys)
    assert list(model_of(result)["vocab"]) == ["<unk>", "a", "b", "c", "ba"]
    assert result.tokenizer.encode("azb").tokens == ["a", "<unk>", "b"]


def test_min_word_count_leaves_rare_words_out():
    assert merges_of(train(["ab", "ab", "xy", "xyz"], model={"min_word_count": 2})) == [("a", "b")]


def test_the_size_is_exact_or_refused():
    with pytest.raises(RecipeError, match=r"Set it to 8 or more, or set `model\.alphabet_limit`"):
        train(["abcdefgh"], 3, model=CHARACTERS)
    with pytest.raises(TokTrainError, match="set `vocab_size: 257`, or set `if_short: pad`"):
        train(["ab"], 1000, if_short="error")


@pytest.mark.parametrize("texts", [[], [""]])
def test_an_empty_corpus_is_an_error_even_with_padding(texts):
    with pytest.raises(TokTrainError, match="no text"):
        train(texts, if_short="pad")


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_segments_and_threads_do_not_change_the_model(threads, monkeypatch):
    texts, segments, lay_out = [ENGLISH, VIETNAMESE, random_text(5000, 2000)], [], intake.lay_out
    expected = train(texts, 2500)
    monkeypatch.setattr(intake, "lay_out", lambda *a: segments.append(len(a[0])) or lay_out(*a))
    with limits(kept=300, segment=1000, spare=0):
        result = tok_train.train({"vocab_size": 2500}, texts, threads=threads)
    assert max(segments) >= max(threads, 10)
    assert model_of(result) == model_of(expected)
    assert result.manifest["bytes_per_token"] == expected.manifest["bytes_per_token"]


def test_threads_are_given_up_before_the_memory_budget_is():
    words = Words.of({b"%d" % n: 1 for n in range(100)})

    def threads(memory):
        return intake.take_in([[words]], byte_values, memory, 300, 4).threads

    with limits():
        assert threads(10**9) == 4
        with pytest.raises(intake.TooLarge) as excess:
            threads(1)
        assert threads(excess.value.needed) == 1


def test_an_interrupt_ends_the_helper_threads():
    def interrupt(merges):
        assert any(thread.name.startswith("merging") for thread in threading.enumerate())
        raise KeyboardInterrupt

    words = Words.of(Counter(ENGLISH.encode().split()))
    with limits():
        taken = intake.take_in([[words]], byte_values, 10**9, 300, 3)
    with pytest.raises(KeyboardInterrupt), Merger(taken.cells(), BYTES, 40, Rules(), 3) as merger:
        merger.learn(40, interrupt)
    assert not any(thread.name.startswith("merging") for thread in threading.enumerate())


def test_a_word_too_long_for_a_segment_is_refused(monkeypatch):
    monkeypatch.setattr(intake, "_MOST_PART_CELLS", 1000)
    with pytest.raises(TokTrainError, match="Use shorter documents, or a pre_tokenizer"):
        train([ENGLISH], pre_tokenizer="none")


@pytest.mark.parametrize(
    "keys",
    [
        {"pre_tokenizer": {"type": "Metaspace", "split": False}},
        {
            "pre_tokenizer": "none",
            "normalizer": [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ],
        },
    ],
)
def test_llama_pipelines_learn_as_if_split_and_export_as_asked(keys):
    result = train([ENGLISH], 300, model=CHARACTERS, **keys)
    assert merges_of(result) == merges_of(
        train([ENGLISH], 300, model=CHARACTERS, pre_tokenizer="metaspace")
    )
    assert '"split":true' not in result.tokenizer.to_str()
    assert result.tokenizer.decode(result.tokenizer.encode(ENGLISH).ids) == ENGLISH


def test_no_merge_decodes_as_a_fallback_byte():
    texts = ["<0x4a>", "<0x+A>"]
    tokenizer = train(
        texts, pre_tokenizer="none", model=CHARACTERS | {"byte_fallback": True}
    ).tokenizer
    assert [tokenizer.decode(tokenizer.encode(text).ids) for text in texts] == texts


@pytest.mark.parametrize("keys", [{}, {"pre_tokenizer": "metaspace", "model": CHARACTERS}])
def test_bytes_per_token_is_what_the_tokenizer_then_gives(keys):
    result = train([ENGLISH, VIETNAMESE], 500, **keys)
    tokens = Counter(n for text in (ENGLISH, VIETNAMESE) for n in result.tokenizer.encode(text).ids)
    assert result.manifest["bytes_per_token"] == round(
        len((ENGLISH + VIETNAMESE).encode()) / tokens.total(), 3
    )


def test_words_without_a_pair_give_no_merge():
    words = Words.of({b"a": 2, b"b": 1})
    with limits(few_tokens=0):
        cells = intake.take_in([[words]], byte_values, 10**8, 300, 1).cells()
        with Merger(cells, BYTES, 5, Rules()) as merger:
            assert merger.learn(5) == 0
