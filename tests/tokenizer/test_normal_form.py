"""Training, `diff` and the exporters judge what a pipeline does, and not how it is spelled."""

import json
from pathlib import Path

import pytest
import sentencepiece
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

import tok_train
from helpers.foreign_files import RANKS, train_sentencepiece, write_config, write_ranks
from helpers.toy_tokenizers import byte_level, mixed_texts, write_folder
from helpers.training import ENGLISH, VIETNAMESE, merges_of, train
from tok_train.tokenizer.normal_form import normal_pipeline
from tok_train.tokenizer.pipeline import (
    TO_BYTES,
    Pipeline,
    bare_tokenizer,
    normalized,
    pre_tokenized,
    replace_step,
    split_step,
)
from tok_train.tokenizer.presets import PATTERNS

MARK = replace_step(" ", "▁")
# As in Gemma: no space is left to split at.
IDLE_SPLIT = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"}
IDLE_SPLIT["invert"] = False
KEYS = {
    "model": {"alphabet": "characters", "byte_fallback": True},
    "special_tokens": ["<unk>"],
    "roles": {"unk": "<unk>"},
}
NORMALIZERS = [
    MARK,
    MARK | {"pattern": {"Regex": " "}},
    replace_step("a", "a"),
    {"type": "NFC"},
    {"type": "Lowercase"},
    *({"type": "Prepend", "prepend": text} for text in "▁ "),
    *({"type": "Strip", "strip_left": left, "strip_right": False} for left in (False, True)),
]
PRE_TOKENIZERS = [
    IDLE_SPLIT,
    TO_BYTES,
    TO_BYTES | {"use_regex": True},
    split_step(*PATTERNS["gpt2"]) | {"behavior": "Removed", "invert": True},
    *({"type": "Digits", "individual_digits": single} for single in (False, True)),
]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(NORMALIZERS), max_size=3),
    st.lists(st.sampled_from(PRE_TOKENIZERS), max_size=2),
    st.text("aA 12²▁\n'se\u0301", max_size=9),
)
def test_the_normal_form_gives_the_same_words(normalizers, pre_tokenizers, text):
    def words(pipeline):
        steps = bare_tokenizer(**pipeline.parts())
        return list(filter(None, pre_tokenized(steps, normalized(steps, text))))

    pipeline = Pipeline(normalizers, pre_tokenizers, [])
    assert words(normal_pipeline(pipeline)) == words(pipeline)


def test_an_idle_split_changes_nothing(cli):
    plain = train([ENGLISH], 400, normalizer=MARK, pre_tokenizer="none", **KEYS)
    gemma = train([ENGLISH], 400, normalizer=MARK, pre_tokenizer=IDLE_SPLIT, **KEYS)
    assert merges_of(gemma) == merges_of(plain)
    assert tok_train.diff(plain, gemma).same
    tok_train.export(gemma, "out", "sentencepiece")
    processor = sentencepiece.SentencePieceProcessor("out/tokenizer.model")
    assert processor.encode(VIETNAMESE) == gemma.tokenizer.encode(VIETNAMESE).ids


@pytest.mark.parametrize("limit", [None, 3])
def test_the_space_marker_is_always_in_the_alphabet(limit):
    keys = KEYS | {"model": KEYS["model"] | {"alphabet_limit": limit}}
    step = {"type": "Metaspace", "prepend_scheme": "never"}
    tokenizer = train(["渡船码头河水" * 9], pre_tokenizer=step, **keys).tokenizer
    assert tokenizer.decode(tokenizer.encode("渡船 码头").ids) == "渡船 码头"


def test_metaspace_is_written_so_that_sentencepiece_is_exact(cli):
    output = {"formats": ["sentencepiece"], "dir": "out"}
    keys = KEYS | {"model": {"alphabet": "characters", "fuse_unk": True}}
    result = train([ENGLISH], 200, pre_tokenizer="metaspace", output=output, **keys)
    processor = sentencepiece.SentencePieceProcessor("out/tokenizer.model")
    for text in (" the  river", "the 渡船 river"):
        assert processor.encode(text) == result.tokenizer.encode(text).ids


def test_an_imported_sentencepiece_model_is_extended_and_exported_exactly(cli):
    train_sentencepiece(remove_extra_whitespaces=False)
    longer = train([ENGLISH], 480, base="a.bin")
    tok_train.export(longer, "out", "sentencepiece")
    processor = sentencepiece.SentencePieceProcessor("out/tokenizer.model")
    for text in (ENGLISH, *mixed_texts(1, 20)):
        assert processor.encode(text) == longer.tokenizer.encode(text).ids


def test_a_class_intersection_imports_exactly_with_the_config_beside_it(cli):
    pattern = r"[\p{Han}]+| ?[\p{L}\p{M}&&[^\p{Han}]]+|\p{N}{1,3}|\s+|[^\s\p{L}\p{N}]+"
    Path("in").mkdir()
    end = {str(len(RANKS)): {"content": "[EOS]", "special": True}}
    write_config("in", added_tokens_decoder=end, eos_token="[EOS]")
    result = tok_train.import_tokenizer(write_ranks("in/tiktoken.model"), "out", split=pattern)
    assert result.roles == {"eos": "[EOS]"}
    theirs = tiktoken.Encoding("a", pat_str=pattern, mergeable_ranks=RANKS, special_tokens={})
    ours = Tokenizer.from_file("out/tokenizer.json")
    for text in ("中the文 the", *mixed_texts(1, 20)):
        assert ours.encode(text).ids == theirs.encode(text)


def test_a_refusal_gives_the_true_reason(cli):
    document = byte_level("gpt2")
    document["pre_tokenizer"]["pretokenizers"].append(
        {"type": "Digits", "individual_digits": False}
    )
    outcome = cli("export", write_folder(Path("toy"), document), "--format", "tiktoken", "-o", "a")
    assert "split the text again" in outcome.err
    Path("ranks.json").write_text(json.dumps([{"rank": 0, "token_bytes": "AA=="}]))
    assert "as Megatron has" in cli("import", "ranks.json", "-o", "b").err
