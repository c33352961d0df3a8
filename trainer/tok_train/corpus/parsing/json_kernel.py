"""Takes the texts out of JSON Lines without the GIL, about 4 times as fast as `json` does.

`extract` accepts only lines that `json` would read the same way, and stops at any other: a broken
line, NaN, a repeated or escaped key on the way to the text, a lone surrogate, deep nesting.
Scans stop at a line's LF and need no other bound, but load 8 bytes at once: hence PADDING.
"""

from typing import Any, NamedTuple

import numpy as np

from tok_train.corpus.detection.fields import Field
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import load64, lowest_bit
from tok_train.runtime.kernels.jit import helper, kernel

_TAB, _LF, _CR, _SPACE, _QUOTE, _BACKSLASH, _COMMA, _COLON = b'\t\n\r "\\,:'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _LOWER_E, _UPPER_E, _LOWER_U = b"-+.09eEu"
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_ONES = np.uint64(0x0101010101010101)
# Each open array or object takes one bit of an integer.
_MOST_DEPTH = 60
_FAILED = -1
# Zero bytes after the last line, which let any scan load eight bytes at once.
PADDING = 16
# What `as_lines` writes where the file had a line end, so that errors can name the file's line.
OLD_LINE_END = _TAB
STATE_SIZE = 6

