"""A recipe's pipeline, and the decoder that undoes it."""

from tok_train.recipe.digits import steps_with_digits
from tok_train.recipe.schema import Recipe
from tok_train.recipe.steps import resolve_steps
from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.affixes import Affixes
from tok_train.tokenizer.byte_alphabet import STAND_IN
from tok_train.tokenizer.pipeline import (
    FROM_BYTES,
    TO_BYTES,
    Pipeline,
    bare_tokenizer,
    flattened,
    joined,
)

_SPACES_AS_BYTES = {"type": "Replace", "pattern": {"String": " "}, "content": STAND_IN[ord(" ")]}
_DROPS_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}


def recipe_pipeline(recipe: Recipe) -> Pipeline:
    normalizers = resolve_steps("normalizer", recipe.normalizer)
    steps = resolve_steps("pre_tokenizer", recipe.pre_tokenizer)
    if recipe.digits:
        steps = steps_with_digits(steps, recipe.digits)
    kinds = [step["type"] for step in normalizers + steps]
    if "ByteLevel" not in kinds:
        steps += [TO_BYTES] * (recipe.model.alphabet == "bytes")
    elif recipe.model.alphabet != "bytes":
        raise KeyProblem(("model", "alphabet"), "a ByteLevel step needs `alphabet: bytes`.")
    else:
        later = kinds[kinds.index("ByteLevel") + 1 :]
        rewriting = [step["type"] for step in normalizers] + ["Metaspace", "ByteLevel"]
        if wrong := [kind for kind in later if kind in rewriting]:
            raise KeyProblem(
                ("pre_tokenizer",), f"{wrong[0]} after ByteLevel would garble bytes. Put it before."
            )
    return Pipeline(normalizers, steps, [])


def recipe_decoder(recipe: Recipe, pipeline: Pipeline, affixes: Affixes) -> Json | None:
    if recipe.decoder != ["auto"]:
        return joined("decoder", resolve_steps("decoder", recipe.decoder))
    if not affixes:
        return _plain_decoder(pipeline, recipe.model.byte_fallback)
    if _keeps_spaces(pipeline):
        steps = affixes.decoder_steps(restores_spaces=False)
        return joined("decoder", [*steps, *flattened(_plain_decoder(pipeline, False))])
    steps = affixes.decoder_steps(restores_spaces=True)
    return joined("decoder", steps + [_SPACES_AS_BYTES, FROM_BYTES] * pipeline.byte_level)


def _keeps_spaces(pipeline: Pipeline) -> bool:
    splitter = bare_tokenizer(**pipeline.parts()).pre_tokenizer
    words = splitter.pre_tokenize_str("a b") if splitter else []
    return bool(pipeline.space_marker()) or "".join(word for word, _ in words) != "ab"


def _plain_decoder(pipeline: Pipeline, byte_fallback: bool) -> Json | None:
    fallback = [{"type": "ByteFallback"}] * byte_fallback
    marker = pipeline.space_marker()
    if marker is None:
        if pipeline.byte_level:
            return FROM_BYTES
        if not fallback and any(step["type"] in _DROPS_SPACES for step in pipeline.pre_tokenizers):
            return None  # Without a decoder, tokens are joined by spaces.
        return joined("decoder", [*fallback, {"type": "Fuse"}])
    metaspace = [step for step in pipeline.pre_tokenizers if step["type"] == "Metaspace"]
    if metaspace and not fallback and not pipeline.byte_level:
        return metaspace[0]
    character, prepended = marker
    to_spaces = {"type": "Replace", "pattern": {"String": character}, "content": " "}
    strip = [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] * prepended
    if pipeline.byte_level:
        return joined("decoder", [FROM_BYTES, to_spaces, *strip])
    return joined("decoder", [to_spaces, *fallback, {"type": "Fuse"}, *strip])
