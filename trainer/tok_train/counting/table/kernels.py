"""The kernels of the word table: open addressing with linear probing, behind a small cache.

A slot is three int64: the two of the word's key (see word_keys.py), and its count, which is 0 in a
free slot. The text of a long word lies in the arena, and the second half of its key is its
locator there.

Most words of a text are short and common. The cache counts those without a branch, in memory that
stays close to the processor, which saves a fifth of the time of counting code.txt. Every word in
the cache also has a slot, and its true count is the sum of the two.
"""

from typing import NamedTuple

import numpy as np

from tok_train.counting.table.packed import PARTITION_BITS, number_size, write_number
from tok_train.counting.table.word_keys import (
    KEY_BYTES,
    LENGTH_SHIFT,
    LONGEST_SHORT,
    USED_ARENA,
    copy_word,
    is_stored,
    keep_long_word,
    key_hash,
    short_key,
    short_slot,
    stored_length,
    stored_place,
    word_key,
)
from tok_train.runtime.arrays import Bytes, Int64s, UInt32s
from tok_train.runtime.kernels.intrinsics import at, prefetch, put, shift_down, store64
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import DROPPED, FLAG_BITS, piece_start

SLOT = 3
FIRST, SECOND, COUNT = range(SLOT)
USED_SLOTS = 0
# Pieces are counted in groups of this many, so that their slots can be prefetched together. That
# saves about a tenth of the CPU time of counting tail.txt.
GROUP = 256
CACHE_BITS = 13
# The key 1 is no word's. It keeps an empty piece, whose key is 0, from matching the first entry.
EMPTY_CACHE = np.pad(np.ones(1, np.int64), (0, (2 << CACHE_BITS) - 1))

_PARTITION_SALT = 0x5851F42D4C957F2D


class Table(NamedTuple):
    slots: Int64s
    arena: Bytes
    used: Int64s
    # For each entry, a key and a count.
    cache: Int64s
    # For each entry of the cache, where its word's slot starts.
    cached_slots: Int64s
    # Scratch space: the pieces of a group that the cache missed, and their keys and first slots.
    missed: Int64s
    keys: Int64s
    # A hash shifted down by this is a slot's number.
    shift: int
    most_words: int
    # Each table hashes differently. Otherwise words that are copied from one table in the order of
    # its slots would collide in the next.
    salt: int


@kernel
def add_words(
    table: Table, text: Bytes, marks: UInt32s, counts: Int64s, index: int, stop: int
) -> int:
    """Count the pieces from `index` to `stop`, once each if `counts` is empty.

    KEY_BYTES of text must follow the last. Returns `stop`, or the first piece without room.
    """
    while index < stop:
        group_end = min(index + GROUP, stop)
        size = piece_start(marks, group_end) - piece_start(marks, index)
        if at(table.used, USED_SLOTS) + GROUP > table.most_words:
            break
        if at(table.used, USED_ARENA) + size + KEY_BYTES > len(table.arena):
            break
        if len(counts):
            missed = group_end - index
            for entry in range(missed):
                put(table.missed, entry, index + entry)
        else:
            missed = _count_cached(table, text, marks, index, group_end)
        for entry in range(_prefetch_slots(table, text, marks, missed)):
            piece = at(table.missed, entry)
            _add(table, entry, text, marks, at(counts, piece) if len(counts) else 1)
        index = group_end
    return index


@helper
def _count_cached(table: Table, text: Bytes, marks: UInt32s, piece: int, stop: int) -> int:
    """Count the pieces that are in the cache. List the others, and return how many they are."""
    missed, start = 0, piece_start(marks, piece)
    while piece < stop:
        mark = at(marks, piece)
        key = short_key(text, start, mark)
        entry = 2 * short_slot(key, CACHE_BITS)
        is_hit = at(table.cache, entry) == key
        put(table.cache, entry + 1, at(table.cache, entry + 1) + is_hit)
        put(table.missed, missed, piece)
        missed += 1 - is_hit
        piece, start = piece + 1, mark >> FLAG_BITS
    return missed


@helper
def _prefetch_slots(table: Table, text: Bytes, marks: UInt32s, missed: int) -> int:
    """Note the key and slot of each missed piece that is a word. Returns how many are words."""
    words = 0
    for entry in range(missed):
        piece = at(table.missed, entry)
        start, mark = piece_start(marks, piece), at(marks, piece)
        length = (mark >> FLAG_BITS) - start
        first, second = word_key(text, start, length)
        slot = shift_down(key_hash(first, second, table.salt), table.shift) * SLOT
        prefetch(table.slots, slot)
        prefetch(table.slots, slot + 2 * SLOT - 1)
        put(table.missed, words, piece)
        put(table.keys, 3 * words, first)
        put(table.keys, 3 * words + 1, second)
        put(table.keys, 3 * words + 2, slot)
        words += (length > 0) & (mark & DROPPED == 0)
    return words