_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
# Any other byte makes the number that it is part of negative.
_HEX = np.full(256, -(1 << 20), np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


class Keys(NamedTuple):
    """Fields laid out for the kernel."""

    text: Bytes
    # Key k is text[starts[k]:starts[k + 1]], and field f is the keys firsts[f]:firsts[f + 1].
    starts: Int64s
    firsts: Int64s


def lay_out(fields: list[Field]) -> Keys:
    keys = [key.encode(errors="surrogatepass") for field in fields for key in field]
    return Keys(
        np.frombuffer(bytearray().join(keys), np.uint8),
        np.cumsum([0, *map(len, keys)], dtype=np.int64),
        np.cumsum([0, *map(len, fields)], dtype=np.int64),
    )


@helper
def _skip_blanks(data: Bytes, at: int) -> int:
    while (data[at] == _SPACE) | (data[at] == _TAB) | (data[at] == _CR):
        at += 1
    return at


@helper
def _stops(word: Any) -> Any:
    """Sets the top bit of the first quote, backslash or control character in these 8 bytes.

    The bytes after that one may be flagged wrongly.
    """
    quotes, slashes = word ^ _ONES * np.uint64(_QUOTE), word ^ _ONES * np.uint64(_BACKSLASH)
    # Subtracting sets the top bit of each byte that is below the subtracted value.
    borrows = (quotes - _ONES) | (slashes - _ONES) | (word - _ONES * np.uint64(_SPACE))
    return borrows & ~word & _ONES * np.uint64(0x80)


@helper
def _plain_end(data: Bytes, at: int) -> int:
    while True:
        flags = _stops(load64(data, at))
        if flags:
            return at + (lowest_bit(flags) >> 3)
        at += 8


@helper
def _hex4(data: Bytes, at: int) -> Any:
    high = _HEX[data[at]] << 12 | _HEX[data[at + 1]] << 8
    return high | _HEX[data[at + 2]] << 4 | _HEX[data[at + 3]]


@helper
def _skip_string(data: Bytes, at: int) -> int:
    """From the byte after an opening quote, find the byte after the closing one, or _FAILED."""
    while True:
        at = _plain_end(data, at)
        if data[at] != _BACKSLASH:
            return at + 1 if data[at] == _QUOTE else _FAILED
        if not _ESCAPED[data[at + 1]] and (data[at + 1] != _LOWER_U or _hex4(data, at + 2) < 0):
            return _FAILED
        at += 2


@helper
def _skip_digits(data: Bytes, at: int) -> int:
    start = at
    while (data[at] >= _ZERO) & (data[at] <= _NINE):
        at += 1
    return at if at > start else _FAILED


@helper
def _skip_number_or_word(data: Bytes, at: int) -> int:
    word = np.int64(load64(data, at))
    if (word & 0xFFFFFFFF == _TRUE) | (word & 0xFFFFFFFF == _NULL):
        return at + 4
    if word & 0xFFFFFFFFFF == _FALSE:
        return at + 5
    at += data[at] == _MINUS
    at = at + 1 if data[at] == _ZERO else _skip_digits(data, at)
    if at != _FAILED and data[at] == _POINT:
        at = _skip_digits(data, at + 1)
    if at != _FAILED and (data[at] == _LOWER_E) | (data[at] == _UPPER_E):
        at = _skip_digits(data, at + 1 + ((data[at + 1] == _PLUS) | (data[at + 1] == _MINUS)))
    return at


@helper
def _is_key(data: Bytes, start: int, stop: int, keys: Keys, key: int) -> bool:
    first = keys.starts[key]
    if stop - start != keys.starts[key + 1] - first:
        return False
    same = True
    for index in range(stop - start):
        same &= data[start + index] == keys.text[first + index]
    return same


@helper
def _locate(data: Bytes, at: int, keys: Keys, field: int) -> tuple[int, int]:
    """Check the object at `at`. Returns where the field's text starts, and the next line does.

    The first number is _FAILED for a line that `json` must read. `depth` counts the open arrays
    and objects, and `in_object` has a bit for each, the innermost lowest. `on_path` counts those
    that lead to the field, and `matched` the keys of the field that were seen.
    """
    first_key, length = keys.firsts[field], keys.firsts[field + 1] - keys.firsts[field]
    depth, in_object, on_path, matched, found = 0, 0, 0, 0, _FAILED
    is_wanted = True
    while True:
        if in_object & 1:
            stop = _skip_string(data, at + 1) if data[at] == _QUOTE else _FAILED
            if stop == _FAILED:
                break
            if depth == on_path:
                is_wanted = _is_key(data, at + 1, stop - 1, keys, first_key + depth - 1)
                if _plain_end(data, at + 1) != stop - 1 or (is_wanted and matched >= depth):
                    break
                matched += is_wanted
            at = _skip_blanks(data, stop)
            if data[at] != _COLON:
                break
            at = _skip_blanks(data, at + 1)
        byte = data[at]
        if is_wanted:
            if byte != (_QUOTE if depth == length else _OPEN_OBJECT):
                break
            found = at + 1 if depth == length else found
            on_path += depth < length
            is_wanted = False
        if (byte == _OPEN_OBJECT) | (byte == _OPEN_ARRAY):
            depth, in_object = depth + 1, in_object << 1 | (byte == _OPEN_OBJECT)
            at = _skip_blanks(data, at + 1)
            if depth > _MOST_DEPTH:
                break
            if data[at] != (_CLOSE_OBJECT if in_object & 1 else _CLOSE_ARRAY):
                continue
        else:
            at = _skip_string(data, at + 1) if byte == _QUOTE else _skip_number_or_word(data, at)
            if at == _FAILED:
                break
            at = _skip_blanks(data, at)
        while depth and data[at] == (_CLOSE_OBJECT if in_object & 1 else _CLOSE_ARRAY):
            depth, in_object = depth - 1, in_object >> 1
            at = _skip_blanks(data, at + 1)
        on_path = min(on_path, depth)
        if not depth:
            return (found if data[at] == _LF else _FAILED), at + 1
        if data[at] != _COMMA:
            break
        at = _skip_blanks(data, at + 1)
    return _FAILED, at


@helper
def _copy_plain(data: Bytes, at: int, text: Bytes, size: int) -> int:
    """Copy to `text[size:]` up to a quote, a backslash or a control. Returns how many bytes."""
    start = at
    while True:
        word = load64(data, at)
        # LLVM makes this one store. What it writes past the plain bytes is overwritten later.
        for index in range(8):
            text[np.uint64(size + index)] = word >> np.uint64(8 * index)
        flags = _stops(word)
        if flags:
            return at - start + (lowest_bit(flags) >> 3)
        at, size = at + 8, size + 8


@helper
def _unescape(data: Bytes, at: int, text: Bytes, size: int) -> int:
    """Append the checked string whose text starts at `at`. Returns the new size, or _FAILED."""
    while True:
        plain = _copy_plain(data, at, text, size)
        at, size = at + plain, size + plain
        if data[at] == _QUOTE:
            return size
        if data[at + 1] != _LOWER_U:
            text[size] = _ESCAPED[data[at + 1]]
            at, size = at + 2, size + 1
            continue
        code = _hex4(data, at + 2)
        at += 6
        if code >> 11 == 0xD800 >> 11:
            is_escape = data[at] == _BACKSLASH and data[at + 1] == _LOWER_U
            low = _hex4(data, at + 2) if is_escape else 0
            if (code >= 0xDC00) | (low >> 10 != 0xDC00 >> 10):
                return _FAILED
            code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF)
            at += 6
        more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        text[size] = (0xFF80 >> more & 0xFF if more else 0) | code >> 6 * more
        for index in range(1, more + 1):
            text[size + index] = 0x80 | code >> 6 * (more - index) & 0x3F
        size += more + 1


