"""Metaspace's rewriting of spaces, and the space that ByteLevel can put before a piece."""

import numpy as np

from tok_train.runtime.arrays import Bytes, UInt32s
from tok_train.runtime.intrinsics import at, put
from tok_train.runtime.jit import kernel
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, MARKED, Pieces, Scratch, copy_bytes

_SCHEMES = ("never", "first", "always")
_NEVER, _FIRST, _ALWAYS = range(3)
_SPACE = 0x20


class SpaceMarker:
    """`first` is right only straight after cutting at tokens, whose flags it reads."""

    def __init__(self, marker: str, prepend_scheme: str) -> None:
        self._marker = np.frombuffer(bytearray(marker.encode()), np.uint8)
        self._scheme = _SCHEMES.index(prepend_scheme)

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        most = (len(pieces.text) + len(pieces.marks)) * len(self._marker)
        text = scratch.array(self, most, np.uint8)
        marks = scratch.array(self, len(pieces.marks), np.uint32)
        size, count = _mark_spaces(*pieces, self._marker, self._scheme, text, marks)
        return Pieces(text[:size], marks[:count])


@kernel
def _mark_spaces(
    text: Bytes, marks: UInt32s, marker: Bytes, scheme: int, new_text: Bytes, new_marks: UInt32s
) -> tuple[int, int]:
    size, count, end = 0, 0, 0
    for piece in range(len(marks)):
        mark = at(marks, piece)
        start, end = end, mark >> FLAG_BITS
        if start == end or mark & DROPPED:
            continue
        if scheme == _ALWAYS or (scheme == _FIRST and not mark & MARKED):
            same = 0
            while same < min(len(marker), end - start) and at(text, start + same) == at(
                marker, same
            ):
                same += 1
            if same < len(marker) and at(text, start) != _SPACE:
                size = copy_bytes(marker, 0, len(marker), new_text, size)
        for position in range(start, end):
            if at(text, position) == _SPACE:
                size = copy_bytes(marker, 0, len(marker), new_text, size)
            else:
                put(new_text, size, at(text, position))
                size += 1
        put(new_marks, count, size << FLAG_BITS)
        count += 1
    return size, count