@helper
def _add(table: Table, entry: int, text: Bytes, marks: UInt32s, count: int) -> None:
    """Add to the count of a word that `_prefetch_slots` has noted."""
    slots, keys, arena = table.slots, table.keys, table.arena
    first, second, slot = at(keys, 3 * entry), at(keys, 3 * entry + 1), at(keys, 3 * entry + 2)
    start = length = 0
    if second < 0:
        start = piece_start(marks, at(table.missed, entry))
        length = piece_start(marks, at(table.missed, entry) + 1) - start
    while at(slots, slot + COUNT):
        if at(slots, slot + FIRST) == first:
            stored = at(slots, slot + SECOND)
            if stored == second or (second < 0 and is_stored(stored, arena, text, start, length)):
                put(slots, slot + COUNT, at(slots, slot + COUNT) + count)
                if 0 <= second >> LENGTH_SHIFT <= LONGEST_SHORT:
                    _cache(table, first | second, slot)
                return
        slot = _next(slots, slot)
    if second < 0:
        second = keep_long_word(text, start, length, arena, table.used)
    put(slots, slot + FIRST, first)
    put(slots, slot + SECOND, second)
    put(slots, slot + COUNT, count)
    put(table.used, USED_SLOTS, at(table.used, USED_SLOTS) + 1)


@helper
def _next(slots: Int64s, slot: int) -> int:
    return slot + SLOT if slot + SLOT < len(slots) else 0


@helper
def _cache(table: Table, key: int, slot: int) -> None:
    """Put a word in the cache. The count of the word that it displaces goes to that word's slot."""
    entry = short_slot(key, CACHE_BITS)
    displaced = at(table.cached_slots, entry) + COUNT
    put(table.slots, displaced, at(table.slots, displaced) + at(table.cache, 2 * entry + 1))
    put(table.cache, 2 * entry, key)
    put(table.cache, 2 * entry + 1, 0)
    put(table.cached_slots, entry, slot)


@kernel
def gather_slots(slots: Int64s, cache: Int64s, cached_slots: Int64s) -> None:
    """Empty the cache into the slots, and move the used slots to the front."""
    for entry in range(len(cached_slots)):
        count = at(cached_slots, entry) + COUNT
        put(slots, count, at(slots, count) + at(cache, 2 * entry + 1))
    target = 0
    for slot in range(0, len(slots), SLOT):
        _copy_slot(slots, slot, slots, target)
        target += SLOT * (at(slots, slot + COUNT) != 0)


@helper
def _copy_slot(source: Int64s, slot: int, target: Int64s, place: int) -> None:
    put(target, place + FIRST, at(source, slot + FIRST))
    put(target, place + SECOND, at(source, slot + SECOND))
    put(target, place + COUNT, at(source, slot + COUNT))


@kernel
def rehash(gathered: Int64s, slots: Int64s, salt: int, shift: int) -> None:
    for old in range(0, len(gathered), SLOT):
        digest = key_hash(at(gathered, old + FIRST), at(gathered, old + SECOND), salt)
        slot = shift_down(digest, shift) * SLOT
        while at(slots, slot + COUNT):
            slot = _next(slots, slot)
        _copy_slot(gathered, old, slots, slot)


@kernel
def pack(gathered: Int64s, arena: Bytes, words: Int64s, cursors: Int64s, data: Bytes) -> None:
    """Write each word to `data` at the cursor of its partition, and move the cursor on.

    With no `data`, only move the cursors and count the `words` of each partition.
    """
    for slot in range(0, len(gathered), SLOT):
        first, second = at(gathered, slot + FIRST), at(gathered, slot + SECOND)
        length, count = stored_length(second), at(gathered, slot + COUNT)
        partition = shift_down(key_hash(first, second, _PARTITION_SALT), 64 - PARTITION_BITS)
        position = at(cursors, partition)
        if not len(data):
            put(words, partition, at(words, partition) + 1)
            position += number_size(length) + number_size(count)
        else:
            position = write_number(data, write_number(data, position, length), count)
            prefetch(data, position + 128)
            if second < 0:
                copy_word(arena, stored_place(second), data, position, length)
            else:
                store64(data, position, first)
                store64(data, position + 8, second)
        put(cursors, partition, position + length)
