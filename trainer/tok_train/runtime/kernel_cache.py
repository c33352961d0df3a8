"""Keeps the machine code of kernels between runs.

It replaces numba's own cache, which has no checksum and does not notice a change to a helper or a
constant in another file. It uses private parts of numba: check it when numba is upgraded.
"""

import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from tok_train.runtime.cache import entry_path, read_entry, write_entry
from tok_train.runtime.reporting import Reporter

_PACKAGE_PARENT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (tok_train[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# The runs in progress: whom to tell of a compilation, and whether it needs another process.
_runs: list[tuple[Reporter, bool]] = []


@contextmanager
def compiling_for(reporter: Reporter, in_subprocess: bool = False) -> Iterator[None]:
    """Tell `reporter` if a kernel must be compiled inside the block.

    The compiler never gives its memory back. With `in_subprocess`, another process fills the
    cache and this one only loads from it, which is slower but fits a tight memory budget.
    """
    _runs.append((reporter, in_subprocess))
    try:
        yield
    finally:
        _runs.remove((reporter, in_subprocess))


class KernelCache(NullCache):  # type: ignore[misc]
    """The cache of one kernel. numba calls these methods."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, function.__qualname__
        self._source = source_digest(self._module)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        path = self._path(signature, target_context.codegen())
        stored = read_entry(path)
        if stored is None and _runs:
            reporter, in_subprocess = _runs[-1]
            reporter.note("compiling the kernels; later runs load them from the cache.")
            if in_subprocess:
                request = dumps((self._module, self._name, signature))
                command = [sys.executable, "-P", "-m", __name__]
                subprocess.run(command, input=request, capture_output=True)
                stored = read_entry(path)
        # numba's cache would first import all that it can compile, which takes longer than a toy
        # run. Machine code that does not use numba's runtime needs none of that.
        return stored and CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Code that holds the address of a large global array is valid in this process only.
        if not compiled.library.has_dynamic_globals:
            write_entry(self._path(signature, compiled.codegen), dumps(compiled._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path:
        cpu = codegen.magic_tuple()
        compiler = (sys.version, sys.prefix, numba.__version__, numba.config.BOUNDSCHECK)
        key = (self._module, self._name, self._source, str(signature), cpu, compiler)
        return entry_path("kernels", repr(key))


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source, and of every tok_train module that it imports, at any depth."""
    path = _PACKAGE_PARENT / f"{module.replace('.', '/')}.py"
    if not path.is_file():
        return ""
    source = path.read_text(encoding="utf-8")
    digest = sha256(source.encode())
    for origin, names in _IMPORT.findall(source):
        # If `origin` is a package, the names are its modules.
        imported = source_digest(origin) or "".join(
            source_digest(f"{origin}.{name}") for name in re.findall(r"\w+", names)
        )
        digest.update(imported.encode())
    return digest.hexdigest()


if __name__ == "__main__":
    module, name, signature = pickle.load(sys.stdin.buffer)
    getattr(import_module(module), name).compile(signature)
