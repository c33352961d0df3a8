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
    # Where each path beside the corpus leads, once the recipe is loaded.
    paths: dict[Key, Path] = field(default_factory=dict)

    def as_written(self, key: Key) -> Key:
        """`key` as the user wrote it: corpus.0.path is just `corpus` in `corpus: a.txt`."""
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
        """The folder that a relative path at `key` starts from: that of the file that set it."""
        written = None if self.is_overridden(key) else self._nearest(key)
        return written.file.parent if written and written.file else Path()

    def commit(self, number: int) -> str | None:
        """The Hub commit to read a source at, in place of its branch. Only a manifest has one."""
        return None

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
        """Add the recipe's file and line to any KeyProblem that is raised in this block."""
        try:
            yield
        except KeyProblem as problem:
            raise RecipeError(self.message(problem)) from None
