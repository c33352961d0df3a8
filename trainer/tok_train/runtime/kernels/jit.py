"""The decorators that compile kernels, the hot loops, with numba."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from tok_train.runtime.kernels.compiled_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime there is no reference counting, which would cost an atomic operation for
# each array that is handed to a helper. In return, a kernel cannot allocate.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    # The original hook would import every installed package that extends numba.
    dispatcher._compilation_chain_init_hook = lambda: None
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call; LLVM inlines it."""
    return cast(Function, _Helper(function))


class _Helper:
    """Makes numba's dispatcher only if the helper is compiled, which saves time at start-up."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _numba_type_(self) -> Any:
        """numba asks for this when it meets the helper in a kernel."""
        dispatcher = self._dispatcher = numba.njit(
            forceinline=True, no_cpython_wrapper=True, pipeline_class=_HelperCompiler, **_OPTIONS
        )(self._function)
        # numba would compile it again for each constant that it is called with.
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda types, keywords: resolve(
            tuple(map(numba.types.unliteral, types)), keywords
        )
        return dispatcher._numba_type_


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _InlinedCode(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


class _InlinedCode(JITCodeLibrary):  # type: ignore[misc]
    """A helper's LLVM code. It is optimized and made machine code only as part of a kernel.

    That saves a third of the compile time. It overrides private methods of numba: check it when
    numba is upgraded.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # This keeps a copy for kernels.
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_final_module()
