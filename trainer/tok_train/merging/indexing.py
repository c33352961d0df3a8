"""Builds the index of pairs from the cells, and shrinks it when it is full. It owns the memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tok_train.merging.cells import Cells
from tok_train.merging.merge_loop import (
    END_TO_INDEX,
    IS_SUMMED,
    NEXT_TO_INDEX,
    TOKENS,
    Work,
)
from tok_train.merging.pair_index import (
    FLOOR_COUNT,
    FLOOR_KEY,
    HEAP_SIZE,
    RANKING,
    PairIndex,
    fill_from_records,
)
from tok_train.merging.rounds import SPACING, new_board
from tok_train.merging.shards import ARRAYS, NOTES, TALLY, Shard, keep_slices, sort_positions
from tok_train.merging.token_table import TokenTable
from tok_train.runtime.arrays import Int64s, UInt32s
from tok_train.runtime.parallel import for_each, in_order

_FEWEST_KEPT = 20_000
_KEPT_PER_MERGE = 2
# Each of many rankings keeps enough pairs for this many times an even share of the merges.
_SHARES_PER_RANKING = 4
# Up to this many tokens, a table of all pairs fits the processor's cache.
_FEW_TOKENS = 360
# A shard with fewer cells than half of this gets a pool that cannot fill up.
_LEAST_SPARE = 2**18
# For that pool, and for the table of all pairs.
_BYTES_PER_SHARD = 2**21
# The floor's key while a ranking has lost no pair to it.
_ANY_KEY = 2**63 - 1


def pairs_to_keep(merges: int, rankings: int) -> int:
    """How many pairs each ranking should keep, with `merges` to go."""
    kept = max(_KEPT_PER_MERGE * merges, _FEWEST_KEPT)
    return max(kept * min(rankings, _SHARES_PER_RANKING) // rankings, 1)


def memory_needed(cells: int, tokens: int, shards: int, rankings: int) -> int:
    """The bytes that merging takes, up to a vocabulary of `tokens`."""
    kept, tokens = pairs_to_keep(tokens, rankings), min(tokens, cells)
    records = min(2 * rankings * kept + 2 * tokens, 3 * cells)
    heap_entries = rankings * min(2 * kept + 2 * tokens, 3 * cells)
    # A cell has 4 bytes, 5 in the pool, and up to 2 in the notes of the largest step.
    for_cells = 11 * cells
    for_pairs = (52 + 12 * rankings + 4 * shards) * records + 16 * heap_entries
    return for_cells + for_pairs + 170 * tokens + shards * (80 * tokens + _BYTES_PER_SHARD)


def build_index(
    cells: Cells,
    tokens: TokenTable,
    step: Int64s,
    rankings: Sequence[range],
    kept: int,
    lowest_count: int,
    threads: int,
) -> Work:
    """Sort the positions of all pairs, and allocate all that the merge loop needs.

    With few tokens and no merges yet, they are sorted by pair, and the index is complete. Otherwise
    they are sorted by left token, and the loop indexes one token's pairs in each round.
    """
    size, goal = int(step[TOKENS]), len(tokens.spans)
    # With rows of exactly 256 entries, all would compete for the same few lines of the cache.
    width = size + 24 if size <= _FEW_TOKENS and tokens.spans.max(initial=1) == 1 else 0
    numbers = range(len(cells.stretches))
    stretch_ends = [sizes.cumsum() for _, sizes in cells.stretches]

    def sort(number: int, cursors: UInt32s, counts: Int64s, pool: UInt32s) -> None:
        symbols = cells.symbols[cells.starts[number] : cells.starts[number + 1]]
        ends, weights = stretch_ends[number], cells.stretches[number].weights
        sort_positions(symbols, ends, weights, tokens.spans, width, cursors, counts, pool)

    sizes = np.zeros((len(numbers), size * max(width, 1) + 1), np.uint32)
    counts = np.zeros(sizes.shape, np.int64)
    for_each(lambda n: sort(n, sizes[n], counts[n], np.empty(0, np.uint32)), numbers, threads)

    found = np.flatnonzero(sizes.any(axis=0)) if width else np.empty(0, np.int64)

    def room_for(pairs: int) -> int:
        """Twice as many, if there can be so many, and what one step can add."""
        return max(min(2 * pairs, 3 * len(cells.symbols)), len(found)) + 2 * goal

    index = _empty_index(rankings, room_for(len(rankings) * kept), room_for(kept), lowest_count)
    shards, starts = _allocate_shards(cells, sizes, rankings, index.capacity, goal)
    new_codes = np.empty(2 * goal + 1, np.int32)
    work = Work(shards, starts, index, tokens, step, new_codes, new_board(len(numbers)))

    def store(number: int) -> None:
        shard = shard_of(work, number)
        shard.stretch_ends[:], shard.weights[:] = stretch_ends[number], cells.stretches[number][0]
        bounds = np.cumsum(np.r_[1, sizes[number, :-1]], dtype=np.uint32)
        shard.bounds[: len(found) + 1] = bounds[np.r_[0, found + 1]]
        if not width:
            shard.token_bounds[: size + 1] = bounds
        bounds[-1] = 0
        sort(number, bounds, counts[number], shard.pool)

    for_each(store, numbers, threads)
    keys = found // width << 32 | found % width if width else found
    totals = (counts[ranking.start : ranking.stop, found].sum(axis=0) for ranking in rankings)
    _load(index, np.column_stack([keys, *totals]))
    step[[NEXT_TO_INDEX, END_TO_INDEX, IS_SUMMED]] = 0, 0 if width else size, 0
    return work


def shard_of(work: Work, number: int) -> Shard:
    starts = work.starts.reshape(-1, ARRAYS)
    places = zip(list[Any](work.shards), starts[number], starts[number + 1], strict=True)
    return Shard._make(array[start:end] for array, start, end in places)


def keep_best(work: Work, kept: int, threads: int) -> bool:
    """Raise each floor until `kept` pairs are left above it, and forget the pairs below.

    Returns whether that has freed enough of every pool to be worth going on with.
    """
    index = work.pairs
    records = index.records.reshape(-1, index.width)[: index.size[0]]
    keys, is_kept = records[:, 0], np.zeros(len(records), np.bool_)
    for ranking, counts in zip(index.rankings.reshape(-1, RANKING), records.T[1:], strict=True):
        above = _above_floor(ranking, keys, counts)
        if np.count_nonzero(above) > kept:
            ranking[[FLOOR_COUNT, FLOOR_KEY]] = _nth_best(keys[above], counts[above], kept)
            above = _above_floor(ranking, keys, counts)
        is_kept |= above
    remaining = np.flatnonzero(is_kept)
    _load(index, records[remaining])

    def compact(number: int) -> bool:
        shard = shard_of(work, number)
        keep_slices(shard.pool, shard.bounds, remaining)
        used = int(shard.bounds[len(remaining)]) + int(shard.totals[NOTES])
        return used + len(shard.pool) // 16 <= len(shard.pool)

    return all(list(in_order(compact, range(len(work.starts) // ARRAYS - 1), threads)))


def has_lost_pairs(work: Work, ranking: int) -> bool:
    """Whether a ranking's floor has been raised, so that the cells hold pairs which it lacks."""
    return bool(work.pairs.rankings[ranking * RANKING + FLOOR_KEY] != _ANY_KEY)


