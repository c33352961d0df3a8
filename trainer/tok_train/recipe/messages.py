"""pydantic's findings, in words that say how to fix a recipe."""

import typing
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from tok_train.recipe.schema import Recipe
from tok_train.runtime.errors import Key, KeyProblem
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import nearest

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


def describe(fault: ErrorDetails) -> KeyProblem:
    key, kind = fault["loc"], fault["type"]
    if kind in ("extra_forbidden", "invalid_key"):
        return KeyProblem(key, f"unknown key. {_advice_on_key(key)}")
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


def _advice_on_key(key: Key) -> str:
    section: type[BaseModel] = Recipe
    for part in key[:-1]:
        if isinstance(part, str):
            section = _sections(section.model_fields[part].annotation)[0]
    if key[-1] in Recipe.model_fields:
        return "It belongs at the top level: check its indentation."
    for name, info in section.model_fields.items():
        if any(key[-1] in inner.model_fields for inner in _sections(info.annotation)):
            return f"It belongs under `{name}`: indent it there."
    return nearest(key[-1], section.model_fields)
