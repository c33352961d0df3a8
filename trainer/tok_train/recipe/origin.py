"""Where each value of a recipe was written, for messages and for relative paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tok_train.recipe.tokens import is_token_list
from tok_train.recipe.yaml_reader import Written, YamlDocument, starts_with
from tok_train.runtime.errors import Key, KeyProblem, RecipeError


@dataclass
class Origin:
    """`path` is the recipe's own file, if it has one. `overridden` are the keys of `--set`."""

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
        return any(starts_with(key, prefix) for prefix in self.overridden)

    def folder(self, *key: str | int) -> Path:
        """What the path at `key` is relative to: the folder of the file that gave it."""
        written = None if self.is_overridden(key) else self._nearest(key)
        return written.file.parent if written and written.file else Path()

    def place(self, key: Key) -> str:
        if self.is_overridden(key):
            return "--set"
        written = self._nearest(key)
        return f"{written.file}:{written.line}" if written and written.file else "recipe"

    def _nearest(self, key: Key) -> Written | None:
        written, key = self.document.written, self.as_written(key)
        while key and key not in written:
            key = key[:-1]
        return written.get(key)

    def message(self, problem: KeyProblem) -> str:
        return f"{self.place(problem.key)}: {problem}"

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give each fault that is raised inside its file and line."""
        try:
            yield
        except KeyProblem as problem:
            raise RecipeError(self.message(problem)) from None
