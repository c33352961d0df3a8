"""Operations that kernels need and numba lacks, in LLVM. All integers in kernels are int64."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_WORD = ir.IntType(64)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, reach: int | None) -> Any:
    """The address of array[index]. NUMBA_BOUNDSCHECK also checks `reach` elements after it."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck and reach is not None:
        for index in (arguments[1], builder.add(arguments[1], _WORD(reach))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.gep(array.data, [arguments[1]])


def _at(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 0)
        value = builder.load(address, typ=context.get_data_type(array.dtype))
        return context.cast(builder, value, array.dtype, types.int64)

    return types.int64(array, types.int64), generate


def _put(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = context.cast(builder, arguments[2], types.int64, array.dtype)
        builder.store(stored, _address(context, builder, signature, arguments, 0))
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64), generate


def _load64(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 7)
        return builder.load(builder.bitcast(address, _WORD.as_pointer()), align=1, typ=_WORD)

    return types.uint64(array, types.int64), generate


def _store64(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 7)
        builder.store(arguments[2], builder.bitcast(address, _WORD.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.uint64), generate


def _load_acquire(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 0)
        return builder.load_atomic(address, "acquire", 8, typ=_WORD)

    return types.int64(array, types.int64), generate


def _store_release(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 0)
        builder.store_atomic(arguments[2], address, "release", 8)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64), generate


def _compare_and_swap(typing_context: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, 0)
        outcome = builder.cmpxchg(address, arguments[2], arguments[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.int64, types.int64, types.int64), generate


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, number = cgutils.voidptr_t, ir.IntType(32)
        address = builder.bitcast(_address(context, builder, signature, arguments, None), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


def _shift_down(typing_context: Any, value: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return types.int64(types.int64, types.int64), generate


def _fold_product(typing_context: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        high = builder.trunc(builder.lshr(product, wide(64)), _WORD)
        return builder.xor(high, builder.trunc(product, _WORD))

    return types.int64(types.int64, types.int64), generate


# at(array, i) and put(array, i, value) are array[i] without the test for a negative index. `at`
# always gives an int64: numba turns a mix of signed and unsigned integers into floats.
at: Callable[[Any, int], int] = intrinsic(_at)
put: Callable[[Any, int, int], None] = intrinsic(_put)
# load64(bytes, i): bytes i..i+7 as one little-endian uint64.
load64: Callable[[Any, Any], Any] = intrinsic(_load64)
# store64(bytes, i, value): the reverse of load64.
store64: Callable[[Any, Any, Any], None] = intrinsic(_store64)
# `at` and `put` for an int64 that threads share. A thread that loads a value sees all that the
# thread which stored it had written before.
load_acquire: Callable[[Any, int], int] = intrinsic(_load_acquire)
store_release: Callable[[Any, int, int], None] = intrinsic(_store_release)
# compare_and_swap(array, i, old, new): if array[i] is `old`, make it `new` and return True. Of
# several threads that try at once, one succeeds.
compare_and_swap: Callable[[Any, int, int, int], bool] = intrinsic(_compare_and_swap)
# prefetch(array, i): start to bring array[i] into the cache. Any index is safe.
prefetch: Callable[[Any, Any], None] = intrinsic(_prefetch)
# shift_down(value, bits): >> that fills with zeros.
shift_down: Callable[[int, int], int] = intrinsic(_shift_down)
# fold_product(a, b): the two halves of the 128-bit product, xored. It mixes every bit, cheaply.
fold_product: Callable[[int, int], int] = intrinsic(_fold_product)
