"""The pairs that may still win: their counts, their positions, and a heap to pick the next.

A pair's count never grows after the step in which it is born. So only the best pairs are kept:
those at or above a floor. While one is above the floor, the best of them is the best of all.
"""

from typing import NamedTuple

from tok_train.runtime.arrays import Int32s, Int64s, UInt32s
from tok_train.runtime.intrinsics import at, put, shift_down
from tok_train.runtime.jit import helper, kernel

# A record. The key is left << 32 | right, so the smaller key wins a tie.
KEY, COUNT, FIRST, SIZE = range(4)
RECORD = 4
# `PairIndex.state`.
RECORDS, POOL_USED, HEAP_SIZE, FLOOR_COUNT, FLOOR_KEY = range(5)

_BRANCHES = 4
_GOLDEN = 0x1E3779B97F4A7C15


class PairIndex(NamedTuple):
    # In order of birth, which is also the order of their slices in the pool.
    records: Int64s
    # Open addressing by key: the place of a record plus one, or 0.
    lookup: Int32s
    # Entries of (count, key). A count here may be out of date, but never too low.
    heap: Int64s
    # The positions where each pair starts, ascending. Some have been merged away since.
    pool: UInt32s
    state: Int64s


@helper
def beats(count: int, key: int, other_count: int, other_key: int) -> bool:
    return (count > other_count) | ((count == other_count) & (key < other_key))


@helper
def is_above_floor(index: PairIndex, count: int, key: int) -> bool:
    return not beats(at(index.state, FLOOR_COUNT), at(index.state, FLOOR_KEY), count, key)


@helper
def home_slot(index: PairIndex, key: int) -> int:
    mixed = key * _GOLDEN
    return shift_down((mixed ^ shift_down(mixed, 29)) * _GOLDEN, 32) & len(index.lookup) - 1


@helper
def find(index: PairIndex, key: int) -> int:
    """The place of a pair's record, or -1."""
    slot = home_slot(index, key)
    while True:
        record = (at(index.lookup, slot) - 1) * RECORD
        if record < 0 or at(index.records, record + KEY) == key:
            return max(record, -1)
        slot = slot + 1 & len(index.lookup) - 1


@helper
def add_pair(index: PairIndex, key: int, count: int, size: int) -> int:
    """Record a new pair, and return where its `size` positions go in the pool."""
    number, first = at(index.state, RECORDS), at(index.state, POOL_USED)
    put(index.state, RECORDS, number + 1)
    put(index.state, POOL_USED, first + size)
    put(index.records, number * RECORD + KEY, key)
    put(index.records, number * RECORD + COUNT, count)
    put(index.records, number * RECORD + FIRST, first)
    put(index.records, number * RECORD + SIZE, size)
    slot = home_slot(index, key)
    while at(index.lookup, slot):
        slot = slot + 1 & len(index.lookup) - 1
    put(index.lookup, slot, number + 1)

    heap, node = index.heap, at(index.state, HEAP_SIZE)
    put(index.state, HEAP_SIZE, node + 1)
    while node:
        parent = (node - 1) >> 2
        if not beats(count, key, at(heap, 2 * parent), at(heap, 2 * parent + 1)):
            break
        put(heap, 2 * node, at(heap, 2 * parent))
        put(heap, 2 * node + 1, at(heap, 2 * parent + 1))
        node = parent
    put(heap, 2 * node, count)
    put(heap, 2 * node + 1, key)
    return first


@helper
def best_pair(index: PairIndex) -> int:
    """The record of the best pair, or -1. A pair leaves the heap by having its count set to 0."""
    heap = index.heap
    while at(index.state, HEAP_SIZE) > 0:
        size, key = at(index.state, HEAP_SIZE), at(heap, 1)
        record = find(index, key)
        count = at(index.records, record + COUNT)
        if count == at(heap, 0):
            return record
        if not is_above_floor(index, count, key):
            size -= 1
            put(index.state, HEAP_SIZE, size)
            count, key = at(heap, 2 * size), at(heap, 2 * size + 1)
        node = 0
        while True:
            best, best_count, best_key = node, count, key
            for child in range(_BRANCHES * node + 1, min(_BRANCHES * (node + 1) + 1, size)):
                child_count, child_key = at(heap, 2 * child), at(heap, 2 * child + 1)
                if beats(child_count, child_key, best_count, best_key):
                    best, best_count, best_key = child, child_count, child_key
            put(heap, 2 * node, best_count)
            put(heap, 2 * node + 1, best_key)
            if best == node:
                break
            node = best
    return -1


@kernel
def drop_below_floor(index: PairIndex) -> None:
    """Forget the pairs that have fallen below the floor, and close the holes that they leave."""
    records, pool = index.records, index.pool
    end = at(index.state, RECORDS) * RECORD
    for field in (RECORDS, POOL_USED, HEAP_SIZE):
        put(index.state, field, 0)
    for slot in range(len(index.lookup)):
        put(index.lookup, slot, 0)
    for record in range(0, end, RECORD):
        key, count = at(records, record + KEY), at(records, record + COUNT)
        if is_above_floor(index, count, key):
            source, size = at(records, record + FIRST), at(records, record + SIZE)
            target = add_pair(index, key, count, size)
            for offset in range(size):
                put(pool, target + offset, at(pool, source + offset))
