"""The merge loop. Its cost follows the occurrences that merge, not the length of the words.

Every occurrence of a pair is born in one step: that which makes the newer of its two tokens. So a
step notes each new occurrence under its neighbour, and then gives each new pair one exact slice.
"""

from typing import NamedTuple

from tok_train.merging.cells import BLOCK_BITS, GAP, Cells
from tok_train.merging.pair_index import (
    COUNT,
    FIRST,
    KEY,
    POOL_USED,
    RECORD,
    RECORDS,
    SIZE,
    PairIndex,
    add_pair,
    best_pair,
    find,
    home_slot,
    is_above_floor,
)
from tok_train.merging.rules import CONTINUATION, WHOLE
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.intrinsics import at, prefetch, put
from tok_train.runtime.jit import helper, kernel

# What is known of a token without its text. HASH is that text as a number, modulo PRIME, and
# SCALE is 256 to the power of its length. EDGES: 1 if it starts with a word, plus 2 if it ends so.
LENGTH, MISSING, WORDS, EDGES, HASH, SCALE = range(6)
TRAITS = 6
PRIME = 2**31 - 1

# `Vocabulary.totals`: the number of tokens, and the weighted occurrences that have been merged.
TOKENS, SAVED = range(2)

# Why `merge_pairs` returned.
DONE, NO_PAIR, NO_ROOM, MUST_ASK = range(4)

_LOW = 2**32 - 1
_BEFORE, _AFTER = 0, 1
_AHEAD = 12


class Vocabulary(NamedTuple):
    spans: Int32s
    traits: Int64s
    # The key of the pair that made each token.
    keys: Int64s
    totals: Int64s


class Limits(NamedTuple):
    max_length: int
    max_words: int
    whole_characters: bool
    # Sorted. A token with one of these hashes needs Python's consent; so does any if `always_ask`.
    taken_hashes: Int64s
    always_ask: bool


class NewPairs(NamedTuple):
    """The new occurrences of one step. A neighbour's code is twice its id, plus its side."""

    # code << 32 | position
    occurrences: Int64s
    # For each code, its weighted count and its number of occurrences. All 0 between steps.
    tallies: Int64s
    codes: Int32s


@helper
def _note(new_pairs: NewPairs, born: int, met: int, code: int, position: int, weight: int) -> int:
    """Store occurrence number `born`. Returns how many different codes have been met."""
    put(new_pairs.occurrences, born, code << 32 | position)
    size = at(new_pairs.tallies, 2 * code + 1)
    put(new_pairs.tallies, 2 * code, at(new_pairs.tallies, 2 * code) + weight)
    put(new_pairs.tallies, 2 * code + 1, size + 1)
    put(new_pairs.codes, met, code)
    return met + (size == 0)


@helper
def _joint_words(traits: Int64s, left: int, right: int) -> int:
    joins = at(traits, left + EDGES) >> 1 & at(traits, right + EDGES)
    return at(traits, left + WORDS) + at(traits, right + WORDS) - joins


@helper
def _is_allowed(traits: Int64s, limits: Limits, key: int) -> bool:
    left, right = (key >> 32) * TRAITS, (key & _LOW) * TRAITS
    if (
        limits.max_length
        and at(traits, left + LENGTH) + at(traits, right + LENGTH) > limits.max_length
    ):
        return False
    if limits.max_words and _joint_words(traits, left, right) > limits.max_words:
        return False
    if limits.whole_characters:
        missing, follower = at(traits, left + MISSING), at(traits, right + MISSING)
        return follower == CONTINUATION if missing > 0 else missing == follower == WHOLE
    return True


