"""One segment's share of a step: replacing a pair, and recording the new token's neighbours.

The cost follows the number of occurrences that merge, and not the length of the words.

All occurrences of a pair appear in one step: the one that makes the newer of its two tokens. So a
step writes a *note* for each new occurrence, and a *tally* for each neighbour of the new token.
The sum of all segments' tallies decides which of the new pairs are kept. The notes of a kept pair
then move to one *slice* of the segment's pool, of exactly the right size.
"""

from typing import NamedTuple

from tok_train.merging.cells import GAP, first_at_least
from tok_train.merging.token_table import RIGHT_BITS
from tok_train.runtime.arrays import Int32s, Int64s, UInt32s
from tok_train.runtime.kernels.intrinsics import at, prefetch, put
from tok_train.runtime.kernels.jit import helper, kernel

# A neighbour's code is twice its id, plus the side of the new token on which it stands.
BEFORE, AFTER = 0, 1
# A row of `Segment.tallies`, for one neighbour in one group of words. TAG is group << 32 | code,
# COUNT is the weighted count, and SIZE the number of notes. CURSOR is where the next note goes in
# the pool, or 0 if the pair is not kept. PREVIOUS is the neighbour's row in an earlier group, or 0.
TAG, COUNT, SIZE, CURSOR, PREVIOUS = range(5)
TALLY = 5
# `Segment.totals`: the number of notes, the last row of `tallies` that is in use, and the end of
# the pool's last slice. Then the range of `Work.sums` with the new pairs that its thread summed.
NOTES, LAST_TALLY, POOL_USED, FIRST_SUM, END_SUM = range(5)

# How many positions ahead the cells are fetched into the cache. With 16 in place of 8, merging
# tail.txt takes 13% less time; with no prefetching at all, at least two thirds more.
_AHEAD = 16


class Segment(NamedTuple):
    """The arrays of one segment, or those of all segments laid end to end."""

    symbols: Int32s
    # As in cells.SegmentMap.
    stretch_ends: Int64s
    weights: Int64s
    groups: Int64s
    # For each group, by how many tokens its words have become shorter, weighted.
    saved: Int64s
    # Slice n is pool[bounds[n] : bounds[n + 1]]: the positions of one pair, ascending. Some have
    # been merged away since. The positions of pairs that are not kept are all written to pool[0].
    pool: UInt32s
    bounds: UInt32s
    # While the index is being built: the bounds in the pool of each token's positions.
    token_bounds: UInt32s
    # row << 32 | position, where `row` is that of the neighbour's tally.
    notes: Int64s
    # The first row is unused, so that 0 can mean none.
    tallies: Int64s
    # For each code, the row of its latest tally. All 0 between steps.
    rows: Int32s
    # The tallies, sorted by the thread that sums them, and where each thread's start.
    outbox: Int64s
    outbox_bounds: Int64s
    totals: Int64s


ARRAYS = len(Segment._fields)


@helper
def segment_count(starts: Int64s) -> int:
    return len(starts) // ARRAYS - 1


@helper
def segment_at(segments: Segment, starts: Int64s, number: int) -> Segment:
    """One segment. `starts` has a row for each segment, which says where its arrays start."""
    this, following = number * ARRAYS, (number + 1) * ARRAYS
    return Segment(
        segments.symbols[at(starts, this) : at(starts, following)],
        segments.stretch_ends[at(starts, this + 1) : at(starts, following + 1)],
        segments.weights[at(starts, this + 2) : at(starts, following + 2)],
        segments.groups[at(starts, this + 3) : at(starts, following + 3)],
        segments.saved[at(starts, this + 4) : at(starts, following + 4)],
        segments.pool[at(starts, this + 5) : at(starts, following + 5)],
        segments.bounds[at(starts, this + 6) : at(starts, following + 6)],
        segments.token_bounds[at(starts, this + 7) : at(starts, following + 7)],
        segments.notes[at(starts, this + 8) : at(starts, following + 8)],
        segments.tallies[at(starts, this + 9) : at(starts, following + 9)],
        segments.rows[at(starts, this + 10) : at(starts, following + 10)],
        segments.outbox[at(starts, this + 11) : at(starts, following + 11)],
        segments.outbox_bounds[at(starts, this + 12) : at(starts, following + 12)],
        segments.totals[at(starts, this + 13) : at(starts, following + 13)],
    )


class _Stretch(NamedTuple):
    """The stretch that a pass over ascending positions has reached."""

    number: int
    end: int
    weight: int
    group: int
    # The tallies up to this row belong to earlier groups.
    last_closed: int


@helper
def _advance(segment: Segment, stretch: _Stretch, position: int, last_tally: int) -> _Stretch:
    """The stretch that holds `position`."""
    if position <= stretch.end:
        return stretch
    number = first_at_least(segment.stretch_ends, position, stretch.number)
    end, group = at(segment.stretch_ends, number), at(segment.groups, number)
    last_closed = stretch.last_closed if group == stretch.group else last_tally
    return _Stretch(number, end, at(segment.weights, number), group, last_closed)


@helper
def _note(segment: Segment, stretch: _Stretch, note: int, last: int, code: int, place: int) -> int:
    """Write note number `note`, of a pair at `place`, and tally it. Returns the new `last` row.

    It has no branch on whether the neighbour is new, which the processor could not predict.
    """
    tallies, row = segment.tallies, at(segment.rows, code)
    put(tallies, last + TALLY + PREVIOUS, row)
    is_new = row <= stretch.last_closed
    last += TALLY * is_new
    row = last if is_new else row
    put(segment.rows, code, row)
    put(tallies, row + TAG, stretch.group << 32 | code)
    put(tallies, row + COUNT, at(tallies, row + COUNT) + stretch.weight)
    put(tallies, row + SIZE, at(tallies, row + SIZE) + 1)
    put(segment.notes, note, row << 32 | place)
    return last


