"""Any mix of features gives the exact size, the same bytes and a true manifest, or our error."""

import json
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

import tok_train
from helpers.corpora import as_jsonl, as_parquet, rows_of
from helpers.training import ENGLISH, VIETNAMESE, files_in

LINES = {"en": ENGLISH.splitlines(True), "vi": VIETNAMESE.splitlines(True)}
SPECIALS = [
    {"tokens": ["<s>", "</s>"]},
    {"at": "end", "reserve": {"pattern": "<r{i}>", "count": 3}},
]
CHARACTERS = {"alphabet": "characters", "byte_fallback": True}
FEATURES = [
    {"normalizer": "NFKC"},
    {"pre_tokenizer": "gpt2"},
    {"digits": "single"},
    {"pre_tokenizer": "Metaspace", "model": CHARACTERS},
    {"model": {"max_token_length": 5}},
    {"model": {"whole_characters": True}},
    {"model": {"end_of_word_suffix": "</w>"}},
    {"special_tokens": SPECIALS, "roles": {"bos": "<s>", "eos": "</s>"}, "add_bos": True},
    {"added_tokens": ["<think>"]},
    {"required_tokens": [" quartz", " zebra"]},
    {"forbidden_tokens": ["th", "[.,]"]},
    {"superwords": {"merges": 15}},
    {"parity": {"after": 10}},
    {"base": "./base"},
    {"base": {"tokenizer": "./base", "replace": 5}},
    {"mixing": {"temperature": 2}},
    {"vocab_multiple": 64},
    {"output": {"formats": ["vocab-merges"]}},
    {"output": {"model_card": True}},
]
SOURCE_KEYS = [{}, {}, {"weight": 2.5}, {"max_repeats": 2}, {"limit": 1500}, {"sample": 0.8}]


def recipes():
    def recipe(features, size, files, keys):
        merged = {"vocab_size": size, "if_short": "pad"}
        for feature in features:
            for key, value in feature.items():
                merged[key] = merged.get(key, {}) | value if key in ("model", "output") else value
        ratios = ({"ratio": n} if "parity" in merged else {} for n in (1, 2))
        sources = zip(LINES, files, keys, ratios, strict=True)
        corpus = [{"name": n, "path": n + file} | more | ratio for n, file, more, ratio in sources]
        return merged | {"corpus": corpus}

    def pair(choices):
        return st.tuples(st.sampled_from(choices), st.sampled_from(choices))

    features = st.lists(st.sampled_from(FEATURES), min_size=2, max_size=5, unique_by=str)
    return st.builds(
        recipe, features, st.integers(420, 560), pair([".jsonl", ".parquet"]), pair(SOURCE_KEYS)
    )


def test_combinations(cli):
    for name, lines in LINES.items():
        Path(f"{name}.jsonl").write_bytes(as_jsonl(rows_of(lines)))
        Path(f"{name}.parquet").write_bytes(as_parquet(rows_of(lines)))
    tok_train.train({"vocab_size": 290}, [ENGLISH[::-1]], "base")
    trained = []

    @settings(max_examples=60)
    @given(recipes(), st.integers(2, 5))
    def check(recipe, threads):
        try:
            result = tok_train.train(recipe, output="one", threads=1, force=True, quiet=True)
        except tok_train.TokTrainError:
            return
        trained.append(recipe)
        tok_train.train(recipe, output="many", threads=threads, force=True, quiet=True)
        files = files_in("one")
        assert files == files_in("many")

        manifest, multiple = json.loads(files.pop("manifest.json")), recipe.get("vocab_multiple", 1)
        tokenizer = Tokenizer.from_buffer(files["tokenizer.json"])
        size = -(-recipe["vocab_size"] // multiple) * multiple
        assert sorted(tokenizer.get_vocab().values()) == list(range(size))
        assert (manifest, manifest["vocab_size"]) == (result.manifest, size)
        assert manifest["files"] == {name: sha256(files[name]).hexdigest() for name in files}
        for token, number in manifest["special_token_ids"].items():
            assert tokenizer.token_to_id(token) == number
        check_compression(recipe, manifest, tokenizer)

    check()
    assert len(trained) >= 25


def check_compression(recipe, manifest, tokenizer):
    """Where all the text was read, the manifest's figures can be measured from outside."""
    if any(source.keys() & {"max_repeats", "limit", "sample"} for source in recipe["corpus"]):
        return
    size = tokens = 0
    for source, lines in zip(manifest["sources"], LINES.values(), strict=True):
        assert (source["documents"], source["bytes"]) == (len(lines), len("".join(lines).encode()))
        encodings = tokenizer.encode_batch(lines, add_special_tokens=False)
        size += source["weight"] * source["bytes"]
        tokens += source["weight"] * sum(map(len, encodings))
    assert manifest["bytes_per_token"] == pytest.approx(size / tokens, abs=0.002)
