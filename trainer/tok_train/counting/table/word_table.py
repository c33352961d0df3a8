"""A table of word counts that grows up to a memory limit, and then hands its words over."""

import itertools
from collections.abc import Callable
from hashlib import sha256

import numpy as np

from tok_train.counting.table.kernels import (
    CACHE_BITS,
    EMPTY_CACHE,
    GROUP,
    SLOT,
    USED_SLOTS,
    Table,
    add_words,
    gather_slots,
    pack,
    rehash,
)
from tok_train.counting.table.packed import PARTITIONS, HeldTable
from tok_train.counting.table.word_keys import KEY_BYTES, USED_ARENA
from tok_train.counting.words import Words
from tok_train.runtime.arrays import Int64s
from tok_train.splitting.pieces import FLAG_BITS, Pieces

_SLOT_BYTES = 8 * SLOT
_FIRST_BITS = 12
_ONCE_EACH = np.empty(0, np.int64)
_table_numbers = itertools.count()


class WordTable:
    """Counts words. When it is full, it passes them all to `overflow` and starts again, empty.

    >>> table = WordTable(memory=1 << 20, overflow=print)
    >>> table.add_counted(Words.of({b"to": 2, b"be": 2}))
    >>> table.add_counted(Words.of({b"to": 10}))
    >>> len(table)
    2
    """

    def __init__(self, memory: int, overflow: Callable[[HeldTable], None]) -> None:
        """The table takes at most about `memory` bytes."""
        self._memory = memory
        self._overflow = overflow
        seed = sha256(str(next(_table_numbers)).encode()).digest()
        self._salt = int.from_bytes(seed[:8], signed=True) | 1
        self._table: Table
        self._shrink()

    def __len__(self) -> int:
        return int(self._table.used[USED_SLOTS])

    def add(self, pieces: Pieces, counts: Int64s = _ONCE_EACH) -> None:
        """Count each piece once, or as often as its entry in `counts` says, which is at least 1."""
        text, marks = pieces
        # The kernel reads a little past each word, so the last ones are counted in a padded copy.
        limit = np.uint32(max(len(text) - KEY_BYTES, 0) << FLAG_BITS)
        inner = int(marks.searchsorted(limit))
        self._add(pieces, counts, inner)
        start = int(marks[inner - 1]) >> FLAG_BITS if inner else 0
        padded = np.concatenate((text[start:], np.zeros(KEY_BYTES, np.uint8)))
        rest = Pieces(padded, marks[inner:] - np.uint32(start << FLAG_BITS))
        self._add(rest, counts[inner:], len(rest.marks))

    def add_counted(self, words: Words) -> None:
        for part in words.slices(1 << 24):
            self.add(Pieces.ending_at(part.text, part.ends), part.counts)

    def reserve(self, words: int) -> None:
        """Grow in one step, as far as the limit allows, for that many words."""
        bits = (2 * (words + GROUP)).bit_length()
        while bits > self._bits and not self._fits(bits, len(self._table.arena)):
            bits -= 1
        if bits > self._bits:
            self._grow(bits)

    def drain(self) -> HeldTable:
        """Take all the words out as a packed table, and free the table's memory."""
        packed = self._packed()
        self._shrink()
        return packed

    def flush(self) -> None:
        """Pass all the words to `overflow`, and free the table's memory."""
        self._overflow(self.drain())

    def _add(self, pieces: Pieces, counts: Int64s, stop: int) -> None:
        index, marks = 0, pieces.marks
        while (index := add_words(self._table, *pieces, counts, index, stop)) < stop:
            start = int(marks[index - 1]) >> FLAG_BITS if index else 0
            self._make_room((int(marks[min(index + GROUP, stop) - 1]) >> FLAG_BITS) - start)

    def _make_room(self, size: int) -> None:
        """Grow the slots or the arena, or empty the table, for a group of words of `size` bytes."""
        table = self._table
        used = int(table.used[USED_ARENA])
        bits, arena = self._bits, len(table.arena)
        if len(self) + GROUP > table.most_words:
            bits += 1
        else:
            arena = max(2 * arena, used + size + KEY_BYTES)
        if len(self) and not self._fits(bits, arena):
            self._overflow(self._packed())
            # Clearing memory is cheaper than faulting new pages in.
            table.slots.fill(0)
            table.used.fill(0)
        elif bits > self._bits:
            self._grow(bits)
        else:
            self._table = table._replace(arena=np.empty(arena, np.uint8))
            self._table.arena[:used] = table.arena[:used]

    def _fits(self, bits: int, arena: int) -> bool:
        # Growing and draining both need the old and the new at once.
        return 1.5 * (_SLOT_BYTES << bits) + 2 * arena <= self._memory

    def _shrink(self) -> None:
        self._bits = _FIRST_BITS
        self._table = Table(
            slots=np.zeros(SLOT << _FIRST_BITS, np.int64),
            arena=np.empty(1 << _FIRST_BITS, np.uint8),
            used=np.zeros(2, np.int64),
            cache=EMPTY_CACHE.copy(),
            cached_slots=np.zeros(1 << CACHE_BITS, np.int64),
            missed=np.empty(GROUP, np.int64),
            keys=np.empty(3 * GROUP, np.int64),
            shift=64 - _FIRST_BITS,
            most_words=1 << _FIRST_BITS - 1,
            salt=self._salt,
        )

    def _gathered(self) -> Int64s:
        """The used slots. The table's slots must be replaced or cleared after this."""
        table = self._table
        gather_slots(table.slots, table.cache, table.cached_slots)
        table.cache[:] = EMPTY_CACHE
        return table.slots[: SLOT * len(self)]

    def _grow(self, bits: int) -> None:
        # With `np.zeros`, each page would fault twice: when it is read, and when it is written.
        slots = np.full(SLOT << bits, 0, np.int64)
        rehash(self._gathered(), slots, self._salt, 64 - bits)
        self._table = self._table._replace(slots=slots, shift=64 - bits, most_words=1 << bits - 1)
        self._bits = bits

    def _packed(self) -> HeldTable:
        gathered, arena = self._gathered(), self._table.arena
        words, sizes = np.zeros((2, PARTITIONS), np.int64)
        pack(gathered, arena, words, sizes, np.empty(0, np.uint8))
        sizes[words > 0] += KEY_BYTES
        starts = sizes.cumsum() - sizes
        index = np.column_stack((np.arange(PARTITIONS), words, starts, sizes))[words > 0]
        data = np.zeros(sizes.sum(), np.uint8)
        pack(gathered, arena, words, starts, data)
        return HeldTable(index, data)