@kernel
def extract(data: Bytes, at: int, keys: Keys, text: Bytes, ends: Int64s) -> tuple[int, int]:
    """Fill `text` and `ends` from the lines at `at`. Returns where it stopped, and how many ends.

    `data` is whole lines of valid UTF-8 and PADDING. `text` has room for `data` once a field.
    """
    count, size = 0, 0
    fields = len(keys.firsts) - 1
    while at < len(data) - PADDING and count + fields <= len(ends):
        start = _skip_blanks(data, at)
        next_line = start + 1
        if data[start] != _LF:
            for field in range(fields):
                found, next_line = _locate(data, start, keys, field)
                size = _FAILED if found == _FAILED else _unescape(data, found, text, size)
                if size == _FAILED:
                    return at, count
                ends[count + field] = size
            count += fields
        at = next_line
    return at, count


@kernel
def as_lines(data: Bytes, state: Int64s, lines: Bytes) -> int:
    """Write a block of JSON to `lines`, with each record on one line. Returns the size written.

    The records are the items of top-level arrays, and any other top-level values. `data` ends with
    PADDING, and `lines` is twice as long. `state` starts as zeros, and goes from block to block.
    """
    depth, record_line, line, in_array, in_string, is_escaped = state
    at, size, end = 0, 0, len(data) - PADDING
    while True:
        if in_string and not is_escaped:
            plain = _copy_plain(data, at, lines, size)
            at, size = at + plain, size + plain
        if at >= end:
            break
        byte, ends_record = data[at], False
        if (byte == _LF) | (byte == _CR):
            # A string ends with its line at the latest, so that a stray quote spoils one record.
            in_string, is_escaped, ends_record = 0, 0, True
            byte = _SPACE if (byte == _CR) & (data[at + 1] == _LF) else OLD_LINE_END
            line += byte == OLD_LINE_END
        elif byte == OLD_LINE_END:
            byte = _CR  # Just as blank outside a string, and just as invalid in one.
        elif is_escaped:
            is_escaped = 0
        elif byte == _QUOTE:
            in_string, ends_record = 1 - in_string, in_string > in_array
        elif in_string:
            is_escaped = int(byte == _BACKSLASH)
        elif (byte == _OPEN_ARRAY) & (depth == 0):
            depth, in_array, byte = 1, 1, _LF
        elif in_array and depth == 1 and (byte == _COMMA) | (byte == _CLOSE_ARRAY):
            depth = in_array = int(byte == _COMMA)
            byte = _LF
        elif (byte == _OPEN_OBJECT) | (byte == _OPEN_ARRAY):
            depth += 1
        elif (byte == _CLOSE_OBJECT) | (byte == _CLOSE_ARRAY):
            depth, ends_record = max(depth - 1, in_array), not in_array
        lines[size], lines[size + 1] = byte, _LF
        at, size = at + 1, size + 1 + (ends_record & (depth == in_array))
        record_line = line if (byte == _LF) | (depth == 0) else record_line
    for index, value in enumerate((depth, record_line, line, in_array, in_string, is_escaped)):
        state[index] = value
    return size
