"""Vector instructions for kernels: test 64 bytes at once, then visit only the bytes that passed.

regex/lanes.py says what they gain in splitting.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

WINDOW = 64
_BYTES = ir.VectorType(ir.IntType(8), WINDOW)
_BITS, _INT32 = ir.IntType(WINDOW), ir.IntType(32)
_EIGHT, _EIGHT_BYTES = ir.VectorType(_INT32, 8), ir.VectorType(ir.IntType(8), 8)
# For each value of a byte, the numbers of its set bits, padded to eight.
_SET_BITS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)


def _window(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """For arguments (array, index, constant): 64 bytes from there, and 64 of the constant."""
    array, _, constant = signature.args
    data, start = context.make_array(array)(context, builder, arguments[0]), arguments[1]
    if context.enable_boundscheck:
        last = builder.add(start, start.type(WINDOW - 1))
        cgutils.do_boundscheck(context, builder, last, data.nitems)
    address = builder.bitcast(builder.gep(data.data, [start]), _BYTES.as_pointer())
    return builder.load(address, align=1, typ=_BYTES), _BYTES([constant.literal_value] * WINDOW)


def _flag_bits(typing_context: Any, array: Any, index: Any, flag: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flagged = builder.and_(*_window(context, builder, signature, arguments))
        return builder.bitcast(builder.icmp_unsigned("!=", flagged, _BYTES(None)), _BITS)

    is_constant = isinstance(flag, types.IntegerLiteral)
    return (types.int64(array, types.int64, flag), generate) if is_constant else None


def _equal_bits(typing_context: Any, array: Any, index: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        equal = builder.icmp_unsigned("==", *_window(context, builder, signature, arguments))
        return builder.bitcast(equal, _BITS)

    is_constant = isinstance(byte, types.IntegerLiteral)
    return (types.int64(array, types.int64, byte), generate) if is_constant else None


def _write_positions(
    typing_context: Any, array: Any, index: Any, bits: Any, base: Any, shift: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0])
        slot, remaining, first, places = arguments[1:]
        number = slot.type

        def eight_of(value: Any) -> Any:
            vector = builder.insert_element(_EIGHT(None), builder.trunc(value, _INT32), number(0))
            return builder.shuffle_vector(vector, vector, _EIGHT(None))

        table = context.insert_const_bytes(builder.module, _SET_BITS)
        table = builder.bitcast(table, _EIGHT_BYTES.as_pointer())
        for start in range(0, WINDOW, 8):
            byte = builder.and_(builder.lshr(remaining, number(start)), number(255))
            offsets = builder.load(builder.gep(table, [byte]), align=1, typ=_EIGHT_BYTES)
            positions = builder.add(builder.zext(offsets, _EIGHT), _EIGHT([start] * 8))
            positions = builder.shl(builder.add(positions, eight_of(first)), eight_of(places))
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, builder.add(slot, number(7)), data.nitems)
            address = builder.bitcast(builder.gep(data.data, [slot]), _EIGHT.as_pointer())
            builder.store(positions, address, align=4)
            slot = builder.add(slot, builder.ctpop(byte))
        return context.get_dummy_value()

    return types.none(array, *[types.int64] * 4), generate


def _lowest_bit(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate


def _count_bits(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


# flag_bits(bytes, i, flag): bit n is set if bytes[i + n] & flag. `flag` must be a constant.
flag_bits: Callable[[Any, int, int], int] = intrinsic(prefer_literal=True)(_flag_bits)
# equal_bits(bytes, i, byte): bit n is set if bytes[i + n] == byte, which must be a constant.
equal_bits: Callable[[Any, int, int], int] = intrinsic(prefer_literal=True)(_equal_bits)
# write_positions(uint32s, i, bits, base, shift): for each set bit n, lowest first, write
# (base + n) << shift, from uint32s[i] on. It has no branch, and may overwrite 8 more entries.
write_positions: Callable[[Any, int, int, int, int], None] = intrinsic(_write_positions)
# lowest_bit(bits): the number of the lowest bit that is set, or 64 if none is.
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
# count_bits(bits): how many are set.
count_bits: Callable[[int], int] = intrinsic(_count_bits)
