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

_PACKAGE_PARENT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (tok_train[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_COMPILER = (sys.version, sys.prefix, numba.__version__, numba.config.BOUNDSCHECK)

# For each run in progress: its reporter, and whether it must compile in another process.
_runs: list[tuple[Reporter, bool]] = []
# The processes of `compiling_beside`, by the package whose kernels they compile.
_compilers: dict[str, subprocess.Popen[bytes]] = {}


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


@contextmanager
def compiling_beside(compile_kernels: Callable[[], None]) -> Iterator[None]:
    """On a first run, let another process compile a package's kernels while the block works.

    If the block needs one of those kernels, it waits for the process and then loads from the cache.
    """
    module = compile_kernels.__module__
    marker = entry_path("started", repr((source_digest(module), _COMPILER)))
    is_first = read_entry(marker) is None
    if is_first:
        write_entry(marker, b"")
    if not is_first or read_entry(marker) is None:  # Without a cache, nothing can be handed over.
        compile_kernels()
        yield
        return
    code = f"from {module} import {compile_kernels.__name__} as run; run()"
    silent = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-P", "-c", code], stdin=silent, stderr=silent) as child:
        package = module.rpartition(".")[0]
        _compilers[package] = child
        try:
            yield
        finally:
            _compilers.pop(package, None)
            child.kill()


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
            if child := _compilers.get(self._module.rpartition(".")[0]):
                child.wait()
                stored = read_entry(path)
            elif in_subprocess:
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
        key = (self._module, self._name, self._source, str(signature), cpu, _COMPILER)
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
