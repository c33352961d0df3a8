"""The words as merging holds them: in cells of one flat array, divided into shards.

A token lies in as many cells as it had symbols at the start. Its first and last cell hold its id;
the cells between mean nothing. A cell of GAP stands before and after each word. A shard's words are
sorted by count, so that one weight serves a whole stretch of cells.

A position counts from the start of its shard. It fits 32 bits, however many shards there are.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tok_train.counting.words import Words
from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.runtime.parallel import for_each
from tok_train.splitting.pieces import decode

GAP = -1


class Spelled(NamedTuple):
    """Words as numbers: bytes, code points or ids. A symbol without an id is a GAP."""

    symbols: Int32s
    ends: Int64s
    counts: Int64s


def byte_values(words: Words) -> Spelled:
    """The words as they are. Their symbols stay 8 bits wide, which lay_out accepts."""
    return Spelled._make(words)


def code_points(words: Words) -> Spelled:
    codes, ends = np.empty(len(words.text), np.int32), np.empty_like(words.ends)
    return Spelled(codes[: _decode_words(words.text, words.ends, codes, ends)], ends, words.counts)


class Stretches(NamedTuple):
    """The distinct counts of some words, ascending, and how many cells each count's words take."""

    weights: Int64s
    sizes: Int64s

    @classmethod
    def of(cls, words: Spelled) -> "Stretches":
        weights = _distinct(words.counts)
        stretches = cls(weights, np.zeros_like(weights))
        _add_sizes(words.ends, words.counts, *stretches)
        return stretches

    @classmethod
    def joined(cls, several: Iterable["Stretches"]) -> "Stretches":
        nothing = cls(np.empty(0, np.int64), np.empty(0, np.int64))
        weights, sizes = map(np.concatenate, zip(nothing, *several, strict=True))
        distinct = _distinct(weights)
        totals = np.bincount(np.searchsorted(distinct, weights), sizes, len(distinct))
        return cls(distinct, totals.astype(np.int64))


class Part(NamedTuple):
    words: Spelled
    stretches: Stretches


class Cells(NamedTuple):
    # All shards, one after another.
    symbols: Int32s
    # Where each shard starts in `symbols`, and where the last one ends.
    starts: Int64s
    # Of each shard. Its first stretch starts at position 1, after a GAP.
    stretches: list[Stretches]


def lay_out(shards: Sequence[list[Part]], ids: Int32s | None, threads: int) -> Cells:
    """Write each list of parts into one shard, translating the symbols by `ids` if given.

    Empties the lists as it goes, so that the parts and the cells are never both whole in memory.
    """
    stretches = [Stretches.joined(part.stretches for part in parts) for parts in shards]
    starts = np.cumsum([0, *(1 + sizes.sum() for _, sizes in stretches)])
    cells = Cells(np.empty(starts[-1], np.int32), starts, stretches)
    table = np.empty(0, np.int32) if ids is None else ids

    def fill(shard: int) -> None:
        weights, sizes = stretches[shard]
        cursors = starts[shard] + 1 + sizes.cumsum() - sizes
        cells.symbols[starts[shard]] = GAP
        while shards[shard]:
            _place(*shards[shard].pop().words, table, weights, cursors, cells.symbols)

    for_each(fill, range(len(shards)), threads)
    return cells


def _distinct(values: Int64s) -> Int64s:
    """As np.unique, which is several times slower on word counts."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-1) > 0]


@helper
def first_at_least(values: Int64s, value: int, start: int) -> int:
    """The index of the first such value from `start` on, or the length. `values` are ascending.

    The stride doubles until it overshoots, so an answer near `start` is found at once.
    """
    stride = 1
    while start < len(values) and at(values, start) < value:
        if start + stride < len(values) and at(values, start + stride) < value:
            start, stride = start + stride, 2 * stride
        else:
            start, stride = start + 1, max(stride >> 2, 1)
    return start


@kernel
def _decode_words(text: Bytes, ends: Int64s, codes: Int32s, code_ends: Int64s) -> int:
    position, size = 0, 0
    for word in range(len(ends)):
        while position < at(ends, word):
            code, width = decode(text, position)
            put(codes, size, code)
            position, size = position + width, size + 1
        put(code_ends, word, size)
    return size


@kernel
def _add_sizes(ends: Int64s, counts: Int64s, weights: Int64s, sizes: Int64s) -> None:
    """A word takes one cell more than its symbols, or none if it is too short to hold a pair."""
    end = 0
    for word in range(len(ends)):
        start, end = end, at(ends, word)
        if end - start > 1:
            stretch = first_at_least(weights, at(counts, word), 0)
            put(sizes, stretch, at(sizes, stretch) + end - start + 1)


@kernel
def _place(
    symbols: Int32s,
    ends: Int64s,
    counts: Int64s,
    ids: Int32s,
    weights: Int64s,
    cursors: Int64s,
    cells: Int32s,
) -> None:
    """Append each word and a GAP to the stretch of its count."""
    end = 0
    for word in range(len(ends)):
        start, end = end, at(ends, word)
        if end - start > 1:
            stretch = first_at_least(weights, at(counts, word), 0)
            cursor = at(cursors, stretch)
            while start < end:
                symbol = at(symbols, start)
                put(cells, cursor, at(ids, symbol) if len(ids) else symbol)
                start, cursor = start + 1, cursor + 1
            put(cells, cursor, GAP)
            put(cursors, stretch, cursor + 1)
