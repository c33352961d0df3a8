"""Applies existing merges to words, as `tokenizers` does: the lowest rank first, then leftmost."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tok_train.merging.cells import GAP, Spelled
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.intrinsics import at, fold_product, put
from tok_train.runtime.jit import helper, kernel

_LOW = 2**32 - 1
_NONE = -1
_MERGED_AWAY = -2
_GOLDEN = 0x1E3779B97F4A7C15


class _MergeTable(NamedTuple):
    # Open addressing: entries of (left << 32 | right, rank).
    slots: Int64s
    results: Int32s


class Encoder:
    def __init__(self, merges: Sequence[tuple[int, int, int]]) -> None:
        """`merges` are (left, right, result), by rank."""
        columns = np.array(merges, np.int64).reshape(-1, 3)
        slots = np.full(2 << (3 * len(merges)).bit_length(), _NONE, np.int64)
        self._table = _MergeTable(slots, columns[:, 2].astype(np.int32))
        _fill(slots, columns[:, 0] << 32 | columns[:, 1])
        self(Spelled(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64)))

    def __call__(self, words: Spelled) -> Spelled:
        """`words.symbols` is used up."""
        longest = int(np.diff(words.ends, prepend=0).max(initial=0))
        links, heap = np.empty(2 * longest, np.int32), np.empty(2 * longest, np.int64)
        ends = words.ends.copy()
        size = _encode(self._table, words.symbols, ends, links, heap)
        return Spelled(words.symbols[:size].copy(), ends, words.counts)


@helper
def _slot(slots: Int64s, key: int) -> int:
    slot = fold_product(key, _GOLDEN) & len(slots) - 2
    while at(slots, slot) != key and at(slots, slot) != _NONE:
        slot = slot + 2 & len(slots) - 2
    return slot


@kernel
def _fill(slots: Int64s, keys: Int64s) -> None:
    for rank in range(len(keys)):
        slot = _slot(slots, at(keys, rank))
        put(slots, slot, at(keys, rank))
        put(slots, slot + 1, rank)


@helper
def _rank(table: _MergeTable, left: int, right: int) -> int:
    if left == GAP or right == GAP:
        return _NONE
    return at(table.slots, _slot(table.slots, left << 32 | right) + 1)


@helper
def _push(heap: Int64s, size: int, rank: int, offset: int) -> int:
    if rank == _NONE:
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


@kernel
def _encode(table: _MergeTable, symbols: Int32s, ends: Int64s, links: Int32s, heap: Int64s) -> int:
    """Encode in place. `links` holds each symbol's previous and next offset within its word."""
    written, end = 0, 0
    for word in range(len(ends)):
        start, end = end, at(ends, word)
        length, size = end - start, 0
        for offset in range(length):
            put(links, 2 * offset, offset - 1)
            put(links, 2 * offset + 1, offset + 1)
            if offset:
                rank = _rank(table, at(symbols, start + offset - 1), at(symbols, start + offset))
                size = _push(heap, size, rank, offset - 1)
        while size:
            entry, size = _pop(heap, size), size - 1
            offset, result = entry & _LOW, at(table.results, entry >> 32)
            right = at(links, 2 * offset + 1)
            if at(symbols, start + offset) == _MERGED_AWAY or right == length:
                continue
            rank = _rank(table, at(symbols, start + offset), at(symbols, start + right))
            if rank == _NONE or at(table.results, rank) != result:
                continue
            put(symbols, start + offset, result)
            put(symbols, start + right, _MERGED_AWAY)
            before, after = at(links, 2 * offset), at(links, 2 * right + 1)
            put(links, 2 * offset + 1, after)
            if before >= 0:
                size = _push(heap, size, _rank(table, at(symbols, start + before), result), before)
            if after < length:
                put(links, 2 * after, offset)
                size = _push(heap, size, _rank(table, result, at(symbols, start + after)), offset)
        offset = 0
        while offset < length:
            put(symbols, written, at(symbols, start + offset))
            written, offset = written + 1, at(links, 2 * offset + 1)
        put(ends, word, written)
    return written
