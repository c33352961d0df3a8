"""The merge loop. Each step has two rounds, which all threads share, and then the leader's turn:

1. Each segment stores the notes of the step before, replaces the chosen pair, and tallies the new
   token's neighbours (segments.py).
2. The threads sum the tallies, and lower the counts of the pairs that broke (tally_sums.py).
3. The leader adds the few new pairs that are worth keeping to the index, and chooses the next pair.

Only whole numbers are summed, so the result does not depend on the segments or on the threads.
"""

from typing import NamedTuple

from tok_train.merging import pair_index
from tok_train.merging.pair_index import (
    RANKING_FIELDS,
    ROOM,
    SLICES,
    PairIndex,
    add_record,
    best_record,
    is_above_floor,
    prefetch_slot,
)
from tok_train.merging.picking import MERGES, Picker, add_to_tally, pick_ranking
from tok_train.merging.rounds import (
    await_round,
    await_segments,
    claim,
    current_round,
    finish,
    open_round,
)
from tok_train.merging.segments import (
    COUNT,
    END_SUM,
    FIRST_SUM,
    NOTES,
    POOL_USED,
    TAG,
    Segment,
    note_followers,
    prefetch_cells,
    replace_pair,
    segment_at,
    segment_count,
    store_notes,
)
from tok_train.merging.tally_sums import (
    NEW_KEY,
    SUM,
    lower_counts,
    post_tallies,
    select_new_pairs,
    sum_tallies,
)
from tok_train.merging.token_table import RIGHT_BITS, TokenTable, describe, is_allowed, must_ask
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, prefetch, put
from tok_train.runtime.kernels.jit import helper, kernel

# `Work.step` says what the step does: it merges the pair of SLICE and KEY into TOKEN, or, if SLICE
# is -1, it indexes the pairs that start with TOKEN. The slices from FIRST_NEW on have their
# positions still in the notes. PHASE is one of the three below.
SLICE, KEY, TOKEN, FIRST_NEW, PHASE = range(5)
# It also says how far the work is. There are TOKENS tokens, and those from NEXT_TO_INDEX up to
# END_TO_INDEX must be indexed before the next merge. That goes to RANKING, or -1 before the pick.
TOKENS, NEXT_TO_INDEX, END_TO_INDEX, RANKING = range(5, 9)
# Python asks for GOAL tokens, and lets the pair with the key APPROVED merge. EFFORT measures the
# work done since the leader last paused.
GOAL, APPROVED, EFFORT = range(9, 12)
# Two guesses, which change only the speed: the runner-up's slice, to prefetch; and about how many
# notes the last _RECENT_STEPS steps made, to tell whether the next is worth sharing among threads.
NEXT_SLICE, RECENT_NOTES = range(12, 14)
STEP_FIELDS = 14

CHOOSING, REPLACING, SUMMING = range(3)

# Why `take_part` returned.
PAUSED, WAITING, NO_PAIR, NO_ROOM, MUST_ASK = range(5)
GO_ON = -1

# The leader pauses after about this many notes for each segment, so that Python can show progress
# and see Ctrl-C.
_NOTES_PER_CALL = 2**22
_NOTES_PER_STEP = 2**10
# While steps have fewer notes than this, the leader does them alone. On cores that share no cache,
# that saves a third of the time of late steps.
_FEWEST_NOTES_TO_SHARE = 48
_RECENT_STEPS = 64


class Work(NamedTuple):
    """All that the threads share."""

    segments: Segment
    # See segments.segment_at.
    starts: Int64s
    pairs: PairIndex
    tokens: TokenTable
    picker: Picker
    step: Int64s
    # See tally_sums.sum_tallies.
    sums: Int64s
    slots: Int32s
    # The neighbour that each slice from FIRST_NEW on stands for, and each neighbour's place in that
    # list. A place is left over from an earlier step unless the list agrees with it.
    new_codes: Int32s
    new_places: Int32s
    # See rounds.py.
    board: Int64s


@helper
def _sum_share(work: Work, owner: int, totals: Int64s) -> None:
    step, index, sums = work.step, work.pairs, work.sums
    first, end = sum_tallies(work.segments, work.starts, owner, sums, work.slots)
    if at(step, SLICE) >= 0:
        lower_counts(index, sums, first, end, at(step, KEY), at(step, TOKEN))
    put(totals, FIRST_SUM, first)
    put(totals, END_SUM, select_new_pairs(index, work.tokens, sums, first, end, at(step, TOKEN)))


@helper
def do_share(work: Work, number: int) -> None:
    """One segment's share of the open round.

    Meanwhile it fetches the next slice's bounds, positions and cells, which saves about 6%.
    """
    step, spans, picker = work.step, work.tokens.spans, work.picker
    segment, coming = segment_at(work.segments, work.starts, number), at(step, NEXT_SLICE)
    if at(step, PHASE) == SUMMING:
        prefetch_cells(segment, coming)
        _sum_share(work, number, segment.totals)
        return
    key, token = at(step, KEY), at(step, TOKEN)
    prefetch(segment.bounds, coming)
    store_notes(segment, work.new_codes, at(step, FIRST_NEW), at(work.pairs.sizes, SLICES))
    if at(step, SLICE) < 0:
        note_followers(segment, spans, token)
    else:
        replace_pair(segment, spans, at(step, SLICE), key, token)
    prefetch(segment.pool, at(segment.bounds, coming))
    post_tallies(segment, segment_count(work.starts), picker.languages, picker.pooled, key, token)


