"""Reads many small files in one call, without the GIL, and tells which are surely plain text.

The tests here are rougher than those in detection/file_formats.py. They must never pass a file
that detection would take for another format. A file that fails them is only read more slowly.
"""

from typing import Any

from numba import types

from tok_train.corpus.detection.file_formats import HEAD_BYTES, TABLE_HEAD_BYTES
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at
from tok_train.runtime.kernels.jit import helper, kernel

_open = types.ExternalFunction("open", types.intc(types.voidptr, types.intc))
_read = types.ExternalFunction("read", types.intp(types.intc, types.voidptr, types.uintp))
_close = types.ExternalFunction("close", types.intc(types.intc))
_READ_ONLY = 0

_TAB, _LF, _CR, _SPACE, _QUOTE, _BRACE, _BRACKET, _COMMA, _SEMICOLON, _BAR = b'\t\n\r "{[,;|'
_T, _E, _X = b"tex"
_LOWER_CASE = 0x20


@helper
def _has_controls(head: Bytes) -> Any:
    found = False
    for index in range(len(head)):
        byte = at(head, index)
        found |= (byte < _SPACE) & (byte != _TAB) & (byte != _LF) & (byte != _CR)
    return found


@helper
def _skip_blanks(head: Bytes, index: int) -> int:
    while index < len(head) and at(head, index) <= _SPACE:
        index += 1
    return index


@helper
def _may_be_json(head: Bytes) -> bool:
    """Whether one of the first two lines opens an array or an object of strings or objects."""
    index = 0
    for _ in range(2):
        index = _skip_blanks(head, index)
        inside = _skip_blanks(head, index + 1)
        if inside >= len(head):
            break
        opens = (at(head, index) == _BRACE) | (at(head, index) == _BRACKET)
        if opens & ((at(head, inside) == _QUOTE) | (at(head, inside) == _BRACE)):
            return True
        while index < len(head) and (at(head, index) != _LF) & (at(head, index) != _CR):
            index += 1
    return False


@helper
def _may_be_table(head: Bytes) -> bool:
    """Whether a line, or a cell of one, starts with `text`."""
    for index in range(len(head) - 3):
        # Looking for the rare letter first saves most of the work.
        if at(head, index + 2) | _LOWER_CASE != _X or at(head, index + 1) | _LOWER_CASE != _E:
            continue
        if at(head, index) | _LOWER_CASE == _T and at(head, index + 3) | _LOWER_CASE == _T:
            start = index
            while start and (at(head, start - 1) == _SPACE) | (at(head, start - 1) == _QUOTE):
                start -= 1
            byte = at(head, start - 1) if start else _LF
            if (byte < _SPACE) | (byte == _COMMA) | (byte == _SEMICOLON) | (byte == _BAR):
                return True
    return False


@kernel
def read_files(paths: Bytes, ends: Int64s, text: Bytes, detects: bool, is_plain: Bytes) -> None:
    """Read each file into its place in `text`, and set `is_plain` for it.

    Args:
        paths: The paths end to end, each followed by a zero byte.
        ends: Where each file should end in `text`. One of another size is not plain.
        text: It has one spare byte, to notice a file that has grown.
        detects: Whether text that looks like JSON or a table must be noticed.
    """
    path = start = 0
    for number in range(len(ends)):
        size = ends[number] - start
        descriptor = _open(paths[path:].ctypes, _READ_ONLY)
        is_read = False
        if descriptor >= 0:
            is_read = _read(descriptor, text[start:].ctypes, size + 1) == size
            _close(descriptor)
        head = text[start : start + min(size, HEAD_BYTES)]
        is_text = is_read and at(head, 0) & 0xC0 != 0x80 and not _has_controls(head)
        is_plain[number] = is_text and not (
            detects and (_may_be_json(head) or _may_be_table(head[:TABLE_HEAD_BYTES]))
        )
        start = ends[number]
        while at(paths, path):
            path += 1
        path += 1
