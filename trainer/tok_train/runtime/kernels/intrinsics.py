"""Operations that kernels need and numba lacks. lowering.py has their code, in LLVM.

All integers in kernels are int64.
"""

from collections.abc import Callable
from typing import Any

# How many bytes the vector operations test at once. splitting/regex/lanes.py says what they gain.
WINDOW = 64


def _declared(name: str) -> Any:
    def operation(*arguments: Any) -> None:
        raise TypeError(f"only a kernel can call {name}")

    operation.__qualname__ = name
    return operation


# at(array, i) and put(array, i, value) are array[i] without the test for a negative index. `at`
# always gives an int64: numba turns a mix of signed and unsigned integers into floats.
at: Callable[[Any, int], int] = _declared("at")
put: Callable[[Any, int, int], None] = _declared("put")
# load64(bytes, i): bytes i..i+7 as one little-endian uint64.
load64: Callable[[Any, Any], Any] = _declared("load64")
# store64(bytes, i, value): the reverse of load64.
store64: Callable[[Any, Any, Any], None] = _declared("store64")
# `at` and `put` for an int64 that threads share. A thread that loads a value sees all that the
# thread which stored it had written before.
load_acquire: Callable[[Any, int], int] = _declared("load_acquire")
store_release: Callable[[Any, int, int], None] = _declared("store_release")
# compare_and_swap(array, i, old, new): if array[i] is `old`, make it `new` and return True. Of
# several threads that try at once, one succeeds.
compare_and_swap: Callable[[Any, int, int, int], bool] = _declared("compare_and_swap")
# prefetch(array, i): start to bring array[i] into the cache. Any index is safe.
prefetch: Callable[[Any, Any], None] = _declared("prefetch")
# shift_down(value, bits): >> that fills with zeros.
shift_down: Callable[[int, int], int] = _declared("shift_down")
# fold_product(a, b): the two halves of the 128-bit product, xored. It mixes every bit, cheaply.
fold_product: Callable[[int, int], int] = _declared("fold_product")
# lowest_bit(bits): the number of the lowest bit that is set, or 64 if none is.
lowest_bit: Callable[[int], int] = _declared("lowest_bit")
# count_bits(bits): how many are set.
count_bits: Callable[[int], int] = _declared("count_bits")
# flag_bits(bytes, i, flag): for a WINDOW of bytes, bit n is set if bytes[i + n] & flag.
flag_bits: Callable[[Any, int, int], int] = _declared("flag_bits")
# equal_bits(bytes, i, byte): for a WINDOW of bytes, bit n is set if bytes[i + n] == byte.
equal_bits: Callable[[Any, int, int], int] = _declared("equal_bits")
# write_positions(uint32s, i, bits, base, shift): for each set bit n, lowest first, write
# (base + n) << shift, from uint32s[i] on. It has no branch, and may overwrite 8 more entries.
write_positions: Callable[[Any, int, int, int, int], None] = _declared("write_positions")
