"""Expands `each: true` into a source for every file or folder that its path matches."""

import glob
import re
from pathlib import Path
from typing import Any

from tok_train.recipe.origin import Origin
from tok_train.recipe.section import listed
from tok_train.runtime.errors import Key, RecipeError, at_key
from tok_train.transport import find_files
from tok_train.transport.names import extension, is_documentation, stem

# A name such as notice.txt may be that of real text, if the other files end in .txt too.
_ALWAYS_DOCUMENTATION = re.compile(r"readme|licen[cs]e|dataset_infos?|\w+sums", re.IGNORECASE)


def each_source(keys: Any, folder: Path = Path()) -> list[Any]:
    """The sources that one stands for. Keys that are not a valid `each` stay, for their error."""
    if not isinstance(keys, dict) or keys.get("each") is not True or "name" in keys:
        return [keys]
    patterns = listed(keys.get("path"))
    is_list = patterns and isinstance(patterns, list)
    if not is_list or not all(isinstance(one, str) and one not in ("", "-") for one in patterns):
        return [keys]
    others = {key: value for key, value in keys.items() if key != "each"}
    found = {path: name for one in patterns for path, name in _matches(one, folder).items()}
    if not found:
        raise RecipeError(f"{', '.join(patterns)} holds only documentation. Check the path.")
    return [others | {"path": path, "name": name} for path, name in found.items()]


def _matches(pattern: str, folder: Path) -> dict[str, str]:
    """The name of each match by its path. The first wildcard decides: `a/*/*.txt` gives folders."""
    parts = pattern.removeprefix("file://").rstrip("/").split("/")
    depth = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    files, matches = find_files(pattern, folder), {}
    texts = [file for file in files if not is_documentation(file.name)]
    usual = {extension(file.name) for file in texts or files}
    for file in files:
        own = file.name.split("/")
        if len(own) <= depth + 1 or "**" in parts[depth : depth + 1]:
            name = stem(file.name)
            is_usual = extension(file.name) in usual and not _ALWAYS_DOCUMENTATION.fullmatch(name)
            if is_usual or not (file.is_swept and is_documentation(file.name)):
                matches[file.name] = name
        else:
            rest = parts[depth + 1 :]
            name = glob.escape(own[depth]) if glob.has_magic("".join(rest)) else own[depth]
            matches["/".join([*own[:depth], name, *rest])] = own[depth]
    return matches


def expand_each(origin: Origin) -> None:
    """Expand the list `corpus` in place. A new source counts as written where its `each` is."""
    document = origin.document
    corpus = document.value["corpus"]
    sources: list[Any] = []
    numbers: dict[object, range] = {}
    for number, keys in enumerate(corpus):
        with at_key("corpus", number, "path", catches=RecipeError):
            found = each_source(keys, origin.folder("corpus", number, "path"))
        numbers[number] = range(len(sources), len(sources) + len(found))
        sources += found

    def moved(key: Key) -> list[Key]:
        is_in_source = len(key) > 1 and key[0] == "corpus" and key[1] in numbers
        return [("corpus", new, *key[2:]) for new in numbers[key[1]]] if is_in_source else [key]

    corpus[:] = sources
    document.written = {new: one for key, one in document.written.items() for new in moved(key)}
