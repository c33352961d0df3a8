"""Adds runs up to each distinct word once, a few partitions at a time."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, starmap
from typing import NamedTuple

import numpy as np

from tok_train.counting.runs import (
    EVERY_PARTITION,
    PARTITION,
    PARTITIONS,
    SIZE,
    WORDS,
    Run,
    read_number,
)
from tok_train.counting.word_keys import KEY_BYTES, copy_word, is_same, key_hash, word_key
from tok_train.counting.words import Words
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.intrinsics import at, prefetch, put, shift_down
from tok_train.runtime.jit import kernel
from tok_train.runtime.parallel import in_order

# Runs, each with what its counts are multiplied by.
WeightedRuns = Sequence[tuple[Run, int]]

# Small partitions are summed together, up to about this many words: the sum then still fits in the
# processor's caches.
_WORDS_AT_ONCE = 60_000
# A word's end and count, in the sum and in its copy, and up to four slots. Its text comes on top.
_BYTES_PER_WORD = 64
_SALT = 0x2545F4914F6CDD1D
_NUMBER_BITS = 32
_GROUP = 64


class _Sum(NamedTuple):
    # A hash table. A slot is 0, or part of a word's hash above the word's number, counted from 1.
    slots: Int64s
    # A hash shifted down by this is a slot's number.
    shift: int
    text: Bytes
    # Word n lies between ends[n - 1] and ends[n].
    ends: Int64s
    counts: Int64s
    # Only words whose hash is `part` modulo `parts` are taken. `parts` is a power of two.
    part: int
    parts: int
    # Scratch space: the start, length, count and hash of each word of a group.
    group: Int64s


def summed(
    runs: WeightedRuns,
    memory: int = sys.maxsize,
    threads: int = 1,
    ranges: Sequence[range] | None = None,
) -> Iterator[Words]:
    """Each distinct word once, with the weighted sum of its counts, in about `memory` bytes.

    The words come in portions: one for each of the `ranges` of partitions, if it fits.
    """

    def begin(partitions: range) -> Iterator[Words]:
        # A thread sums the first portion. There are more only when memory is short.
        portions = sum_partitions(runs, partitions, memory // (threads + 1))
        return chain([next(portions)], portions)

    return chain.from_iterable(in_order(begin, ranges or partition_ranges(runs), threads))


def partition_ranges(runs: WeightedRuns, partitions: range = EVERY_PARTITION) -> list[range]:
    """Divide the partitions into ranges that are worth one sum each."""
    words = np.zeros(PARTITIONS, np.int64)
    for run, _ in runs:
        np.add.at(words, run.index[:, PARTITION], run.index[:, WORDS])
    portions = words[partitions].cumsum() // _WORDS_AT_ONCE
    borders = np.flatnonzero(np.diff(portions)) + 1 + partitions.start
    return list(starmap(range, pairwise([partitions.start, *borders.tolist(), partitions.stop])))


def sum_partitions(
    runs: WeightedRuns,
    partitions: range,
    memory: int,
    part: int = 0,
    parts: int = 1,
) -> Iterator[Words]:
    """The sum of some partitions. If it does not fit, each half of it is summed by itself."""
    words = _try_to_sum(runs, partitions, memory, part, parts)
    if words is None:
        yield from sum_partitions(runs, partitions, memory, part, 2 * parts)
        yield from sum_partitions(runs, partitions, memory, part + parts, 2 * parts)
    else:
        yield words


def _try_to_sum(
    runs: WeightedRuns, partitions: range, memory: int, part: int, parts: int
) -> Words | None:
    rows = [run.index[run.rows(partitions)] for run, _ in runs]
    index = np.concatenate([np.zeros((1, 4), np.int64), *rows])
    most_words = min(int(index[:, WORDS].sum()), max(memory * 2 // 3 // _BYTES_PER_WORD, 1), 2**30)
    # No word is longer than its block, so there is always room for one.
    most_bytes = min(int(index[:, SIZE].sum()), max(memory // 6, int(index[:, SIZE].max())))
    bits = (2 * most_words).bit_length()
    total = _Sum(
        np.zeros(1 << bits, np.int64),
        64 - bits,
        np.empty(most_bytes, np.uint8),
        np.empty(most_words + 1, np.int64),
        np.empty(most_words + 1, np.int64),
        part,
        parts,
        np.empty(4 * _GROUP, np.int64),
    )
    total.ends[0] = distinct = 0
    for run, weight in runs:
        for block in run.blocks(partitions):
            # An array that came over the network is read-only, which to numba is another type.
            data = block.data if block.data.flags.writeable else block.data.copy()
            if (distinct := _add_block(total, distinct, data, block.words, weight)) < 0:
                return None
    used = slice(1, distinct + 1)
    text = total.text[: total.ends[distinct]]
    return Words(text.copy(), total.ends[used].copy(), total.counts[used].copy())


@kernel
def _add_block(total: _Sum, distinct: int, data: Bytes, words: int, weight: int) -> int:
    """Add a block to a sum of `distinct` words. Returns their new number, or -1 if it is full."""
    slots, ends, counts, group = total.slots, total.ends, total.counts, total.group
    position = 0
    while words:
        size = 0
        while words and size < len(group):
            length, position = read_number(data, position)
            count, position = read_number(data, position)
            first, second = word_key(data, position, length)
            digest = key_hash(first, second, _SALT)
            prefetch(slots, shift_down(digest, total.shift))
            put(group, size, position)
            put(group, size + 1, length)
            put(group, size + 2, count * weight)
            put(group, size + 3, digest)
            size += 4 * (digest & (total.parts - 1) == total.part)
            position, words = position + length, words - 1
        for entry in range(0, size, 4):
            start, length, digest = at(group, entry), at(group, entry + 1), at(group, entry + 3)
            slot, tag = shift_down(digest, total.shift), digest << _NUMBER_BITS
            while at(slots, slot):
                number = at(slots, slot) ^ tag
                if number >> _NUMBER_BITS == 0:
                    place = at(ends, number - 1)
                    is_as_long = at(ends, number) - place == length
                    if is_as_long and is_same(data, start, total.text, place, length):
                        put(counts, number, at(counts, number) + at(group, entry + 2))
                        break
                slot = (slot + 1) & (len(slots) - 1)
            if not at(slots, slot):
                place = at(ends, distinct)
                distinct += 1
                if distinct == len(ends) or place + length + KEY_BYTES > len(total.text):
                    return -1
                copy_word(data, start, total.text, place, length)
                put(ends, distinct, place + length)
                put(counts, distinct, at(group, entry + 2))
                put(slots, slot, tag | distinct)
    return distinct
