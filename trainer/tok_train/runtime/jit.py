"""The decorators that compile kernels, the hot loops, with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from tok_train.runtime.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime there is no reference counting, which would cost an atomic operation for
# each array that is handed to a helper. In return, a kernel cannot allocate.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    if dispatcher is not function:  # It is the same under NUMBA_DISABLE_JIT.
        dispatcher._cache = KernelCache(function)
        # This would import every installed package that extends numba.
        dispatcher._compilation_chain_init_hook = lambda: None
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call; LLVM inlines it."""
    compile_inline = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compile_inline(function))
