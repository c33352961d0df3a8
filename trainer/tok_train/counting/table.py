"""A table of word counts that grows up to a memory limit, and then hands its words over."""

import itertools
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from tok_train.counting.table_kernels import (
    GROUP,
    LENGTH_BYTES,
    SLOT,
    USED_ARENA,
    USED_SLOTS,
    Table,
    add_words,
    partition_words,
    rehash,
)
from tok_train.counting.words import Words
from tok_train.runtime.arrays import Int64s
from tok_train.splitting.pieces import FLAG_BITS, Pieces

# Equal words always fall in the same partition, so partitions are summed independently.
PARTITIONS = 64

_SLOT_BYTES = 8 * SLOT
_FIRST_BITS = 10
_ONCE_EACH = np.empty(0, np.int64)
_table_numbers = itertools.count()


class Run(NamedTuple):
    """Distinct words, ordered by partition."""

    words: Words
    # Partition p is words.between(bounds[p], bounds[p + 1]).
    bounds: Int64s

    def partition(self, number: int) -> Words:
        return self.words.between(self.bounds[number], self.bounds[number + 1])


def _salt(name: str) -> int:
    return int.from_bytes(sha256(name.encode()).digest()[:8], signed=True) | 1


class WordTable:
    """Counts words. When it is full, it passes them all to `overflow` and starts again, empty.

    >>> table = WordTable(memory=1 << 20, overflow=print)
    >>> table.add_counted(Words.of({b"to": 2, b"be": 2}))
    >>> table.add_counted(Words.of({b"to": 1}), weight=10)
    >>> sorted(table.drain().words.items())
    [(b'be', 2), (b'to', 12)]
    """

    def __init__(self, memory: int, overflow: Callable[[Run], None], level: int = 0) -> None:
        """Takes at most about `memory` bytes. Each `level` partitions the words differently."""
        self._memory = memory
        self._overflow = overflow
        self._level = level
        self._salt = _salt(f"table {next(_table_numbers)}")
        self._clear()

    def __len__(self) -> int:
        return int(self._table.used[USED_SLOTS])

    def add(self, pieces: Pieces, counts: Int64s = _ONCE_EACH) -> None:
        """Count each piece once, or as often as its entry in `counts` says."""
        index = 0
        while (index := add_words(self._table, *pieces, counts, index)) < len(pieces.marks):
            start = int(pieces.marks[index - 1]) >> FLAG_BITS if index else 0
            self._make_room((int(pieces.marks[index]) >> FLAG_BITS) - start)

    def add_counted(self, words: Words, weight: int = 1) -> None:
        for part in words.slices(1 << 24):
            # An array that came over the network is read-only, which to numba is another type.
            text = np.require(part.text, requirements="W")
            self.add(Pieces.ending_at(text, part.ends), part.counts * weight)

    def reserve(self, words: int) -> None:
        """Grow in one step, as far as the limit allows, for that many words."""
        bits = (2 * words).bit_length()
        while bits > self._bits and not self._fits(bits, len(self._table.arena)):
            bits -= 1
        if bits > self._bits:
            self._grow(bits)

    def drain(self, partitions: int = PARTITIONS) -> Run:
        """Take all the words out."""
        salt = _salt(f"partitions {self._level}")
        sizes = np.zeros((2, partitions), np.int64)
        partition_words(self._table, salt, sizes[0], sizes[1], *Words.of({}))
        bounds = np.pad(sizes.cumsum(axis=1), ((0, 0), (1, 0)))
        count, size = bounds[:, -1]
        words = Words(
            np.empty(size, np.uint8), np.empty(count, np.int64), np.empty(count, np.int64)
        )
        cursors = bounds[:, :-1].copy()
        partition_words(self._table, salt, cursors[0], cursors[1], *words)
        self._clear()
        return Run(words, bounds[0])

    def _clear(self) -> None:
        self._bits = _FIRST_BITS
        self._table = Table(
            np.zeros(SLOT << _FIRST_BITS, np.int64),
            np.empty(1 << _FIRST_BITS, np.uint8),
            np.zeros(2, np.int64),
            np.empty(4 * GROUP, np.int64),
            64 - _FIRST_BITS,
            1 << _FIRST_BITS - 1,
            self._salt,
        )

    def _fits(self, bits: int, arena: int) -> bool:
        # Growing and draining both need the old and the new at once.
        return 1.7 * (_SLOT_BYTES << bits) + 2 * arena <= self._memory

    def _grow(self, bits: int) -> None:
        old = self._table
        slots = np.zeros(SLOT << bits, np.int64)
        self._table = old._replace(slots=slots, shift=64 - bits, most_words=1 << bits - 1)
        self._bits = bits
        rehash(old.slots, self._table)

    def _make_room(self, length: int) -> None:
        table = self._table
        used = int(table.used[USED_ARENA])
        bits, arena = self._bits, len(table.arena)
        if len(self) >= table.most_words:
            bits += 1
        else:
            arena = max(2 * arena, used + LENGTH_BYTES + length)
        if len(self) > 1 and not self._fits(bits, arena):
            self._overflow(self.drain())
        elif bits > self._bits:
            self._grow(bits)
        else:
            self._table = table._replace(arena=np.empty(arena, np.uint8))
            self._table.arena[:used] = table.arena[:used]


def compile_kernels() -> None:
    table = WordTable(1 << 20, overflow=lambda run: None)
    table.reserve(1 << _FIRST_BITS)
    table.add_counted(Words.of({b"a": 1}))
    table.drain()
