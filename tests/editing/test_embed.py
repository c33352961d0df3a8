"""`embed`: the rows that each token gets, and the models that are refused."""

import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import tok_train
from editing.embedding import SIZE, embed, model_in, reversed_ids
from helpers.toy_models import (
    EMBEDDING,
    HEAD,
    LAYER,
    random_tensors,
    tensors_in,
    totals_of,
    write_model,
)
from helpers.toy_tokenizers import (
    append,
    as_tokenizer,
    byte_level,
    change,
    contents,
    llama_style,
    mixed_texts,
    read,
    write_folder,
)

TROCR = {"model_type": "trocr", "pad_token_id": 1}


def extended():
    """Two more tokens: one that three old ones spell, and a special one."""
    document = byte_level()
    for left, right in (("q", "z"), ("qz", "banana")):
        document["model"]["merges"].append([left, right])
        append(document, left + right)
    append(document, "<|new|>", special=True)
    return document


def mean(rows):
    return rows.astype(np.float64).mean(axis=0).astype(rows.dtype)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("sharded", [False, True])
def test_old_rows_stay_and_new_ones_are_means(tmp_path, dtype, sharded):
    before = model_in(tmp_path, dtype=dtype, sharded=sharded)
    untouched = contents(tmp_path / "model")
    result = embed(tmp_path, extended())
    after = tensors_in(tmp_path / "out")
    parts = as_tokenizer(byte_level()).encode("qzbanana").ids
    assert len(parts) == 3
    for name in (EMBEDDING, HEAD, "lm_head.bias"):
        old, new = before[name], after[name]
        assert (new.dtype, len(new)) == (old.dtype, SIZE + 3)
        assert new[:SIZE].tobytes() == old.tobytes()
        assert np.array_equal(new[-2], mean(old[parts]))
        assert np.array_equal(new[-1], mean(old))
    assert after[LAYER].tobytes() == before[LAYER].tobytes()
    assert (result.kept, result.from_parts, result.from_mean) == (SIZE, 2, 1)
    assert read(tmp_path / "out/config.json") == {"vocab_size": SIZE + 3}
    assert contents(tmp_path / "model") == untouched
    if sharded:
        assert read(tmp_path / "out/model.safetensors.index.json")["metadata"] == totals_of(after)


def test_a_renamed_slot_keeps_its_row_and_eos_follows_its_role(tmp_path):
    before = model_in(tmp_path, eos_token_id=2, generation={"eos_token_id": 2})
    names, roles = {"<|slot_1|>": "<|end|>"}, {"eos": "<|end|>"}
    tok_train.rename(tmp_path / "model", tmp_path / "new", names, roles=roles)
    result = tok_train.embed(tmp_path / "new", tmp_path / "out", model=tmp_path / "model")
    assert (result.kept, result.warnings) == (SIZE, [])
    assert np.array_equal(tensors_in(tmp_path / "out")[HEAD], before[HEAD])
    assert read(tmp_path / "out/config.json")["eos_token_id"] == 4
    assert read(tmp_path / "out/generation_config.json")["eos_token_id"] == [2, 4]


def test_a_role_whose_name_went_to_another_id_is_refused(tmp_path):
    model_in(tmp_path, eos_token_id=2)
    eos = read(tmp_path / "model/tokenizer_config.json")["eos_token"]
    tok_train.rename(tmp_path / "model", tmp_path / "new", {eos: "<|end|>", "<|slot_1|>": eos})
    with pytest.raises(tok_train.TokTrainError, match="nothing tells which should get its row"):
        tok_train.embed(tmp_path / "new", tmp_path / "out", model=tmp_path / "model")


