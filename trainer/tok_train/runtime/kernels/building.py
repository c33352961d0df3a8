"""Builds the kernels that the cache lacks, side by side. Run this module to build them all.

The compiler runs in processes of its own, since numba compiles on one thread at a time, takes its
settings from the environment, and never gives its memory back.
"""

import os
import pickle
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType, UnionType
from typing import Any, get_args

import numpy as np

from tok_train.runtime.cache import read_entry, write_entry
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels.jit import KERNELS
from tok_train.runtime.kernels.loading import cpus
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.parallel import for_each

Kernels = Mapping[str, Callable[..., Any]]

# The largest kernel takes a quarter of all the time, so more processes would not end sooner.
_MOST_PROCESSES = 4
# What this process has built, by key, in case the cache cannot be written.
_built: dict[str, bytes] = {}


def every_kernel() -> Kernels:
    """Import each module of the package that has a kernel, and return all kernels by name."""
    package = Path(__file__).parents[2]
    for path in sorted(package.rglob("*.py")):
        if b"@kernel" in path.read_bytes().splitlines():
            import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
    return KERNELS


def from_cache(name: str, kernels: Kernels) -> bytes:
    """The entry of the kernel `name`. If it must be built, so are the other `kernels` that must."""
    key = key_of(kernels[name])
    if stored := _stored(key):
        return stored
    print("note: compiling the kernels; later runs load them from the cache.", file=sys.stderr)
    fill_cache(kernels)
    if stored := _stored(key):
        return stored
    raise TokTrainError(f"the source of {name} changed while the program ran. Run it again.")


def fill_cache(kernels: Kernels) -> None:
    missing = {name: one for name, one in kernels.items() if not _stored(key_of(one))}
    with tempfile.TemporaryDirectory(prefix="tok-train-") as folder:
        _compile(missing, folder)
        for stored in map(Path.read_bytes, Path(folder).iterdir()):
            key, _ = pickle.loads(stored)
            _built[key] = stored
            write_entry("kernels", key, stored)


def _stored(key: str) -> bytes | None:
    return _built.get(key) or read_entry("kernels", key)


def _compile(kernels: Kernels, folder: str) -> None:
    largest_first = sorted(kernels, key=lambda name: -len(_parts(kernels[name])))
    python = [sys.executable, "-P", *["-O"] * sys.flags.optimize]
    command = [*python, "-m", f"{__package__}.compiler", folder, *largest_first]
    # numba optimizes for the best CPU. Its result is plain LLVM, which compiles for the others too.
    settings = {"NUMBA_CPU_NAME": cpus()[-1], "NUMBA_CPU_FEATURES": "", "NUMBA_OPT": "3"}
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)}

    def compile_some(_: int) -> None:
        done = subprocess.run(command, env=environment, input=b"", capture_output=True)
        if done.returncode:
            raise TokTrainError(
                "the kernels could not be compiled. Unless you have edited one, install tok-train "
                f"again. The compiler says:\n{done.stderr.decode(errors='replace')}"
            )

    if processes := min(usable_cores(), _MOST_PROCESSES, len(kernels)):
        for_each(compile_some, range(processes), processes)


def key_of(kernel: Callable[..., Any]) -> str:
    """A hash of all that decides a kernel's machine code, and of nothing else in its modules."""
    checks_bounds = os.environ.get("NUMBA_BOUNDSCHECK")
    parts = (_compiler_digest(), sysconfig.get_platform(), checks_bounds, _parts(kernel))
    return sha256(repr(parts).encode()).hexdigest()


@cache
def _compiler_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def _parts(kernel: Callable[..., Any]) -> list[object]:
    """Describe a kernel, with the helpers, constants and types that it uses, at any depth."""
    parts: list[object] = []
    values, seen = [kernel, *kernel.__annotations__.values()], set()
    for value in values:
        if isinstance(value, FunctionType | type):
            parts += value.__module__, value.__qualname__
            if value in seen:
                continue
            seen.add(value)
        if isinstance(value, FunctionType):
            code = value.__code__
            parts += code.co_code, code.co_consts, code.co_names, value.__defaults__
            values += _globals_used(value)
        elif isinstance(value, type) and issubclass(value, tuple):
            parts += list(value.__annotations__)
            values += value.__annotations__.values()
        elif isinstance(value, np.ndarray):
            parts += value.dtype.str, value.tobytes()
        elif isinstance(value, UnionType):
            parts.append(value)
            values += get_args(value)
        elif not isinstance(value, ModuleType):
            parts.append(value)
    return parts


def _globals_used(function: FunctionType) -> list[Any]:
    """The values of the global names in a function, and of those like `pair_index.KEY`."""
    names, scope = function.__code__.co_names, function.__globals__
    used = [scope[name] for name in names if name in scope]
    ours = [one for one in used if isinstance(one, ModuleType) and one is not np]
    return used + [vars(one)[name] for one in ours for name in names if name in vars(one)]


if __name__ == "__main__":
    fill_cache(every_kernel())
