"""Where each value of a recipe was written, for messages and for relative paths."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tok_train.recipe.tokens import is_token_list
from tok_train.recipe.yaml_reader import Written, YamlDocument
from tok_train.runtime.errors import Key, KeyProblem, RecipeError

GIVEN = "(given in Python)"
_PLAIN = (str, int, float, list, dict, type(None))
_OBJECT_KEYS: list[tuple[str, str, Callable[[object], bool]]] = [
    ("base", "tokenizer", lambda value: not isinstance(value, _PLAIN)),
    ("parity", "dev", lambda value: isinstance(value, dict)),
]


@dataclass(kw_only=True)
class Origin:
    """`path` is the recipe's own file, if it has one."""

    path: Path | None = None
    document: YamlDocument = field(default_factory=YamlDocument)
    # What messages call a value that is from neither a file nor --set.
    label: str = "recipe"
    # Where each path beside the corpus leads, once the recipe is loaded.
    paths: dict[Key, Path] = field(default_factory=dict)
    # The objects that Python gave in place of paths. The recipe has GIVEN there.
    objects: dict[Key, object] = field(default_factory=dict)
    # The matches of `each` that became no source.
    documentation: list[str] = field(default_factory=list)

    def take_objects(self) -> None:
        """Move a tokenizer at `base`, and lines at `parity.dev`, from the document to `objects`."""
        root = self.document.value
        if not isinstance(root.get("base"), _PLAIN):
            self.document.nest(("base",), "tokenizer")
        for section, name, is_object in _OBJECT_KEYS:
            keys = root.get(section)
            if isinstance(keys, dict) and is_object(keys.get(name)):
                self.objects[section, name], keys[name] = keys[name], GIVEN
            elif isinstance(keys, dict) and keys.get(name) == GIVEN:
                raise KeyProblem(
                    (section, name),
                    "Python gave this, so the manifest cannot say where it is. Give the same again "
                    f'to `rebuild` in Python: set={{"{section}.{name}": ...}}.',
                )

    # True for the recipe in a manifest, which may have keys that did nothing.
    is_recorded = False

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
        return self._nearest(key).is_from_set

    def folder(self, *key: str | int) -> Path:
        """The folder that a relative path at `key` starts from: that of the file that set it."""
        file = self._nearest(key).file
        return file.parent if file else Path()

    def relative_folder(self, key: Key) -> str | None:
        """`folder`, relative to the recipe's own; or None for the working folder, as with --set."""
        if self.path and self.is_overridden(key):
            return None
        folder, home = self.folder(*key), self.path.parent if self.path else Path()
        # An `extends` is joined to its recipe's folder, so this gives it back as it was written.
        return (folder.relative_to(home) if folder.is_relative_to(home) else folder).as_posix()

    def commit(self, number: int) -> str | None:
        """The Hub commit to read a source at, in place of its branch. Only a manifest has one."""
        return None

    def place(self, key: Key) -> str:
        written = self._nearest(key)
        if written.file:
            return f"{written.file}:{written.line}"
        return "--set" if written.is_from_set else self.label

    def _nearest(self, key: Key) -> Written:
        written, key = self.document.written, self.as_written(key)
        while key and key not in written:
            key = key[:-1]
        return written.get(key, Written(0))

    def message(self, problem: KeyProblem) -> str:
        return f"{self.place(problem.key)}: {problem}"

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Add the recipe's file and line to any KeyProblem that is raised in this block."""
        try:
            yield
        except KeyProblem as problem:
            raise RecipeError(self.message(problem)) from None
