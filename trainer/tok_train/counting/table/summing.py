"""Sums packed tables to one count for each distinct word, a few partitions at a time."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, starmap

import numpy as np

from tok_train.counting.table.packed import (
    EVERY_PARTITION,
    PARTITION,
    PARTITIONS,
    SIZE,
    WORDS,
    PackedTable,
    read_number,
)
from tok_train.counting.table.word_keys import key_hash, word_key
from tok_train.counting.table.word_sums import FULL, SALT, WordSum, add_word
from tok_train.counting.words import Words
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at, prefetch, put, shift_down
from tok_train.runtime.kernels.jit import kernel
from tok_train.runtime.parallel import in_order

# Packed tables, each with the weight that its counts are multiplied by.
WeightedTables = Sequence[tuple[PackedTable, int]]

# Small partitions are summed together, up to about this many words: the sum then still fits in the
# processor's caches.
_WORDS_AT_ONCE = 60_000
# For a word's end and count, in the sum and in its copy, and up to four slots. Its text is extra.
_BYTES_PER_WORD = 64
# Words are added in groups of this many, so that their slots can be prefetched together. That saves
# about a seventh of the CPU time of summing tail.txt.
_GROUP = 64


def summed(
    tables: WeightedTables,
    memory: int = sys.maxsize,
    threads: int = 1,
    ranges: Sequence[range] | None = None,
) -> Iterator[Words]:
    """Each distinct word once, with the weighted sum of its counts, in about `memory` bytes.

    The words come in portions: one for each of the `ranges` of partitions, if it fits.
    """

    def begin(partitions: range) -> Iterator[Words]:
        # A thread sums the first portion. There are more only when memory is short.
        portions = sum_partitions(tables, partitions, memory // (threads + 1))
        return chain([next(portions)], portions)

    return chain.from_iterable(in_order(begin, ranges or partition_ranges(tables), threads))


def partition_ranges(tables: WeightedTables, partitions: range = EVERY_PARTITION) -> list[range]:
    """Divide the partitions into ranges of about _WORDS_AT_ONCE words, where they allow it."""
    words = np.zeros(PARTITIONS, np.int64)
    for packed, _ in tables:
        np.add.at(words, packed.index[:, PARTITION], packed.index[:, WORDS])
    portions = words[partitions].cumsum() // _WORDS_AT_ONCE
    borders = np.flatnonzero(np.diff(portions)) + 1 + partitions.start
    return list(starmap(range, pairwise([partitions.start, *borders.tolist(), partitions.stop])))


def sum_partitions(
    tables: WeightedTables,
    partitions: range,
    memory: int,
    part: int = 0,
    parts: int = 1,
) -> Iterator[Words]:
    """The sum of some partitions. If it does not fit, each half of it is summed by itself.

    Only words whose hash is `part` modulo `parts`, a power of two, are taken.
    """
    words = _try_to_sum(tables, partitions, memory, part, parts)
    if words is None:
        yield from sum_partitions(tables, partitions, memory, part, 2 * parts)
        yield from sum_partitions(tables, partitions, memory, part + parts, 2 * parts)
    else:
        yield words


def _try_to_sum(
    tables: WeightedTables, partitions: range, memory: int, part: int, parts: int
) -> Words | None:
    rows = [packed.index[packed.rows(partitions)] for packed, _ in tables]
    index = np.concatenate([np.zeros((1, 4), np.int64), *rows])
    most_words = min(int(index[:, WORDS].sum()), max(memory * 2 // 3 // _BYTES_PER_WORD, 1), 2**30)
    # No word is longer than its block, so there is always room for one.
    most_bytes = min(int(index[:, SIZE].sum()), max(memory // 6, int(index[:, SIZE].max())))
    bits = (2 * most_words).bit_length()
    total, group = WordSum.with_room(bits, most_words, most_bytes), np.empty(4 * _GROUP, np.int64)
    distinct = 0
    for packed, weight in tables:
        for words, data in packed.blocks(partitions):
            distinct = _add_block(total, bits, distinct, data, words, weight, part, parts, group)
            if distinct == FULL:
                return None
    return total.words(distinct)


@kernel
def _add_block(
    total: WordSum,
    bits: int,
    distinct: int,
    data: Bytes,
    words: int,
    weight: int,
    part: int,
    parts: int,
    group: Int64s,
) -> int:
    """Add a block to a sum of `distinct` words. Returns their new number, or FULL."""
    position = 0
    while words:
        size = 0
        while words and size < len(group):
            length, position = read_number(data, position)
            count, position = read_number(data, position)
            first, second = word_key(data, position, length)
            digest = key_hash(first, second, SALT)
            prefetch(total.slots, shift_down(digest, 64 - bits))
            put(group, size, position)
            put(group, size + 1, length)
            put(group, size + 2, digest)
            put(group, size + 3, count * weight)
            size += 4 * (digest & (parts - 1) == part)
            position, words = position + length, words - 1
        for entry in range(0, size, 4):
            start, length = at(group, entry), at(group, entry + 1)
            digest, count = at(group, entry + 2), at(group, entry + 3)
            distinct = add_word(total, bits, 0, distinct, data, start, length, digest, count)
            if distinct == FULL:
                return FULL
    return distinct
