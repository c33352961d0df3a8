"""`required_tokens` and `forbidden_tokens`, against the naive trainer and real loaders."""

import re
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, normalizers

import tok_train
from helpers import naive
from helpers.training import ENGLISH, VIETNAMESE, merges_of, model_of, train, write_recipe
from tok_train.merging.forced_merges import Unbuildable, with_required
from tok_train.merging.rules import Rules
from tok_train.planning.forbidden import forbidden_tests

LETTERS = [b"a", b"b", b"c"]
words = st.text("aabc", min_size=1, max_size=7)


def spelled(word):
    return tuple(letter.encode() for letter in word)


def is_one_token(tokenizer, text):
    return len(tokenizer.encode(text, add_special_tokens=False)) == 1


@settings(max_examples=300)
@given(
    st.dictionaries(words, st.integers(1, 3), min_size=3),
    st.lists(words, max_size=4),
    st.integers(0, 14),
)
def test_required_merges_equal_the_naive_ones_and_fill_the_room(corpus, required, most):
    required = [spelled(word) for word in required]
    learned = naive.learn({spelled(word): n for word, n in corpus.items()}, LETTERS, most, Rules())
    merges = with_required(required, learned, 0, most, Rules())
    assert merges == naive.require(required, learned, most, Rules())
    assert all(len(naive.encode(word, merges)) == 1 for word in required)
    assert len({left + right for left, right in merges}) == len(merges)
    if len(learned) == most and len(with_required(required, [], 0, most, Rules())) <= most:
        assert len(merges) == most


@settings(max_examples=150)
@given(
    st.text("a é中", min_size=2, max_size=5),
    st.builds(
        Rules,
        max_length=st.none() | st.integers(3, 12),
        max_words=st.none() | st.integers(1, 2),
        whole_characters=st.booleans(),
        taken=st.sets(st.sampled_from([b"aa", b"a ", b" a", b"a\xc3"])),
        accepts=st.sampled_from([None, lambda token: not token.endswith(b" ")]),
    ),
)
def test_required_merges_obey_the_rules_as_the_naive_ones_do(text, rules):
    required = [tuple(bytes([byte]) for byte in text.encode())]
    try:
        expected = naive.require(required, [], 99, rules)
    except StopIteration:
        with pytest.raises(Unbuildable):
            with_required(required, [], 0, 99, rules)
    else:
        assert with_required(required, [], 0, 99, rules) == expected


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"model": {"whole_characters": True}, "superwords": {"merges": 20}},
        {"model": {"end_of_word_suffix": "</w>"}},
        {"model": {"alphabet": "characters", "alphabet_limit": 60}, "allow": ["lost_text"]},
    ],
)
def test_required_tokens_are_learned_tokens_in_a_vocabulary_of_the_exact_size(cli, keys):
    Path("terms.txt").write_bytes("\ufeff kubernetes\r\n\r\n\ufeff中文\r\n".encode())
    required = ["Zebra", {"numbers": [0, 120]}, {"file": "terms.txt"}]
    result = train([ENGLISH, VIETNAMESE], 660, if_short="error", required_tokens=required, **keys)
    tokenizer = result.tokenizer
    assert (tokenizer.get_vocab_size(), tokenizer.get_added_tokens_decoder()) == (660, {})
    for text in ("Zebra", " kubernetes", "中文", *map(str, range(121))):
        assert is_one_token(tokenizer, text), text


def test_they_replace_only_the_last_merges_and_export_to_tiktoken(cli):
    plain = merges_of(train([ENGLISH], 400))
    result = train([ENGLISH], 400, required_tokens=[" kubernetes"], output={"formats": "tiktoken"})
    assert merges_of(result)[:-10] == plain[:-10]
    findings = tok_train.verify(result, [" kubernetes runs"])
    assert (findings.errors, findings.warnings, "tiktoken" in findings.checked) == ([], [], True)


@pytest.mark.parametrize("replace", [0, 20])
def test_a_base_keeps_its_ids(cli, replace):
    before = train([ENGLISH], 300, output={"dir": "base"}).tokenizer.get_vocab()
    base = {"tokenizer": "base", "replace": replace}
    after = train([VIETNAMESE], 330, base=base, required_tokens=["Zebra", " the"]).tokenizer
    assert (after.get_vocab_size(), is_one_token(after, "Zebra")) == (330, True)
    assert sum(after.token_to_id(token) != id_ for token, id_ in before.items()) <= replace
    assert after.encode(" the").ids == [before["Ġthe"]]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"required_tokens": ["New York"]}, "cuts it into 'New', ' York'"),
        (
            {"required_tokens": [{"numbers": [0, 10]}], "pre_tokenizer": "qwen2"},
            "'10' cannot be one",
        ),
        ({"required_tokens": [{"file": "terms.txt"}]}, "terms.txt, line 2: 'a b'"),
        ({"required_tokens": [{"file": "empty.txt"}]}, "empty.txt is empty"),
        ({"required_tokens": [{"numbers": [0, 10**12]}]}, "more than `vocab_size`"),
        ({"required_tokens": ["abcd"], "added_tokens": ["bc"]}, "added token 'bc'"),
        ({"required_tokens": ["abcd"], "model": {"max_token_length": 3}}, "cannot be built"),
        ({"required_tokens": ["abcd"], "forbidden_tokens": ["bc"]}, "cannot be built"),
        ({"forbidden_tokens": ["x*"]}, "matches in every token"),
        ({"forbidden_tokens": ["("]}, "does not compile"),
    ],
)
def test_what_cannot_work_is_refused_before_training(cli, keys, words):
    Path("terms.txt").write_text("ab\na b\n")
    Path("empty.txt").write_text("\n")
    outcome = cli("check", write_recipe(vocab_size=300, corpus="terms.txt", **keys))
    assert (outcome.status, words in outcome.err) == (2, True), outcome.err


