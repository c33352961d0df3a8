"""Encodes the pieces of a batch in order, and remembers recent words.

The cache has a fixed size, and each word has one possible slot: a new word replaces the one that
is there. A slot is one line of the processor's cache, 64 bytes: the word padded with zeros, its
length, its number of tokens, and their ids. What does not fit is encoded again each time.
"""

import numpy as np

from tok_train.encoding.encoder import Workspace
from tok_train.encoding.word_model import (
    ADDED_ROOT,
    NORMALIZED_ROOT,
    WordModel,
    encode_word,
    find_whole,
)
from tok_train.runtime.arrays import Bytes, Int32s, Int64s, UInt32s
from tok_train.runtime.intrinsics import at, fold_product, load64, prefetch, put, store64
from tok_train.runtime.jit import helper, kernel
from tok_train.splitting.pieces import ADDED, DROPPED, FLAG_BITS, FLAGS, Pieces, Scratch

_SLOTS = 1 << 18
# In int64: three of key, the number of tokens, and four of ids, two in each.
_SLOT = 8
_KEY_BYTES = 24
_COUNT, _IDS = 3, 4
_MOST_TOKENS = 8
# So many words are hashed, and their slots fetched from memory, before the first is looked up.
_GROUP = 64
_ODD = (0x2D358DCCAA6C78A5, 0x4B33A62ED433D4A3, 0x1E3779B97F4A7C15)
# For each length of a word, the bits of each third of the key that belong to it.
_MASKS = np.array(
    [(1 << 8 * min(max(size - skip, 0), 8)) - 1 for size in range(24) for skip in (0, 8, 16)],
    np.uint64,
).view(np.int64)


class WordCache:
    """For one thread."""

    def __init__(self, model: WordModel) -> None:
        self._model = model
        memory = np.zeros(_SLOT * (_SLOTS + 1), np.int64)
        aligned = -memory.ctypes.data // memory.itemsize % _SLOT
        self._slots = memory[aligned : aligned + _SLOT * _SLOTS]
        self._group = np.empty(4 * _GROUP, np.int64)

    def encode(self, pieces: Pieces, scratch: Scratch) -> tuple[Int32s, Int32s]:
        """The ids, and where those of each piece start and end. Both lie in `scratch`."""
        most = self._model.most_symbols(len(pieces.text))
        ids = scratch.array("ids", most + 2 * _MOST_TOKENS, np.int32)
        bounds = scratch.array("bounds", len(pieces.marks) + 1, np.int32)
        space = Workspace(
            scratch.array("links", 2 * most, np.int32),
            scratch.array("queue", 2 * most, np.int64),
            scratch.array("joined_at", most, np.int32),
        )
        _encode_pieces(self._model, *pieces, self._slots, self._group, space, ids, bounds)
        return ids[: bounds[-1]], bounds


@helper
def _key_part(text: Bytes, start: int, length: int, part: int) -> int:
    loaded: int = np.int64(load64(text, start + 8 * part))  # type: ignore[assignment]
    return loaded & at(_MASKS, 3 * length + part)


@helper
def _hash_group(
    text: Bytes, marks: UInt32s, first: int, stop: int, slots: Int64s, group: Int64s
) -> None:
    """Note each piece's key and slot. The slot is -1 for a piece that is never cached."""
    end = at(marks, first - 1) >> FLAG_BITS if first else 0
    for piece in range(first, stop):
        start, end = end, at(marks, piece) >> FLAG_BITS
        length, entry = end - start, 4 * (piece - first)
        is_dropped = (at(marks, piece) & DROPPED != 0) & (length > 0)
        if (length >= _KEY_BYTES) | (start + _KEY_BYTES > len(text)) | is_dropped:
            put(group, entry + 3, -1)
            continue
        head, middle = _key_part(text, start, length, 0), _key_part(text, start, length, 1)
        tail = _key_part(text, start, length, 2) | length << 56
        slot = fold_product(head ^ _ODD[0], (middle + tail * _ODD[2]) ^ _ODD[1])
        slot &= len(slots) - _SLOT
        prefetch(slots, slot)
        put(group, entry, head)
        put(group, entry + 1, middle)
        put(group, entry + 2, tail)
        put(group, entry + 3, slot)


@helper
def _holds(slots: Int64s, slot: int, group: Int64s, entry: int) -> bool:
    differs = 0
    for part in range(3):
        differs |= at(slots, slot + part) ^ at(group, entry + part)
    return differs == 0


@kernel
def _encode_pieces(
    model: WordModel,
    text: Bytes,
    marks: UInt32s,
    slots: Int64s,
    group: Int64s,
    space: Workspace,
    ids: Int32s,
    bounds: Int32s,
) -> None:
    """An unused slot holds the empty word, which has no tokens."""
    size = 0
    put(bounds, 0, 0)
    for first in range(0, len(marks), _GROUP):
        stop = min(first + _GROUP, len(marks))
        _hash_group(text, marks, first, stop, slots, group)
        for piece in range(first, stop):
            entry = 4 * (piece - first)
            slot = at(group, entry + 3)
            if slot >= 0 and _holds(slots, slot, group, entry):
                # Copying all eight costs less than a loop of unpredictable length.
                for pair in range(_MOST_TOKENS // 2):
                    store64(ids, size + 2 * pair, at(slots, slot + _IDS + pair))
                size += at(slots, slot + _COUNT)
            else:
                before, size = size, _encode_piece(model, text, marks, piece, ids, size, space)
                if slot >= 0 and size - before <= _MOST_TOKENS:
                    for part in range(3):
                        put(slots, slot + part, at(group, entry + part))
                    put(slots, slot + _COUNT, size - before)
                    for pair in range(_MOST_TOKENS // 2):
                        put(slots, slot + _IDS + pair, load64(ids, before + 2 * pair))
            put(bounds, piece + 1, size)


@helper
def _encode_piece(
    model: WordModel,
    text: Bytes,
    marks: UInt32s,
    piece: int,
    ids: Int32s,
    size: int,
    space: Workspace,
) -> int:
    start = at(marks, piece - 1) >> FLAG_BITS if piece else 0
    end, flags = at(marks, piece) >> FLAG_BITS, at(marks, piece) & FLAGS
    if start == end or (flags & DROPPED and flags & ADDED != ADDED):
        return size
    if flags & DROPPED:
        root = ADDED_ROOT if flags == ADDED else NORMALIZED_ROOT
        put(ids, size, find_whole(model, root, text, start, end))
        return size + 1
    return encode_word(model, text, start, end, ids, size, space)