def test_an_unrelated_tokenizer_inherits_special_rows_by_role_only(tmp_path):
    before = model_in(tmp_path, bos_token_id=1, eos_token_id=2)
    recipe = {"vocab_size": 262, "special_tokens": ["<a>", "<stop>"], "roles": {"eos": "<stop>"}}
    new = tok_train.train(recipe, ["xylophone"], quiet=True)
    result = tok_train.embed(new, tmp_path / "out", model=tmp_path / "model")
    rows = tensors_in(tmp_path / "out")[EMBEDDING]
    assert np.array_equal(rows[:2], [mean(before[EMBEDDING]), before[EMBEDDING][2]])
    config = read(tmp_path / "out/config.json")
    assert (config["bos_token_id"], config["eos_token_id"]) == (None, 1)
    assert "lacks the model's special tokens '<unk>', '<s>'" in result.warnings[0]
    assert "bos_token_id loses an id: the new tokenizer lacks the token '<s>'" in result.warnings[1]


def test_a_new_pad_token_never_shares_the_row_of_eos(tmp_path):
    before = model_in(tmp_path)[HEAD]
    change(tmp_path / "model/tokenizer_config.json", lambda keys: keys.update(pad_token="</s>"))
    write_folder(tmp_path / "new", extended(), pad_token="<|new|>")
    tok_train.embed(tmp_path / "new", tmp_path / "out", model=tmp_path / "model")
    assert np.array_equal(tensors_in(tmp_path / "out")[HEAD][-1], mean(before))


def test_tokens_match_by_bytes_between_alphabets(tmp_path):
    old, new = llama_style(metaspace=True), byte_level()
    old_ids, new_ids = old["model"]["vocab"], new["model"]["vocab"]
    before = model_in(tmp_path, old, len(old_ids))[EMBEDDING]
    embed(tmp_path, new)
    after = tensors_in(tmp_path / "out")[EMBEDDING]
    # In a byte-level vocabulary, à stands for the byte E0 and not for the letter.
    for now, was in {"Ġbanana": "▁banana", "a": "a", "à": "<0xE0>"}.items():
        assert np.array_equal(after[new_ids[now]], before[old_ids[was]]), now
    partial = [old_ids["<0xE0>"], old_ids["<0xA4>"]]
    assert np.array_equal(after[new_ids["à¤"]], mean(before[partial]))


def test_an_empty_token_as_in_whisper_matches_only_itself(tmp_path):
    old = byte_level()
    append(old, "")
    model_in(tmp_path, old, SIZE + 1)
    result = embed(tmp_path, extended())
    assert (result.kept, result.from_parts, result.from_mean) == (SIZE, 2, 1)


def test_a_wordpiece_model_takes_a_bpe_tokenizer(tmp_path):
    vocab = {token: id_ for id_, token in enumerate(["<unk>", "the", "##n", "##re", "##the"])}
    old = Tokenizer(models.WordPiece(vocab, unk_token="<unk>"))
    old.normalizer, old.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    before = model_in(tmp_path, json.loads(old.to_str()), 5)[EMBEDDING]
    embed(tmp_path, byte_level())
    after, ids = tensors_in(tmp_path / "out")[EMBEDDING], byte_level()["model"]["vocab"]
    assert np.array_equal(after[[ids["Ġthe"], ids["the"]]], before[[1, 4]])
    assert np.array_equal(after[ids["ĠThere"]], mean(before[[1, 3]]))
    assert np.array_equal(after[ids["z"]], mean(before))


@pytest.mark.parametrize(
    ("rows", "multiple", "expected"), [(576, None, 576), (522, None, 524), (SIZE, 64, 576)]
)
def test_padding_stays_and_is_no_part_of_the_mean(tmp_path, rows, multiple, expected):
    before = model_in(tmp_path, rows=rows)[EMBEDDING]
    assert embed(tmp_path, extended(), to_multiple=multiple).rows == expected
    after = tensors_in(tmp_path / "out")[EMBEDDING]
    assert len(after) == read(tmp_path / "out/config.json")["vocab_size"] == expected
    assert np.array_equal(after[SIZE + 2], mean(before[:SIZE]))


