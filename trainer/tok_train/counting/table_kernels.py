"""The kernels of the word table: open addressing with linear probing.

A slot is three int64: two of key, and the count, which is 0 in a free slot. A word of up to 15
bytes is its own key, with its length in the last byte. A longer word lies in the arena, after four
bytes of length; its key is its hash, and the complement of its place there, which is negative.
"""

from typing import NamedTuple

import numpy as np

from tok_train.runtime.arrays import Bytes, Int64s, UInt32s
from tok_train.runtime.intrinsics import at, fold_product, load64, prefetch, put, shift_down
from tok_train.runtime.jit import helper, kernel
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, copy_bytes

SLOT = 3
GROUP = 128
LENGTH_BYTES = 4
USED_SLOTS, USED_ARENA = 0, 1

_INLINE = 15
_LONG = -1
_ODD = (0x2D358DCCAA6C78A5, 0x4B33A62ED433D4A3, 0x1E3779B97F4A7C15)
# For each length, the bits of the first and of the second key that belong to the word.
_MASKS = np.array(
    [(1 << 8 * min(max(length - skip, 0), 8)) - 1 for length in range(16) for skip in (0, 8)],
    np.uint64,
).view(np.int64)


class Table(NamedTuple):
    slots: Int64s
    arena: Bytes
    used: Int64s
    # Words of a group are hashed and their slots prefetched before the first is inserted.
    group: Int64s
    # A hash shifted down by this is a slot's number.
    shift: int
    most_words: int
    # Tables hash differently, or words copied from one in slot order would pile up in the next.
    salt: int


@helper
def _load(text: Bytes, position: int) -> int:
    return np.int64(load64(text, position))  # type: ignore[return-value]


@helper
def _hash(first: int, second: int, salt: int) -> int:
    return fold_product(first ^ _ODD[0], max(second, _LONG) ^ _ODD[1]) * salt


@helper
def _key(text: Bytes, start: int, end: int) -> tuple[int, int]:
    length = end - start
    if length > _INLINE:
        digest = length
        for position in range(start, end - 8, 8):
            digest = fold_product(digest ^ _load(text, position), _ODD[2]) + digest
        return fold_product(digest ^ _load(text, end - 8), _ODD[2]), _LONG
    if start + 16 <= len(text):
        first = _load(text, start) & at(_MASKS, 2 * length)
        return first, _load(text, start + 8) & at(_MASKS, 2 * length + 1) | length << 56
    first, second = 0, length << 56
    for offset in range(length):
        if offset < 8:
            first |= at(text, start + offset) << 8 * offset
        else:
            second |= at(text, start + offset) << 8 * (offset - 8)
    return first, second


@helper
def _length(table: Table, second: int) -> int:
    return second >> 56 if second >= 0 else _load(table.arena, ~second) & 0xFFFFFFFF


@helper
def _is_stored(table: Table, second: int, text: Bytes, start: int, end: int) -> bool:
    if second >= 0 or _length(table, second) != end - start:
        return False
    shift = ~second + LENGTH_BYTES - start
    differs = _load(text, end - 8) ^ _load(table.arena, end - 8 + shift)
    for position in range(start, end - 8, 8):
        differs |= _load(text, position) ^ _load(table.arena, position + shift)
    return differs == 0


@kernel
def add_words(table: Table, text: Bytes, marks: UInt32s, counts: Int64s, index: int) -> int:
    """Count the pieces from `index` on, once each if `counts` is empty.

    Returns the index of the first piece for which there was no room, or len(marks).
    """
    slots, group = table.slots, table.group
    end = at(marks, index - 1) >> FLAG_BITS if index else 0
    while index < len(marks):
        size, stop = 0, min(index + GROUP, len(marks))
        for piece in range(index, stop):
            start, end = end, at(marks, piece) >> FLAG_BITS
            first, second = _key(text, start, end)
            slot = shift_down(_hash(first, second, table.salt), table.shift) * SLOT
            prefetch(slots, slot)
            put(group, size, first)
            put(group, size + 1, second)
            put(group, size + 2, slot)
            put(group, size + 3, piece)
            size += 4 * ((start < end) & (at(marks, piece) & DROPPED == 0))
        for entry in range(0, size, 4):
            first, second = at(group, entry), at(group, entry + 1)
            slot, piece = at(group, entry + 2), at(group, entry + 3)
            count = at(counts, piece) if len(counts) else 1
            if (at(slots, slot) ^ first) | (at(slots, slot + 1) ^ second) == 0 and second >= 0:
                put(slots, slot + 2, at(slots, slot + 2) + count)
            elif not _probe(table, text, marks, piece, first, second, slot, count):
                return piece
        index = stop
    return index


