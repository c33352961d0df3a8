"""A source as `--corpus` gives it: a path, or a recipe's source in braces."""

import os
from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import ValidationError

from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import quoted


def exists(place: str) -> bool:
    return os.path.exists(place)  # noqa: PTH110  (Path.exists raises on a name that is too long)


def source_from(place: str, defaults: Mapping[str, Any]) -> Source:
    keys: Any = {"path": place}
    if place.startswith("{") and ": " in place and not exists(place):
        try:
            keys = yaml.safe_load(place)
        except (yaml.YAMLError, ValueError):
            keys = None
        if not isinstance(keys, dict):
            raise RecipeError(
                f"--corpus {quoted(place)} is no YAML mapping. "
                "Write it like '{path: a.txt, encoding: latin-1}'."
            )
    if refused := next((key for key in ("counts", "weight", "share") if key in keys), None):
        raise RecipeError(
            f"--corpus {quoted(place)}: `{refused}` is for training only. "
            "This reads the text of a path, dataset or generator, once."
        )
    if "path" not in keys:
        defaults = {key: value for key, value in defaults.items() if key != "documents"}
    try:
        return Source.model_validate({**defaults, **keys})
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]) if fault["loc"] else ""
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            reason = "a source has no such key"
        if key in defaults and key not in keys:
            raise RecipeError(f"--{key}: {reason}.") from None
        where = f"{key}: " if key else ""
        raise RecipeError(f"--corpus {quoted(place)}: {where}{reason}.") from None
