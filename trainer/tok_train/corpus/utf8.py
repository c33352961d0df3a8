"""Kernels that every source needs: checking UTF-8, and turning CRLF into LF."""

from typing import Any

import numpy as np

from tok_train.arrays import Bytes
from tok_train.jit import helper, kernel

_CR, _LF = 13, 10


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


def load_kernels() -> None:
    is_utf8(np.zeros(4096, np.uint8))
    with_lf(bytearray(b"\r\n"))
