"""Kernels that every source needs: checking UTF-8, turning CRLF into LF, finding line ends."""

from typing import Any

import numpy as np

from tok_train.arrays import Bytes, Int64s
from tok_train.intrinsics import load64
from tok_train.jit import helper, kernel

_CR, _LF = 13, 10
_LINE_FEEDS = np.uint64(0x0A0A0A0A0A0A0A0A)
_LOW_BITS = np.uint64(0x7F7F7F7F7F7F7F7F)
# Times this, the top bits of eight bytes gather in the highest byte.
_GATHER = np.uint64(0x0002040810204081)
# For each set of eight flags: how many are set, and then the place just past each.
_FLAGGED = np.array(
    [
        [flags.bit_count(), *(bit + 1 for bit in range(8) if flags >> bit & 1), *[0] * 8][:9]
        for flags in range(256)
    ],
    np.uint8,
)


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


@kernel
def _has_wrong_byte(text: Bytes) -> bool:
    """Checks every byte that has three before it."""
    wrong = False
    for index in range(len(text) - 3):
        wrong |= _is_wrong(
            text[np.uint64(index)],
            text[np.uint64(index + 1)],
            text[np.uint64(index + 2)],
            text[np.uint64(index + 3)],
        )
    return wrong


def is_utf8(text: Bytes) -> bool:
    if len(text) < 4096:
        try:
            str(text.data, "utf-8")
        except UnicodeDecodeError:
            return False
        return True
    # Padding puts the first bytes, and a character cut off at the end, in the kernel's sight.
    start, end = bytearray(3) + text[:3].tobytes(), bytearray(text[-3:].tobytes() + b"\0")
    edges = (np.frombuffer(edge, np.uint8) for edge in (start, end))
    return not (_has_wrong_byte(text) or any(map(_has_wrong_byte, edges)))


@kernel
def _drop_carriage_returns(text: Bytes, first: int) -> int:
    """Drops each CR before a LF, in place, from `first` on. Returns the new length."""
    kept = first
    for index in range(first, len(text) - 1):
        byte = text[np.uint64(index)]
        text[np.uint64(kept)] = byte
        kept += (byte != _CR) | (text[np.uint64(index + 1)] != _LF)
    text[kept] = text[len(text) - 1]
    return kept + 1


def with_lf(data: bytearray) -> Bytes:
    """The text with LF for CRLF. It overwrites `data`."""
    text = np.frombuffer(data, np.uint8)
    first = data.find(_CR)
    return text if first < 0 else text[: _drop_carriage_returns(text, first)]


@kernel
def _find_line_ends(text: Bytes, ends: Int64s) -> None:
    """Looks at whole groups of eight bytes. `ends` has two spare entries.

    Two ends are stored whether or not they exist, as a branch for each line would be mispredicted.
    """
    count = 0
    for start in range(0, len(text) - 7, 8):
        word = load64(text, start) ^ _LINE_FEEDS
        zeros = ~((word & _LOW_BITS) + _LOW_BITS | word | _LOW_BITS)
        flags = zeros * _GATHER >> np.uint64(56)
        ends[np.uint64(count)] = start + _FLAGGED[flags, 1]
        ends[np.uint64(count + 1)] = start + _FLAGGED[flags, 2]
        found = _FLAGGED[flags, 0]
        if found > 2:
            for index in range(2, found):
                ends[count + index] = start + _FLAGGED[flags, index + 1]
        count += found


def line_ends(text: Bytes) -> Int64s:
    """The place just past each LF."""
    count = int(np.count_nonzero(text == _LF))
    ends = np.empty(count + 2, np.int64)
    _find_line_ends(text, ends)
    tail = range(len(text) & ~7, len(text))
    rest = [index + 1 for index in tail if text[index] == _LF]
    ends[count - len(rest) : count] = rest
    return ends[:count]


def load_kernels() -> None:
    is_utf8(np.zeros(4096, np.uint8))
    line_ends(with_lf(bytearray(b"\r\n")))
