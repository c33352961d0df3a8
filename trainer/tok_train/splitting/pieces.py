"""How a text that is cut into pieces is stored: its bytes, and one uint32 mark for each piece.

A mark is `end << 3 | flags`. Pieces cover the text, so each starts where the one before it ends.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, Int64s, UInt32s
from tok_train.runtime.budget import Allowance
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper

FLAG_BITS = 3
MOST_BYTES = 2 ** (32 - FLAG_BITS) - 1

# After a regex: the piece lies between matches. After cutting at tokens: it follows a token.
MARKED = 1
# After a regex: this is the last of the pieces that one earlier piece was cut into.
LAST = 2
# The piece is not a word: an added token, or text that the pre-tokenizer removes. Later stages pass
# it on with the same text and flags, even if it is empty.
DROPPED = 4
FLAGS = MARKED | LAST | DROPPED
# The flags of a dropped piece whose text is an added token, found before or after normalizing.
ADDED = DROPPED | MARKED
ADDED_NORMALIZED = ADDED | LAST

# Eight bytes are all ASCII if they have none of these bits.
HIGH_BITS = np.uint64(0x8080808080808080)


class Pieces(NamedTuple):
    text: Bytes
    marks: UInt32s

    @classmethod
    def ending_at(cls, text: Bytes, ends: Int64s) -> "Pieces":
        if len(text) > MOST_BYTES:
            raise OverflowError("too much text for one batch")
        return cls(text, (ends << FLAG_BITS).astype(np.uint32))

    @classmethod
    def of(cls, documents: Iterable[str]) -> "Pieces":
        encoded = [document.encode() for document in documents]
        ends = np.cumsum([len(document) for document in encoded], dtype=np.int64)
        return cls.ending_at(np.frombuffer(bytearray().join(encoded), np.uint8), ends)

    def words(self) -> list[bytes]:
        data, ends = self.text.tobytes(), [0, *(self.marks >> FLAG_BITS).tolist()]
        spans = zip(ends, ends[1:], self.marks.tolist(), strict=False)
        return [data[start:end] for start, end, mark in spans if start < end and not mark & DROPPED]


class Scratch:
    """Arrays that one thread reuses for each batch. `owner` keeps one user's apart from others."""

    def __init__(self, memory: Allowance | None = None) -> None:
        # For the rare text that a step must hold whole.
        self.memory = memory or Allowance()
        self._arrays: dict[Any, Any] = {}

    def array(self, owner: Any, size: int, dtype: Any) -> Any:
        array = self._arrays.get((owner, dtype))
        if array is None or len(array) < size:
            array = self._arrays[owner, dtype] = np.empty(size + size // 4, dtype)
        return array[:size]

    def clear(self) -> None:
        self._arrays.clear()


# A step of the compiled path. Its result may use the Scratch, and so last only until the next call.
Stage = Callable[[Pieces, Scratch], Pieces]


@helper
def piece_start(marks: UInt32s, piece: int) -> int:
    return at(marks, piece - 1) >> FLAG_BITS if piece else 0


@helper
def decode(text: Bytes, position: int) -> tuple[int, int]:
    """The code point of the valid UTF-8 at `position`, and its length in bytes."""
    first = at(text, position)
    if first < 0x80:
        return first, 1
    second = at(text, position + 1) & 0x3F
    if first < 0xE0:
        return (first & 0x1F) << 6 | second, 2
    third = at(text, position + 2) & 0x3F
    if first < 0xF0:
        return (first & 0x0F) << 12 | second << 6 | third, 3
    return (first & 0x07) << 18 | second << 12 | third << 6 | at(text, position + 3) & 0x3F, 4


@helper
def previous_character(text: Bytes, position: int) -> int:
    """Where the character before `position` starts."""
    position -= 1
    while at(text, position) & 0xC0 == 0x80:
        position -= 1
    return position


@helper
def copy_bytes(source: Bytes, start: int, end: int, target: Bytes, size: int) -> int:
    """Append source[start:end] to target[:size], and return the new size."""
    for offset in range(end - start):
        put(target, size + offset, at(source, start + offset))
    return size + end - start
