"""A hash table from pairs of small integers to an integer, for kernels."""

import numpy as np
from numpy.typing import ArrayLike

from tok_train.runtime.arrays import Int64s
from tok_train.runtime.kernels.intrinsics import at, fold_product, put
from tok_train.runtime.kernels.jit import helper, kernel

# What a pair without an entry maps to. It is above every value.
ABSENT = 2**31 - 1

# The key of a slot that is not in use.
FREE = -1
_GOLDEN = 0x1E3779B97F4A7C15


def pair_table(entries: ArrayLike) -> Int64s:
    """A table of rows (first, second, value), all below ABSENT. Of equal pairs, the last wins.

    It uses linear probing. A slot is two int64: `first << 32 | second`, and the value.
    """
    rows = np.asarray(entries, np.int64).reshape(-1, 3)
    slots = empty_table(1 << (3 * len(rows)).bit_length())
    fill(slots, np.column_stack([rows[:, 0] << 32 | rows[:, 1], rows[:, 2]]).ravel())
    return slots


def empty_table(slot_count: int) -> Int64s:
    """`slot_count` is a power of two."""
    slots = np.full(2 * slot_count, FREE, np.int64)  # `np.tile` takes several times as long.
    slots[1::2] = ABSENT
    return slots


@helper
def look_up(slots: Int64s, first: int, second: int) -> int:
    """The value of a pair, or ABSENT. A pair with a negative member is always absent."""
    return at(slots, find_slot(slots, first << 32 | second) + 1)


@helper
def first_slot(slots: Int64s, key: int) -> int:
    return fold_product(key, _GOLDEN) & len(slots) - 2


@helper
def find_slot(slots: Int64s, key: int) -> int:
    """The index of the slot that holds `key`, or of the free slot where it belongs."""
    slot = first_slot(slots, key)
    while at(slots, slot) != key and at(slots, slot) != FREE:
        slot = slot + 2 & len(slots) - 2
    return slot


@kernel
def fill(slots: Int64s, entries: Int64s) -> None:
    """`entries` has a key and a value for each, as another table has. FREE keys are skipped."""
    for entry in range(0, len(entries), 2):
        if at(entries, entry) != FREE:
            slot = find_slot(slots, at(entries, entry))
            put(slots, slot, at(entries, entry))
            put(slots, slot + 1, at(entries, entry + 1))
