"""All words in one flat array, as the merge kernels read them.

A token lies in as many cells as it had symbols at the start. Its first and last cell hold its id;
the cells between are never read. A cell of GAP stands between words. Words of equal count lie
together and fill whole blocks, so that one weight serves a block.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tok_train.counting.words import Words
from tok_train.runtime.arrays import Bytes, Int32s, Int64s
from tok_train.runtime.intrinsics import at, put
from tok_train.runtime.jit import kernel
from tok_train.splitting.character_sets import CODE_POINTS
from tok_train.splitting.pieces import decode

GAP = -1
BLOCK_BITS = 4
# Positions are stored in 32 bits.
MOST_CELLS = 2**31 - 1


class Spelled(NamedTuple):
    """Words as ids. A symbol without an id is a GAP."""

    symbols: Int32s
    ends: Int64s
    counts: Int64s


class Cells(NamedTuple):
    symbols: Int32s
    weights: Int64s


class Speller:
    """Spells words in the ids of an alphabet, whose symbols are bytes or characters."""

    def __init__(self, tokens: Iterable[bytes], characters: bool) -> None:
        self._characters = characters
        self._ids = np.full(CODE_POINTS if characters else 256, GAP, np.int32)
        for number, token in enumerate(tokens):
            symbol = token.decode() if characters else token
            if len(symbol) == 1:
                self._ids[ord(symbol)] = number

    def __call__(self, words: Words) -> Spelled:
        if not self._characters:
            return Spelled(self._ids.take(words.text), words.ends, words.counts)
        return self.of_codes(code_points(words))

    def of_codes(self, codes: Spelled) -> Spelled:
        return codes._replace(symbols=self._ids.take(codes.symbols))


def code_points(words: Words) -> Spelled:
    codes, ends = np.empty(len(words.text), np.int32), np.empty_like(words.ends)
    return Spelled(codes[: _decode_words(words.text, words.ends, codes, ends)], ends, words.counts)


def lay_out(parts: Iterable[Spelled], counts: Int64s, sizes: Int64s) -> Cells:
    """`counts` are the distinct counts, ascending; `sizes` the most cells that each one takes."""
    blocks = -(-sizes >> BLOCK_BITS)
    # One block of gaps at each end, so that neighbours can be read without a test.
    weights = np.pad(np.repeat(counts, blocks), 1)
    cells = Cells(np.full(len(weights) << BLOCK_BITS, GAP, np.int32), weights)
    cursors = (blocks.cumsum() - blocks + 1) << BLOCK_BITS
    for part in parts:
        _place(
            part.symbols, part.ends, np.searchsorted(counts, part.counts), cursors, cells.symbols
        )
    return cells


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
def _place(symbols: Int32s, ends: Int64s, groups: Int64s, cursors: Int64s, cells: Int32s) -> None:
    end = 0
    for word in range(len(ends)):
        start, end = end, at(ends, word)
        if end - start > 1:
            cursor = at(cursors, at(groups, word))
            for offset in range(end - start):
                put(cells, cursor + offset, at(symbols, start + offset))
            put(cursors, at(groups, word), cursor + end - start + 1)
