"""How kernels are compiled, and kept for later runs."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from tok_train.cache import kernel_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime there is no reference counting, which would cost an atomic operation for
# each array that is handed to a helper. In return, a kernel cannot allocate.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_FOLDER = kernel_folder()


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache that is quick to load, and whose faults only cost a compilation."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # numba would first import all that it can compile, which takes longer than a toy run.
        # Machine code that does not use its runtime needs none of that.
        try:
            return self._load_overload(signature, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if _FOLDER is not None and dispatcher is not function:
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, os.fspath(_FOLDER)
        try:
            dispatcher._cache = _KernelCache(function)
        finally:
            numba.config.CACHE_DIR = theirs
        # This would import every installed package that extends numba.
        dispatcher._compilation_chain_init_hook = lambda: None
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call; LLVM inlines it."""
    compile_inline = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compile_inline(function))
