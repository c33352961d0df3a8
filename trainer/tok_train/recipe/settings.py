"""Applies `--set KEY=VALUE` to a recipe before it is validated."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tok_train.recipe.each import expand_each
from tok_train.recipe.extending import SHORT_FORMS
from tok_train.recipe.origin import Origin
from tok_train.recipe.source import Source
from tok_train.recipe.yaml_reader import MOST_DEPTH, Written, YamlDocument, read_yaml
from tok_train.runtime.errors import RecipeError, dotted
from tok_train.runtime.text import nearest, quoted

# Texts like "vocab_size=32000", or values by dotted key.
Settings = Sequence[str | Mapping[str, Any]] | Mapping[str, Any]
# A mapping or list of the recipe, and a key or index in it.
Place = tuple[Any, str | int]


def apply_settings(settings: Settings | None, origin: Origin) -> dict[str, Place]:
    """Change the document of `origin`, and expand `each`. Gives each setting's place, by name."""
    places, waiting = {}, []
    for name, given in _parsed(settings or ()):
        section, part, *_ = f"{name}.".split(".")
        is_key = not part or part.isdecimal() or part in Source.model_fields
        if section == "corpus" and not is_key:
            waiting.append((name, given))  # It names a source, which `each` may yet make.
        else:
            places[name] = _apply(name, given, origin)
    corpus = origin.document.value.get("corpus")
    sources = corpus if isinstance(corpus, list) else [corpus]
    if any(isinstance(one, dict) and "each" in one for one in sources):
        if sources is not corpus:
            origin.document.nest(("corpus",), 0)
        with origin.locating():
            expand_each(origin)
    return places | {name: _apply(name, given, origin) for name, given in waiting}


def _parsed(settings: Settings) -> Iterator[tuple[str, YamlDocument]]:
    for setting in [settings] if isinstance(settings, Mapping) else settings:
        if isinstance(setting, Mapping):
            yield from ((name, YamlDocument(plain_values(setting[name]))) for name in setting)
            continue
        name, equals, text = setting.partition("=")
        if not equals:
            raise RecipeError(
                f"--set {quoted(setting)}: write KEY=VALUE, such as vocab_size=32000."
            )
        is_path = text == "-" or text.startswith("*")  # YAML would read a list, or an alias.
        yield name, YamlDocument(text) if is_path else read_yaml(text, f"--set {name}")


def plain_values(value: Any, depth: int = 0) -> Any:
    """A copy of Python values in the types that YAML would have given."""
    if depth > MOST_DEPTH:
        raise RecipeError(f"recipe: nested more than {MOST_DEPTH} levels deep. Flatten it.")
    if isinstance(value, Mapping):
        return {key: plain_values(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_values(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _apply(name: str, given: YamlDocument, origin: Origin) -> Place:
    if not all(name.split(".")):
        raise RecipeError(f"--set {quoted(name)}: write KEY=VALUE, such as vocab_size=32000.")
    if name == "extends":
        raise RecipeError("--set extends: write this key in the recipe's file.")
    parts = [int(part) if part.isdecimal() else part for part in name.split(".")]
    root = origin.document.value
    if parts[0] == "corpus" and len(parts) > 1:
        if not isinstance(root.get("corpus"), list):
            root.setdefault("corpus", None)
            origin.document.nest(("corpus",), 0)
        if not isinstance(parts[1], int):
            parts = ["corpus", *_numbered(name, root["corpus"])]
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
            container[part], place = given.value, (container, part)
        elif container[part] is None:
            container[part] = {}
        elif not isinstance(container[part], dict | list):
            if parts[0] not in SHORT_FORMS:
                raise RecipeError(f"--set {name}: `{part}` has no keys. Set it as a whole.")
            origin.document.nest(tuple(parts[: depth + 1]), SHORT_FORMS[str(parts[0])])
        container = container[part]
    key = tuple(parts)
    origin.document.forget(key)
    for inner, written in (given.written or {(): Written(0)}).items():
        origin.document.written[key + inner] = replace(written, is_from_set=True)
    return place


def _numbered(setting: str, sources: list[Any]) -> list[str | int]:
    """The parts of `corpus.NAME.KEY` after the first, with the source's number for its name."""
    rest = setting.removeprefix("corpus.")
    if len(sources) == 1 and rest in Source.model_fields:
        return [0, rest]
    names = [str(one.get("name") or "") if isinstance(one, dict) else "" for one in sources]
    name, _, key = (rest, "", "") if rest in names else rest.rpartition(".")
    numbers = [number for number, one in enumerate(names) if one and one == name]
    if len(numbers) == 1:
        return [numbers[0], key] if key else [numbers[0]]
    if len(sources) == 1 and (not name or rest.partition(".")[0] in Source.model_fields):
        return [0, *(int(part) if part.isdecimal() else part for part in rest.split("."))]
    if rest in Source.model_fields:
        raise RecipeError(
            f"--set {setting}: the recipe has {len(sources)} sources. Say which, by its name or "
            f"number: corpus.0.{rest}."
        )
    advice = f" {nearest(name or rest, filter(None, names))}" * (any(names) and not numbers)
    raise RecipeError(
        f"--set {setting}: {len(numbers) or 'no'} sources are named `{name or rest}`.{advice} "
        f"A source's number, counting from 0, works too: corpus.0.{key or rest}."
    )
