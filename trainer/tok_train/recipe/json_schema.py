"""The JSON Schema of a recipe as it is written, short forms included, for editors."""

import ast
import inspect
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from tok_train.recipe.schema import Recipe
from tok_train.recipe.section import listed, nested
from tok_train.recipe.steps import STEP_KEYS, step_classes
from tok_train.recipe.tokens import as_blocks
from tok_train.runtime.json_files import Json
from tok_train.runtime.sizes import parse_size
from tok_train.tokenizer.presets import PRESETS

_NULL = {"type": "null"}
# A key that takes text also accepts an unquoted 0 or no, as that text.
_TEXT = {"type": ["string", "number", "boolean"]}
_SIZE = {"type": "string", "pattern": r"^\s*\d[\d_]*(\.\d+)?\s*([kmgtKMGT][iI]?)?[bB]?\s*$"}
# Numbers that some YAML parsers take for text: 48_000 and 1e-3.
_GROUPED = {"type": "string", "pattern": r"^\d+(_\d+)+$"}
_EXPONENT = {"type": "string", "pattern": r"^[\d.]+[eE][-+]?\d+$"}


def recipe_schema(formats: Iterable[str]) -> Json:
    """`formats` are the names that `output.formats` may have."""
    schema = Recipe.model_json_schema(schema_generator=_AsWritten)
    properties = schema["properties"]
    output = schema["$defs"]["Output"]["properties"]
    output["formats"]["anyOf"] = _one_or_more({"enum": list(formats), "type": "string"})
    for key in STEP_KEYS:
        properties[key]["anyOf"] = _one_or_more(_step(key))
    # A key that is required may come from the recipe that this one extends.
    unless_extending: Json = {"required": schema.pop("required"), "properties": {}}
    for name, field in Recipe.model_fields.items():
        for section in getattr(field.annotation, "__args__", ()):
            definition = schema["$defs"].get(getattr(section, "__name__", ""), {})
            if "required" in definition:
                unless_extending["properties"][name] = {"required": definition.pop("required")}
    condition = {"if": {"required": ["extends"]}, "else": unless_extending}
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema, **condition}


def _one_or_more(item: Json) -> list[Json]:
    return [{"type": "array", "items": item}, item, _NULL]


def _step(key: str) -> Json:
    """Only `check` can test a step's other keys, which `tokenizers` defines."""
    classes = step_classes(key)
    names = [*PRESETS, *classes] if key == "pre_tokenizer" else ["none", *classes]
    kind = {"enum": classes, "description": "A class of `tokenizers`."}
    forms: list[Json] = [
        {"type": "string", "examples": names},
        {"type": "object", "properties": {"type": kind}, "required": ["type"]},
    ]
    if key == "pre_tokenizer":
        regex = {"type": "string", "description": "A regex. Each match becomes a word."}
        forms.append(
            {"type": "object", "properties": {"split": regex}, "additionalProperties": False}
        )
    return {"anyOf": forms}


def _descriptions(section: type[BaseModel]) -> dict[str, str]:
    """The docstring under each key. pydantic could read them, but it would on every start."""
    found: dict[str, str] = {}
    for owner in section.__mro__[: section.__mro__.index(BaseModel)]:
        (definition,) = ast.parse(inspect.getsource(owner)).body
        for pair in pairwise(getattr(definition, "body", ())):
            match pair:
                case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    found.setdefault(key, " ".join(text.split()))
    return found


class _AsWritten(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> Json:
        """A validator expands each short form, so add the forms that this validator accepts."""
        full = super().function_before_schema(schema)
        expand = schema["function"]["function"]
        if expand is listed:
            return {"anyOf": _one_or_more(full.get("items", {}))}
        if expand is as_blocks:
            block = self.resolve_ref_schema(full["items"])
            return {"anyOf": [full, full["items"], *block["properties"]["tokens"]["anyOf"]]}
        if expand is parse_size:
            return {"anyOf": [full, _SIZE]}
        if getattr(expand, "func", None) is nested:
            return {"anyOf": [full, _TEXT]}
        return full

    def model_schema(self, schema: Any) -> Json:
        result = super().model_schema(schema)
        for key, description in _descriptions(schema["cls"]).items():
            result["properties"][key]["description"] = description
        return result

    def str_schema(self, schema: Any) -> Json:
        return super().str_schema(schema) | _TEXT

    def int_schema(self, schema: Any) -> Json:
        return {"anyOf": [super().int_schema(schema), _GROUPED]}

    def float_schema(self, schema: Any) -> Json:
        return {"anyOf": [super().float_schema(schema), _GROUPED, _EXPONENT]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
