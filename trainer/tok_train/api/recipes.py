"""The commands that write a recipe or describe its keys."""

from tok_train.api.arguments import open_folder
from tok_train.formats.registry import FORMATS
from tok_train.planning.derived_recipe import recipe_from
from tok_train.recipe import json_schema
from tok_train.recipe.loading import load_recipe as load_recipe
from tok_train.recipe.schema import Recipe as Recipe
from tok_train.recipe.starters import starter_recipe
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter


def init(template: str | None, tokenizer: str | None) -> str:
    """The YAML of a starter recipe, or of one like an existing tokenizer."""
    if template and tokenizer:
        raise RecipeError("give a template or --from, not both.")
    if tokenizer:
        reporter = Reporter()
        return recipe_from(open_folder(tokenizer, reporter), reporter)
    return starter_recipe(template or "basic")


def recipe_schema() -> Json:
    """The JSON Schema of a recipe."""
    return json_schema.recipe_schema(FORMATS)
