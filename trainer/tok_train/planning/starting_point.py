"""The tokenizer before anything is learned. Each training method may change it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tok_train.planning.layout import Declared
from tok_train.recipe.pipeline import recipe_decoder, recipe_pipeline
from tok_train.recipe.schema import Recipe
from tok_train.runtime.json_files import Json
from tok_train.tokenizer.affixes import Affixes
from tok_train.tokenizer.folder import TokenizerFolder
from tok_train.tokenizer.pipeline import Pipeline


@dataclass(frozen=True)
class StartingPoint:
    # Splits the words of the first pass over the corpus. It has no added tokens yet.
    pipeline: Pipeline
    decoder: Json | None
    # The options of tokenizer.json's model that differ from the default, such as word affixes.
    model: Json
    # For a character alphabet: the characters that it must have, even if the corpus does not.
    characters: frozenset[str]
    # What tokenizer.json gets in place of the pipeline's pre-tokenizers, if anything.
    exported_pre_tokenizers: list[Json] | None = None
    # Merges that the first method must leave for later ones.
    reserved_merges: int = 0
    # Whether a later method reads the text again, so that saved word counts would not do.
    reads_text_twice: bool = False
    # Whether a later method changes merges that are learned already, and must measure them again.
    revises_merges: bool = False

    # The rest is inherited from an existing tokenizer, if there is one.
    folder: TokenizerFolder | None = None
    tokens: Sequence[Declared] = ()
    merges: Sequence[tuple[str, str]] = ()
    config: Json = field(default_factory=dict)

    @classmethod
    def of_recipe(cls, recipe: Recipe) -> "StartingPoint":
        pipeline = recipe_pipeline(recipe)
        model = recipe.model.model_dump(include={"continuing_subword_prefix", "end_of_word_suffix"})
        decoder = recipe_decoder(recipe, pipeline, Affixes.of_model(model))
        characters = set(recipe.model.initial_alphabet)
        if not pipeline.byte_level and (marker := pipeline.space_marker()):
            characters.add(marker[0])  # As its bytes, it would not be decoded as a space.
        return cls(pipeline, decoder, model, frozenset(characters))
