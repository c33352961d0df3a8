"""A recipe from a file or a dict, with `--set` applied, and its faults traced to their lines."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from tok_train.recipe.messages import describe
from tok_train.recipe.schema import Recipe, is_token_list
from tok_train.recipe.yaml_reader import MOST_DEPTH, YamlDocument, read_yaml
from tok_train.runtime.errors import Key, KeyProblem, RecipeError, dotted
from tok_train.runtime.text import quoted

MOST_BYTES = 2_000_000

# YAML turns these into other characters, where a regex means something else by them.
_MISREAD_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*(\\[bNLP_])")
_BRACKETED_TOKEN = re.compile(r"\[(?:[A-Z_]{2,}\d*|unused\d+)\]")
_SHORT_FORMS = {"corpus": "path", "base": "tokenizer"}


@dataclass
class Origin:
    """Where the values of a recipe came from."""

    path: Path | None = None
    document: YamlDocument = field(default_factory=YamlDocument)
    overridden: list[Key] = field(default_factory=list)

    def as_written(self, key: Key) -> Key:
        """`key` without the levels that a short form leaves out."""
        value, found = self.document.value, list[str | int]()
        if key[:3] == ("special_tokens", 0, "tokens") and is_token_list(value.get(key[0])):
            key = key[:1] + key[3:]
        for part in key:
            in_list = isinstance(value, list) and isinstance(part, int) and part < len(value)
            if in_list or (isinstance(value, dict) and part in value):
                value = value[part]
                found.append(part)
        return tuple(found)

    def is_overridden(self, key: Key) -> bool:
        key = self.as_written(key)
        return any(key[: len(prefix)] == prefix for prefix in self.overridden)

    def folder(self, *key: str | int) -> Path:
        """What the path at `key` is relative to."""
        return Path() if self.path is None or self.is_overridden(key) else self.path.parent

    def place(self, key: Key) -> str:
        if self.is_overridden(key):
            return "--set"
        written, key = self.document.written, self.as_written(key)
        while key and key not in written:
            key = key[:-1]
        return f"{self.path}:{written[key].line}" if key in written else "recipe"

    def message(self, problem: KeyProblem) -> str:
        return f"{self.place(problem.key)}: {problem}"

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give each fault that is raised inside its file and line."""
        try:
            yield
        except KeyProblem as problem:
            raise RecipeError(self.message(problem)) from None


class LoadedRecipe(NamedTuple):
    recipe: Recipe
    origin: Origin

    @property
    def output(self) -> Path | None:
        """The folder that `output.dir` names."""
        given = self.recipe.output.dir
        return self.origin.folder("output", "dir") / Path(given).expanduser() if given else None


RecipeLike = str | os.PathLike[str] | Mapping[str, Any] | Recipe | LoadedRecipe


def load_recipe(given: RecipeLike, settings: Sequence[str] = ()) -> LoadedRecipe:
    """Read and validate a recipe. `settings` are the KEY=VALUE of `--set`."""
    if isinstance(given, LoadedRecipe):
        return given
    if isinstance(given, Recipe):
        given = given.model_dump(exclude_unset=True)
    if isinstance(given, Mapping):
        origin = Origin(None, YamlDocument(_plain(given, 0)))
    elif isinstance(given, str | os.PathLike):
        path = Path(given)
        origin = Origin(path, read_yaml(_read_text(path), str(path)))
    else:
        raise RecipeError(f"a recipe is a path, a dict or a Recipe, not {type(given).__name__}.")
    if not isinstance(origin.document.value, dict):
        raise RecipeError(
            f"{origin.path}:1: a recipe has keys such as `vocab_size: 32000` and `corpus: data/`. "
            "`tok-train init` writes one."
        )
    for setting in settings:
        _apply(setting, origin)
    with origin.locating():
        _check_spelling(origin)
    recipe = _validated(origin)
    name = recipe.name or (origin.path.stem if origin.path else "tokenizer")
    return LoadedRecipe(recipe.model_copy(update={"name": name}), origin)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise RecipeError(
            f"{path}: {error.strerror}. Name a recipe file (`tok-train init` writes one) "
            "or a command (`tok-train --help` lists them)."
        ) from None
    if len(data) > MOST_BYTES:
        raise RecipeError(f"{path}: a recipe has at most {MOST_BYTES:,} bytes. Is it the corpus?")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RecipeError(f"{path}:{line}: this is not UTF-8. Save the recipe as UTF-8.") from None


