"""Adds up the tallies of all segments, and updates the pairs' counts, on all threads at once.

Each neighbour has one *owner*, numbered like the segments and chosen by a hash. A segment sorts its
tallies by owner. In the next round, each owner sums its neighbours over all segments, lowers the
counts of the pairs that the merge broke, and lists the new pairs that are worth keeping.

On tail.txt this is an eighth of the merge loop's work, so on one thread it would limit the gain
from any number of cores to 8.
"""

from tok_train.merging import pair_index
from tok_train.merging.pair_index import (
    PairIndex,
    find,
    is_above_floor,
    prefetch_record,
    prefetch_slot,
)
from tok_train.merging.segments import (
    AFTER,
    COUNT,
    LAST_TALLY,
    TAG,
    TALLY,
    Segment,
    segment_at,
    segment_count,
)
from tok_train.merging.token_table import RIGHT_BITS, TokenTable, is_allowed
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put, shift_down
from tok_train.runtime.kernels.jit import helper

# A row of an outbox has a TAG, which is ranking << 32 | code, and a COUNT.
POSTED = 2
# A row of the sums has the same, and then the key of the new pair.
NEW_KEY = 2
SUM = 3
# The hash table that finds a tag's sum has this many slots for each tally.
SLOTS_PER_TALLY = 2

_ODD = 0x1E3779B97F4A7C15


@helper
def _bucket(value: int, buckets: int) -> int:
    return shift_down(shift_down(value * _ODD, 32) * buckets, 32)


@helper
def _new_pair(code: int, token: int) -> int:
    return token << 32 | code >> 1 if code & AFTER else code >> 1 << 32 | token


@helper
def _broken_pair(code: int, key: int, token: int) -> int:
    """The pair that lost an occurrence for each one that was noted under `code`."""
    neighbour, left, right = code >> 1, key >> 32, key & RIGHT_BITS
    before = (right if neighbour == token else neighbour) << 32 | left
    return right << 32 | neighbour if code & AFTER else before


@helper
def _owner(tag: int, key: int, token: int, owners: int) -> int:
    """It follows from the broken pair, so that no two threads lower the same count."""
    return _bucket(_broken_pair(tag & RIGHT_BITS, key, token), owners)


@helper
def _post(segment: Segment, owner: int, tag: int, count: int) -> None:
    row = at(segment.outbox_bounds, owner) - 1
    put(segment.outbox_bounds, owner, row)
    put(segment.outbox, row * POSTED + TAG, tag)
    put(segment.outbox, row * POSTED + COUNT, count)


@helper
def post_tallies(
    segment: Segment, owners: int, languages: int, pooled: int, key: int, token: int
) -> None:
    """Copy each tally to the outbox, once for each ranking that counts its group.

    `languages` and `pooled` are as in picking.Picker. `key` is the pair that became `token`.
    """
    tallies, bounds = segment.tallies, segment.outbox_bounds
    rows = range(TALLY, at(segment.totals, LAST_TALLY) + TALLY, TALLY)
    for owner in range(owners + 1):
        put(bounds, owner, 0)
    for row in rows:
        tag = at(tallies, row + TAG)
        owner = _owner(tag, key, token, owners)
        put(bounds, owner, at(bounds, owner) + (tag >> 32 < languages) + (tag >> 32 < pooled))
    for owner in range(owners):
        put(bounds, owner + 1, at(bounds, owner + 1) + at(bounds, owner))
    for row in rows:
        tag, count = at(tallies, row + TAG), at(tallies, row + COUNT)
        owner = _owner(tag, key, token, owners)
        if tag >> 32 < languages:
            _post(segment, owner, tag, count)
        if tag >> 32 < pooled:
            _post(segment, owner, languages << 32 | tag & RIGHT_BITS, count)


@helper
def sum_tallies(
    segments: Segment, starts: Int64s, owner: int, sums: Int64s, slots: Int32s
) -> tuple[int, int]:
    """Sum what all segments posted to one owner. Returns the range of `sums` that it filled.

    The owners share `sums` and `slots`. Each takes as much as its tallies could need, after the
    parts of the owners before it.
    """
    first = end = 0
    for number in range(segment_count(starts)):
        bounds = segment_at(segments, starts, number).outbox_bounds
        first, end = first + at(bounds, owner), end + at(bounds, owner + 1)
    table = slots[SLOTS_PER_TALLY * first : SLOTS_PER_TALLY * end]
    for slot in range(len(table)):
        put(table, slot, -1)
    used = first
    for number in range(segment_count(starts)):
        segment = segment_at(segments, starts, number)
        for row in range(at(segment.outbox_bounds, owner), at(segment.outbox_bounds, owner + 1)):
            tag, count = (
                at(segment.outbox, row * POSTED + TAG),
                at(segment.outbox, row * POSTED + COUNT),
            )
            slot = _bucket(tag, len(table))
            while at(table, slot) >= 0 and at(sums, at(table, slot) * SUM + TAG) != tag:
                slot = slot + 1 if slot + 1 < len(table) else 0
            if at(table, slot) < 0:
                put(table, slot, used)
                put(sums, used * SUM + TAG, tag)
                put(sums, used * SUM + COUNT, 0)
                used += 1
            place = at(table, slot) * SUM + COUNT
            put(sums, place, at(sums, place) + count)
    return first * SUM, used * SUM


@helper
def lower_counts(
    index: PairIndex, sums: Int64s, first: int, end: int, key: int, token: int
) -> None:
    """Take the sums off the counts of the pairs that were broken when `key` became `token`."""
    rows = range(first, end, SUM)
    for row in rows:
        tag = at(sums, row + TAG)
        prefetch_slot(index, tag >> 32, _broken_pair(tag & RIGHT_BITS, key, token))
    for row in rows:
        tag = at(sums, row + TAG)
        prefetch_record(index, tag >> 32, _broken_pair(tag & RIGHT_BITS, key, token))
    for row in rows:
        tag = at(sums, row + TAG)
        record = find(index, tag >> 32, _broken_pair(tag & RIGHT_BITS, key, token))
        if record >= 0:
            place = record + pair_index.COUNT
            put(index.records, place, at(index.records, place) - at(sums, row + COUNT))


@helper
def select_new_pairs(
    index: PairIndex, tokens: TokenTable, sums: Int64s, first: int, end: int, token: int
) -> int:
    """Move the sums of the pairs that are worth keeping to the front, and return their end."""
    target = first
    for row in range(first, end, SUM):
        tag, count = at(sums, row + TAG), at(sums, row + COUNT)
        key = _new_pair(tag & RIGHT_BITS, token)
        if is_above_floor(index, tag >> 32, count, key) and is_allowed(tokens, key):
            put(sums, target + TAG, tag)
            put(sums, target + COUNT, count)
            put(sums, target + NEW_KEY, key)
            target += SUM
    return target
