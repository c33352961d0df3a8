"""The three regex matchers against Oniguruma, and their bounds on time."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from helpers.splitting import (
    BEHAVIORS,
    fast_words,
    pipeline,
    random_pattern,
    split,
    words_across_lanes,
)
from tok_train.runtime.errors import KeyProblem, TokTrainError
from tok_train.splitting import reference
from tok_train.splitting.fast import FastSplitter
from tok_train.splitting.regex import backtracking
from tok_train.splitting.unsupported import Unsupported
from tok_train.tokenizer.pipeline import bare_tokenizer


def assert_same_words(steps, documents):
    cut = bare_tokenizer(**steps.parts()).pre_tokenizer.pre_tokenize_str
    expected = [word.encode() for text in documents for word, _ in cut(text)]
    fast, size = FastSplitter(steps), len("".join(documents).encode())
    for offset in range(0, size + 1, size // 6 + 1):
        assert words_across_lanes(fast, documents, offset) == expected


@settings(max_examples=300)
@given(st.randoms(use_true_random=True), st.integers(1, 2))
def test_random_patterns(random, count):
    steps = [
        split(random_pattern(random, depth=2), random.choice(BEHAVIORS), random.random() < 0.3)
        for _ in range(count)
    ]
    documents = ["".join(random.choices("aaabb A\né中", k=random.randrange(12))) for _ in range(12)]
    try:
        assert_same_words(pipeline(steps), documents)
    except (KeyProblem, Unsupported):
        assume(False)


@pytest.mark.parametrize(
    "pattern",
    [
        *[
            r"\bx",
            r"^a",
            r"(?<=a)b",
            r"(?<!a|b+)b",
            r"(a)\1",
            r"(?<x>a+)b\k<x>",
            r"a*",
            r"(?!ab).",
            r"(?=(a+))\1b",
            r"(?:a+)+b",
        ],
        *[
            r"(?>a|ab)b",
            r"(?:ab)++a",
            r"(?:a*){2}b",
            r"(?:a?)*b",
            r"(?:a|)+?b",
            r"a\Z",
            r"a{b",
            r"a{2}?",
            r"\R",
            r"a{3000}|b",
        ],
        "|".join(f"{chr(0x4E00 + n)}a" for n in range(100)) + "|b+",
    ],
)
def test_each_kind_of_syntax_runs_compiled(pattern):
    documents = ["", "a", "x ax aab\naabaa abb\r\nabab a{b 一a丁b a\n", "a" * 3001]
    for behavior in ("Removed", "MergedWithNext"):
        assert_same_words(pipeline([split(pattern, behavior)]), documents)


@settings(max_examples=60)
@given(
    st.sampled_from(
        [r"\s*\n", "a+b|a", "(?:aa)+b", "[aé]+b|é|aa", "(?:a|é)+?b", r"a+(?<!aaa)b|a", r"a+\b"]
    ),
    st.lists(st.tuples(st.sampled_from("aé \nb"), st.integers(1, 150)), max_size=6),
)
def test_long_failed_matches(pattern, runs):
    text = "".join(letter * count for letter, count in runs)
    assert_same_words(pipeline([split(pattern)]), [text, text])


@pytest.mark.parametrize(
    ("step", "lengths"), [("llama3", [10_999_999, 2]), (split(r"\s*\n"), [11_000_001])]
)
def test_eleven_million_spaces(step, lengths):
    words = fast_words(FastSplitter(pipeline([step])), [" " * 11_000_000 + "x"])
    assert [len(word) for word in words] == lengths


def test_nested_repeats_take_linear_time_where_the_dfa_can_run_them():
    assert fast_words(FastSplitter(pipeline([split("(a+)+b")])), ["a" * 9999]) == [b"a" * 9999]


def test_endless_backtracking_is_an_error_and_a_bound_fixes_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(backtracking, "_STEPS", 1 << 20)
    (tmp_path / "a.txt").write_text("some text " + "q" * 60 + "!")

    def train(pattern):
        (tmp_path / "recipe.yaml").write_text(
            f"corpus: a.txt\nvocab_size: 258\npre_tokenizer: [{{split: '{pattern}'}}]"
        )
        return cli("train", "recipe.yaml", "-o", "out")

    outcome = train(r"(q+)+\1b")
    assert outcome.status == 1
    assert "backtracks too much on the text 'qqqq" in outcome.err
    assert train(r"(q{1,3}){1,3}\1b").status == 0


def test_a_full_stack_leaves_the_batch_to_tokenizers(monkeypatch):
    monkeypatch.setattr(backtracking, "_STACK_ENTRIES", 50)
    fast = FastSplitter(pipeline([split(r"(?:ab)+\b")]))
    assert fast_words(fast, ["ab" * 20]) == [b"ab" * 20]
    with pytest.raises(Unsupported):
        fast_words(fast, ["ab" * 60])


def test_tokenizers_is_given_up_when_it_stalls(monkeypatch):
    monkeypatch.setattr(reference, "_PATIENCE_SECONDS", 0.001)
    monkeypatch.setattr(reference, "_SECONDS_A_WAIT", 0.001)
    splitter = reference.ReferenceSplitter(pipeline([split(r"(a|a)+\1[bc]")]))
    with pytest.raises(TokTrainError, match="still backtracking"):
        splitter.count_words([("a" * 19 + " ") * 4])
