"""The decorators that mark kernels and their helpers. docs/architecture.md has the rules."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from tok_train.runtime.kernels.loading import load

Function = TypeVar("Function", bound=Callable[..., Any])

# The Python functions behind all the kernels and helpers that have been imported.
KERNELS: dict[str, Callable[..., Any]] = {}
HELPERS: list[Callable[..., Any]] = []


def kernel(function: Function) -> Function:
    """Mark a function that Python calls, and that runs as machine code, without the GIL.

    Its annotations are its signature. The machine code is loaded at the first call.
    """
    name = f"{function.__module__}.{function.__name__}"
    KERNELS[name] = function
    entry = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or load(name, KERNELS)
        return entry(arguments)

    return cast(Function, call)


def helper(function: Function) -> Function:
    """Mark a function that only kernels and other helpers call. It is inlined in them."""
    HELPERS.append(function)
    return function