@helper
def _admit(
    index: PairIndex,
    new_pairs: NewPairs,
    traits: Int64s,
    limits: Limits,
    token: int,
    born: int,
    met: int,
) -> None:
    """Add the pairs of `token` with the neighbours noted, and empty the tallies."""
    tallies = new_pairs.tallies
    for entry in range(met):
        code = at(new_pairs.codes, entry)
        key = token << 32 | code >> 1 if code & _AFTER else code >> 1 << 32 | token
        count, cursor = at(tallies, 2 * code), -1
        if is_above_floor(index, count, key) and _is_allowed(traits, limits, key):
            cursor = add_pair(index, key, count, at(tallies, 2 * code + 1))
        put(tallies, 2 * code, cursor)
    # The last entry of the pool takes the positions of pairs that are not kept, without a branch.
    spare = len(index.pool) - 1
    for entry in range(born):
        occurrence = at(new_pairs.occurrences, entry)
        cursor = at(tallies, 2 * (occurrence >> 32))
        put(index.pool, cursor if cursor >= 0 else spare, occurrence & _LOW)
        put(tallies, 2 * (occurrence >> 32), cursor + (cursor >= 0))
    for entry in range(met):
        put(tallies, 2 * at(new_pairs.codes, entry), 0)
        put(tallies, 2 * at(new_pairs.codes, entry) + 1, 0)


@kernel
def sort_positions(
    symbols: Int32s, spans: Int32s, cursors: Int64s, index: PairIndex, store: bool
) -> None:
    """Move the cursor of each pair's left token on, and if `store`, put the position there."""
    position = 0
    while position < len(symbols):
        token = at(symbols, position)
        following = position + 1
        if token != GAP:
            # A test, and not an addition, lets the processor run ahead before the first merges.
            if at(spans, token) > 1:
                following = position + at(spans, token)
            if at(symbols, following) != GAP:
                if store:
                    put(index.pool, at(cursors, token), position)
                put(cursors, token, at(cursors, token) + 1)
        position = following


@helper
def _prefetch_cells(cells: Cells, index: PairIndex, entry: int, end: int) -> None:
    position = at(index.pool, min(entry, end - 1))
    prefetch(cells.symbols, position - 1)
    prefetch(cells.symbols, position + 6)
    prefetch(cells.weights, position >> BLOCK_BITS)


@kernel
def index_pairs(
    cells: Cells,
    vocabulary: Vocabulary,
    limits: Limits,
    index: PairIndex,
    new_pairs: NewPairs,
    bounds: Int64s,
    token: int,
) -> int:
    """Turn the sorted positions into pairs, from `token` on. Returns where room ran out."""
    tokens = len(bounds) - 1
    while token < tokens:
        first, end = at(bounds, token), at(bounds, token + 1)
        if (at(index.state, RECORDS) + min(end - first, tokens)) * RECORD > len(index.records):
            break
        span, met = at(vocabulary.spans, token), 0
        for entry in range(first, end):
            _prefetch_cells(cells, index, entry + _AHEAD, end)
            position = at(index.pool, entry)
            code = 2 * at(cells.symbols, position + span) + _AFTER
            weight = at(cells.weights, position >> BLOCK_BITS)
            met = _note(new_pairs, entry - first, met, code, position, weight)
        _admit(index, new_pairs, vocabulary.traits, limits, token, end - first, met)
        token += 1
    return token


@helper
def _describe(vocabulary: Vocabulary, token: int, key: int) -> None:
    traits, spans = vocabulary.traits, vocabulary.spans
    put(vocabulary.keys, token, key)
    put(spans, token, at(spans, key >> 32) + at(spans, key & _LOW))
    new, left, right = token * TRAITS, (key >> 32) * TRAITS, (key & _LOW) * TRAITS
    scale = at(traits, right + SCALE)
    put(traits, new + LENGTH, at(traits, left + LENGTH) + at(traits, right + LENGTH))
    put(traits, new + MISSING, max(at(traits, left + MISSING) - 1, WHOLE))
    put(traits, new + WORDS, _joint_words(traits, left, right))
    put(traits, new + EDGES, at(traits, left + EDGES) & 1 | at(traits, right + EDGES) & 2)
    put(traits, new + HASH, (at(traits, left + HASH) * scale + at(traits, right + HASH)) % PRIME)
    put(traits, new + SCALE, at(traits, left + SCALE) * scale % PRIME)


