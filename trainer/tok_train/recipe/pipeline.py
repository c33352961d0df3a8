"""The steps that text takes on its way to the model, and the decoder that undoes them."""

from dataclasses import dataclass, replace

from tok_train.errors import KeyProblem
from tok_train.recipe.components import check_regex, joined, resolve_steps
from tok_train.recipe.presets import Json, flattened, split_step
from tok_train.recipe.schema import Recipe

_TO_BYTES = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": True,
    "use_regex": False,
}
_FROM_BYTES = _TO_BYTES | {"add_prefix_space": True, "use_regex": True}
_CUTTING_KEYS = ("content", "single_word", "lstrip", "rstrip", "normalized")
_DROPS_SPACES = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}


@dataclass(frozen=True)
class Pipeline:
    """All that decides which words a document has."""

    normalizers: list[Json]
    pre_tokenizers: list[Json]
    # Entries of `added_tokens` without their ids. Text is cut at these, and they are left out.
    added_tokens: list[Json]

    @classmethod
    def of_document(cls, document: Json) -> "Pipeline":
        return cls(flattened(document["normalizer"]), flattened(document["pre_tokenizer"]), [])

    @property
    def byte_level(self) -> bool:
        return any(step["type"] == "ByteLevel" for step in self.normalizers + self.pre_tokenizers)

    def parts(self) -> Json:
        """Its entries in a tokenizer.json."""
        return {
            "normalizer": joined("normalizer", self.normalizers),
            "pre_tokenizer": joined("pre_tokenizer", self.pre_tokenizers),
        }

    def description(self) -> Json:
        """Equal for pipelines that give equal words. Count files store it."""
        tokens = [{key: token[key] for key in _CUTTING_KEYS} for token in self.added_tokens]
        return {
            "normalizer": self.normalizers,
            "pre_tokenizer": self.pre_tokenizers,
            "special and added tokens": sorted(tokens, key=lambda token: token["content"]),
        }

    def space_marker(self) -> tuple[str, bool] | None:
        """The character that replaces spaces, and whether one is put before the text."""
        for step in self.pre_tokenizers:
            if step["type"] == "Metaspace":
                return step["replacement"], step.get("prepend_scheme") != "never"
        for step in self.normalizers:
            if step.get("pattern") == {"String": " "} and step["content"] == "▁":
                return "▁", any(other.get("prepend") in ("▁", " ") for other in self.normalizers)
        return None

    def for_learning(self) -> "Pipeline":
        """Llama 2 leaves a document whole, which would make each one a word: learn as if split."""
        steps = [
            step | {"split": True} if step["type"] == "Metaspace" else step
            for step in self.pre_tokenizers
        ]
        if not steps and self.space_marker() and not self.byte_level:
            steps = [split_step("▁[^▁]*")]
        return replace(self, pre_tokenizers=steps)

    def loosened(self, pattern: str) -> "Pipeline":
        """The pipeline of the second pass of `superwords`, which is also the exported one."""
        check_regex(pattern, ("superwords", "pattern"))
        return replace(self, pre_tokenizers=[split_step(pattern), _TO_BYTES])


def recipe_pipeline(recipe: Recipe) -> Pipeline:
    normalizers = resolve_steps("normalizer", recipe.normalizer)
    steps = resolve_steps("pre_tokenizer", recipe.pre_tokenizer)
    kinds = [step["type"] for step in normalizers + steps]
    if "ByteLevel" not in kinds:
        steps += [_TO_BYTES] * (recipe.model.alphabet == "bytes")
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


def recipe_decoder(recipe: Recipe, pipeline: Pipeline) -> Json | None:
    if recipe.decoder != ["auto"]:
        return joined("decoder", resolve_steps("decoder", recipe.decoder))
    fallback = [{"type": "ByteFallback"}] * recipe.model.byte_fallback
    marker = pipeline.space_marker()
    if marker is None:
        if pipeline.byte_level:
            return _FROM_BYTES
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
        return joined("decoder", [_FROM_BYTES, to_spaces, *strip])
    return joined("decoder", [to_spaces, *fallback, {"type": "Fuse"}, *strip])
