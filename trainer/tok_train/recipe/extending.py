"""Reads a recipe's file, and the chain of files that it `extends`."""

from pathlib import Path

import yaml

from tok_train.recipe.source import SOURCE_KINDS
from tok_train.recipe.steps import STEP_KEYS
from tok_train.recipe.yaml_reader import Written, YamlDocument, read_yaml
from tok_train.runtime.errors import Key, RecipeError, file_errors
from tok_train.runtime.json_files import Json
from tok_train.transport import local_path

MOST_BYTES = 2_000_000
# For these keys, a bare string stands for a mapping with one key.
SHORT_FORMS = {"corpus": "path", "base": "tokenizer"}
_MOST_FILES = 32


def read_recipe(path: Path, extenders: tuple[Path, ...] = ()) -> YamlDocument:
    """The recipe at `path`, laid over those that it extends. `extenders` are its children."""
    document = read_yaml(_read_text(path), str(path))
    if not isinstance(document.value, dict):
        raise RecipeError(
            f"{path}:1: a recipe has keys such as `vocab_size: 32000` and `corpus: data/`. "
            "`tok-train init` writes one."
        )
    for written in document.written.values():
        written.file = path
    return extended(document, path, (*extenders, path))


def extended(child: YamlDocument, path: Path | None, chain: tuple[Path, ...] = ()) -> YamlDocument:
    """`child` laid over the recipe that it extends, if any. `path` is its file, if it has one."""
    if (name := child.value.pop("extends", None)) is None:
        return child
    place = f"{path}:{child.written.pop(('extends',)).line}" if path else "recipe"
    if not isinstance(name, str) or not name:
        raise RecipeError(f"{place}: extends: give the path of one recipe, such as common.yaml.")
    target = local_path(name, path.parent if path else Path())
    if not target.is_file():
        raise RecipeError(f"{place}: extends: {target}: no such file. Check the path.")
    if any(target.samefile(earlier) for earlier in chain):
        cycle = " -> ".join(map(str, (*chain, target)))
        raise RecipeError(f"{place}: extends: these recipes form a cycle: {cycle}. Remove a link.")
    if len(chain) >= _MOST_FILES:
        raise RecipeError(f"{place}: extends: a chain has at most {_MOST_FILES} recipes.")
    parent = read_recipe(target, chain)
    for key, under in SHORT_FORMS.items():
        if isinstance(parent.value.get(key), str) and isinstance(child.value.get(key), dict):
            parent.nest((key,), under)
    _merge(parent, parent.value, child.value, ())
    parent.written |= child.written
    return parent


def _merge(parent: YamlDocument, old: Json, new: Json, key: Key) -> None:
    """Lay the mapping `new` over `old`, which is at `key` in `parent`."""
    for name, value in new.items():
        inner = (*key, name)
        are_mappings = isinstance(value, dict) and isinstance(old.get(name), dict)
        if are_mappings and _kind(inner, value) in (None, _kind(inner, old[name])):
            _merge(parent, old[name], value, inner)
        else:
            parent.forget(inner)
            # A value from Python has no file. For one from a file, the caller overwrites this.
            parent.written[inner] = Written(0)
            old[name] = value


def _kind(key: Key, mapping: Json) -> object:
    """The type of step or source in `mapping`. Mappings of different types are not merged."""
    if key == ("corpus",):
        return next((kind for kind in SOURCE_KINDS if kind in mapping), None)
    if key[0] in STEP_KEYS and len(key) == 1:
        return mapping.get("type") or isinstance(mapping.get("split"), str) or None
    return None


def _read_text(path: Path) -> str:
    advice = "Name a recipe (`tok-train init` writes one) or a command (`--help` lists them)."
    with file_errors(path, "read", advice, RecipeError), path.open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        raise RecipeError(f"{path}: a recipe has at most {MOST_BYTES:,} bytes. Is it the corpus?")
    try:
        return str(yaml.reader.Reader(data).prefix(len(data))).strip("\ufeff\0")
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        fault = "a control character" if error.encoding == "unicode" else "this is not UTF-8"
        raise RecipeError(f"{path}:{line}: {fault}. Save the recipe as plain UTF-8.") from None
