"""Turns the pieces of a batch into ids, with a cache of the ids of recent words.

Each word's ids are stored once, in an array called the pool. A *span*, `offset << 32 | count`,
locates them there. Two hash tables of fixed size map words to spans:

- the small table holds words with a short key, which are most of a text, and needs no branch. An
  empty piece has the key 0, so it matches a free slot and gets no tokens;
- the large table holds words of any length.

In both, a word has one slot, and evicts the word that was there. When the pool is full, the whole
cache is emptied, so memory stays bounded.
"""

from typing import NamedTuple

import numpy as np

from tok_train.counting.table.word_keys import (
    KEY_BYTES,
    is_stored,
    keep_long_word,
    key_hash,
    short_key,
    short_slot,
    word_key,
)
from tok_train.encoding.encoder import Workspace
from tok_train.encoding.word_model import (
    ADDED_ROOT,
    NORMALIZED_ROOT,
    WordModel,
    encode_word,
    find_whole,
)
from tok_train.runtime.arrays import Bytes, Int32s, Int64s, UInt32s
from tok_train.runtime.kernels.intrinsics import at, load64, prefetch, put, shift_down, store64
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import (
    ADDED,
    DROPPED,
    FLAG_BITS,
    FLAGS,
    Pieces,
    Scratch,
    piece_start,
)

_SMALL_BITS, _LARGE_BITS = 14, 19
# The pool is full when its ids, plus the bytes of its long words, reach this number.
_POOL_LIMIT = 1 << 22
_USED_IDS = 0
_LOW = 2**32 - 1
_SALT = 0x2D358DCCAA6C78A5
# Pieces go in groups, whose slots are prefetched together. That is 1.5 times as fast as one by one.
_GROUP = 256
# Kernels copy ids in fours, and so read and write past the end.
_PADDING = 16


class _Tables(NamedTuple):
    # Each slot is a key and a span.
    small: Int64s
    # Each slot is the two halves of a word's key, and a span. A word that is too long for a key is
    # copied to `text`, and the second half is then the locator of that copy.
    large: Int64s
    # A hash shifted down by this is a slot's number in the large table.
    shift: int
    # The pool, the bytes of long words, and how much of each is in use.
    ids: Int32s
    text: Bytes
    used: Int64s


class _Group(NamedTuple):
    # The span of each piece of the group.
    spans: Int64s
    # The indices of the pieces that the small table lacks.
    missed: Int64s
    # For each of those, three numbers: the halves of its key, and its slot in the large table.
    keys: Int64s


class WordCache:
    """The cache of one thread."""

    def __init__(self, model: WordModel) -> None:
        self._model = model
        self._group = _Group(*(np.empty(size * _GROUP, np.int64) for size in (1, 1, 3)))
        self._tables = _empty_tables(0)

    def encode(self, pieces: Pieces, scratch: Scratch) -> tuple[Int32s, Int32s]:
        """Return `ids` and `bounds`, in `scratch`: piece i has ids[bounds[i] : bounds[i + 1]]."""
        most = self._model.most_symbols(len(pieces.text))
        used = int(self._tables.used.sum())
        if used > _POOL_LIMIT or used + most + _PADDING > len(self._tables.ids):
            self._tables = _empty_tables(_POOL_LIMIT + 2 * most)
        text = scratch.array("padded", len(pieces.text) + KEY_BYTES, np.uint8)
        text[: len(pieces.text)] = pieces.text
        ids = scratch.array("ids", most + _PADDING, np.int32)
        bounds = scratch.array("bounds", len(pieces.marks) + 1, np.int32)
        space = Workspace.for_symbols(most, scratch)
        _encode(self._model, self._tables, text, pieces.marks, self._group, space, ids, bounds)
        return ids[: bounds[-1]], bounds


def _empty_tables(pool: int) -> _Tables:
    return _Tables(
        np.zeros(2 << _SMALL_BITS, np.int64),
        np.zeros(3 << _LARGE_BITS, np.int64),
        64 - _LARGE_BITS,
        np.empty(pool + _PADDING, np.int32),
        np.empty(pool + _PADDING, np.uint8),
        np.zeros(2, np.int64),
    )