@helper
def _is_among(values: Int64s, value: int) -> bool:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if at(values, middle) < value else (low, middle)
    return low < len(values) and at(values, low) == value


@helper
def _replace(
    cells: Cells, spans: Int32s, index: PairIndex, new_pairs: NewPairs, record: int, token: int
) -> tuple[int, int, int]:
    """Write `token` over each occurrence of a pair, left to right, and note its neighbours."""
    symbols, key = cells.symbols, at(index.records, record + KEY)
    left, right = key >> 32, key & _LOW
    left_span, span = at(spans, left), at(spans, token)
    first = at(index.records, record + FIRST)
    end = first + at(index.records, record + SIZE)
    for entry in range(first, min(first + _AHEAD, end)):
        _prefetch_cells(cells, index, entry, end)
    born, met, saved = 0, 0, 0
    for entry in range(first, end):
        _prefetch_cells(cells, index, entry + _AHEAD, end)
        position = at(index.pool, entry)
        if at(symbols, position) != left or at(symbols, position + left_span) != right:
            continue
        put(symbols, position + left_span, GAP)
        put(symbols, position, token)
        put(symbols, position + span - 1, token)
        weight = at(cells.weights, position >> BLOCK_BITS)
        saved += weight
        before, after = at(symbols, position - 1), at(symbols, position + span)
        if before != GAP:
            met = _note(
                new_pairs, born, met, 2 * before + _BEFORE, position - at(spans, before), weight
            )
            born += 1
        # If the next two merge as well, that occurrence notes this one as its neighbour.
        if after != GAP and (after != left or at(symbols, position + span + left_span) != right):
            met = _note(new_pairs, born, met, 2 * after + _AFTER, position, weight)
            born += 1
    return born, met, saved


@helper
def _broken_pair(code: int, key: int, token: int) -> int:
    """The pair that lost an occurrence for each one noted under `code`."""
    neighbour, left, right = code >> 1, key >> 32, key & _LOW
    if code & _AFTER:
        return right << 32 | neighbour
    return (right if neighbour == token else neighbour) << 32 | left


@kernel
def merge_pairs(
    cells: Cells,
    vocabulary: Vocabulary,
    limits: Limits,
    index: PairIndex,
    new_pairs: NewPairs,
    goal: int,
    consented: int,
) -> tuple[int, int]:
    """Merge until there are `goal` tokens. Returns why it stopped, and the record it stopped at."""
    records = index.records
    for token in range(at(vocabulary.totals, TOKENS), goal):
        record = best_pair(index)
        if record < 0:
            return NO_PAIR, record
        key, size = at(records, record + KEY), at(records, record + SIZE)
        most_records = at(index.state, RECORDS) + 2 * min(size, token + 1)
        if most_records * RECORD > len(records) or at(index.state, POOL_USED) + 2 * size >= len(
            index.pool
        ):
            return NO_ROOM, record
        _describe(vocabulary, token, key)
        if key != consented and (
            limits.always_ask
            or _is_among(limits.taken_hashes, at(vocabulary.traits, token * TRAITS + HASH))
        ):
            return MUST_ASK, record
        born, met, saved = _replace(cells, vocabulary.spans, index, new_pairs, record, token)
        for entry in range(met):
            prefetch(
                index.lookup, home_slot(index, _broken_pair(at(new_pairs.codes, entry), key, token))
            )
        for entry in range(met):
            code = at(new_pairs.codes, entry)
            broken = find(index, _broken_pair(code, key, token))
            if broken >= 0:
                put(
                    records,
                    broken + COUNT,
                    at(records, broken + COUNT) - at(new_pairs.tallies, 2 * code),
                )
        put(records, record + COUNT, 0)
        _admit(index, new_pairs, vocabulary.traits, limits, token, born, met)
        put(vocabulary.totals, TOKENS, token + 1)
        put(vocabulary.totals, SAVED, at(vocabulary.totals, SAVED) + saved)
    return DONE, -1
