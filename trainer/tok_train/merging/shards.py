"""One shard's share of a step. Its cost follows the occurrences that merge, not the words' length.

All occurrences of a pair appear in one step: the one that makes the newer of its two tokens. So a
step notes each new occurrence under the new token's neighbour, and tallies the notes by neighbour.
Once the tallies of all shards have decided which of the new pairs are kept, each kept pair gets one
slice of the pool, of exactly the right size.
"""

from typing import NamedTuple

from tok_train.merging.cells import GAP, first_at_least
from tok_train.merging.token_table import RIGHT_BITS
from tok_train.runtime.arrays import Int32s, Int64s, UInt32s
from tok_train.runtime.kernels.intrinsics import at, prefetch, put
from tok_train.runtime.kernels.jit import helper, kernel

# A neighbour's code is twice its id, plus its side.
BEFORE, AFTER = 0, 1
# A row of `Shard.tallies`: a neighbour, its weighted count and its number of notes. CURSOR is
# where the next of them goes in the pool, or 0 if the pair is not kept.
CODE, COUNT, SIZE, CURSOR = range(4)
TALLY = 4
# `Shard.totals`: the notes and tallies in use, and the weighted occurrences merged so far.
NOTES, TALLIES, SAVED = range(3)

# How many positions ahead the cells are fetched into the cache.
_AHEAD = 8


class Shard(NamedTuple):
    """The arrays of one shard, or those of all shards laid end to end."""

    symbols: Int32s
    # The last position of each stretch, and the count of its words.
    stretch_ends: Int64s
    weights: Int64s
    # The positions of record r's pair are pool[bounds[r] : bounds[r + 1]], ascending. Some have
    # been merged away since. pool[0] is a bin for the positions of pairs that are not kept.
    pool: UInt32s
    bounds: UInt32s
    # While the index is being built: the bounds in the pool of each token's positions.
    token_bounds: UInt32s
    # row << 32 | position, where `row` is the place of the neighbour's tally.
    notes: Int64s
    # The first row is unused, so that 0 can mean none.
    tallies: Int64s
    # For each code, the place of its tally. All 0 between steps.
    rows: Int32s
    totals: Int64s


ARRAYS = len(Shard._fields)


@helper
def shard_at(shards: Shard, starts: Int64s, number: int) -> Shard:
    """One shard. `starts` has a row for each, which says where its arrays start."""
    this, following = number * ARRAYS, (number + 1) * ARRAYS
    return Shard(
        shards.symbols[at(starts, this) : at(starts, following)],
        shards.stretch_ends[at(starts, this + 1) : at(starts, following + 1)],
        shards.weights[at(starts, this + 2) : at(starts, following + 2)],
        shards.pool[at(starts, this + 3) : at(starts, following + 3)],
        shards.bounds[at(starts, this + 4) : at(starts, following + 4)],
        shards.token_bounds[at(starts, this + 5) : at(starts, following + 5)],
        shards.notes[at(starts, this + 6) : at(starts, following + 6)],
        shards.tallies[at(starts, this + 7) : at(starts, following + 7)],
        shards.rows[at(starts, this + 8) : at(starts, following + 8)],
        shards.totals[at(starts, this + 9) : at(starts, following + 9)],
    )


@helper
def tally(
    tallies: Int64s, rows: Int32s, used: int, code: int, count: int, size: int
) -> tuple[int, int]:
    """Add to a neighbour's tally. Returns its place, and how many tallies are now `used`."""
    row = at(rows, code)
    used += row == 0
    row = row or used * TALLY
    put(rows, code, row)
    put(tallies, row + CODE, code)
    put(tallies, row + COUNT, at(tallies, row + COUNT) + count)
    put(tallies, row + SIZE, at(tallies, row + SIZE) + size)
    return row, used


@helper
def _sift(
    shard: Shard, key: int, left_span: int, span: int, batch: int, first: int, end: int
) -> int:
    """Move the positions in a batch that still hold the pair to its front; return their end.

    Meanwhile, fetch the next batch's cells into the cache. About half of all positions are out of
    date, so a branch on each would often be mispredicted.
    """
    symbols, pool = shard.symbols, shard.pool
    for entry in range(batch + _AHEAD, min(batch + 2 * _AHEAD, end)):
        prefetch(symbols, at(pool, entry) - 1)
        prefetch(symbols, at(pool, entry) + span)
    live = batch
    for entry in range(max(batch, first), min(batch + _AHEAD, end)):
        position = at(pool, entry)
        put(pool, live, position)
        live += at(symbols, position) << 32 | at(symbols, position + left_span) == key
    return live


