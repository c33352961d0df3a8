"""Loads a recipe from a file or a dict, applies `--set`, and explains its faults by line."""

import os
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tok_train.recipe.extending import extended, read_recipe
from tok_train.recipe.origin import Origin
from tok_train.recipe.schema import Recipe, written_paths
from tok_train.recipe.settings import Settings, apply_settings
from tok_train.recipe.settings import plain_values as plain_values
from tok_train.recipe.yaml_reader import YamlDocument
from tok_train.runtime.errors import Key, KeyProblem, RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import nearest
from tok_train.transport import local_path

SectionType = TypeVar("SectionType", bound=BaseModel)

# In double quotes, YAML turns these regex escapes into characters without complaint.
_MISREAD_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*(\\[bNLP_])")
_TOKEN_KEYS = ("special_tokens", "added_tokens", "roles", "required_tokens")
_BRACKETED_TOKEN = re.compile(r"\[(?:[A-Z_]{2,}\d*|unused\d+)\]")
# What to tell the user to write, by the type of pydantic's error.
_EXPECTED = {
    "int_type": "a whole number without quotes, such as 48000 or 48_000",
    "float_type": "a number without quotes, such as 0.5",
    "bool_type": "true or false",
    "string_type": "text; put it in 'single quotes'",
    "list_type": "a list, such as [a, b]",
    "dict_type": "keys and values, such as {key: value}",
    "model_type": "keys and values, such as {key: value}; if it is a token, put it in quotes",
    "string_too_short": "at least one character",
}


class LoadedRecipe(NamedTuple):
    recipe: Recipe
    origin: Origin

    @property
    def output(self) -> Path | None:
        """The folder that `output.dir` names."""
        return self.origin.paths.get(("output", "dir"))


RecipeLike = str | os.PathLike[str] | Mapping[str, Any] | Recipe | LoadedRecipe


def load_recipe(given: RecipeLike, settings: Settings | None = None) -> LoadedRecipe:
    """Read a recipe, apply the `settings` of `--set`, and validate it."""
    return given if isinstance(given, LoadedRecipe) else load_with_values(given, settings)[0]


def load_with_values(
    given: RecipeLike, settings: Settings | None
) -> tuple[LoadedRecipe, dict[str, Any]]:
    """`load_recipe`, and by its name the value of each setting, as the recipe has read it."""
    if isinstance(given, Recipe):
        given = given.model_dump(exclude_unset=True)
    if isinstance(given, Mapping):
        origin = Origin(document=extended(YamlDocument(plain_values(given)), None))
    elif isinstance(given, str | os.PathLike):
        path = Path(given)
        origin = Origin(path=path, document=read_recipe(path))
    else:
        raise RecipeError(f"a recipe is a path, a dict or a Recipe, not {type(given).__name__}.")
    places = apply_settings(settings, origin)
    return checked_recipe(origin), {name: inside[at] for name, (inside, at) in places.items()}


def checked_recipe(origin: Origin) -> LoadedRecipe:
    """Validate the values that `origin` holds."""
    if origin.path and origin.document.value.keys() >= {"special_token_ids", "files"}:
        raise RecipeError(
            f"{origin.path} is a manifest, not a recipe. To train from it, run: "
            f"tok-train rebuild {origin.path.parent}"
        )
    with origin.locating():
        _check_spelling(origin)
        origin.take_objects()
    recipe = validated(Recipe, origin)
    for key, path in written_paths(recipe):
        origin.paths[key] = local_path(path, origin.folder(*key))
    name = recipe.name or (origin.path.stem if origin.path else "tokenizer")
    return LoadedRecipe(recipe.model_copy(update={"name": name}), origin)


def _check_spelling(origin: Origin) -> None:
    """Refuse valid YAML that is surely a mistake: a regex in double quotes, or a bare [CLS]."""
    for key, written in origin.document.written.items():
        is_regex = (
            key[-1:] in (("split",), ("Regex",))
            or key == ("superwords", "pattern")
            or key[:1] == ("forbidden_tokens",)
        )
        escape = is_regex and written.source[:1] == '"' and _MISREAD_ESCAPE.search(written.source)
        if escape:
            raise KeyProblem(
                key, f"YAML reads {escape[1]} in double quotes as a character. Use 'single quotes'."
            )
        if key and key[0] in _TOKEN_KEYS and _BRACKETED_TOKEN.fullmatch(written.source):
            raise KeyProblem(
                key,
                f"YAML reads {written.source} as a list. Put the token in quotes, "
                "with its brackets if they belong to it.",
            )


def validated(section: type[SectionType], origin: Origin) -> SectionType:
    """The values that `origin` holds, as a recipe or a part of one. Raises RecipeError."""
    for last_try in (False, True):
        try:
            return section.model_validate(origin.document.value)
        except ValidationError as error:
            faults = error.errors(include_url=False)
        if not last_try:
            for fault in faults:
                if fault["type"] in ("string_type", "model_type", "list_type"):
                    _read_as_text(origin, origin.as_written(fault["loc"]))
    # A misspelt key is reported as both unknown and missing. Show the unknown one first.
    faults.sort(key=lambda fault: fault["type"] != "extra_forbidden")
    messages: dict[object, str] = {}
    for fault in faults[:1000]:  # The sources of one `each` share their faults.
        one = _describe(fault, section)
        messages.setdefault((origin.place(one.key), one.key[-1:], one.message), origin.message(one))
    raise RecipeError("\n".join(list(messages.values())[:10]))


def _read_as_text(origin: Origin, key: Key) -> None:
    """For a key that takes text, read an unquoted 0, no or null as that text."""
    written = origin.document.written.get(key)
    if key and written and written.plain and written.source:
        container = origin.document.value
        for part in key[:-1]:
            container = container[part]
        container[key[-1]] = written.source


def _describe(fault: ErrorDetails, top: type[BaseModel]) -> KeyProblem:
    key, kind = fault["loc"], fault["type"]
    if kind in ("extra_forbidden", "invalid_key"):
        return KeyProblem(key, f"unknown key. {_advice_on_key(key, top)}")
    if kind == "missing":
        return KeyProblem(key, "this key is required. Add it.")
    if kind == "value_error":
        return KeyProblem(key, f"{fault['ctx']['error']}.")
    found = "nothing" if fault["input"] is None else _shortened(fault["input"])
    expected = _EXPECTED.get(kind) or fault["msg"].removeprefix("Input should be ")
    return KeyProblem(key, f"found {found}, expected {expected}.")


def _shortened(value: Any) -> str:
    shown = repr(redacted(value))
    return shown if len(shown) <= 60 else shown[:60] + "..."


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for inner in typing.get_args(annotation) for section in _sections(inner)]


def _advice_on_key(key: Key, top: type[BaseModel]) -> str:
    section = top
    for part in key[:-1]:
        if isinstance(part, str):
            section = _sections(section.model_fields[part].annotation)[0]
    if key[-1] in top.model_fields:
        return "It belongs at the top level: check its indentation."
    for name, info in section.model_fields.items():
        if any(key[-1] in inner.model_fields for inner in _sections(info.annotation)):
            return f"It belongs under `{name}`: indent it there."
    return nearest(key[-1], section.model_fields)
