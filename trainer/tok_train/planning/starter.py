"""The commands that write a recipe or describe its keys."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from tok_train.api.arguments import open_folder
from tok_train.api.command import command
from tok_train.api.options import Options, PathLike, TokenizerLike, WritingOptions
from tok_train.formats.registry import FORMATS
from tok_train.planning.derived_recipe import recipe_yaml
from tok_train.recipe.json_schema import recipe_schema
from tok_train.recipe.starters import starter_recipe
from tok_train.recipe.yaml_reader import read_yaml
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.json_files import Json
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.results import Answer, CommandResult
from tok_train.runtime.text import printable
from tok_train.storage.output_folder import refuse_to_overwrite


@dataclass
class InitResult(CommandResult):
    # None if the recipe is only printed.
    output: Path | None
    text: str

    def __str__(self) -> str:
        if not self.output:
            return self.quiet_summary()
        return printable(
            f"Wrote {self.output}. Set its `corpus`, then run: tok-train check {self.output}"
        )

    def quiet_summary(self) -> str:
        return "" if self.output else self.text.removesuffix("\n")


@dataclass
class SchemaResult(Answer):
    schema: Json

    def to_dict(self) -> Json:
        return self.schema

    def summary(self) -> str:
        return json.dumps(self.schema, indent=2)


@command
def init(
    reporter: Reporter,
    template: str | None = None,
    source: TokenizerLike | None = None,
    output: PathLike = "recipe.yaml",
    **options: Unpack[WritingOptions],
) -> InitResult:
    """Write a starter recipe, or one like the tokenizer `source`. The output `-` is stdout."""
    path = None if str(output) == "-" else Path(output)
    if template and source:
        raise RecipeError("give a template or --from, not both.")
    if path and path.exists() and not options["force"]:
        raise RecipeError(f"{path} exists already. Add --force, or use another -o.")
    if source:
        folder = open_folder(source, reporter)
        refuse_to_overwrite([path] if path else [], map(Path, map(folder.place, folder.files)))
        text = recipe_yaml(folder, reporter)
    else:
        text = starter_recipe(template or "basic")
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return InitResult(path, text)


def recipe_from(tokenizer: TokenizerLike) -> Json:
    """The recipe for a tokenizer like this one, as `init --from` writes it, without a corpus.

    It has the same size, pipeline, roles and template, and the special tokens at the same ids.
    """
    reporter = Reporter()
    text = recipe_yaml(open_folder(tokenizer, reporter), reporter)
    return {key: one for key, one in read_yaml(text, "recipe").value.items() if key != "corpus"}


@command
def schema(reporter: Reporter, **options: Unpack[Options]) -> SchemaResult:
    """The JSON Schema of a recipe."""
    return SchemaResult(recipe_schema(FORMATS))