def test_a_layer_as_wide_as_the_vocabulary_is_left_alone(tmp_path):
    before = model_in(tmp_path, more={LAYER: (SIZE, 8)}, intermediate_size=SIZE)
    embed(tmp_path, extended())
    assert np.array_equal(tensors_in(tmp_path / "out")[LAYER], before[LAYER])
    assert read(tmp_path / "out/config.json")["intermediate_size"] == SIZE


def test_slots_that_were_reserved_in_the_models_folder_get_rows(tmp_path):
    before = model_in(tmp_path)[EMBEDDING]
    alone = tmp_path / "model/tokenizer.json"
    tok_train.reserve(alone, tmp_path / "more", pattern="<|x{i}|>", count=2)
    tok_train.embed(tmp_path / "more", tmp_path / "out", model=tmp_path / "model")
    assert np.array_equal(tensors_in(tmp_path / "out")[EMBEDDING][SIZE:], [mean(before)] * 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"quantization_config": {"bits": 4}}, "is quantized"),
        ({"dtype": "int8"}, "(I8, shape"),
        ({"more": {"router.table": (2, SIZE)}}, "'router.table'"),
        ({"more": {"router.table": (SIZE, 2)}, "max_position_embeddings": SIZE}, "'router.table'"),
        ({"more": {EMBEDDING: (SIZE + 8, 8)}}, "in a way that embed does not know"),
        ({"more": {"h.0.output.weight": (SIZE, 8)}, "hidden_size": SIZE}, "h.0.output"),
        ({"rows": 100}, "the tokenizer it was trained with"),
        ({"vocab_size": 600}, "no embedding that embed recognizes"),
        ({"more": {"a.wte.weight": (600, 8)}, "a": {"vocab_size": 600}}, "more than one"),
        ({"model_type": "roberta", "pad_token_id": 1}, "Give the pad token id 1"),
        ({"model_type": "kosmos-2", "text_config": {"pad_token_id": 1}}, "pad token id 1"),
        ({"decoder": TROCR | {"use_learned_position_embeddings": False}}, "pad token id 1"),
        ({"generation": {"no_timestamps_token_id": 300}}, "as a timestamp"),
        ({"model_type": "owlvit"}, "must stay the last token"),
        ({"rows": 576, "decoder_start_token_id": 570}, "decoder_start_token_id needs id 570"),
        ({"generation": {"forced_decoder_ids": 3}}, "forced_decoder_ids"),
    ],
)
def test_what_it_does_not_understand_is_refused(cli, tmp_path, keys, message):
    model_in(tmp_path, **keys)
    write_folder(tmp_path / "new", reversed_ids(byte_level()))
    outcome = cli("embed", "new", "--model", "model", "-o", "out")
    assert (outcome.status, message in outcome.err) == (1, True), outcome
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "new"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model-0.safetensors", None, "not a file beside it"),
        ("model-0.safetensors", b"version https://git-lfs", "cannot be read"),
        ("model.safetensors.index.json", None, "save_pretrained"),
        ("model.safetensors.index.json", b"{}", "no weight_map"),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "../a"}}', "not a file beside"),
        ("config.json", None, "has no config.json"),
    ],
)
def test_an_incomplete_model_is_refused(cli, tmp_path, name, content, message):
    model_in(tmp_path, sharded=True)
    (tmp_path / "model" / name).unlink()
    if content:
        (tmp_path / "model" / name).write_bytes(content)
    outcome = cli("embed", "model", "--model", "model", "-o", "out")
    assert (outcome.status, message in outcome.err) == (1, True), outcome