def _above_floor(ranking: Int64s, keys: Int64s, counts: Int64s) -> NDArray[np.bool_]:
    count, key = int(ranking[FLOOR_COUNT]), int(ranking[FLOOR_KEY])
    return (counts > count) | ((counts >= count) & (keys <= key))


def _nth_best(keys: Int64s, counts: Int64s, place: int) -> tuple[int, int]:
    """The count and key of the pair in this place, from 1."""
    count = int(np.partition(counts, -place)[-place])
    among_equals = place - int(np.count_nonzero(counts > count)) - 1
    return count, int(np.partition(keys[counts == count], among_equals)[among_equals])


def _load(index: PairIndex, records: Int64s) -> None:
    """Replace all records."""
    # A record that is added later must start with a count of 0 in every ranking.
    index.records[records.size : index.size[0] * index.width] = 0
    index.records[: records.size] = records.ravel()
    index.size[0] = len(records)
    index.lookup[:] = index.rankings[HEAP_SIZE::RANKING] = 0
    fill_from_records(index)


def _empty_index(
    rankings: Sequence[range], capacity: int, heap_capacity: int, lowest_count: int
) -> PairIndex:
    width = 1 + len(rankings)
    return PairIndex(
        records=np.zeros(capacity * width, np.int64),
        width=width,
        capacity=capacity,
        size=np.zeros(1, np.int64),
        lookup=np.zeros(1 << (2 * capacity).bit_length(), np.int32),
        heaps=np.empty(2 * heap_capacity * len(rankings), np.int64),
        heap_capacity=heap_capacity,
        rankings=np.ravel([(one.start, one.stop, 0, lowest_count, _ANY_KEY) for one in rankings]),
    )


def _allocate_shards(
    cells: Cells, sizes: UInt32s, rankings: Sequence[range], records: int, tokens: int
) -> tuple[Shard, Int64s]:
    """The arrays of all shards, and where each shard's start. `sizes` are those of its buckets."""
    lengths, stretches = np.diff(cells.starts), [len(weights) for weights, _ in cells.stretches]
    # All merges together make at most two new occurrences for each cell.
    spare = np.maximum(lengths // 4, np.minimum(2 * lengths, _LEAST_SPARE))
    # A new pair never has more occurrences than the pair whose merge made it.
    notes = 2 * sizes.max(axis=1, initial=0).astype(np.int64)
    neighbours = notes.copy()
    for ranking in rankings:  # Its first shard takes the sum of all its tallies.
        neighbours[ranking.start] = notes[ranking.start : ranking.stop].sum()
    arrays = {
        "stretch_ends": (stretches, np.int64),
        "weights": (stretches, np.int64),
        "pool": (1 + sizes.sum(axis=1, dtype=np.int64) + spare, np.uint32),
        "bounds": (records + 1, np.uint32),
        "token_bounds": (tokens + 1, np.uint32),
        "notes": (notes, np.int64),
        "tallies": ((np.minimum(neighbours, 2 * tokens) + 1) * TALLY, np.int64),
        "rows": (2 * tokens, np.int32),
        "totals": (SPACING, np.int64),
    }
    columns = np.broadcast_arrays(lengths, *(length for length, _ in arrays.values()))
    starts = np.pad(np.column_stack(columns).cumsum(axis=0), ((1, 0), (0, 0)))
    allocated = {
        name: np.zeros(total, kind)
        for (name, (_, kind)), total in zip(arrays.items(), starts[-1, 1:], strict=True)
    }
    return Shard(cells.symbols, **allocated), starts.ravel()
