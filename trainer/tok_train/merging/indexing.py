"""Builds the index of pairs from the cells, and shrinks it when it is full.

Kernels cannot allocate, so all the memory of merging is allocated and estimated here.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tok_train.merging import merge_loop as loop
from tok_train.merging import segments, tally_sums
from tok_train.merging.cells import Cells
from tok_train.merging.merge_loop import Work
from tok_train.merging.pair_index import (
    CAPACITY,
    COUNT,
    FLOOR_COUNT,
    FLOOR_KEY,
    HEAP_SIZE,
    HEAP_START,
    KEY,
    RANKING,
    RANKING_FIELDS,
    RECORD,
    RECORDS,
    ROOM,
    SLICE,
    SLICES,
    PairIndex,
    add_records,
)
from tok_train.merging.picking import Picker
from tok_train.merging.rounds import SPACING, new_board
from tok_train.merging.segments import (
    ARRAYS,
    NOTES,
    POOL_USED,
    TALLY,
    Segment,
    keep_slices,
    sort_positions,
)
from tok_train.merging.tally_sums import POSTED, SLOTS_PER_TALLY, SUM
from tok_train.merging.token_table import TokenTable
from tok_train.runtime.arrays import Int64s, UInt32s
from tok_train.runtime.parallel import for_each, in_order

# A ranking keeps this many pairs, or this many for each merge to go if that is more.
_FEWEST_KEPT = 20_000
_KEPT_PER_MERGE = 2
# Each of many languages keeps enough pairs for this many times an even share of the merges.
_SHARES_PER_LANGUAGE = 4
# Up to this many tokens, a table of all pairs fits the processor's cache. Indexing with that table
# saves a quarter of the time of merging prose.txt.
_FEW_TOKENS = 360
# A segment with fewer cells than half of this gets a pool that cannot fill up.
_LEAST_SPARE = 2**18
# For that pool, and for the table of all pairs.
_BYTES_PER_SEGMENT = 2**21
# The floor's key while a ranking has lost no pair to its floor.
_ANY_KEY = 2**63 - 1


def pairs_to_keep(merges: int, languages: int = 1) -> int:
    """How many pairs a ranking should keep, if so many `languages` share the `merges` to go."""
    kept, languages = max(_KEPT_PER_MERGE * merges, _FEWEST_KEPT), max(languages, 1)
    return max(kept * min(languages, _SHARES_PER_LANGUAGE) // languages, 1)


def memory_needed(cells: int, ranked_cells: int, tokens: int, segments: int, rankings: int) -> int:
    """The bytes that merging takes, up to a vocabulary of `tokens`."""
    kept, tokens = rankings * pairs_to_keep(tokens, rankings), min(tokens, cells)
    # A cell has 4 bytes, 5 in the pool, and up to 2 in the notes of the largest step.
    for_cells = 11 * cells
    # A record has 32 bytes, 16 in a heap and about 12 in the lookup table. The rest is for
    # `keep_best`, and for the bounds of its slice.
    for_records = (80 + 4 * segments) * min(2 * kept, ranked_cells)
    return for_cells + for_records + 170 * tokens + segments * (80 * tokens + _BYTES_PER_SEGMENT)


def build_index(
    cells: Cells,
    tokens: TokenTable,
    picker: Picker,
    step: Int64s,
    saved: Int64s,
    kept: Int64s,
    lowest_count: int,
    threads: int,
) -> Work:
    """Sort the positions of all pairs, and allocate all that the merge loop needs.

    With one ranking, few tokens and no merges yet, the positions are sorted by pair, and the index
    is complete. Otherwise they are sorted by left token, and each of the merge loop's first steps
    indexes the pairs of one token.

    Args:
        saved: For each group of words, the weighted tokens that merges have saved so far.
        kept: For each ranking, how many pairs it keeps.
        lowest_count: The count below which no pair may merge.
    """
    size, goal = int(step[loop.TOKENS]), len(tokens.spans)
    by_pair = picker.rankings == 1 and size <= _FEW_TOKENS and tokens.spans.max(initial=1) == 1
    # With rows of exactly 256 entries, all would compete for the same few lines of the cache.
    width = size + 24 if by_pair else 0
    numbers = range(len(cells.maps))

    def sort(number: int, cursors: UInt32s, pool: UInt32s) -> None:
        symbols = cells.symbols[cells.starts[number] : cells.starts[number + 1]]
        ends, weights, groups = cells.maps[number]
        ranked = weights * (groups < max(picker.languages, picker.pooled))
        sort_positions(symbols, ends, ranked, tokens.spans, width, cursors, counts[number], pool)

    sizes = np.zeros((len(numbers), size * max(width, 1) + 1), np.uint32)
    counts = np.zeros(sizes.shape, np.int64)
    for_each(lambda number: sort(number, sizes[number], np.empty(0, np.uint32)), numbers, threads)
    found = np.flatnonzero(sizes.any(axis=0)) if by_pair else np.empty(0, np.int64)

    # A cell starts at most one pair at a time, so `keep_best` always leaves fewer than the cells.
    ranked_cells = np.r_[cells.by_group[: picker.languages], cells.by_group[: picker.pooled].sum()]
    capacities = np.maximum(np.minimum(2 * kept, ranked_cells[: len(kept)]), len(found))
    index = _empty_index(capacities, lowest_count)
    arrays, starts = _allocate_segments(cells, sizes, picker, len(index.is_gone), goal)
    posted = len(arrays.outbox) // POSTED
    work = Work(
        arrays,
        starts,
        index,
        tokens,
        picker,
        step,
        sums=np.empty(posted * SUM, np.int64),
        slots=np.empty(posted * SLOTS_PER_TALLY, np.int32),
        new_codes=np.empty(2 * goal, np.int32),
        new_places=np.zeros(2 * goal, np.int32),
        board=new_board(len(numbers)),
    )

    def store(number: int) -> None:
        segment = segment_of(work, number)
        segment.stretch_ends[:], segment.weights[:], segment.groups[:] = cells.maps[number]
        bounds = np.cumsum(np.r_[1, sizes[number, :-1]], dtype=np.uint32)
        segment.bounds[: len(found) + 1] = bounds[np.r_[0, found + 1]]
        if not by_pair:
            segment.token_bounds[: size + 1] = bounds
        bounds[-1] = 0
        sort(number, bounds, segment.pool)

    for_each(store, numbers, threads)
    arrays.saved[: len(saved)] = saved
    records = np.zeros((len(found), RECORD), np.int64)
    records[:, KEY] = found // width << 32 | found % width if by_pair else found
    records[:, COUNT], records[:, SLICE] = counts[:, found].sum(axis=0), np.arange(len(found))
    _load(index, records, len(found))
    step[[loop.PHASE, loop.FIRST_NEW]] = loop.CHOOSING, len(found)
    step[[loop.NEXT_SLICE, loop.RECENT_NOTES]] = 0, 2**16
    step[[loop.NEXT_TO_INDEX, loop.END_TO_INDEX]] = 0, 0 if by_pair else size
    return work


def segment_of(work: Work, number: int) -> Segment:
    starts = work.starts.reshape(-1, ARRAYS)
    places = zip(list[Any](work.segments), starts[number], starts[number + 1], strict=True)
    return Segment._make(array[start:end] for array, start, end in places)


def saved_tokens(work: Work, groups: int) -> Int64s:
    """For each group of words, the weighted tokens that merges have saved."""
    saved: Int64s = work.segments.saved.reshape(-1, groups + SPACING)[:, :groups].sum(axis=0)
    return saved


def keep_best(work: Work, kept: Int64s, threads: int) -> bool:
    """Raise each ranking's floor until `kept` pairs are left above it, and forget those below.

    The new pairs of the present step, which wait for room, count among them.
    Returns whether that has freed enough of every pool to be worth going on with.
    """
    index = work.pairs
    floors = index.rankings.reshape(-1, RANKING_FIELDS)
    records = index.records.reshape(-1, RECORD)[: index.sizes[RECORDS]]
    records[index.is_gone[records[:, SLICE]] == 1, COUNT] = 0
    waiting = _waiting_pairs(work)
    _raise_floors(
        floors,
        kept,
        # numpy sorts the smallest integers by radix, in linear time.
        rankings=np.concatenate(
            [records[:, RANKING], waiting[:, segments.TAG] >> 32],
            dtype=np.min_scalar_type(len(floors)),
            casting="unsafe",
        ),
        keys=np.r_[records[:, KEY], waiting[:, tally_sums.NEW_KEY]],
        counts=np.r_[records[:, COUNT], waiting[:, segments.COUNT]],
    )
    is_kept = _above_floor(floors, records[:, RANKING], records[:, KEY], records[:, COUNT])
    records = records.compress(is_kept, axis=0)
    is_used = np.zeros(index.sizes[SLICES], np.bool_)
    is_used[records[:, SLICE]] = True
    slices = np.flatnonzero(is_used)
    records[:, SLICE] = is_used.cumsum()[records[:, SLICE]] - 1
    _load(index, records, len(slices))

    def compact(number: int) -> bool:
        segment = segment_of(work, number)
        keep_slices(segment.pool, segment.bounds, slices)
        segment.totals[POOL_USED] = segment.bounds[len(slices)]
        used = int(segment.totals[POOL_USED] + segment.totals[NOTES])
        return used + len(segment.pool) // 16 <= len(segment.pool)

    return all(list(in_order(compact, range(len(work.starts) // ARRAYS - 1), threads)))


def has_lost_pairs(work: Work, ranking: int) -> bool:
    """Whether a ranking's floor has been raised, so that the cells hold pairs which it lacks."""
    return bool(work.pairs.rankings[ranking * RANKING_FIELDS + FLOOR_KEY] != _ANY_KEY)


