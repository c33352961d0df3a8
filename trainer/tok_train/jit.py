"""How kernels are compiled and cached, and the few LLVM intrinsics that they use."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from tok_train.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


def _kernel_cache() -> Path | None:
    """A folder for this very source.

    numba notices neither an edit to an inlined helper in another file nor NUMBA_BOUNDSCHECK.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"tok_train.jit" in source:
            digest.update(source)
    return cache_folder(f"kernels-{digest.hexdigest()[:16]}")


_CACHE = _kernel_cache()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It runs without the GIL and allocates nothing."""
    if _CACHE is None:
        return cast(Function, numba.njit(**_OPTIONS)(function))
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, os.fspath(_CACHE)
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = theirs


def helper(function: Function) -> Function:
    """Compile a function that only kernels call; LLVM inlines it."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


# Without the runtime there is no reference counting, which would cost an atomic operation for
# each array handed to a helper.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def is_first_run() -> bool:
    """Whether the kernels have still to be compiled."""
    return _CACHE is None or not any(_CACHE.glob("*/*merge_pairs*.nbc"))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _load64(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if context.enable_boundscheck:
            size = context.make_array(array)(context, builder, arguments[0]).nitems
            last = builder.add(arguments[1], arguments[1].type(7))
            cgutils.do_boundscheck(context, builder, last, size)
        address = _address(context, builder, signature, arguments)
        word = ir.IntType(64)
        return builder.load(builder.bitcast(address, word.as_pointer()), align=1, typ=word)

    return types.uint64(array, types.int64), generate


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


# load64(bytes, i): bytes i..i+7 as one little-endian uint64. All eight must lie in the array.
load64: Callable[[Any, Any], Any] = intrinsic(_load64)
# prefetch(array, i): start to bring array[i] into the cache. Any index is safe.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], index_type, types.int64)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [index])


def _at(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _element(context, builder, signature, arguments)
        value = builder.load(address, typ=context.get_data_type(array.dtype))
        return context.cast(builder, value, array.dtype, types.int64)

    return types.int64(array, index), generate


def _put(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = context.cast(builder, arguments[2], value, array.dtype)
        builder.store(stored, _element(context, builder, signature, arguments))
        return context.get_dummy_value()

    return types.none(array, index, value), generate


def _shift_down(typing_context: Any, value: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return types.int64(types.int64, types.int64), generate


# at(array, i) and put(array, i, value) are array[i] without the test for a negative index. `at`
# always gives an int64: numba turns a mix of signed and unsigned integers into floats.
at: Callable[[Any, int], int] = intrinsic(_at)
put: Callable[[Any, int, int], None] = intrinsic(_put)
# shift_down(value, bits): >> that fills with zeros.
shift_down: Callable[[int, int], int] = intrinsic(_shift_down)


def _fold_product(typing_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, word = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        high = builder.trunc(builder.lshr(product, wide(64)), word)
        return builder.xor(high, builder.trunc(product, word))

    return types.int64(types.int64, types.int64), generate


# fold_product(a, b): the two halves of the 128-bit product, xored. It mixes every bit, cheaply.
fold_product: Callable[[int, int], int] = intrinsic(_fold_product)
