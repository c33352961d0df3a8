"""The LLVM code of each operation in intrinsics.py. Importing this tells numba about them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from tok_train.runtime.kernels import intrinsics
from tok_train.runtime.kernels.intrinsics import WINDOW

INT8, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = INT8.as_pointer()
_WINDOW = ir.VectorType(INT8, WINDOW)
_EIGHT, _EIGHT_BYTES = ir.VectorType(INT32, 8), ir.VectorType(INT8, 8)
# For each value of a byte, the numbers of its set bits, padded to eight.
_SET_BITS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)
_int, _none = types.int64, types.none


def call_c(builder: Any, name: str, result: Any, *arguments: Any, fixed: int | None = None) -> Any:
    """Call a C function. If it is variadic, it declares only the first `fixed` arguments."""
    kind = ir.FunctionType(result, [one.type for one in arguments[:fixed]], fixed is not None)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


class _Array:
    """An array, as the operations below receive it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder = context, builder
        self.fields = context.make_array(kind)(context, builder, value)
        self.element, self.is_signed = context.get_data_type(kind.dtype), _is_signed(kind.dtype)

    def address(self, index: Any, pointee: Any, reach: int = 1) -> Any:
        """The address of array[index]. NUMBA_BOUNDSCHECK checks `reach` elements from there."""
        builder = self._builder
        if self._context.enable_boundscheck and reach:
            for place in (index, builder.add(index, INT64(reach - 1))):
                cgutils.do_boundscheck(self._context, builder, place, self.fields.nitems)
        return builder.bitcast(builder.gep(self.fields.data, [index]), pointee.as_pointer())


def _is_signed(element: Any) -> bool:
    return isinstance(element, types.Integer) and element.signed


def _lowers(signature: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """Make the function below the code of the intrinsic of the same name.

    `signature` maps the types of a call's arguments to those that numba must convert them to.
    """

    def register(generate: Callable[..., Any]) -> None:
        def lower(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
            values = (
                _Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(call.args, arguments, strict=True)
            )
            return generate(builder, *values) or context.get_dummy_value()

        operation = getattr(intrinsics, generate.__name__)
        type_callable(operation)(lambda context: signature)
        lower_builtin(operation, types.VarArg(types.Any))(lower)

    return register


@_lowers(lambda array, index: _int(array, _int))
def at(builder: Any, array: _Array, index: Any) -> Any:
    value = builder.load(array.address(index, array.element), typ=array.element)
    return (builder.sext if array.is_signed else builder.zext)(value, INT64)


@_lowers(lambda array, index, value: _none(array, _int, _int))
def put(builder: Any, array: _Array, index: Any, value: Any) -> None:
    builder.store(builder.trunc(value, array.element), array.address(index, array.element))


@_lowers(lambda array, index: types.uint64(array, _int))
def load64(builder: Any, array: _Array, index: Any) -> Any:
    return builder.load(array.address(index, INT64, 8), align=1, typ=INT64)


@_lowers(lambda array, index, value: _none(array, _int, types.uint64))
def store64(builder: Any, array: _Array, index: Any, value: Any) -> None:
    builder.store(value, array.address(index, INT64, 8), align=1)


@_lowers(lambda array, index: _int(array, _int))
def load_acquire(builder: Any, array: _Array, index: Any) -> Any:
    return builder.load_atomic(array.address(index, INT64), "acquire", 8, typ=INT64)


@_lowers(lambda array, index, value: _none(array, _int, _int))
def store_release(builder: Any, array: _Array, index: Any, value: Any) -> None:
    builder.store_atomic(value, array.address(index, INT64), "release", 8)


@_lowers(lambda array, index, old, new: types.boolean(array, _int, _int, _int))
def compare_and_swap(builder: Any, array: _Array, index: Any, old: Any, new: Any) -> Any:
    outcome = builder.cmpxchg(array.address(index, INT64), old, new, "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


@_lowers(lambda array, index: _none(array, _int))
def prefetch(builder: Any, array: _Array, index: Any) -> None:
    to_read, into_every_cache, as_data = INT32(0), INT32(3), INT32(1)
    address = array.address(index, INT8, reach=0)
    call_c(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, into_every_cache, as_data)


@_lowers(lambda value, bits: _int(_int, _int))
def shift_down(builder: Any, value: Any, bits: Any) -> Any:
    return builder.lshr(value, bits)


@_lowers(lambda left, right: _int(_int, _int))
def fold_product(builder: Any, left: Any, right: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    high = builder.trunc(builder.lshr(product, wide(64)), INT64)
    return builder.xor(high, builder.trunc(product, INT64))


@_lowers(lambda bits: _int(_int))
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.false_bit)


@_lowers(lambda bits: _int(_int))
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), builder.trunc(value, vector.element), INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, vector.count)(None))


def _window(builder: Any, array: _Array, index: Any) -> Any:
    return builder.load(array.address(index, _WINDOW, WINDOW), align=1, typ=_WINDOW)


@_lowers(lambda array, index, flag: _int(array, _int, _int))
def flag_bits(builder: Any, array: _Array, index: Any, flag: Any) -> Any:
    flagged = builder.and_(_window(builder, array, index), _repeated(builder, flag, _WINDOW))
    return builder.bitcast(builder.icmp_unsigned("!=", flagged, _WINDOW(None)), INT64)


@_lowers(lambda array, index, byte: _int(array, _int, _int))
def equal_bits(builder: Any, array: _Array, index: Any, byte: Any) -> Any:
    window, wanted = _window(builder, array, index), _repeated(builder, byte, _WINDOW)
    return builder.bitcast(builder.icmp_unsigned("==", window, wanted), INT64)


@_lowers(lambda array, index, bits, base, shift: _none(array, _int, _int, _int, _int))
def write_positions(
    builder: Any, array: _Array, index: Any, bits: Any, base: Any, shift: Any
) -> None:
    table = cgutils.global_constant(builder, "set_bits", cgutils.make_bytearray(_SET_BITS))
    table = builder.bitcast(table, _EIGHT_BYTES.as_pointer())
    for start in range(0, WINDOW, 8):
        byte = builder.and_(builder.lshr(bits, INT64(start)), INT64(255))
        offsets = builder.load(builder.gep(table, [byte]), align=1, typ=_EIGHT_BYTES)
        positions = builder.add(builder.zext(offsets, _EIGHT), _EIGHT([start] * 8))
        positions = builder.add(positions, _repeated(builder, base, _EIGHT))
        positions = builder.shl(positions, _repeated(builder, shift, _EIGHT))
        builder.store(positions, array.address(index, _EIGHT, 8), align=4)
        index = builder.add(index, builder.ctpop(byte))
