"""A hash table for summing: it stores each distinct word once, in the three arrays of `Words`."""

from typing import NamedTuple

import numpy as np

from tok_train.counting.table.word_keys import KEY_BYTES, copy_word, is_same
from tok_train.counting.words import Words
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at, put, shift_down
from tok_train.runtime.kernels.jit import helper

SALT = 0x2545F4914F6CDD1D
FULL = -1

_NUMBER_BITS = 32
_NUMBER_MASK = (1 << _NUMBER_BITS) - 1


class WordSum(NamedTuple):
    """Words are numbered from 1 as they arrive. Word n is `text[ends[n - 1] : ends[n]]`."""

    # A slot is 0, or part of a word's hash above the word's number.
    slots: Int64s
    text: Bytes
    ends: Int64s
    counts: Int64s

    @classmethod
    def with_room(cls, slot_bits: int, words: int, size: int) -> "WordSum":
        ends, counts = np.empty(words + 1, np.int64), np.empty(words + 1, np.int64)
        ends[0] = 0
        slots = np.full(1 << slot_bits, 0, np.int64)  # As in `WordTable._grow`.
        return cls(slots, np.empty(size + KEY_BYTES, np.uint8), ends, counts)

    def words(self, distinct: int) -> Words:
        """A copy, without the room that was not used."""
        text, used = self.text[: self.ends[distinct]], slice(1, distinct + 1)
        return Words(text.copy(), self.ends[used].copy(), self.counts[used].copy())


@helper
def add_word(
    total: WordSum,
    slot_bits: int,
    forgotten: int,
    distinct: int,
    text: Bytes,
    start: int,
    length: int,
    digest: int,
    count: int,
) -> int:
    """Add a word to a sum of `distinct` words. Returns their new number, or FULL.

    The first `forgotten` words are not looked at, and their slots count as free.
    KEY_BYTES must be readable after the word.
    """
    slots, ends, counts = total.slots, total.ends, total.counts
    slot, tag = shift_down(digest, 64 - slot_bits), digest << _NUMBER_BITS
    while at(slots, slot) & _NUMBER_MASK > forgotten:
        number = at(slots, slot) & _NUMBER_MASK
        if at(slots, slot) == tag | number:
            place = at(ends, number - 1)
            is_as_long = at(ends, number) - place == length
            if is_as_long and is_same(text, start, total.text, place, length):
                put(counts, number, at(counts, number) + count)
                return distinct
        slot = (slot + 1) & ((1 << slot_bits) - 1)
    place, number = at(ends, distinct), distinct + 1
    if number == len(ends) or place + length + KEY_BYTES > len(total.text):
        return FULL
    copy_word(text, start, total.text, place, length)
    put(ends, number, place + length)
    put(counts, number, count)
    put(slots, slot, tag | number)
    return number
