"""Applies existing merges to words, as `tokenizers` does: the lowest rank first, then leftmost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tok_train.encoding.pair_table import ABSENT, look_up, pair_table
from tok_train.merging.cells import Spelled
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import Scratch

_LOW = 2**32 - 1
# Up to this many symbols, scan for the lowest rank: on words, that is twice as fast as the heap.
_SHORT_WORD = 48


class MergeTable(NamedTuple):
    # A pair table from (left, right) to the merge's rank.
    ranks: Int64s
    # By rank, the token that the merge makes.
    results: Int32s


class Workspace(NamedTuple):
    """What `merge_word` needs for one word at a time."""

    # For each symbol, the offsets of its previous and its next neighbour.
    links: Int32s
    # Merges that may apply, as `rank << 32 | offset of the left symbol`.
    queue: Int64s
    # For each symbol, the result of `Encoder.merges_needed`.
    joined_at: Int32s

    @classmethod
    def for_symbols(cls, most: int, scratch: Scratch) -> "Workspace":
        return cls(
            scratch.array("links", 2 * most, np.int32),
            scratch.array("queue", 2 * most, np.int64),
            scratch.array("joined_at", most, np.int32),
        )


class Encoder:
    """Applies a merge list to words of symbol ids. No merge crosses a negative id.

    With a = 0, b = 1 and the merges a b -> 2 and ab a -> 3, the word `abaab` becomes `aba ab`:

    >>> def abaab():
    ...     return Spelled(np.array([0, 1, 0, 0, 1], np.int32), np.array([5]), np.array([1]))
    >>> encoder = Encoder([(0, 1, 2), (2, 0, 3)])
    >>> encoder(abaab()).symbols.tolist()
    [3, 2]
    >>> encoder.merges_needed(abaab()).tolist()
    [0, 1, 2, 0, 1]
    """

    def __init__(self, merges: Sequence[tuple[int, int, int]] | Int64s) -> None:
        """`merges` are (left, right, result), by rank."""
        rows = np.array(merges, np.int64).reshape(-1, 3)
        results = rows[:, 2].astype(np.int32)
        rows[:, 2] = np.arange(len(rows))
        self.table = MergeTable(pair_table(rows), results)

    def __call__(self, words: Spelled) -> Spelled:
        """The words as tokens. This overwrites `words.symbols`."""
        ends = words.ends.copy()
        size = _encode(self.table, words.symbols, ends, _workspace(words))
        return Spelled(words.symbols[:size].copy(), ends, words.counts)

    def merges_needed(self, words: Spelled) -> Int32s:
        """For each symbol: how many of the first merges it takes to join it to the one before.

        It is 0 for a symbol that begins a token. This overwrites `words.symbols`.
        """
        needed = np.empty_like(words.symbols)
        _trace(self.table, words.symbols, words.ends, _workspace(words), needed)
        return needed


def _workspace(words: Spelled) -> Workspace:
    return Workspace.for_symbols(int(np.diff(words.ends, prepend=0).max(initial=0)), Scratch())


@kernel
def _encode(table: MergeTable, symbols: Int32s, ends: Int64s, space: Workspace) -> int:
    written, end = 0, 0
    for word in range(len(ends)):
        start, end = end, at(ends, word)
        for position in range(start, merge_word(table, symbols, start, end, space)):
            put(symbols, written, at(symbols, position))
            written += 1
        put(ends, word, written)
    return written


@kernel
def _trace(
    table: MergeTable, symbols: Int32s, ends: Int64s, space: Workspace, needed: Int32s
) -> None:
    end = 0
    for word in range(len(ends)):
        start, end = end, at(ends, word)
        _merge_by_heap(table, symbols, start, end, space)
        for offset in range(end - start):
            put(needed, start + offset, at(space.joined_at, offset))


@helper
def merge_word(table: MergeTable, symbols: Int32s, start: int, end: int, space: Workspace) -> int:
    """Merge symbols[start:end] in place, and return where its tokens end."""
    if end - start <= _SHORT_WORD:
        return _merge_by_scanning(table, symbols, start, end, space.queue)
    return _merge_by_heap(table, symbols, start, end, space)


@helper
def _rank(table: MergeTable, symbols: Int32s, left: int, right: int) -> int:
    return look_up(table.ranks, at(symbols, left), at(symbols, right))


@helper
def _merge_by_scanning(
    table: MergeTable, symbols: Int32s, start: int, end: int, ranks: Int64s
) -> int:
    """Throughout, ranks[i] is the rank of the word's symbols i and i + 1."""
    pairs = end - start - 1
    for offset in range(pairs):
        put(ranks, offset, _rank(table, symbols, start + offset, start + offset + 1))
    while pairs > 0:
        lowest = ABSENT << 32
        for offset in range(pairs):
            lowest = min(lowest, at(ranks, offset) << 32 | offset)
        if lowest >> 32 == ABSENT:
            break
        offset, pairs = lowest & _LOW, pairs - 1
        place = start + offset
        put(symbols, place, at(table.results, lowest >> 32))
        for later in range(offset + 1, pairs + 1):
            put(symbols, start + later, at(symbols, start + later + 1))
            put(ranks, later, at(ranks, later + 1))
        if offset:
            put(ranks, offset - 1, _rank(table, symbols, place - 1, place))
        if offset < pairs:
            put(ranks, offset, _rank(table, symbols, place, place + 1))
    return start + pairs + 1


@helper
def _merge_by_heap(
    table: MergeTable, symbols: Int32s, start: int, end: int, space: Workspace
) -> int:
    """The heap holds every pair that can merge now, and stale entries, which are skipped."""
    links, heap, joined_at = space
    length, size, needed = end - start, 0, 0
    for offset in range(length):
        put(links, 2 * offset, offset - 1)
        put(links, 2 * offset + 1, offset + 1)
        put(joined_at, offset, 0)
    for left in range(length - 1):
        size = _push(heap, size, _rank(table, symbols, start + left, start + left + 1), left)
    while size:
        entry, size = _pop(heap, size), size - 1
        rank, left = entry >> 32, entry & _LOW
        right = at(links, 2 * left + 1)
        if at(joined_at, left) or right == length:
            continue
        if _rank(table, symbols, start + left, start + right) != rank:
            continue
        needed = max(needed, rank + 1)
        put(joined_at, right, needed)
        put(symbols, start + left, at(table.results, rank))
        before, after = at(links, 2 * left), at(links, 2 * right + 1)
        put(links, 2 * left + 1, after)
        if before >= 0:
            size = _push(heap, size, _rank(table, symbols, start + before, start + left), before)
        if after < length:
            put(links, 2 * after, left)
            size = _push(heap, size, _rank(table, symbols, start + left, start + after), left)
    written, offset = start, 0
    while offset < length:
        put(symbols, written, at(symbols, start + offset))
        written, offset = written + 1, at(links, 2 * offset + 1)
    return written


@helper
def _push(heap: Int64s, size: int, rank: int, offset: int) -> int:
    if rank == ABSENT:
        return size
    entry, node = rank << 32 | offset, size
    while node and entry < at(heap, (node - 1) >> 1):
        put(heap, node, at(heap, (node - 1) >> 1))
        node = (node - 1) >> 1
    put(heap, node, entry)
    return size + 1


@helper
def _pop(heap: Int64s, size: int) -> int:
    top, last, node = at(heap, 0), at(heap, size - 1), 0
    while 2 * node + 2 < size:
        child = 2 * node + 1
        child += at(heap, child + 1) < at(heap, child)
        if last <= at(heap, child):
            break
        put(heap, node, at(heap, child))
        node = child
    put(heap, node, last)
    return top
