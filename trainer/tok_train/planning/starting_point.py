"""The tokenizer before anything is learned. Each training method may change it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tok_train.planning.layout import Declared
from tok_train.recipe.pipeline import recipe_decoder, recipe_pipeline
from tok_train.recipe.schema import Recipe
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.pipeline import Pipeline


@dataclass(frozen=True)
class StartingPoint:
    # Splits the words of the first pass over the corpus. It has no added tokens yet.
    pipeline: Pipeline
    decoder: Json | None
    # What tokenizer.json gets in place of the pipeline's pre-tokenizers, if anything.
    exported_pre_tokenizers: list[Json] | None = None
    # Merges that the first method must leave for later ones.
    reserved_merges: int = 0
    # Whether a later method reads the text again, so that saved word counts would not do.
    reads_text_twice: bool = False

    # The rest is inherited from an existing tokenizer, if there is one.
    tokens: Sequence[Declared] = ()
    merges: Sequence[tuple[str, str]] = ()
    # The options of its model, such as `ignore_merges`.
    model: Json = field(default_factory=dict)
    post_processor: Json | None = None
    roles: dict[str, str] = field(default_factory=dict)
    config: Json = field(default_factory=dict)
    # Its reserved slots that have no real name yet.
    free_slots: frozenset[str] = frozenset()

    @classmethod
    def of_recipe(cls, recipe: Recipe) -> "StartingPoint":
        pipeline = recipe_pipeline(recipe)
        return cls(pipeline, recipe_decoder(recipe, pipeline))
