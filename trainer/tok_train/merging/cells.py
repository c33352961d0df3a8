"""Lays the words out for merging, in one flat array of int32 cells.

Each symbol of a word gets one cell, and a cell of GAP stands before and after each word. Merging
moves nothing: a merged token keeps its cells, with its id in the first and the last of them.

    at the start         GAP  l    o  w    e  r  GAP
    after l+o and lo+w   GAP  low  ?  low  e  r  GAP      the cell marked ? is not read again

A *segment* is the set of words that one thread merges. A *group* is a set of words that are counted
together, such as one language's; each segment has a part of each large group. A segment's words are
sorted by group and then by count, so one group and one weight serve a whole *stretch* of cells.

A *position* is a cell's index within its segment, so it fits 32 bits even in a huge corpus.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tok_train.counting.words import Words
from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.runtime.parallel import in_order
from tok_train.splitting.pieces import decode

GAP = -1
# What a word takes in `Spelled` besides its symbols: an end and a count.
_BYTES_PER_WORD = 16


class Spelled(NamedTuple):
    """Words as numbers: bytes, code points or ids. A symbol without an id is a GAP."""

    symbols: Int32s
    ends: Int64s
    counts: Int64s


def byte_values(words: Words) -> Spelled:
    """The words with their bytes as symbols, without a copy: `lay_out` also takes uint8."""
    return Spelled._make(words)


def code_points(words: Words) -> Spelled:
    codes, ends = np.empty(len(words.text), np.int32), np.empty_like(words.ends)
    return Spelled(codes[: _decode_words(words.text, words.ends, codes, ends)], ends, words.counts)


class Stretches(NamedTuple):
    """How much room some words need, for each count that occurs among them."""

    # The distinct counts, ascending.
    weights: Int64s
    # For each count: the cells that its words fill, and the bytes that they take in `Spelled`.
    sizes: Int64s
    nbytes: Int64s

    @classmethod
    def of(cls, words: Spelled) -> "Stretches":
        weights = _distinct(words.counts)
        stretches = cls(weights, np.zeros_like(weights), np.zeros_like(weights))
        _add_sizes(words.ends, words.counts, words.symbols.itemsize, *stretches)
        return stretches

    @classmethod
    def joined(cls, several: Iterable["Stretches"]) -> "Stretches":
        weights, *sizes = map(
            np.concatenate, zip(np.empty((3, 0), np.int64), *several, strict=True)
        )
        distinct = _distinct(weights)
        places = np.searchsorted(distinct, weights)
        totals = (np.bincount(places, size, len(distinct)).astype(np.int64) for size in sizes)
        return cls(distinct, *totals)


class Part(NamedTuple):
    """Some words of one group."""

    words: Spelled
    stretches: Stretches
    group: int


class SegmentMap(NamedTuple):
    """The stretches of a segment, in order. The first starts at position 1, after a GAP."""

    # The last position of each stretch, the count of each of its words, and their group.
    ends: Int64s
    weights: Int64s
    groups: Int64s


class Cells(NamedTuple):
    # All segments, one after another.
    symbols: Int32s
    # Where each segment starts in `symbols`, and where the last one ends.
    starts: Int64s
    maps: list[SegmentMap]
    # How many cells each group has, in all segments together.
    by_group: Int64s


def lay_out(segments: Sequence[list[Part]], groups: int, ids: Int32s | None, threads: int) -> Cells:
    """Write each list of parts into one segment, translating the symbols by `ids` if given.

    Empties the lists as it goes, so that the parts and the cells are never both whole in memory.
    """
    sizes = np.zeros((len(segments), groups), np.int64)
    for row, parts in zip(sizes, segments, strict=True):
        for part in parts:
            row[part.group] += part.stretches.sizes.sum()
    starts = np.r_[0, (1 + sizes.sum(axis=1)).cumsum()]
    symbols = np.empty(starts[-1], np.int32)
    table = np.empty(0, np.int32) if ids is None else ids

    def fill(segment: int) -> SegmentMap:
        own, end = symbols[starts[segment] : starts[segment + 1]], 0
        own[0] = GAP
        by_group: list[list[Part]] = [[] for _ in range(groups)]
        while segments[segment]:
            by_group[segments[segment][-1].group].append(segments[segment].pop())
        maps = []
        for group, parts in enumerate(by_group):
            weights, lengths, _ = Stretches.joined(part.stretches for part in parts)
            ends = end + lengths.cumsum()
            cursors, end = 1 + ends - lengths, end + lengths.sum()
            while parts:
                _place(*parts.pop().words, table, weights, cursors, own)
            maps.append(SegmentMap(ends, weights, np.full(len(ends), group)))
        return SegmentMap._make(map(np.concatenate, zip(*maps, strict=True)))

    maps = list(in_order(fill, range(len(segments)), threads))
    return Cells(symbols, starts, maps, sizes.sum(axis=0))


def _distinct(values: Int64s) -> Int64s:
    """The same as np.unique, which is several times slower on word counts."""
    ordered = np.sort(values)
    return ordered[np.diff(ordered, prepend=-1) > 0]


@helper
def first_at_least(values: Int64s, value: int, start: int) -> int:
    """Like `bisect_left(values, value, start)`, for ascending `values`.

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
def _add_sizes(
    ends: Int64s, counts: Int64s, symbol_bytes: int, weights: Int64s, sizes: Int64s, nbytes: Int64s
) -> None:
    """Add each word to the `sizes` and `nbytes` of its count.

    A word needs a cell for each symbol and one for a GAP. A word without a pair is left out.
    """
    end = 0
    for word in range(len(ends)):
        start, end = end, at(ends, word)
        stretch = first_at_least(weights, at(counts, word), 0)
        put(sizes, stretch, at(sizes, stretch) + (end - start + 1) * (end - start > 1))
        put(nbytes, stretch, at(nbytes, stretch) + symbol_bytes * (end - start) + _BYTES_PER_WORD)


@kernel
def _place(
    symbols: Bytes | Int32s,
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
