"""A recipe's pipeline, with its `digits` rule, and the decoder that undoes it."""

from tok_train.recipe.schema import Recipe
from tok_train.recipe.steps import resolve_steps
from tok_train.runtime.errors import KeyProblem
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.affixes import Affixes
from tok_train.tokenizer.byte_alphabet import STAND_IN
from tok_train.tokenizer.pipeline import (
    FROM_BYTES,
    FUSE,
    STRIP_SPACE,
    TO_BYTES,
    Pipeline,
    bare_tokenizer,
    flattened,
    joined,
    pre_tokenized,
    replace_step,
    space_decoder,
    split_step,
)
from tok_train.tokenizer.presets import DIGIT_RULES, PATTERNS, with_digits

_SPACES_AS_BYTES = replace_step(" ", STAND_IN[ord(" ")])
_SENTENCEPIECE_SPACES = [{"type": "Prepend", "prepend": "▁"}, replace_step(" ", "▁")]
_DROPS_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}


def recipe_pipeline(recipe: Recipe) -> Pipeline:
    normalizers = resolve_steps("normalizer", recipe.normalizer)
    steps = resolve_steps("pre_tokenizer", recipe.pre_tokenizer)
    if recipe.pre_tokenizer == ["metaspace"] and _needs_sentencepiece_spaces(recipe):
        normalizers, steps = [*normalizers, *_SENTENCEPIECE_SPACES], []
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


def _needs_sentencepiece_spaces(recipe: Recipe) -> bool:
    """These formats put a space before every text. Metaspace does not, if one is there already."""
    has_format = not {"sentencepiece", "gguf"}.isdisjoint(recipe.output.formats)
    return has_format and recipe.model.alphabet == "characters" and "inexact" not in recipe.allow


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
    words = pre_tokenized(bare_tokenizer(**pipeline.parts()), "a b")
    return bool(pipeline.space_marker()) or "".join(words) != "ab"


def _plain_decoder(pipeline: Pipeline, byte_fallback: bool) -> Json | None:
    fallback = [{"type": "ByteFallback"}] * byte_fallback
    marker = pipeline.space_marker()
    if marker is None:
        if pipeline.byte_level:
            return FROM_BYTES
        if not fallback and any(step["type"] in _DROPS_SPACES for step in pipeline.pre_tokenizers):
            return None  # Without a decoder, tokens are joined by spaces.
        return joined("decoder", [*fallback, FUSE])
    metaspace = [step for step in pipeline.pre_tokenizers if step["type"] == "Metaspace"]
    if metaspace and not fallback and not pipeline.byte_level:
        return metaspace[0]
    character, prepended = marker
    if pipeline.byte_level:
        steps = [FROM_BYTES, replace_step(character, " ")]
        return joined("decoder", steps + [STRIP_SPACE] * prepended)
    return space_decoder(character, prepended, byte_fallback)


def steps_with_digits(steps: list[Json], rule: str) -> list[Json]:
    """Pre-tokenizer steps with the rule in their preset. Raises KeyProblem if it cannot apply."""
    if any(step["type"] == "Digits" for step in steps):
        raise KeyProblem(("digits",), "the Digits step also cuts digits. Remove one of the two.")
    known = [split_step(pattern) for patterns in PATTERNS.values() for pattern in patterns]
    patterns = [step in known and with_digits(step["pattern"]["Regex"], rule) for step in steps]
    if not any(patterns):
        # Metaspace puts a space before each piece that it is given.
        has_metaspace = any(step["type"] == "Metaspace" for step in steps)
        place = "after Metaspace" if has_metaspace else "first"
        raise KeyProblem(
            ("digits",),
            f"this changes the regex of a preset ({', '.join(PATTERNS)}), and `pre_tokenizer` "
            f"has none. Use one, or remove this key and put this step {place} in `pre_tokenizer`: "
            f"{{split: '{DIGIT_RULES[rule]}'}}",
        )
    return [split_step(new) if new else step for step, new in zip(steps, patterns, strict=True)]
