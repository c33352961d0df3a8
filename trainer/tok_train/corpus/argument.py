"""A source given outside a recipe: by `--corpus`, or as a dict in Python."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from tok_train.recipe.source import Source
from tok_train.recipe.yaml_reader import YamlDocument, read_yaml
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import nearest, quoted


def exists(place: str) -> bool:
    return os.path.exists(place)  # noqa: PTH110  (Path.exists raises on a name that is too long)


def source_from(place: str | Mapping[str, Any], defaults: Mapping[str, Any]) -> Source:
    """A source to read once, as `eval` and `verify` do.

    Args:
        place: A path, a source's keys, or those keys as YAML in braces.
        defaults: Keys from options such as `--field`, where `place` does not set them.
    """
    if isinstance(place, Mapping):
        name, keys = "corpus", dict(place)
    else:
        name = f"--corpus {quoted(redacted(place))}"
        is_yaml = place.startswith("{") and ": " in place and not exists(place)
        keys = _yaml_keys(place, name) if is_yaml else {"path": place}
    refused = [key for key in ("counts", "weight", "share") if key in keys]
    if refused or keys.get("format") == "word-counts":
        raise RecipeError(
            f"{name}: `{[*refused, 'format: word-counts'][0]}` is for training only. "
            "This reads the text of a path, dataset or generator, once."
        )
    if "path" not in keys:
        defaults = {key: value for key, value in defaults.items() if key != "documents"}
    return validated_source(keys, name, defaults)


def _yaml_keys(text: str, name: str) -> dict[str, Any]:
    try:
        document = read_yaml(text, name)
    except RecipeError:
        document = YamlDocument()
    if not isinstance(document.value, dict):
        raise RecipeError(
            f"{name} is not a YAML mapping. Write it like '{{path: a.txt, encoding: latin-1}}'."
        )
    try:
        Source.model_validate(document.value)
    except ValidationError as error:
        # As in a recipe: where text is due, an unquoted 2024 or no is that text.
        for fault in error.errors():
            written = document.written.get(key := fault["loc"][:1])
            if fault["type"] in ("string_type", "list_type") and written and written.plain:
                document.value[key[0]] = written.source
    return document.value


def validated_source(
    keys: Mapping[str, Any], name: str, defaults: Mapping[str, Any] | None = None
) -> Source:
    """Raises a RecipeError that starts with `name`."""
    plain = {
        key: os.fspath(one) if isinstance(one, os.PathLike) else one for key, one in keys.items()
    }
    try:
        return Source.model_validate({**(defaults or {}), **plain})
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]) if fault["loc"] else ""
        reason = fault["msg"].removeprefix("Value error, ") + "."
        if fault["type"] == "extra_forbidden":
            reason = f"a source has no such key. {nearest(key, Source.model_fields)}"
        if key and key not in keys:
            raise RecipeError(f"--{key}: {reason}") from None
        raise RecipeError(f"{name}: {key}: {reason}" if key else f"{name}: {reason}") from None
