"""The `digits` key, from the recipe to the exported files."""

from itertools import groupby

import pytest
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st
from tiktoken.load import load_tiktoken_bpe

from helpers.splitting import FRAGMENTS, fast_words, pipeline, reference_words
from helpers.training import read_json, train, write_recipe
from tok_train import RecipeError
from tok_train.recipe.pipeline import steps_with_digits
from tok_train.splitting.fast import FastSplitter
from tok_train.splitting.reference import ReferenceSplitter
from tok_train.tokenizer.presets import DIGIT_RULES, PATTERNS, PRESETS

TEXT = "In 1999 we sold 1234567 of x86, 12 at ٣٤٥٦ and 123456.\n"
GROUPS = {
    "single": list("1234567"),
    "threes": ["123", "456", "7"],
    "threes-from-right": ["1", "234", "567"],
}


def words_of(result, text):
    return [text[a:b] for _, (a, b) in result.tokenizer.pre_tokenizer.pre_tokenize_str(text)]


def grouped(number, rule):
    size = 1 if rule == "single" else 3
    first = -(-len(number) % 3) if rule == "threes-from-right" else 0
    return [number[max(0, start) : start + size] for start in range(first, len(number), size)]


@pytest.mark.parametrize("rule", DIGIT_RULES)
@pytest.mark.parametrize("preset", PATTERNS)
def test_every_preset_takes_every_rule_on_the_compiled_path(preset, rule):
    steps = pipeline(steps_with_digits(PRESETS[preset], rule))
    fast, reference = FastSplitter(steps), ReferenceSplitter(steps)
    assert len(steps.pre_tokenizers) == len(PRESETS[preset])

    @settings(max_examples=12)
    @given(st.lists(st.sampled_from(FRAGMENTS) | st.text("12٣²"), max_size=15).map("".join))
    def check(text):
        words = fast_words(fast, [text, TEXT])
        assert words == reference_words(reference, [text, TEXT])
        numbers = [
            "".join(run) for is_digit, run in groupby(f"{text} {TEXT}", str.isdigit) if is_digit
        ]
        found = [word for word in map(bytes.decode, words) if any(map(str.isdigit, word))]
        assert found == [group for number in numbers for group in grouped(number, rule)]

    check()


def test_a_million_digits_from_the_right():
    fast = FastSplitter(pipeline(steps_with_digits(PRESETS["o200k"], "threes-from-right")))
    assert fast_words(fast, ["7" * 1_000_000]) == [b"7"] + [b"777"] * 333_333


@pytest.mark.parametrize("rule", DIGIT_RULES)
@pytest.mark.parametrize("keys", [{}, {"superwords": {"merges": 3}}], ids=["plain", "superwords"])
def test_the_trained_tokenizer_follows_the_rule(rule, keys, capsys):
    result = train([TEXT] * 3, 290, pre_tokenizer="gpt2", digits=rule, **keys)
    assert words_of(result, "1234567") == GROUPS[rule]
    assert "groups digits" not in capsys.readouterr().err


@pytest.mark.parametrize("rule", DIGIT_RULES)
def test_tiktoken_gives_the_same_ids(rule, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    output = {"dir": str(tmp_path / "out"), "formats": ["tiktoken"]}
    tokenizer = train([TEXT] * 3, 300, pre_tokenizer="qwen35", digits=rule, output=output).tokenizer
    ranks = load_tiktoken_bpe(str(tmp_path / "out/tokenizer.tiktoken"))
    encoding = tiktoken.Encoding(**read_json(tmp_path / "out/tiktoken.json"), mergeable_ranks=ranks)
    for text in [TEXT, "".join(FRAGMENTS), *("x" + "1234567"[-n:] * 2 for n in range(1, 8))]:
        assert encoding.encode(text) == tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pre_tokenizer": "whitespace"}, "changes the regex of a preset"),
        ({"pre_tokenizer": {"split": r"\w+|\p{N}"}}, "changes the regex of a preset"),
        ({"pre_tokenizer": "metaspace"}, "put this step after Metaspace"),
        ({"pre_tokenizer": ["Digits", "gpt2"]}, "Digits step also cuts"),
        ({"superwords": {"merges": 3, "pattern": r"\n+"}}, "needs exactly one"),
        ({"base": "anything"}, "brings its own pipeline"),
    ],
)
def test_where_the_rule_cannot_apply_it_is_refused(keys, message):
    with pytest.raises(RecipeError, match=message):
        train([TEXT], 280, digits="single", **keys)


def test_the_hints_work(cli, tmp_path):
    (tmp_path / "a.txt").write_text(TEXT, encoding="utf-8")
    keys = {"corpus": "a.txt", "vocab_size": 260, "pre_tokenizer": "whitespace"}
    error = cli("check", write_recipe(**keys, digits="threes-from-right")).err
    step = {"split": error.split("{split: '")[1].split("'}")[0]}
    result = train([TEXT], 260, pre_tokenizer=[step, "whitespace"], allow=["lost_text"])
    assert words_of(result, "1234567") == GROUPS["threes-from-right"]

    superwords = {"merges": 3, "pattern": r"\p{N}{1,3}|\n+"}
    result = train([TEXT], 270, digits="single", superwords=superwords)
    assert words_of(result, "1234567") == GROUPS["single"]
