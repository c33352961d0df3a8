"""The merge loop. Each step has a round, which all threads share, and then the leader's turn:

1. In the round, each shard stores the notes of the step before, merges the chosen pair, and
   tallies the new token's neighbours.
2. The leader sums the tallies. They say which counts fall, and which new pairs are worth keeping.
3. The leader chooses the next pair.

Only whole numbers are summed, so the result does not depend on the shards or on the threads.
"""

from typing import NamedTuple

from tok_train.merging.pair_index import (
    END_SHARD,
    FIRST_SHARD,
    FLOOR_COUNT,
    HEAP_SIZE,
    RANKING,
    PairIndex,
    add_pair,
    best_pair,
    find,
    is_above_floor,
    prefetch_record,
    prefetch_slot,
)
from tok_train.merging.rounds import (
    await_round,
    await_shards,
    claim,
    current_round,
    finish,
    open_round,
)
from tok_train.merging.shards import (
    AFTER,
    ARRAYS,
    CODE,
    COUNT,
    NOTES,
    TALLIES,
    TALLY,
    Shard,
    note_followers,
    replace_pair,
    shard_at,
    store_notes,
    tally,
)
from tok_train.merging.token_table import RIGHT_BITS, TokenTable, describe, is_allowed, must_ask
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel

# `Work.step` says what the round does: it merges the pair of RECORD and KEY into TOKEN, or, if
# RECORD is -1, indexes the pairs that start with TOKEN. The records from FIRST_NEW on have their
# positions still in the notes. IS_SUMMED is 1 once the leader has summed the round's tallies.
RECORD, KEY, TOKEN, FIRST_NEW, IS_SUMMED = range(5)
# And how far the work is: there are TOKENS tokens, and those from NEXT_TO_INDEX up to END_TO_INDEX
# must be indexed before the next merge.
TOKENS, NEXT_TO_INDEX, END_TO_INDEX = range(5, 8)
# And what Python asks for: GOAL tokens, by this ranking; the pair with the key APPROVED may merge.
GOAL, CHOSEN_RANKING, APPROVED = range(8, 11)
STEP_FIELDS = 11

# Why `take_part` returned.
PAUSED, WAITING, NO_PAIR, NO_ROOM, MUST_ASK = range(5)
_GO_ON = -1

# The leader returns after about this many notes, so that Python can show progress and see Ctrl-C.
_NOTES_PER_CALL = 2**22
_NOTES_PER_STEP = 2**10


class Work(NamedTuple):
    """All that the threads share."""

    shards: Shard
    # See shards.shard_at.
    starts: Int64s
    pairs: PairIndex
    tokens: TokenTable
    step: Int64s
    # The neighbour that each record from FIRST_NEW on stands for.
    new_codes: Int32s
    # See rounds.py.
    board: Int64s


@helper
def _new_pair(code: int, token: int) -> int:
    return token << 32 | code >> 1 if code & AFTER else code >> 1 << 32 | token


@helper
def _broken_pair(code: int, key: int, token: int) -> int:
    """The pair that lost an occurrence for each one that was noted under `code`."""
    neighbour, left, right = code >> 1, key >> 32, key & RIGHT_BITS
    if code & AFTER:
        return right << 32 | neighbour
    return (right if neighbour == token else neighbour) << 32 | left


