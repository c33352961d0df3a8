"""Helpers for kernels that hash, compare and copy words, eight bytes at a time.

A word's key is two int64. A word of up to 15 bytes is its own key, with its length in the last
byte. The key of a longer word is a digest and LONG, so a match must be checked against the text.
A table keeps that text in its arena, and stores a *locator* of it in place of LONG. For caches, a
word of up to 7 bytes also has a *short key* of one int64.
"""

import numpy as np

from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at, fold_product, load64, put, shift_down, store64
from tok_train.runtime.kernels.jit import helper
from tok_train.splitting.pieces import DROPPED, FLAG_BITS

KEY_BYTES = 16
LONG = -1
LENGTH_SHIFT = 56
# In a table's `used`, where entry 0 is the table's own: the bytes of the arena that are taken.
USED_ARENA = 1
_LENGTH_BITS = 32 - FLAG_BITS

_ODD = (0x2D358DCCAA6C78A5, 0x4B33A62ED433D4A3, 0x1E3779B97F4A7C15)
# For each length, the bits of the first and of the second half of the key that belong to the word.
_MASKS = np.array(
    [(1 << 8 * min(max(length - skip, 0), 8)) - 1 for length in range(16) for skip in (0, 8)],
    np.uint64,
).view(np.int64)

# A short key is a word's bytes, masked, and a tag that holds its length. Mask and tag
# are looked up by the piece's shape, which is its length above its flags.
LONGEST_SHORT = 7
_LAST_SHAPE = (LONGEST_SHORT + 1) << FLAG_BITS
_LENGTHS = np.arange(_LAST_SHAPE + 1) >> FLAG_BITS
_IS_KEPT = (np.arange(_LAST_SHAPE + 1) & DROPPED == 0) | (_LENGTHS == 0)
_IS_SHORT = _IS_KEPT & (_LENGTHS <= LONGEST_SHORT)
_SHORT_MASKS = np.where(_IS_SHORT, (1 << 8 * _LENGTHS) - 1, 0)
_SHORT_TAGS = np.where(_IS_SHORT, _LENGTHS << LENGTH_SHIFT, -1)


@helper
def load(text: Bytes, position: int) -> int:
    return np.int64(load64(text, position))  # type: ignore[return-value]


@helper
def word_key(text: Bytes, start: int, length: int) -> tuple[int, int]:
    """KEY_BYTES must be readable at `start`, even if the word is shorter."""
    if length < KEY_BYTES:
        first = load(text, start) & at(_MASKS, 2 * length)
        return first, load(text, start + 8) & at(_MASKS, 2 * length + 1) | length << LENGTH_SHIFT
    digest, last = length, start + length - 8
    while start < last:
        digest += fold_product(digest ^ load(text, start), _ODD[2])
        start += 8
    return fold_product(digest ^ load(text, last), _ODD[2]), LONG


@helper
def short_key(text: Bytes, start: int, mark: int) -> int:
    """The key of the piece from `start` to `mark`: 0 if it is empty, -1 if long or dropped."""
    shape = min(mark - (start << FLAG_BITS), _LAST_SHAPE)
    return load(text, start) & at(_SHORT_MASKS, shape) | at(_SHORT_TAGS, shape)


@helper
def short_slot(key: int, bits: int) -> int:
    return shift_down(key * _ODD[0], 64 - bits)


@helper
def keep_long_word(text: Bytes, start: int, length: int, arena: Bytes, used: Int64s) -> int:
    """Copy a word to `arena`. Returns its locator: the complement of its place and length."""
    place = at(used, USED_ARENA)
    copy_word(text, start, arena, place, length)
    put(used, USED_ARENA, place + length)
    return ~(place << _LENGTH_BITS | length)


@helper
def stored_length(second: int) -> int:
    """The length of the word whose key has this second half, or locator."""
    return second >> LENGTH_SHIFT if second >= 0 else ~second & ((1 << _LENGTH_BITS) - 1)


@helper
def stored_place(locator: int) -> int:
    return ~locator >> _LENGTH_BITS


@helper
def is_stored(stored: int, arena: Bytes, text: Bytes, start: int, length: int) -> bool:
    """Whether a long word is the one whose slot holds `stored` as the second half of its key."""
    place = stored_place(stored)
    return stored_length(stored) == length and is_same(text, start, arena, place, length)


@helper
def key_hash(first: int, second: int, salt: int) -> int:
    """Its top bits are the best. Every negative `second` counts as LONG."""
    return fold_product(first ^ _ODD[0], max(second, LONG) ^ _ODD[1]) * salt


@helper
def is_same(text: Bytes, start: int, other: Bytes, other_start: int, length: int) -> bool:
    """Whether two words of this length are equal. It reads up to 8 bytes past their ends."""
    offset = differences = 0
    while offset + 8 <= length:
        differences |= load(text, start + offset) ^ load(other, other_start + offset)
        offset += 8
    rest = load(text, start + offset) ^ load(other, other_start + offset)
    return differences | rest & at(_MASKS, 2 * (length - offset)) == 0


@helper
def copy_word(source: Bytes, start: int, target: Bytes, place: int, length: int) -> None:
    """It reads and writes up to KEY_BYTES past the end of the word."""
    offset = 0
    while offset < length:
        store64(target, place + offset, load(source, start + offset))
        store64(target, place + offset + 8, load(source, start + offset + 8))
        offset += KEY_BYTES