@helper
def _sift(
    segment: Segment, key: int, left_span: int, span: int, batch: int, first: int, end: int
) -> int:
    """Move the positions in a batch that still hold the pair to its front; return their end.

    Meanwhile, fetch the next batch's cells into the cache. About half of all positions are out of
    date, so a branch on each would often be mispredicted.
    """
    symbols, pool = segment.symbols, segment.pool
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
def prefetch_cells(segment: Segment, slice_: int) -> None:
    """Fetch the cells at a slice's first positions."""
    first = at(segment.bounds, slice_)
    for entry in range(first, min(first + _AHEAD, at(segment.bounds, slice_ + 1))):
        prefetch(segment.symbols, at(segment.pool, entry))


@helper
def replace_pair(segment: Segment, spans: Int32s, slice_: int, key: int, token: int) -> None:
    """Write `token` over each occurrence of a pair, left to right, and note its neighbours."""
    symbols = segment.symbols
    left, right = key >> 32, key & RIGHT_BITS
    left_span, span = at(spans, left), at(spans, token)
    first, end = at(segment.bounds, slice_), at(segment.bounds, slice_ + 1)
    notes = last = 0
    stretch = _Stretch(0, 0, 0, 0, 0)
    for batch in range(first - _AHEAD, end, _AHEAD):
        for entry in range(batch, _sift(segment, key, left_span, span, batch, first, end)):
            position = at(segment.pool, entry)
            if at(symbols, position) != left:  # In `aaa`, the first occurrence overlaps the second.
                continue
            before, after = at(symbols, position - 1), at(symbols, position + span)
            put(symbols, position + left_span, GAP)
            put(symbols, position, token)
            put(symbols, position + span - 1, token)
            stretch = _advance(segment, stretch, position, last)
            put(segment.saved, stretch.group, at(segment.saved, stretch.group) + stretch.weight)
            if before != GAP:
                place = position - at(spans, before)
                last = _note(segment, stretch, notes, last, 2 * before + BEFORE, place)
                notes += 1
            # If the next two tokens merge as well, that occurrence notes this one as its neighbour.
            if after != GAP and (
                after != left or at(symbols, position + span + left_span) != right
            ):
                last = _note(segment, stretch, notes, last, 2 * after + AFTER, position)
                notes += 1
    put(segment.totals, NOTES, notes)
    put(segment.totals, LAST_TALLY, last)


@helper
def note_followers(segment: Segment, spans: Int32s, token: int) -> None:
    """Note what follows each occurrence of an existing token, to index the pairs that it starts."""
    span = at(spans, token)
    first, end = at(segment.token_bounds, token), at(segment.token_bounds, token + 1)
    last, stretch = 0, _Stretch(0, 0, 0, 0, 0)
    for entry in range(first, end):
        prefetch(segment.symbols, at(segment.pool, min(entry + _AHEAD, end - 1)) + span)
        position = at(segment.pool, entry)
        stretch = _advance(segment, stretch, position, last)
        code = 2 * at(segment.symbols, position + span) + AFTER
        last = _note(segment, stretch, entry - first, last, code, position)
    put(segment.totals, NOTES, end - first)
    put(segment.totals, LAST_TALLY, last)


@helper
def store_notes(segment: Segment, codes: Int32s, first_slice: int, end_slice: int) -> None:
    """Move the notes of the kept pairs to these new slices of the pool, and empty the tallies.

    `codes` has the neighbour that each new slice stands for.
    """
    tallies = segment.tallies
    for slice_ in range(first_slice, end_slice):
        latest = row = at(segment.rows, at(codes, slice_ - first_slice))
        end = at(segment.bounds, slice_)
        while row:
            end, row = end + at(tallies, row + SIZE), at(tallies, row + PREVIOUS)
        put(segment.bounds, slice_ + 1, end)
        row = latest
        while row:  # Later groups have the higher positions, so they fill the slice's end.
            end -= at(tallies, row + SIZE)
            put(tallies, row + CURSOR, end)
            row = at(tallies, row + PREVIOUS)
    put(segment.totals, POOL_USED, at(segment.bounds, end_slice))
    for entry in range(at(segment.totals, NOTES) if end_slice > first_slice else 0):
        note = at(segment.notes, entry)
        cursor = at(tallies, (note >> 32) + CURSOR)
        put(segment.pool, cursor, note & RIGHT_BITS)
        put(tallies, (note >> 32) + CURSOR, cursor + (cursor > 0))
    for row in range(TALLY, at(segment.totals, LAST_TALLY) + TALLY, TALLY):
        put(segment.rows, at(tallies, row + TAG) & RIGHT_BITS, 0)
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
    `width` of 0, the bucket is the left token. The last bucket takes whatever is not a pair, which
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
def keep_slices(pool: UInt32s, bounds: UInt32s, slices: Int64s) -> None:
    """Keep only these `slices`, whose numbers ascend, and close the holes between them."""
    target = 1
    for number in range(len(slices)):
        source, end = at(bounds, at(slices, number)), at(bounds, at(slices, number) + 1)
        put(bounds, number, target)
        while source < end:
            put(pool, target, at(pool, source))
            source, target = source + 1, target + 1
    put(bounds, len(slices), target)
