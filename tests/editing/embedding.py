"""What the tests of `embed` share."""

import tok_train
from helpers.toy_models import EMBEDDING, HEAD, LAYER, random_tensors, write_model
from helpers.toy_tokenizers import byte_level, write_folder

SIZE = len(byte_level()["model"]["vocab"])


def model_in(folder, document=None, rows=SIZE, more=(), dtype="float32", **keys):
    shapes = {EMBEDDING: (rows, 8), HEAD: (rows, 8), "lm_head.bias": (rows,), LAYER: (16, 8)}
    tensors = random_tensors(shapes | dict(more), dtype)
    write_model(folder / "model", document or byte_level(), tensors, **{"vocab_size": rows} | keys)
    return tensors


def reversed_ids(document):
    vocab = document["model"]["vocab"]
    document["model"]["vocab"] = {token: len(vocab) - 1 - id_ for token, id_ in vocab.items()}
    for entry in document["added_tokens"]:
        entry["id"] = len(vocab) - 1 - entry["id"]
    return document


def embed(folder, document, **options):
    write_folder(folder / "new", document)
    return tok_train.embed(folder / "new", folder / "out", model=folder / "model", **options)