@helper
def replace_pair(shard: Shard, spans: Int32s, record: int, key: int, token: int) -> None:
    """Write `token` over each occurrence of a pair, left to right, and note its neighbours."""
    symbols, tallies, rows = shard.symbols, shard.tallies, shard.rows
    left, right = key >> 32, key & RIGHT_BITS
    left_span, span = at(spans, left), at(spans, token)
    first, end = at(shard.bounds, record), at(shard.bounds, record + 1)
    notes = used = saved = stretch = weight = stretch_end = 0
    for batch in range(first - _AHEAD, end, _AHEAD):
        for entry in range(batch, _sift(shard, key, left_span, span, batch, first, end)):
            position = at(shard.pool, entry)
            if at(symbols, position) != left:  # In `aaa`, the first occurrence overlaps the second.
                continue
            before, after = at(symbols, position - 1), at(symbols, position + span)
            put(symbols, position + left_span, GAP)
            put(symbols, position, token)
            put(symbols, position + span - 1, token)
            if position > stretch_end:
                stretch = first_at_least(shard.stretch_ends, position, stretch)
                stretch_end, weight = at(shard.stretch_ends, stretch), at(shard.weights, stretch)
            saved += weight
            if before != GAP:
                row, used = tally(tallies, rows, used, 2 * before + BEFORE, weight, 1)
                put(shard.notes, notes, row << 32 | position - at(spans, before))
                notes += 1
            # If the next two merge as well, that occurrence notes this one as its neighbour.
            if after != GAP and (
                after != left or at(symbols, position + span + left_span) != right
            ):
                row, used = tally(tallies, rows, used, 2 * after + AFTER, weight, 1)
                put(shard.notes, notes, row << 32 | position)
                notes += 1
    put(shard.totals, NOTES, notes)
    put(shard.totals, TALLIES, used)
    put(shard.totals, SAVED, at(shard.totals, SAVED) + saved)


@helper
def note_followers(shard: Shard, spans: Int32s, token: int) -> None:
    """Note what follows each occurrence of an existing token, to index the pairs it starts."""
    span = at(spans, token)
    first, end = at(shard.token_bounds, token), at(shard.token_bounds, token + 1)
    used = stretch = 0
    for entry in range(first, end):
        prefetch(shard.symbols, at(shard.pool, min(entry + _AHEAD, end - 1)) + span)
        position = at(shard.pool, entry)
        stretch = first_at_least(shard.stretch_ends, position, stretch)
        code = 2 * at(shard.symbols, position + span) + AFTER
        row, used = tally(shard.tallies, shard.rows, used, code, at(shard.weights, stretch), 1)
        put(shard.notes, entry - first, row << 32 | position)
    put(shard.totals, NOTES, end - first)
    put(shard.totals, TALLIES, used)


@helper
def store_notes(shard: Shard, codes: Int32s, first_record: int, end_record: int) -> None:
    """Move the notes of the new records to the pool, and empty the tallies.

    `codes` has the neighbour that each new record stands for.
    """
    tallies = shard.tallies
    for record in range(first_record, end_record):
        row, start = at(shard.rows, at(codes, record - first_record)), at(shard.bounds, record)
        put(tallies, row + CURSOR, start)
        put(shard.bounds, record + 1, start + at(tallies, row + SIZE))
    for entry in range(at(shard.totals, NOTES) if end_record > first_record else 0):
        note = at(shard.notes, entry)
        cursor = at(tallies, (note >> 32) + CURSOR)
        put(shard.pool, cursor, note & RIGHT_BITS)
        put(tallies, (note >> 32) + CURSOR, cursor + (cursor > 0))
    for row in range(TALLY, (at(shard.totals, TALLIES) + 1) * TALLY, TALLY):
        put(shard.rows, at(tallies, row + CODE), 0)
        put(tallies, row + COUNT, 0)
        put(tallies, row + SIZE, 0)
        put(tallies, row + CURSOR, 0)


@kernel
def sort_positions(
    symbols: Int32s,
    stretch_ends: Int64s,
    weights: Int64s,
    spans: Int32s,
    width: int,
    cursors: UInt32s,
    counts: Int64s,
    pool: UInt32s,
) -> None:
    """One of the two passes of a counting sort of the positions of all pairs.

    Before any merge, a `width` may be given, and a pair's bucket is left * width + right. With a
    `width` of 0, it is the left token. The last bucket is a bin for what is not a pair, which
    saves a branch. Each pass moves the buckets' cursors on. The first, with an empty `pool`, also
    adds up their weighted counts; the second stores the positions.
    """
    position = 0
    for stretch in range(len(weights)):
        weight, end = at(weights, stretch), at(stretch_ends, stretch)
        while position < end:
            left = at(symbols, position)
            following = position + (1 if width else at(spans, max(left, 0)))
            right = at(symbols, following)
            is_pair = (left != GAP) & (right != GAP)
            bucket = left * width + right if width else left
            bucket = bucket if is_pair else len(cursors) - 1
            cursor = at(cursors, bucket)
            put(cursors, bucket, cursor + is_pair)
            if len(pool):
                put(pool, cursor, position)
            else:
                put(counts, bucket, at(counts, bucket) + weight)
            position = following


@kernel
def keep_slices(pool: UInt32s, bounds: UInt32s, records: Int64s) -> None:
    """Keep the positions of these `records`, which ascend, and close the holes between them."""
    target = 1
    for number in range(len(records)):
        source, end = at(bounds, at(records, number)), at(bounds, at(records, number) + 1)
        put(bounds, number, target)
        while source < end:
            put(pool, target, at(pool, source))
            source, target = source + 1, target + 1
    put(bounds, len(records), target)
