"""`embed`: the sizes and ids in a model's configs."""

import json

import numpy as np
import pytest

import tok_train
from editing.embedding import SIZE, embed, model_in, reversed_ids
from helpers.toy_models import EMBEDDING, random_tensors, tensors_in, write_model
from helpers.toy_tokenizers import append, as_tokenizer, byte_level, change, read


def test_rows_and_the_ids_in_the_configs_follow_their_tokens(tmp_path):
    generation = {
        "eos_token_id": [2, 3],
        "suppress_tokens": [10, 11],
        "bad_words_ids": [[10, 12]],
        "forced_decoder_ids": [[1, None], [2, 4]],
        "sequence_bias": [[[10], -1.5]],
        "lang_to_id": {"en": 5},
        "top_k": 5,
    }
    audio = {"vocab_size": 64, "pad_token_id": 3}
    before = model_in(
        tmp_path,
        more={"final_logits_bias": (1, SIZE), "audio.embed_tokens.weight": (64, 8)},
        generation=generation,
        text_config={"vocab_size": SIZE, "bos_token_id": 1, "pad_token_id": -1},
        audio_config=audio,
        image_token_index=4,
    )
    embed(tmp_path, reversed_ids(byte_level()))
    after, last = tensors_in(tmp_path / "out"), SIZE - 1
    assert np.array_equal(after[EMBEDDING], before[EMBEDDING][::-1])
    assert np.array_equal(after["final_logits_bias"], before["final_logits_bias"][:, ::-1])
    assert read(tmp_path / "out/config.json") == {
        "vocab_size": SIZE,
        "text_config": {"vocab_size": SIZE, "bos_token_id": last - 1, "pad_token_id": -1},
        "audio_config": audio,
        "image_token_index": last - 4,
    }
    assert read(tmp_path / "out/generation_config.json") == {
        "eos_token_id": [last - 2, last - 3],
        "suppress_tokens": [last - 10, last - 11],
        "bad_words_ids": [[last - 10, last - 12]],
        "forced_decoder_ids": [[1, None], [2, last - 4]],
        "sequence_bias": [[[last - 10], -1.5]],
        "lang_to_id": {"en": last - 5},
        "top_k": 5,
    }


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "llama"},
        {"model_type": "gemma3", "text_config": {}, "vision_config": {}},
        {"model_type": "clip", "text_config": {"vocab_size": SIZE}, "text_config_dict": {}},
    ],
    ids=lambda config: config["model_type"],
)
def test_transformers_finds_the_values_that_were_left_to_defaults(tmp_path, config):
    from transformers import AutoConfig

    write_model(tmp_path / "model", byte_level(), random_tensors({EMBEDDING: (SIZE, 8)}), **config)
    embed(tmp_path, reversed_ids(byte_level()), to_multiple=64)
    text = AutoConfig.from_pretrained(tmp_path / "out").get_text_config()
    assert (text.vocab_size, text.bos_token_id, text.eos_token_id) == (576, SIZE - 2, SIZE - 3)
    assert len(tensors_in(tmp_path / "out")[EMBEDDING]) == 576


def test_ids_under_unknown_keys_move_and_other_numbers_stay(tmp_path):
    old = byte_level()
    image = append(old, "<image>", special=True)
    others = {"num_hidden_layers": 2, "local_layer_ids": [1], "label2id": {"a": 1}, "other": 10}
    others["speaker_config"] = {"text_config": {"vocab_size": 64}, "codec_eos_token_id": 4}
    names = {"<image>": image, "a": old["model"]["vocab"]["a"]}
    talker = {"vocab_size": 64, "image_token_id": image, "pad_token_id": 3}
    keys = {"vocabulary_map": names, "image_start_id": image, "talker_config": talker}
    model_in(tmp_path, old, SIZE + 1, **keys, **others)
    (tmp_path / "model/processor_config.json").write_text(json.dumps({"image_token_id": image}))
    assert embed(tmp_path, reversed_ids(old)).warnings == []
    assert read(tmp_path / "out/processor_config.json") == {"image_token_id": 0}
    assert read(tmp_path / "out/config.json") == others | {
        "vocab_size": SIZE + 1,
        "vocabulary_map": {token: SIZE - id_ for token, id_ in names.items()},
        "image_start_id": 0,
        "talker_config": talker | {"image_token_id": 0},
    }


@pytest.mark.parametrize("keys", [{"patch": SIZE}, {"newline_id": 10}, {"stages": [{"at": SIZE}]}])
def test_a_number_that_may_be_a_moved_id_is_refused(tmp_path, keys):
    old = byte_level()
    append(old, "<image>", special=True)
    model_in(tmp_path, old, SIZE + 1, **keys)
    with pytest.raises(tok_train.TokTrainError, match=f"{next(iter(keys))} holds .* may be the id"):
        embed(tmp_path, reversed_ids(old))
    same = tok_train.embed(tmp_path / "model", tmp_path / "same", model=tmp_path / "model")
    assert same.warnings == []


def test_a_renamed_language_is_found_by_its_new_name(tmp_path):
    model_in(tmp_path, generation={"lang_to_id": {"<|slot_1|>": 4}})
    tok_train.rename(tmp_path / "model", tmp_path / "new", {"<|slot_1|>": "<|mri|>"})
    tok_train.embed(tmp_path / "new", tmp_path / "out", model=tmp_path / "model")
    for folder in ("new", "out"):
        assert read(tmp_path / folder / "generation_config.json")["lang_to_id"] == {"<|mri|>": 4}


def test_whisper_may_be_pruned_but_takes_no_slots(tmp_path):
    old = byte_level("gpt2")
    append(old, "<|notimestamps|>", special=True)
    rows = append(old, "<|0.00|>", special=False) + 1
    model_in(tmp_path, old, rows, model_type="whisper")
    model = tmp_path / "model"
    tok_train.prune(model, tmp_path / "less", corpus=["banana"], size=300)
    assert tok_train.embed(tmp_path / "less", tmp_path / "out", model=model).rows == 300
    (model / "manifest.json").unlink()
    change(model / "tokenizer_config.json", lambda keys: keys.pop("tokenizer_class"))
    slot = {"pattern": "<|x{i}|>", "count": 1}
    with pytest.raises(tok_train.RecipeError, match="as a timestamp"):
        tok_train.reserve(model, tmp_path / "more", **slot)
    tok_train.reserve(as_tokenizer(old), tmp_path / "more", **slot)
    with pytest.raises(tok_train.TokTrainError, match=r"as a timestamp.*x0"):
        tok_train.embed(tmp_path / "more", tmp_path / "refused", model=model)