def test_the_size_that_a_long_list_is_told_to_set_works():
    required = [{"numbers": [0, 199]}]
    with pytest.raises(tok_train.RecipeError, match="room for 44") as refusal:
        train([ENGLISH], 300, required_tokens=required)
    size = int(re.search(r"vocab_size: (\d+)", str(refusal.value))[1])
    assert train([ENGLISH], size, required_tokens=required).tokenizer.get_vocab_size() == size


@settings(max_examples=25)
@given(st.lists(words, min_size=1, max_size=8), st.sampled_from(["ab", "^a.c", "(.)\\1", "c$"]))
def test_forbidden_tokens_equal_the_naive_rule(texts, pattern):
    corpus = {spelled(text): texts.count(text) for text in texts}
    rules = Rules(accepts=lambda token: not re.search(pattern, token.decode()))
    expected = [(a.decode(), b.decode()) for a, b in naive.learn(corpus, LETTERS, 99, rules)]
    assert merges_of(train(texts, forbidden_tokens=pattern)) == expected


PATTERNS = [
    *("ab", "(?i)AB", "(?i)ss", r"\bca\b", "^ ?b$", r"a\.", "é", "(?i)É"),
    *("a|cc", "(?i:B)c", "b(?!a)", "(?i)c+A"),
    *(r"(.)\1", r"(a)(b)\2", r"(?<x>c)\k<x>", r"(b)\g<1>", "(?x) a c # note", "(a)?(?(1)b|c$)"),
]


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from(PATTERNS), min_size=1, max_size=5),
    st.lists(st.text("aabbcABéß. \n", min_size=1, max_size=5), min_size=10, max_size=20),
)
def test_a_list_of_forbidden_tokens_forbids_what_each_does_by_itself(patterns, texts):
    (test,) = forbidden_tests(patterns, mock.Mock(space_marker=lambda: None))
    searches = [normalizers.Replace(Regex(pattern), "!") for pattern in patterns]
    for text in texts:
        assert test(text.encode()) == all(one.normalize_str(text) == text for one in searches)


def test_a_forbidden_regex_that_fails_on_a_token_is_named_among_many():
    patterns = ["x", "y+z", "(a*)*(a*)*(a*)*(a*)*[^a]", "q"]
    with pytest.raises(tok_train.RecipeError, match=r"forbidden_tokens\.2: it fails on"):
        train(["a" * 64], forbidden_tokens=patterns)


def test_a_forbidden_space_is_found_in_either_alphabet():
    for keys in ({}, {"pre_tokenizer": "metaspace", "model": {"alphabet": "characters"}}):
        vocab = model_of(train([ENGLISH], forbidden_tokens=" t", allow=["lost_text"], **keys))[
            "vocab"
        ]
        assert not [token for token in vocab if token[:2] in ("Ġt", "▁t")]
        assert "Ġa" in vocab or "▁a" in vocab


@pytest.mark.parametrize("keys", [{}, {"superwords": {"merges": 40}}])
def test_compression_is_measured_with_the_required_tokens_in(keys):
    result = train([ENGLISH], 500, required_tokens=[{"numbers": [0, 99]}], **keys)
    real = len(ENGLISH.encode()) / len(result.tokenizer.encode(ENGLISH))
    assert result.manifest["bytes_per_token"] == pytest.approx(real, abs=0.001)
    assert any("of the 40 superword merges" in one for one in result.warnings) == bool(keys)


def test_a_required_token_that_a_single_word_token_cuts_is_refused():
    added = [{"content": "kube", "single_word": True}]
    with pytest.raises(tok_train.RecipeError, match="is cut at the special or added token 'kube'"):
        train([ENGLISH], required_tokens=[" kube"], added_tokens=added)
    assert (
        len(
            train([ENGLISH], required_tokens=[" kubectl"], added_tokens=added).tokenizer.encode(
                " kubectl"
            )
        )
        == 1
    )
