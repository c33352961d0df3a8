"""The pairs that may still win: their counts, and heaps to pick the next.

A *ranking* counts the pairs of some groups of words. Plain training has one ranking, and
parity-aware training has one for each language. A *record* is one pair's count in one ranking.

A pair's count never grows after the step in which it first occurs. So a ranking keeps only its best
pairs: those at or above its *floor*. While any of these is left, their best is the best of all.
"""

from typing import NamedTuple

from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, fold_product, prefetch, put
from tok_train.runtime.kernels.jit import helper, kernel

# A row of `PairIndex.records`. KEY is left << 32 | right, so the smaller key wins a tie. SLICE is
# the number of the slice that holds the pair's positions in each segment's pool.
KEY, COUNT, RANKING, SLICE = range(4)
RECORD = 4
# A row of `PairIndex.rankings`: where its heap starts, the entries in it, how many records it may
# have, and how many more than it has now. The floor is the count and key of the worst pair to keep.
HEAP_START, HEAP_SIZE, CAPACITY, ROOM, FLOOR_COUNT, FLOOR_KEY = range(6)
RANKING_FIELDS = 6
# `PairIndex.sizes`: how many records and slices there are.
RECORDS, SLICES = range(2)

_BRANCHES = 4
_GOLDEN = 0x1E3779B97F4A7C15


class PairIndex(NamedTuple):
    records: Int64s
    # A hash table by ranking and key, with open addressing: the number of a record plus one, or 0.
    lookup: Int32s
    # Entries of (count, key). A count here may be out of date, but is never too low.
    heaps: Int64s
    rankings: Int64s
    # For each slice, 1 once its pair has been merged or refused, in whichever ranking.
    is_gone: Bytes
    sizes: Int64s


@helper
def _beats(count: int, key: int, other_count: int, other_key: int) -> bool:
    return (count > other_count) | ((count == other_count) & (key < other_key))


@helper
def is_above_floor(index: PairIndex, ranking: int, count: int, key: int) -> bool:
    rankings, row = index.rankings, ranking * RANKING_FIELDS
    return not _beats(at(rankings, row + FLOOR_COUNT), at(rankings, row + FLOOR_KEY), count, key)


@helper
def _first_slot(index: PairIndex, ranking: int, key: int) -> int:
    return fold_product(key + ranking * _GOLDEN, _GOLDEN) & len(index.lookup) - 1


@helper
def prefetch_slot(index: PairIndex, ranking: int, key: int) -> None:
    prefetch(index.lookup, _first_slot(index, ranking, key))


@helper
def prefetch_record(index: PairIndex, ranking: int, key: int) -> None:
    """Fetch the first record that `find` will look at. Call it a while after `prefetch_slot`."""
    prefetch(index.records, max(at(index.lookup, _first_slot(index, ranking, key)) - 1, 0) * RECORD)


@helper
def find(index: PairIndex, ranking: int, key: int) -> int:
    """Where a pair's record starts in `records`. It is negative if the ranking has none."""
    slot, records = _first_slot(index, ranking, key), index.records
    while True:
        row = (at(index.lookup, slot) - 1) * RECORD
        if row < 0 or (at(records, row + KEY) == key and at(records, row + RANKING) == ranking):
            return row
        slot = slot + 1 & len(index.lookup) - 1


@helper
def _push(heaps: Int64s, root: int, node: int, count: int, key: int) -> None:
    """Add an entry at the last `node` of the heap that starts at `root`, and move it up."""
    while node:
        parent = (node - 1) >> 2
        parent_count, parent_key = at(heaps, root + 2 * parent), at(heaps, root + 2 * parent + 1)
        if not _beats(count, key, parent_count, parent_key):
            break
        put(heaps, root + 2 * node, parent_count)
        put(heaps, root + 2 * node + 1, parent_key)
        node = parent
    put(heaps, root + 2 * node, count)
    put(heaps, root + 2 * node + 1, key)


@helper
def _replace_top(index: PairIndex, ranking: int, size: int, count: int, key: int) -> None:
    """Put an entry at the top of a ranking's heap, and move it down.

    The entries that move up will soon be looked at, so their slots and then records are fetched.
    """
    heaps, root, node = index.heaps, at(index.rankings, ranking * RANKING_FIELDS + HEAP_START), 0
    while True:
        best, best_count, best_key = node, count, key
        for child in range(_BRANCHES * node + 1, min(_BRANCHES * (node + 1) + 1, size)):
            prefetch(heaps, root + 2 * (_BRANCHES * child + 1))
            child_count, child_key = at(heaps, root + 2 * child), at(heaps, root + 2 * child + 1)
            if _beats(child_count, child_key, best_count, best_key):
                best, best_count, best_key = child, child_count, child_key
        put(heaps, root + 2 * node, best_count)
        put(heaps, root + 2 * node + 1, best_key)
        if node <= _BRANCHES:
            prefetch_record(index, ranking, best_key)
        elif node <= _BRANCHES * (_BRANCHES + 1):
            prefetch_slot(index, ranking, best_key)
        if best == node:
            break
        node = best


@helper
def add_record(index: PairIndex, ranking: int, key: int, count: int, slice_: int) -> None:
    """Enter a pair in a ranking, which must have room for it."""
    number, rankings, row = at(index.sizes, RECORDS), index.rankings, ranking * RANKING_FIELDS
    put(index.sizes, RECORDS, number + 1)
    slot = _first_slot(index, ranking, key)
    while at(index.lookup, slot):
        slot = slot + 1 & len(index.lookup) - 1
    put(index.lookup, slot, number + 1)
    put(index.records, number * RECORD + KEY, key)
    put(index.records, number * RECORD + COUNT, count)
    put(index.records, number * RECORD + RANKING, ranking)
    put(index.records, number * RECORD + SLICE, slice_)
    size = at(rankings, row + HEAP_SIZE)
    put(rankings, row + HEAP_SIZE, size + 1)
    _push(index.heaps, at(rankings, row + HEAP_START), size, count, key)


@helper
def best_record(index: PairIndex, ranking: int) -> int:
    """Where the record of a ranking's best pair starts in `records`, or -1 if it has none."""
    heaps, row = index.heaps, ranking * RANKING_FIELDS
    root, size = at(index.rankings, row + HEAP_START), at(index.rankings, row + HEAP_SIZE)
    while size > 0:
        key = at(heaps, root + 1)
        record = find(index, ranking, key)
        count = at(index.records, record + COUNT)
        is_gone = at(index.is_gone, at(index.records, record + SLICE))
        if is_gone or not is_above_floor(index, ranking, count, key):
            size -= 1
            put(index.rankings, row + HEAP_SIZE, size)
            count, key = at(heaps, root + 2 * size), at(heaps, root + 2 * size + 1)
        elif count == at(heaps, root):
            return record
        _replace_top(index, ranking, size, count, key)
    return -1


@kernel
def add_records(index: PairIndex, records: Int64s) -> None:
    for row in range(0, len(records), RECORD):
        ahead = min(row + 16 * RECORD, len(records) - RECORD)
        prefetch_slot(index, at(records, ahead + RANKING), at(records, ahead + KEY))
        key, count = at(records, row + KEY), at(records, row + COUNT)
        add_record(index, at(records, row + RANKING), key, count, at(records, row + SLICE))