@kernel
def _encode(
    model: WordModel,
    tables: _Tables,
    text: Bytes,
    marks: UInt32s,
    group: _Group,
    space: Workspace,
    ids: Int32s,
    bounds: Int32s,
) -> None:
    """Fill `ids` and `bounds` for the pieces. The pool must have room for all of the text."""
    put(bounds, 0, 0)
    for first in range(0, len(marks), _GROUP):
        stop = min(first + _GROUP, len(marks))
        missed = _find_short(tables, text, marks, first, stop, group)
        _prefetch_slots(tables, text, marks, missed, group)
        for entry in range(missed):
            span = _find_or_encode(model, tables, text, marks, group, entry, space)
            put(group.spans, at(group.missed, entry) - first, span)
        _write_ids(tables.ids, group.spans, first, stop, ids, bounds)


@helper
def _find_short(
    tables: _Tables, text: Bytes, marks: UInt32s, first: int, stop: int, group: _Group
) -> int:
    """Look the pieces up in the small table. Fill `group.missed`, and return its length."""
    missed, start = 0, piece_start(marks, first)
    for piece in range(first, stop):
        mark = at(marks, piece)
        key = short_key(text, start, mark)
        slot = 2 * short_slot(key, _SMALL_BITS)
        put(group.spans, piece - first, at(tables.small, slot + 1))
        put(group.missed, missed, piece)
        missed += at(tables.small, slot) != key
        start = mark >> FLAG_BITS
    return missed


@helper
def _prefetch_slots(
    tables: _Tables, text: Bytes, marks: UInt32s, missed: int, group: _Group
) -> None:
    for entry in range(missed):
        piece = at(group.missed, entry)
        start = piece_start(marks, piece)
        first, second = word_key(text, start, (at(marks, piece) >> FLAG_BITS) - start)
        slot = 3 * shift_down(key_hash(first, second, _SALT), tables.shift)
        prefetch(tables.large, slot)
        prefetch(tables.large, slot + 2)
        put(group.keys, 3 * entry, first)
        put(group.keys, 3 * entry + 1, second)
        put(group.keys, 3 * entry + 2, slot)


@helper
def _find_or_encode(
    model: WordModel,
    tables: _Tables,
    text: Bytes,
    marks: UInt32s,
    group: _Group,
    entry: int,
    space: Workspace,
) -> int:
    """The span of a piece that the small table lacks."""
    piece, large = at(group.missed, entry), tables.large
    start, mark = piece_start(marks, piece), at(marks, piece)
    end, place = mark >> FLAG_BITS, at(tables.used, _USED_IDS)
    if mark & DROPPED and start < end:
        return _added_token(model, tables, text, start, mark) if mark & ADDED == ADDED else 0
    first, second = at(group.keys, 3 * entry), at(group.keys, 3 * entry + 1)
    slot = at(group.keys, 3 * entry + 2)
    stored = at(large, slot + 1)
    if at(large, slot) != first or not (
        is_stored(stored, tables.text, text, start, end - start) if second < 0 else stored == second
    ):
        stop = (
            encode_word(model, text, start, end, tables.ids, place, space) if start < end else place
        )
        if second < 0:
            second = keep_long_word(text, start, end - start, tables.text, tables.used)
        put(tables.used, _USED_IDS, stop)
        put(large, slot, first)
        put(large, slot + 1, second)
        put(large, slot + 2, place << 32 | stop - place)
    span = at(large, slot + 2)
    prefetch(tables.ids, span >> 32)
    key = short_key(text, start, mark)
    if key != -1:
        small_slot = 2 * short_slot(key, _SMALL_BITS)
        put(tables.small, small_slot, key)
        put(tables.small, small_slot + 1, span)
    return span


@helper
def _added_token(model: WordModel, tables: _Tables, text: Bytes, start: int, mark: int) -> int:
    root = ADDED_ROOT if mark & FLAGS == ADDED else NORMALIZED_ROOT
    place = at(tables.used, _USED_IDS)
    put(tables.ids, place, find_whole(model, root, text, start, mark >> FLAG_BITS))
    put(tables.used, _USED_IDS, place + 1)
    return place << 32 | 1


@helper
def _write_ids(
    pool: Int32s, spans: Int64s, first: int, stop: int, ids: Int32s, bounds: Int32s
) -> None:
    size = at(bounds, first)
    for piece in range(first, stop):
        place, count = at(spans, piece - first) >> 32, at(spans, piece - first) & _LOW
        # Always copying four costs less than a loop of unpredictable length.
        store64(ids, size, load64(pool, place))
        store64(ids, size + 2, load64(pool, place + 2))
        if count > 4:
            for token in range(4, count):
                put(ids, size + token, at(pool, place + token))
        size += count
        put(bounds, piece + 1, size)
