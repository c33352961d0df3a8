"""The pairs that may still win: their counts, and heaps to pick the next.

A ranking counts the pairs of some shards. Plain training has one ranking, and parity-aware training
has one for each language.

A pair's count never grows after the step in which it first occurs. So a ranking keeps only the
best pairs: those at or above its floor. While any of them is still there, the best of them is the
best of all. A pair has a record if any ranking keeps it.
"""

from typing import NamedTuple

from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, fold_product, prefetch, put
from tok_train.runtime.kernels.jit import helper, kernel

# A row of `PairIndex.rankings`. A ranking counts the shards from FIRST_SHARD up to END_SHARD.
FIRST_SHARD, END_SHARD, HEAP_SIZE, FLOOR_COUNT, FLOOR_KEY = range(5)
RANKING = 5

_BRANCHES = 4
_GOLDEN = 0x1E3779B97F4A7C15


class PairIndex(NamedTuple):
    # A row of `width` for each record, oldest first: the pair's key, then its count in each
    # ranking. A key is left << 32 | right, so the smaller key wins a tie.
    records: Int64s
    width: int
    capacity: int
    # One number: how many records there are.
    size: Int64s
    # Open addressing by key: the number of a record plus one, or 0.
    lookup: Int32s
    # For each ranking, `heap_capacity` entries of (count, key). A count here may be out of date,
    # but is never too low.
    heaps: Int64s
    heap_capacity: int
    rankings: Int64s


@helper
def _beats(count: int, key: int, other_count: int, other_key: int) -> bool:
    return (count > other_count) | ((count == other_count) & (key < other_key))


@helper
def is_above_floor(rankings: Int64s, ranking: int, count: int, key: int) -> bool:
    row = ranking * RANKING
    return not _beats(at(rankings, row + FLOOR_COUNT), at(rankings, row + FLOOR_KEY), count, key)


@helper
def prefetch_slot(lookup: Int32s, key: int) -> None:
    prefetch(lookup, fold_product(key, _GOLDEN) & len(lookup) - 1)


@helper
def prefetch_record(index: PairIndex, key: int) -> None:
    """It follows `prefetch_slot`, and fetches the first record that `find` will look at."""
    record = at(index.lookup, fold_product(key, _GOLDEN) & len(index.lookup) - 1) - 1
    prefetch(index.records, max(record, 0) * index.width)


@helper
def _slot(index: PairIndex, key: int) -> int:
    """The slot of `lookup` that holds a pair, or the empty one where it would go."""
    slot = fold_product(key, _GOLDEN) & len(index.lookup) - 1
    while True:
        record = at(index.lookup, slot) - 1
        if record < 0 or at(index.records, record * index.width) == key:
            return slot
        slot = slot + 1 & len(index.lookup) - 1


@helper
def find(index: PairIndex, key: int) -> int:
    """The number of a pair's record, or -1."""
    return at(index.lookup, _slot(index, key)) - 1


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
def _replace_top(heaps: Int64s, root: int, size: int, count: int, key: int) -> None:
    """Put an entry at the top of the heap that starts at `root`, and move it down."""
    node = 0
    while True:
        best, best_count, best_key = node, count, key
        for child in range(_BRANCHES * node + 1, min(_BRANCHES * (node + 1) + 1, size)):
            child_count, child_key = at(heaps, root + 2 * child), at(heaps, root + 2 * child + 1)
            if _beats(child_count, child_key, best_count, best_key):
                best, best_count, best_key = child, child_count, child_key
        put(heaps, root + 2 * node, best_count)
        put(heaps, root + 2 * node + 1, best_key)
        if best == node:
            break
        node = best


@helper
def add_pair(index: PairIndex, ranking: int, key: int, count: int) -> None:
    """Enter a pair in a ranking. It gets the next record, unless it has one already."""
    slot = _slot(index, key)
    if not at(index.lookup, slot):
        record = at(index.size, 0)
        put(index.size, 0, record + 1)
        put(index.lookup, slot, record + 1)
        put(index.records, record * index.width, key)
    put(index.records, (at(index.lookup, slot) - 1) * index.width + 1 + ranking, count)
    size = at(index.rankings, ranking * RANKING + HEAP_SIZE)
    put(index.rankings, ranking * RANKING + HEAP_SIZE, size + 1)
    _push(index.heaps, 2 * index.heap_capacity * ranking, size, count, key)


@helper
def best_pair(index: PairIndex, ranking: int) -> int:
    """The record of a ranking's best pair, or -1. To remove a pair, set its count to 0."""
    heaps, root = index.heaps, 2 * index.heap_capacity * ranking
    size = at(index.rankings, ranking * RANKING + HEAP_SIZE)
    while size > 0:
        key = at(heaps, root + 1)
        record = find(index, key)
        count = at(index.records, record * index.width + 1 + ranking)
        if count == at(heaps, root):
            return record
        if not is_above_floor(index.rankings, ranking, count, key):
            size -= 1
            put(index.rankings, ranking * RANKING + HEAP_SIZE, size)
            count, key = at(heaps, root + 2 * size), at(heaps, root + 2 * size + 1)
        _replace_top(heaps, root, size, count, key)
    return -1


@kernel
def fill_from_records(index: PairIndex) -> None:
    """Fill the lookup table and the heaps, which must be empty, from the records."""
    for record in range(at(index.size, 0)):
        key = at(index.records, record * index.width)
        put(index.lookup, _slot(index, key), record + 1)
        for ranking in range(index.width - 1):
            count = at(index.records, record * index.width + 1 + ranking)
            if is_above_floor(index.rankings, ranking, count, key):
                add_pair(index, ranking, key, count)