@helper
def _probe(
    table: Table,
    text: Bytes,
    marks: UInt32s,
    piece: int,
    first: int,
    second: int,
    slot: int,
    count: int,
) -> bool:
    slots, used, home = table.slots, table.used, slot
    start, end = at(marks, piece - 1) >> FLAG_BITS if piece else 0, at(marks, piece) >> FLAG_BITS
    while at(slots, slot + 2):
        if at(slots, slot) == first:
            stored = at(slots, slot + 1)
            if stored == second if second >= 0 else _is_stored(table, stored, text, start, end):
                put(slots, slot + 2, at(slots, slot + 2) + count)
                # The commoner word takes the first slot, where finding it costs no branch.
                if at(slots, slot + 2) > at(slots, home + 2):
                    for offset in range(SLOT):
                        displaced = at(slots, home + offset)
                        put(slots, home + offset, at(slots, slot + offset))
                        put(slots, slot + offset, displaced)
                return True
        slot = slot + SLOT if slot + SLOT < len(slots) else 0
    if at(used, USED_SLOTS) >= table.most_words:
        return False
    if second < 0:
        place = at(used, USED_ARENA)
        if place + LENGTH_BYTES + end - start > len(table.arena):
            return False
        for offset in range(LENGTH_BYTES):
            put(table.arena, place + offset, (end - start) >> 8 * offset)
        put(used, USED_ARENA, copy_bytes(text, start, end, table.arena, place + LENGTH_BYTES))
        second = ~place
    put(slots, slot, first)
    put(slots, slot + 1, second)
    put(slots, slot + 2, count)
    put(used, USED_SLOTS, at(used, USED_SLOTS) + 1)
    return True


@kernel
def rehash(old: Int64s, table: Table) -> None:
    slots = table.slots
    for source in range(0, len(old), SLOT):
        if at(old, source + 2):
            digest = _hash(at(old, source), at(old, source + 1), table.salt)
            slot = shift_down(digest, table.shift) * SLOT
            while at(slots, slot + 2):
                slot = slot + SLOT if slot + SLOT < len(slots) else 0
            for offset in range(SLOT):
                put(slots, slot + offset, at(old, source + offset))


@kernel
def partition_words(
    table: Table,
    salt: int,
    word_cursors: Int64s,
    byte_cursors: Int64s,
    text: Bytes,
    ends: Int64s,
    counts: Int64s,
) -> None:
    """Write each word at the cursors of its partition; with empty arrays, only move the cursors."""
    slots = table.slots
    for slot in range(0, len(slots), SLOT):
        if not at(slots, slot + 2):
            continue
        first, second = at(slots, slot), at(slots, slot + 1)
        partition = shift_down(_hash(first, second, salt), 32) * len(word_cursors) >> 32
        word, start = at(word_cursors, partition), at(byte_cursors, partition)
        length = _length(table, second)
        put(word_cursors, partition, word + 1)
        put(byte_cursors, partition, start + length)
        if not len(counts):
            continue
        put(ends, word, start + length)
        put(counts, word, at(slots, slot + 2))
        if second < 0:
            place = ~second + LENGTH_BYTES
            copy_bytes(table.arena, place, place + length, text, start)
        else:
            for offset in range(length):
                put(text, start + offset, (first if offset < 8 else second) >> 8 * (offset & 7))
