"""Applies `holdout`: a document's text alone decides whether it is kept from training.

So equal documents fall on one side, whatever the order, threads or shards, and a larger `holdout`
holds out all that a smaller one does. Recipes rebuild by this hash, so it must never change.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk, joined
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at, fold_product, load64, put
from tok_train.runtime.kernels.jit import helper, kernel

_STEP, _FACTOR = 0x243F6A8885A308D3, 0x13198A2E03707345
_HASH_BITS = 53


def one_side(chunks: Iterable[Chunk], fraction: float, is_held_out: bool) -> Iterator[Chunk]:
    """The chunks with only their held-out documents and pieces, or with only the others."""
    for chunk in chunks:
        yield chunk._replace(load=partial(_side_of, chunk, fraction, is_held_out))


def _side_of(chunk: Chunk, fraction: float, is_held_out: bool) -> Batch:
    """The chunk's batch, with only the entries that are held out, or only the others.

    A piece of a long document must follow an entry that starts a document. So an empty entry is put
    before each held-out later piece, which then counts as a document and lets one long file give
    intervals. In the training text, an empty entry takes the place of a held-out first piece.
    """
    found = chunk()
    hashes = np.empty_like(found.ends)
    _hash_entries(found.text, found.ends, hashes)
    is_held = hashes < int(fraction * 2**_HASH_BITS)
    kept, later = np.flatnonzero(is_held == is_held_out), found.continuations
    starts = [one for one in found.contexts if is_held[one] and (one in later) == is_held_out]
    first, *others = map(found.select, np.split(kept, np.searchsorted(kept, starts)))
    parts = [first]
    for part in others:
        parts += [Batch.of([b""]), part.without_damage()]
    return joined(parts)


@kernel
def _hash_entries(text: Bytes, ends: Int64s, hashes: Int64s) -> None:
    for entry in range(len(ends)):
        put(hashes, entry, _hash(text, at(ends, entry - 1) if entry else 0, at(ends, entry)))


@helper
def _hash(text: Bytes, start: int, end: int) -> int:
    """Each 8 bytes are mixed with their offset, and summed, so no step waits for another."""
    total, salt, rest, whole = end - start, 0, 0, end - (end - start & 7)
    for position in range(start, whole, 8):
        salt += _STEP
        word: int = np.int64(load64(text, position))  # type: ignore[assignment]
        total += fold_product(word ^ salt, _FACTOR)
    if end >= 8:  # A loop over the last bytes alone would be mispredicted for every short text.
        for offset in range(8):
            rest = rest << 8 | at(text, end - 8 + offset)
        rest &= (1 << 8 * (end - whole)) - 1
    else:
        for position in range(whole, end):
            rest = rest << 8 | at(text, position)
    mixed: int = fold_product(fold_product(rest ^ _STEP, _FACTOR) + total, _FACTOR)
    return mixed & (1 << _HASH_BITS) - 1
