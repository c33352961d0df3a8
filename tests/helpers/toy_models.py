"""Tiny safetensors models: random numbers under the names that real models use."""

import numpy as np
from safetensors.numpy import load_file, save_file

from helpers.toy_tokenizers import write_folder
from tok_train.runtime.json_files import json_bytes

EMBEDDING = "model.embed_tokens.weight"
HEAD = "lm_head.weight"
LAYER = "model.layers.0.mlp.up_proj.weight"


def random_tensors(shapes, dtype="float32"):
    chance = np.random.default_rng(0)
    return {name: chance.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


def write_model(folder, document, tensors, *, sharded=False, generation=None, **config):
    """With `sharded`, each tensor has a shard of its own."""
    write_folder(folder, document)
    (folder / "config.json").write_bytes(json_bytes(config))
    if generation:
        (folder / "generation_config.json").write_bytes(json_bytes(generation))
    if not sharded:
        metadata = {"format": "pt", "made by": "à", "a": "1", "b": "2"}
        save_file(tensors, folder / "model.safetensors", metadata)
        return folder
    shards = {name: f"model-{number}.safetensors" for number, name in enumerate(tensors)}
    for name, shard in shards.items():
        save_file({name: tensors[name]}, folder / shard)
    index = {"metadata": totals_of(tensors), "weight_map": shards}
    (folder / "model.safetensors.index.json").write_bytes(json_bytes(index))
    return folder


def totals_of(tensors):
    return {
        "total_size": sum(one.nbytes for one in tensors.values()),
        "total_parameters": sum(one.size for one in tensors.values()),
    }


def tensors_in(folder):
    return {n: one for file in folder.glob("*.safetensors") for n, one in load_file(file).items()}
