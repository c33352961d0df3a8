"""Kernels for any text: checking UTF-8, turning CRLF into LF, finding line ends.

They run without the GIL. The check is as fast as `bytes.decode` on ASCII and over 20 times as fast
on Chinese. Finding line ends with numpy would make counting a file of lines 8% slower.
"""

from typing import Any

import numpy as np

from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import WINDOW, at, count_bits, equal_bits, lowest_bit, put
from tok_train.runtime.kernels.jit import helper, kernel

_CR, _LF = 13, 10
_BLOCK = 1 << 15
# This many line ends are written for each window, even if it has fewer: a fixed loop is faster.
_USUAL_LINES = 4


@helper
def _is_wrong(third_last: Any, second_last: Any, last: Any, byte: Any) -> Any:
    """Whether `byte` cannot follow those three. It has no branch, so the caller is vectorized."""
    must_continue = (last >= 0xC0) | (second_last >= 0xE0) | (third_last >= 0xF0)
    continues = (byte >= 0x80) & (byte < 0xC0)
    overlong = (
        (byte == 0xC0)
        | (byte == 0xC1)
        | ((last == 0xE0) & (byte < 0xA0))
        | ((last == 0xF0) & (byte < 0x90))
    )
    surrogate = (last == 0xED) & (byte >= 0xA0)
    past_unicode = (byte >= 0xF5) | ((last == 0xF4) & (byte >= 0x90))
    return (must_continue ^ continues) | overlong | surrogate | past_unicode


@helper
def _padded(text: Bytes, index: int) -> int:
    return at(text, index) if 0 <= index < len(text) else 0


@kernel
def is_utf8(text: Bytes) -> bool:
    wrong = False
    for index in range(len(text) - 3):
        wrong |= _is_wrong(
            text[np.uint64(index)],
            text[np.uint64(index + 1)],
            text[np.uint64(index + 2)],
            text[np.uint64(index + 3)],
        )
    # The first three bytes, and a character that is cut off at the end.
    for edge in (0, 1, 2, len(text)):
        last, byte = _padded(text, edge - 1), _padded(text, edge)
        wrong |= _is_wrong(_padded(text, edge - 3), _padded(text, edge - 2), last, byte)
    return not wrong


@kernel
def count(text: Bytes, byte: int) -> int:
    total, wanted = 0, np.uint8(byte)
    for start in range(0, len(text), _BLOCK):
        # A narrow sum fills the vector registers better.
        found = np.uint16(0)
        for offset in range(min(_BLOCK, len(text) - start)):
            found = np.uint16(found + (text[np.uint64(start + offset)] == wanted))
        total += found  # type: ignore[assignment]
    return total


@kernel
def _drop_carriage_returns(text: Bytes) -> int:
    """Drops each CR before a LF, in place. Returns the new length."""
    kept = 0
    for index in range(len(text)):
        byte = at(text, index)
        put(text, kept, byte)
        kept += (byte != _CR) | (_padded(text, index + 1) != _LF)
    return kept


def with_lf(text: Bytes) -> Bytes:
    """The text with LF for CRLF. It overwrites `text`."""
    return text[: _drop_carriage_returns(text)] if count(text, _CR) else text


@kernel
def _find_line_ends(text: Bytes, ends: Int64s) -> int:
    """`ends` has _USUAL_LINES spare entries, which saves a mispredicted branch for each line."""
    lines, whole = 0, len(text) - len(text) % WINDOW
    for start in range(0, whole, WINDOW):
        bits = equal_bits(text, start, _LF)
        found = count_bits(bits)
        for line in range(max(found, _USUAL_LINES)):
            put(ends, lines + line, start + lowest_bit(bits) + 1)
            bits &= bits - 1
        lines += found
    for index in range(whole, len(text)):
        put(ends, lines, index + 1)
        lines += at(text, index) == _LF
    put(ends, lines, len(text))
    return lines + (len(text) > 0 and at(text, len(text) - 1) != _LF)


def line_ends(text: Bytes) -> Int64s:
    """The place just past each LF, and the end of a last line that has none."""
    ends = np.empty(count(text, _LF) + _USUAL_LINES, np.int64)
    return ends[: _find_line_ends(text, ends)]
