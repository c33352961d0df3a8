"""Applies `--set KEY=VALUE` to a recipe before it is validated."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tok_train.recipe.extending import SHORT_FORMS
from tok_train.recipe.origin import Origin
from tok_train.recipe.yaml_reader import MOST_DEPTH, YamlDocument, read_yaml, starts_with
from tok_train.runtime.errors import Key, RecipeError, dotted
from tok_train.runtime.text import quoted

# Texts like "vocab_size=32000", or values by dotted key.
Settings = Sequence[str] | Mapping[str, Any]


def apply_settings(settings: Settings | None, origin: Origin) -> None:
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            _apply(name, YamlDocument(plain_values(value)), origin)
        return
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        if not equals:
            raise RecipeError(
                f"--set {quoted(setting)}: write KEY=VALUE, such as vocab_size=32000."
            )
        is_path = text == "-" or text.startswith("*")  # YAML would read a list, or an alias.
        _apply(name, YamlDocument(text) if is_path else read_yaml(text, f"--set {name}"), origin)


def plain_values(value: Any, depth: int = 0) -> Any:
    """A copy of Python values in the types that YAML would have given."""
    if depth > MOST_DEPTH:
        raise RecipeError(f"recipe: nested more than {MOST_DEPTH} levels deep. Flatten it.")
    if isinstance(value, Mapping):
        return {key: plain_values(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_values(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _apply(name: str, given: YamlDocument, origin: Origin) -> None:
    if not all(name.split(".")):
        raise RecipeError(f"--set {quoted(name)}: write KEY=VALUE, such as vocab_size=32000.")
    if name == "extends":
        raise RecipeError("--set extends: write this key in the recipe's file.")
    parts = [int(part) if part.isdecimal() else part for part in name.split(".")]
    root = origin.document.value
    if parts[0] == "corpus" and len(parts) > 1:
        if not isinstance(root.get("corpus"), list):
            root.setdefault("corpus", None)
            _nest(origin, ("corpus",), 0)
        if len(root["corpus"]) == 1 and not isinstance(parts[1], int):
            parts.insert(1, 0)
    container = root
    for depth, part in enumerate(parts):
        if isinstance(container, list):
            if not isinstance(part, int) or part > len(container):
                raise RecipeError(
                    f"--set {name}: {dotted(tuple(parts[:depth]))} is a list of {len(container)}. "
                    "Put the number of an entry after it, counting from 0."
                )
            if part == len(container):
                container.append(None)
        else:
            container.setdefault(part, None)
        if depth == len(parts) - 1:
            container[part] = given.value
        elif container[part] is None:
            container[part] = {}
        elif not isinstance(container[part], dict | list):
            if parts[0] not in SHORT_FORMS:
                raise RecipeError(f"--set {name}: `{part}` has no keys. Set it as a whole.")
            _nest(origin, tuple(parts[: depth + 1]), SHORT_FORMS[str(parts[0])])
        container = container[part]
    key = tuple(parts)
    origin.overridden.append(key)
    origin.document.forget(key)
    origin.document.written |= {key + inner: value for inner, value in given.written.items()}


def _nest(origin: Origin, key: Key, under: str | int) -> None:
    origin.document.nest(key, under)
    origin.overridden = [
        (*key, under, *old[len(key) :]) if starts_with(old, key) else old
        for old in origin.overridden
    ]