def _waiting_pairs(work: Work) -> Int64s:
    """The rows of `work.sums` that hold the present step's new pairs."""
    ranges = work.segments.totals.reshape(-1, SPACING)[:, [segments.FIRST_SUM, segments.END_SUM]]
    return np.concatenate([work.sums[first:end] for first, end in ranges]).reshape(-1, SUM)


def _above_floor(
    floors: Int64s, rankings: Int64s, keys: Int64s, counts: Int64s
) -> NDArray[np.bool_]:
    count, key = floors[:, FLOOR_COUNT].take(rankings), floors[:, FLOOR_KEY].take(rankings)
    above: NDArray[np.bool_] = (counts > count) | ((counts == count) & (keys <= key))
    return above


def _raise_floors(
    floors: Int64s, kept: Int64s, rankings: Int64s, keys: Int64s, counts: Int64s
) -> None:
    """Leave at most `kept` of these pairs at or above each ranking's floor."""
    above = np.flatnonzero(_above_floor(floors, rankings, keys, counts))
    ends = np.bincount(rankings[above], minlength=len(floors)).cumsum()
    by_ranking = np.split(above[np.argsort(rankings[above], kind="stable")], ends[:-1])
    for floor, most, pairs in zip(floors, kept.tolist(), by_ranking, strict=True):
        if len(pairs) > most:
            floor[[FLOOR_COUNT, FLOOR_KEY]] = _nth_best(keys[pairs], counts[pairs], most)