@helper
def _count_notes(shards: Shard, starts: Int64s, index: PairIndex) -> int:
    """The notes of all shards; or -1 if the pairs that they make might not fit."""
    records, shard_count = at(index.size, 0), len(starts) // ARRAYS - 1
    notes = neighbours = 0
    for number in range(shard_count):
        shard = shard_at(shards, starts, number)
        if at(shard.bounds, records) + at(shard.totals, NOTES) > len(shard.pool):
            return -1
        notes += at(shard.totals, NOTES)
        neighbours += at(shard.totals, TALLIES)
    # `rows` has a place for each possible neighbour.
    new_pairs = min(neighbours, len(shards.rows) // shard_count)
    for ranking in range(index.width - 1):
        if at(index.rankings, ranking * RANKING + HEAP_SIZE) + new_pairs > index.heap_capacity:
            return -1
    return notes if records + new_pairs <= index.capacity else -1


@helper
def _sum_tallies(shards: Shard, starts: Int64s, first: int, end: int) -> tuple[Int64s, int]:
    """Add the counts of some shards to the tallies of the first. Returns those, and how many."""
    total = shard_at(shards, starts, first)
    used = at(total.totals, TALLIES)
    for number in range(first + 1, end):
        shard = shard_at(shards, starts, number)
        for row in range(TALLY, (at(shard.totals, TALLIES) + 1) * TALLY, TALLY):
            code, count = at(shard.tallies, row + CODE), at(shard.tallies, row + COUNT)
            _, used = tally(total.tallies, total.rows, used, code, count, 0)
    put(total.totals, TALLIES, used)
    return total.tallies, used


@helper
def _update_ranking(work: Work, ranking: int) -> None:
    """Lower the counts of the pairs that the round broke, and add the best pairs that it made."""
    index, step = work.pairs, work.step
    key, token = at(step, KEY), at(step, TOKEN)
    first = at(index.rankings, ranking * RANKING + FIRST_SHARD)
    end = at(index.rankings, ranking * RANKING + END_SHARD)
    tallies, used = _sum_tallies(work.shards, work.starts, first, end)
    rows = range(TALLY, (used + 1) * TALLY, TALLY)
    for row in rows:
        code, count = at(tallies, row + CODE), at(tallies, row + COUNT)
        prefetch_slot(index.lookup, _broken_pair(code, key, token))
        if count >= at(index.rankings, ranking * RANKING + FLOOR_COUNT):
            prefetch_slot(index.lookup, _new_pair(code, token))
    for row in rows:
        prefetch_record(index, _broken_pair(at(tallies, row + CODE), key, token))
    for row in rows:
        code, count = at(tallies, row + CODE), at(tallies, row + COUNT)
        broken = find(index, _broken_pair(code, key, token)) if at(step, RECORD) >= 0 else -1
        if broken >= 0:
            place = broken * index.width + 1 + ranking
            put(index.records, place, at(index.records, place) - count)
        new = _new_pair(code, token)
        if is_above_floor(index.rankings, ranking, count, new) and is_allowed(work.tokens, new):
            put(work.new_codes, at(index.size, 0) - at(step, FIRST_NEW), code)
            add_pair(index, ranking, new, count)


@helper
def _choose_step(index: PairIndex, tokens: TokenTable, step: Int64s) -> int:
    """Say in `step` what the next round does, or return why there can be none."""
    token = at(step, NEXT_TO_INDEX)
    if token < at(step, END_TO_INDEX):
        put(step, NEXT_TO_INDEX, token + 1)
        put(step, RECORD, -1)
        put(step, TOKEN, token)
        return _GO_ON
    token = at(step, TOKENS)
    if token >= at(step, GOAL):
        return PAUSED
    while True:
        record = best_pair(index, at(step, CHOSEN_RANKING))
        if record < 0:
            return NO_PAIR
        row = record * index.width
        key = at(index.records, row)
        put(step, RECORD, record)
        put(step, KEY, key)
        put(step, TOKEN, token)
        describe(tokens, token, key)
        # Pairs that were indexed all at once have not been held to the rules yet.
        allowed = is_allowed(tokens, key)
        if allowed and key != at(step, APPROVED) and must_ask(tokens, token):
            return MUST_ASK
        for place in range(row + 1, row + index.width):
            put(index.records, place, 0)
        if allowed:
            put(step, TOKENS, token + 1)
            return _GO_ON


@kernel
def take_part(work: Work, first_shard: int, end_shard: int) -> int:
    """Work on these shards, round after round. Returns why it stopped, and can be called again.

    The thread that starts at shard 0 is the leader, and must be given all shards.
    """
    index, step, board, spans = work.pairs, work.step, work.board, work.tokens.spans
    effort = 0
    while True:
        turn = current_round(board)
        for number in range(first_shard, end_shard):
            if claim(board, number, turn):
                shard = shard_at(work.shards, work.starts, number)
                store_notes(shard, work.new_codes, at(step, FIRST_NEW), at(index.size, 0))
                if at(step, RECORD) < 0:
                    note_followers(shard, spans, at(step, TOKEN))
                else:
                    replace_pair(shard, spans, at(step, RECORD), at(step, KEY), at(step, TOKEN))
                finish(board, number, turn)
        if first_shard:
            if await_round(board, turn + 1):
                continue
            return WAITING
        if not await_shards(board, end_shard, turn):
            return WAITING
        if not at(step, IS_SUMMED):
            notes = _count_notes(work.shards, work.starts, index)
            if notes < 0:
                return NO_ROOM
            effort += notes + _NOTES_PER_STEP
            put(step, FIRST_NEW, at(index.size, 0))
            for ranking in range(index.width - 1):
                _update_ranking(work, ranking)
            put(step, IS_SUMMED, 1)
        outcome = _choose_step(index, work.tokens, step) if effort < _NOTES_PER_CALL else PAUSED
        if outcome != _GO_ON:
            return outcome
        put(step, IS_SUMMED, 0)
        open_round(board, turn + 1)