def _plain(value: Any, depth: int) -> Any:
    """A copy of Python values in the types that YAML would have given."""
    if depth > MOST_DEPTH:
        raise RecipeError(f"recipe: nested more than {MOST_DEPTH} levels deep. Flatten it.")
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _apply(setting: str, origin: Origin) -> None:
    name, equals, text = setting.partition("=")
    if not equals or not all(name.split(".")):
        raise RecipeError(f"--set {quoted(setting)}: write KEY=VALUE, such as vocab_size=32000.")
    is_path = text == "-" or text.startswith("*")  # YAML would read a list, or an alias.
    given = YamlDocument(text) if is_path else read_yaml(text, f"--set {name}")
    parts = [int(part) if part.isdecimal() else part for part in name.split(".")]
    root = origin.document.value
    if parts[0] == "corpus" and len(parts) > 1:
        if not isinstance(root.get("corpus"), list):
            _nest(origin, root, ("corpus",), 0)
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
            if parts[0] not in _SHORT_FORMS:
                raise RecipeError(f"--set {name}: `{part}` has no keys. Set it as a whole.")
            _nest(origin, container, tuple(parts[: depth + 1]), _SHORT_FORMS[str(parts[0])])
        container = container[part]
    key, written = tuple(parts), origin.document.written
    origin.overridden.append(key)
    for old in [old for old in written if old[: len(key)] == key]:
        del written[old]
    written.update({key + inner: value for inner, value in given.written.items()})


def _nest(origin: Origin, container: Any, key: Key, under: str | int) -> None:
    """Spell out a short form, such as `corpus: a.txt`, so that a key can be set inside it."""
    value = container.get(key[-1]) if isinstance(container, dict) else container[key[-1]]
    container[key[-1]] = [value] if under == 0 else {under: value}
    origin.overridden = [
        (*key, under, *old[len(key) :]) if old[: len(key)] == key else old
        for old in origin.overridden
    ]


def _check_spelling(origin: Origin) -> None:
    """Refuse what YAML reads without complaint, but not as it was meant."""
    for key, written in origin.document.written.items():
        is_regex = key[-1:] in (("split",), ("Regex",)) or key == ("superwords", "pattern")
        escape = is_regex and written.source[:1] == '"' and _MISREAD_ESCAPE.search(written.source)
        if escape:
            raise KeyProblem(
                key, f"YAML reads {escape[1]} in double quotes as a character. Use 'single quotes'."
            )
        is_token = key[:1] in (("special_tokens",), ("added_tokens",), ("roles",))
        if is_token and _BRACKETED_TOKEN.fullmatch(written.source):
            raise KeyProblem(
                key,
                f"YAML reads {written.source} as a list. Put the token in quotes, "
                "with its brackets if they belong to it.",
            )


def _validated(origin: Origin) -> Recipe:
    for last_try in (False, True):
        try:
            return Recipe.model_validate(origin.document.value)
        except ValidationError as error:
            faults = error.errors(include_url=False)
        if not last_try:
            for fault in faults:
                if fault["type"] in ("string_type", "model_type", "list_type"):
                    _read_as_text(origin, origin.as_written(fault["loc"]))
    # A misspelt key also shows as a missing one; the first says more.
    faults.sort(key=lambda fault: fault["type"] != "extra_forbidden")
    raise RecipeError("\n".join(origin.message(describe(fault)) for fault in faults[:10]))


def _read_as_text(origin: Origin, key: Key) -> None:
    """Where text is due, an unquoted 0, no or null is that text."""
    written = origin.document.written.get(key)
    if key and written and written.plain and written.source:
        container = origin.document.value
        for part in key[:-1]:
            container = container[part]
        container[key[-1]] = written.source
