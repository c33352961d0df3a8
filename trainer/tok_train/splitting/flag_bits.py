"""Lets a kernel test a flag in 64 bytes at once, and then visit only the bytes that have it."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

WINDOW = 64
_BYTES = ir.VectorType(ir.IntType(8), WINDOW)


def _flag_bits(typing_context: Any, array: Any, index: Any, flag: Any) -> Any:
    if not isinstance(flag, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, start = context.make_array(array)(context, builder, arguments[0]), arguments[1]
        if context.enable_boundscheck:
            last = builder.add(start, start.type(WINDOW - 1))
            cgutils.do_boundscheck(context, builder, last, data.nitems)
        address = builder.bitcast(builder.gep(data.data, [start]), _BYTES.as_pointer())
        window = builder.load(address, align=1, typ=_BYTES)
        flagged = builder.and_(window, _BYTES([flag.literal_value] * WINDOW))
        return builder.bitcast(builder.icmp_unsigned("!=", flagged, _BYTES(None)), start.type)

    return types.int64(array, types.int64, flag), generate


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
# lowest_bit(bits): the number of the lowest bit that is set, or 64 if none is.
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
# count_bits(bits): how many are set.
count_bits: Callable[[int], int] = intrinsic(_count_bits)
