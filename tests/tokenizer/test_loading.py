"""A tokenizer in memory loads as its file does."""

import pytest
from tokenizers import Tokenizer

from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.pipeline import added_token

VOCAB = {"a": 0, "<unk>": 1, "b": 2, "ab": 3, "##b": 4, "<s>": 5}


@pytest.mark.parametrize("added", [[], ["<s>", "ab", "<unk>"], ["<s>", "<new>"]])
@pytest.mark.parametrize(
    ("merge", "model"),
    [
        (("a", "b"), {}),
        (("a", "b"), {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}),
        (("a", "b"), {"ignore_merges": True, "end_of_word_suffix": ""}),
        (("a", "##b"), {"continuing_subword_prefix": "##"}),
    ],
)
def test_the_loaded_tokenizer_is_that_of_the_file(added, merge, model):
    entries = [added_token(token) | {"id": VOCAB.get(token, len(VOCAB))} for token in added]
    tokenizer = FinishedTokenizer.of(
        VOCAB, [merge], added=entries, model=model, normalizer={"type": "Lowercase"}
    )
    from_file = Tokenizer.from_buffer(tokenizer.content)
    assert tokenizer.loaded.to_str() == from_file.to_str()
    text = "AB<s>abb??<new>b"
    assert tokenizer.encode(text) == from_file.encode(text).ids


def test_a_header_among_the_merges_is_skipped_as_tokenizers_skips_it():
    tokenizer = FinishedTokenizer.of(VOCAB, ["#version: 0.2", "a b"])
    assert tokenizer.merges == [("a", "b")]
    assert tokenizer.loaded.to_str() == Tokenizer.from_buffer(tokenizer.content).to_str()