def test_the_output_holds_nothing_stale_and_is_the_same_on_every_run(cli, tmp_path):
    model_in(tmp_path)
    for name in ("pytorch_model.bin", "merges.txt", "LICENSE"):
        (tmp_path / "model" / name).write_text("of the model")
    write_folder(tmp_path / "new", extended())
    command = ("embed", "new", "--model", "model", "-o")
    result = json.loads(cli(*command, "out", "--json").out)
    assert result["left_out"] == ["merges.txt", "pytorch_model.bin"]
    first = contents(tmp_path / "out")
    with safe_open(tmp_path / "out/model.safetensors", "numpy") as file:
        assert file.metadata()["made by"] == "à"
    assert len({path.stat().st_mode for path in (tmp_path / "out").iterdir()}) == 1

    for name in ("model-7.safetensors", "vocab.json", "notes.txt"):
        (tmp_path / "out" / name).write_text("from before")
    assert cli(*command, "out").status == cli(*command, "model", "--force").status == 2
    assert cli(*command, "out", "--force").status == 0
    for name in ("model-7.safetensors.old", "vocab.json.old", "notes.txt"):
        (tmp_path / "out" / name).unlink()
    assert contents(tmp_path / "out") == first


def test_it_holds_one_weights_file_at_a_time(tmp_path):
    shard = 4_000_000
    more = {f"part{n}.lm_head.weight": (SIZE, shard // 4 // SIZE) for n in range(6)}
    model_in(tmp_path, more=more, sharded=True)
    tracemalloc.start()
    embed(tmp_path, extended())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shard < peak < 3 * shard


def test_transformers_loads_a_bare_tokenizer_beside_the_models_config(tmp_path):
    from transformers import AutoTokenizer

    model_in(tmp_path, model_type="llama")
    new = as_tokenizer(extended())
    assert tok_train.embed(new, tmp_path / "out", model=tmp_path / "model").warnings == []
    text = "qzbanana ещё<|new|>"
    assert AutoTokenizer.from_pretrained(tmp_path / "out").encode(text) == new.encode(text).ids


def test_trocr_with_learned_positions_may_move_its_pad_token(tmp_path):
    model_in(tmp_path, decoder=TROCR)
    embed(tmp_path, reversed_ids(byte_level()))
    assert read(tmp_path / "out/config.json")["decoder"]["pad_token_id"] == SIZE - 2


def test_a_model_with_byte_fallback_gets_its_sentencepiece_file(tmp_path):
    old = llama_style()
    model_in(tmp_path, old, len(old["model"]["vocab"]))
    new = reversed_ids(llama_style())
    assert embed(tmp_path, new).warnings == []
    processor = SentencePieceProcessor(str(tmp_path / "out/tokenizer.model"))
    for text in mixed_texts(1, 5):
        assert processor.encode(text) == as_tokenizer(new).encode(text).ids
    assert "tokenizer.model" in read(tmp_path / "out/manifest.json")["files"]

    new["model"]["ignore_merges"] = True
    result = tok_train.embed(as_tokenizer(new), tmp_path / "other", model=tmp_path / "model")
    assert "no tokenizer.model" in result.warnings[0]


def test_dropped_rows_are_named_unless_they_are_unused_slots(tmp_path):
    old = byte_level()
    append(old, "<think>", special=False)
    for token in ("<|dummy_7|>", "<unused0>", "<|image|>"):
        append(old, token, special=True)
    model_in(tmp_path, old, SIZE + 4)
    special, added = embed(tmp_path, byte_level()).warnings
    assert "special tokens '<|image|>', so" in special
    assert "added tokens '<think>', so" in added


def test_an_adapter_and_an_fp8_layer_are_called_what_they_are(cli, tmp_path):
    tensors = random_tensors({EMBEDDING: (SIZE, 8)})
    tensors[LAYER] = np.ones((2, 8), ml_dtypes.float8_e4m3fn)
    model = write_model(tmp_path / "model", byte_level(), tensors, vocab_size=SIZE)
    command = ("embed", "model", "--model", "model", "-o", "out")
    assert "(F8_E4M3, shape [2, 8]) is quantized. Run embed on" in cli(*command).err
    (model / "config.json").rename(model / "adapter_config.json")
    assert "is an adapter, such as LoRA" in cli(*command).err
