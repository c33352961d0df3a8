"""Expands `each: true` into a source for every file or folder that its path matches."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tok_train.recipe.origin import Origin
from tok_train.recipe.section import listed
from tok_train.runtime.errors import Key, RecipeError, at_key
from tok_train.transport import find_files
from tok_train.transport.names import is_documentation, stem


def each_source(keys: Any, documentation: list[str], folder: Path = Path()) -> list[Any]:
    """The sources that one stands for. Keys that are not a valid `each` stay, for their error.

    A match that holds only documentation is no source, and its path is added to `documentation`.
    """
    if not isinstance(keys, dict) or keys.get("each") is not True or "name" in keys:
        return [keys]
    patterns = listed(keys.get("path"))
    is_list = patterns and isinstance(patterns, list)
    if not is_list or not all(isinstance(one, str) and one not in ("", "-") for one in patterns):
        return [keys]
    others = {key: value for key, value in keys.items() if key != "each"}
    matches = [match for one in patterns for match in _matches(one, folder)]
    found = {path: name for path, name, is_text in matches if is_text}
    if not found:
        raise RecipeError(f"{', '.join(patterns)} holds only documentation. Check the path.")
    documentation += dict.fromkeys(path for path, _, _ in matches if path not in found)
    return [others | {"path": path, "name": name} for path, name in found.items()]


def _matches(pattern: str, folder: Path) -> Iterator[tuple[str, str, bool]]:
    """For each file: the path and name of its source, and whether it is more than documentation.

    The first wildcard decides what a source is: `a/*/*.txt` gives folders.
    """
    if "://" not in (pattern := pattern.removeprefix("file://").replace(os.sep, "/")):
        pattern = re.sub("(?<=[^/])/+", "/", pattern)  # As glob does with some doubled slashes.
    parts = pattern.rstrip("/").split("/")
    depth = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    for file in find_files(pattern, folder):
        own, is_text = file.name.split("/"), not (file.is_swept and is_documentation(file.name))
        if len(own) <= depth + 1 or "**" in parts[depth : depth + 1]:
            yield file.name, stem(file.name), is_text
        else:
            rest = parts[depth + 1 :]
            name = glob.escape(own[depth]) if glob.has_magic("".join(rest)) else own[depth]
            yield "/".join([*own[:depth], name, *rest]), own[depth], is_text


def expand_each(origin: Origin) -> None:
    """Expand the list `corpus` in place. A new source counts as written where its `each` is."""
    document = origin.document
    corpus = document.value["corpus"]
    sources: list[Any] = []
    numbers: dict[object, range] = {}
    for number, keys in enumerate(corpus):
        with at_key("corpus", number, "path", catches=RecipeError):
            found = each_source(keys, origin.documentation, origin.folder("corpus", number, "path"))
        numbers[number] = range(len(sources), len(sources) + len(found))
        sources += found

    def moved(key: Key) -> list[Key]:
        is_in_source = len(key) > 1 and key[0] == "corpus" and key[1] in numbers
        return [("corpus", new, *key[2:]) for new in numbers[key[1]]] if is_in_source else [key]

    corpus[:] = sources
    document.written = {new: one for key, one in document.written.items() for new in moved(key)}