@helper
def _reserve_room(work: Work) -> bool:
    """Whether the step's new pairs fit in the pools and the rankings. If not, call `keep_best`."""
    index, sums, fits = work.pairs, work.sums, True
    for number in range(segment_count(work.starts)):
        segment = segment_at(work.segments, work.starts, number)
        totals = segment.totals
        fits &= at(totals, POOL_USED) + at(totals, NOTES) <= len(segment.pool)
        for row in range(at(totals, FIRST_SUM), at(totals, END_SUM), SUM):
            ranking, key = at(sums, row + TAG) >> 32, at(sums, row + NEW_KEY)
            if is_above_floor(index, ranking, at(sums, row + COUNT), key):
                prefetch_slot(index, ranking, key)
                place = ranking * RANKING_FIELDS + ROOM
                put(index.rankings, place, at(index.rankings, place) - 1)
                fits &= at(index.rankings, place) >= 0
    return fits


@helper
def _add_new_pairs(work: Work) -> None:
    """Give each new pair one slice, and a record in each ranking that keeps it."""
    index, sums, step = work.pairs, work.sums, work.step
    first_slice, new_slices = at(index.sizes, SLICES), 0
    put(step, RECENT_NOTES, at(step, RECENT_NOTES) * (_RECENT_STEPS - 1) // _RECENT_STEPS)
    for owner in range(segment_count(work.starts)):
        totals = segment_at(work.segments, work.starts, owner).totals
        put(step, EFFORT, at(step, EFFORT) + at(totals, NOTES) + _NOTES_PER_STEP)
        put(step, RECENT_NOTES, at(step, RECENT_NOTES) + at(totals, NOTES))
        for row in range(at(totals, FIRST_SUM), at(totals, END_SUM), SUM):
            ranking, code = at(sums, row + TAG) >> 32, at(sums, row + TAG) & RIGHT_BITS
            key, count = at(sums, row + NEW_KEY), at(sums, row + COUNT)
            if is_above_floor(index, ranking, count, key):  # `keep_best` may have raised it.
                place = at(work.new_places, code)
                if place >= new_slices or at(work.new_codes, place) != code:
                    place, new_slices = new_slices, new_slices + 1
                    put(work.new_places, code, place)
                    put(work.new_codes, place, code)
                add_record(index, ranking, key, count, first_slice + place)
    put(step, FIRST_NEW, first_slice)
    put(index.sizes, SLICES, first_slice + new_slices)


@helper
def _choose_step(work: Work) -> int:
    """Say in `work.step` what the next step does, or return why there can be none."""
    index, tokens, step = work.pairs, work.tokens, work.step
    token = at(step, NEXT_TO_INDEX)
    if token < at(step, END_TO_INDEX):
        put(step, NEXT_TO_INDEX, token + 1)
        put(step, SLICE, -1)
        put(step, TOKEN, token)
        return GO_ON
    token = at(step, TOKENS)
    if token >= at(step, GOAL):
        return PAUSED
    if at(step, RANKING) < 0:
        put(step, RANKING, pick_ranking(work.picker, work.segments, work.starts))
    while at(step, RANKING) >= 0:
        record = best_record(index, at(step, RANKING))
        if record < 0:
            break
        key = at(index.records, record + pair_index.KEY)
        put(step, SLICE, at(index.records, record + pair_index.SLICE))
        put(step, KEY, key)
        put(step, TOKEN, token)
        describe(tokens, token, key)
        # The pairs that `build_index` found have not been held to the rules yet.
        allowed = is_allowed(tokens, key)
        if allowed and key != at(step, APPROVED) and must_ask(tokens, token):
            return MUST_ASK
        put(index.is_gone, at(step, SLICE), 1)
        if allowed:
            add_to_tally(work.picker, at(step, RANKING), MERGES, 1)
            runner_up = max(best_record(index, at(step, RANKING)), 0)
            put(step, NEXT_SLICE, at(index.records, runner_up + pair_index.SLICE))
            put(step, RANKING, -1)
            put(step, TOKENS, token + 1)
            return GO_ON
    return NO_PAIR


@helper
def lead(work: Work) -> int:
    """The leader's turn after a round. Returns GO_ON if it has set the next round up."""
    step = work.step
    if at(step, PHASE) == REPLACING:
        put(step, PHASE, SUMMING)
        return GO_ON
    if at(step, PHASE) == SUMMING:
        if not _reserve_room(work):
            return NO_ROOM
        _add_new_pairs(work)
        put(step, PHASE, CHOOSING)
    if at(step, EFFORT) > _NOTES_PER_CALL * segment_count(work.starts):
        put(step, EFFORT, 0)
        return PAUSED
    outcome = _choose_step(work)
    if outcome == GO_ON:
        put(step, PHASE, REPLACING)
    return outcome


@kernel
def take_part(work: Work, first_segment: int, end_segment: int) -> int:
    """Work on these segments, round after round. Returns why it stopped, and can be called again.

    The thread that starts at segment 0 is the leader, and must be given all segments.
    """
    board, is_alone = work.board, False
    while True:
        turn = current_round(board)
        for number in range(first_segment, end_segment):
            if is_alone or claim(board, number, turn):
                do_share(work, number)
                if not is_alone:
                    finish(board, number, turn)
        if first_segment:
            if await_round(board, turn + 1):
                continue
            return WAITING
        if not await_segments(board, end_segment, turn):
            return WAITING
        outcome = lead(work)
        if outcome != GO_ON:
            return outcome
        # Alone, a step also costs about a note for each pair of segments.
        notes = at(work.step, RECENT_NOTES) // _RECENT_STEPS + end_segment * end_segment
        is_alone = notes < _FEWEST_NOTES_TO_SHARE
        if not is_alone:
            open_round(board, turn + 1)
