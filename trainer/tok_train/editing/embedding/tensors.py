"""Which tensors of a model have a row for each token.

Neither a name nor a shape is enough to tell: a layer may be as wide as the vocabulary is large.
So both must fit, and a model with a tensor that fits only one of them is refused.
"""

import re
from collections.abc import Sequence

from tok_train.editing.embedding.configs import declared_sizes, sections, sections_without_size
from tok_train.editing.embedding.weights import FLOAT_SIZES, Tensor
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted

_EMBEDDINGS = (
    r"embed_tokens\w*|embed_in|embeddings?|wte|shared"
    r"|tok_embeddings|token_embeddings?|tokens_embed|word_embeddings?"
)
_HEADS = (
    r"\w*lm_head|head|embed_out|proj_out|output|output_layer|output_projection"
    r"|decoder|predictions|vocab_projector"
)
# BART's bias has the shape (1, tokens).
ROW_VECTOR = "final_logits_bias"
_PER_TOKEN = re.compile(rf"(.*\.)?(({_EMBEDDINGS}|{_HEADS})\.(weight|bias)|{ROW_VECTOR})")
_POSITIONS = re.compile(r"pos|wpe|ctx|seq")
_UNQUANTIZED = "Run embed on the unquantized model, and quantize the result."


def token_tensors(
    name: str, tensors: Sequence[Tensor], config: Json, least_rows: int
) -> tuple[list[Tensor], int]:
    """The embeddings, heads and biases of the model `name`, and how many rows each has.

    Only tensors with `least_rows` or more count: a model may also have a small audio vocabulary.
    """
    parts = list(sections(config))
    if any(part.get(key) for part in parts for key in ("quantization_config", "quantization")):
        raise TokTrainError(f"{name} is quantized. {_UNQUANTIZED}")
    named = [one for one in tensors if _PER_TOKEN.fullmatch(one.name) and one.shape]
    sizes, has_default_size = declared_sizes(config), bool(sections_without_size(config))
    if not has_default_size and sizes and max(sizes) < least_rows:
        raise TokTrainError(
            f"{name} has vocab_size {max(sizes):,} in config.json, but its tokenizer needs "
            f"{least_rows:,} rows. Give --model a folder with the tokenizer it was trained with."
        )
    found = [one for one in named if _rows(one) >= least_rows]
    fitting = {_rows(one) for one in found if len(one.shape) == 2}
    if fitting & sizes or not has_default_size:
        fitting &= sizes
    if len(fitting) != 1:
        listed = ", ".join(f"{size:,}" for size in sorted(sizes)) or "not set"
        problem = "more than one vocabulary" if fitting else "no embedding that embed recognizes"
        raise TokTrainError(
            f"{name} has {problem} (vocab_size in config.json: {listed}). "
            "Resize this model in its own framework."
        )
    rows = fitting.pop()
    resized = [one for one in found if _rows(one) == rows]
    rewritten = {one.file for one in resized}
    for tensor in tensors:
        # A file with a resized tensor is written again, and numpy cannot read the small floats.
        is_unreadable = tensor.dtype.startswith(("F4", "F6", "F8")) and tensor.file in rewritten
        if is_unreadable or (tensor in resized and tensor.dtype not in FLOAT_SIZES):
            raise TokTrainError(f"{name}: {_described(tensor)} is quantized. {_UNQUANTIZED}")
        if tensor in resized:
            # A layer's own `output.weight` may have this size by chance.
            is_unclear = _is_in_layer(tensor) and _has_other_cause(tensor, rows, parts)
        else:
            size = _rows(tensor) if tensor in found else rows
            is_unclear = size in tensor.shape and not _has_other_cause(tensor, size, parts)
        if is_unclear:
            raise TokTrainError(
                f"{name}: {_described(tensor)} may depend on the vocabulary of {rows:,} ids, "
                "in a way that embed does not know. Resize this model in its own framework."
            )
    return resized, rows


def _rows(tensor: Tensor) -> int:
    return tensor.shape[-1 if tensor.name.endswith(ROW_VECTOR) else 0]


def _is_in_layer(tensor: Tensor) -> bool:
    return bool(re.search(r"\.\d+\.", tensor.name))


def _has_other_cause(tensor: Tensor, size: int, parts: list[Json]) -> bool:
    """Whether a setting other than the vocabulary's size accounts for this size of a tensor."""
    # Inside a layer, matrices are often fused, or a multiple of the hidden size.
    multiples = (1, 2, 3, 4) if _is_in_layer(tensor) else (1,)
    # Tables of positions say so in their names. Attention masks have four dimensions.
    has_positions = _POSITIONS.search(tensor.name) or len(tensor.shape) == 4
    return any(
        value * multiple == size
        for part in parts
        for key, value in part.items()
        if isinstance(value, int) and "vocab" not in key and "token" not in key
        if has_positions or not _POSITIONS.search(key)
        for multiple in multiples
    )


def _described(tensor: Tensor) -> str:
    return f"the tensor {quoted(tensor.name, 200)} ({tensor.dtype}, shape {list(tensor.shape)})"