def _nth_best(keys: Int64s, counts: Int64s, place: int) -> tuple[int, int]:
    """The count and key of the pair in this place, from 1."""
    count = int(np.partition(counts, -place)[-place])
    among_equals = place - int(np.count_nonzero(counts > count)) - 1
    return count, int(np.partition(keys[counts == count], among_equals)[among_equals])


def _load(index: PairIndex, records: Int64s, slices: int) -> None:
    """Replace all records."""
    rankings = index.rankings.reshape(-1, RANKING_FIELDS)
    held = np.bincount(records[:, RANKING], minlength=len(rankings))
    rankings[:, ROOM] = rankings[:, CAPACITY] - held
    index.lookup[:] = index.is_gone[:] = rankings[:, HEAP_SIZE] = 0
    index.sizes[[RECORDS, SLICES]] = 0, slices
    add_records(index, records.ravel())


def _empty_index(capacities: Int64s, lowest_count: int) -> PairIndex:
    total = int(capacities.sum())
    rankings = np.zeros((len(capacities), RANKING_FIELDS), np.int64)
    rankings[:, HEAP_START] = 2 * (capacities.cumsum() - capacities)
    rankings[:, CAPACITY] = capacities
    rankings[:, [FLOOR_COUNT, FLOOR_KEY]] = lowest_count, _ANY_KEY
    return PairIndex(
        records=np.empty(total * RECORD, np.int64),
        lookup=np.zeros(1 << (2 * total).bit_length(), np.int32),
        heaps=np.empty(2 * total, np.int64),
        rankings=rankings.ravel(),
        is_gone=np.zeros(total, np.uint8),
        sizes=np.zeros(2, np.int64),
    )


def _allocate_segments(
    cells: Cells, sizes: UInt32s, picker: Picker, slices: int, tokens: int
) -> tuple[Segment, Int64s]:
    """The arrays of all segments, and where each segment's start.

    `sizes` are those of each segment's buckets in `sort_positions`. Some arrays have room for a
    worst case; the system provides memory only for the part that is used.
    """
    lengths, groups = np.diff(cells.starts), len(cells.by_group)
    stretches = [len(segment_map.ends) for segment_map in cells.maps]
    # All merges together make at most two new occurrences for each cell.
    spare = np.maximum(lengths // 4, np.minimum(2 * lengths, _LEAST_SPARE))
    # A new pair never has more occurrences than the pair whose merge made it.
    notes = 2 * sizes.max(axis=1, initial=0).astype(np.int64)
    tallies = np.minimum(notes, 2 * tokens * groups)
    rankings_of_a_group = bool(picker.languages) + bool(picker.pooled)
    arrays = {
        "stretch_ends": (stretches, np.int64),
        "weights": (stretches, np.int64),
        "groups": (stretches, np.int64),
        "saved": (groups + SPACING, np.int64),
        "pool": (1 + sizes.sum(axis=1, dtype=np.int64) + spare, np.uint32),
        "bounds": (max(slices, 1) + 1, np.uint32),
        "token_bounds": (tokens + 1, np.uint32),
        "notes": (notes, np.int64),
        "tallies": ((tallies + 2) * TALLY, np.int64),
        "rows": (2 * tokens, np.int32),
        "outbox": (tallies * rankings_of_a_group * POSTED, np.int64),
        "outbox_bounds": (len(lengths) + SPACING, np.int64),
        "totals": (SPACING, np.int64),
    }
    columns = np.broadcast_arrays(lengths, *(length for length, _ in arrays.values()))
    starts = np.pad(np.column_stack(columns).cumsum(axis=0), ((1, 0), (0, 0)))
    allocated = {
        name: np.zeros(total, kind)
        for (name, (_, kind)), total in zip(arrays.items(), starts[-1, 1:], strict=True)
    }
    return Segment(cells.symbols, **allocated), starts.ravel()
