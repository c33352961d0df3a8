"""Applies `holdout`: a document's text alone decides whether it is kept from training.

So equal documents fall on one side, whatever the order, threads or shards, and a larger `holdout`
holds out all that a smaller one does. Recipes rebuild by this hash, so it must never change.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tok_train.corpus.batch import Batch, Chunk
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at, fold_product, load64, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.splitting.pieces import copy_bytes

_STEP, _FACTOR = 0x243F6A8885A308D3, 0x13198A2E03707345
_HASH_BITS = 53


def one_side(chunks: Iterable[Chunk], fraction: float, is_held_out: bool) -> Iterator[Chunk]:
    """The chunks with only their held-out documents and pieces, or with only the others."""
    for chunk in chunks:
        yield chunk._replace(load=partial(_side_of, chunk, fraction, is_held_out), name="")


def _side_of(chunk: Chunk, fraction: float, is_held_out: bool) -> Batch:
    """An empty entry starts a document whose first piece is on the other side. Each held-out piece
    is a document of its own, so that one long file gives intervals.
    """
    found = chunk()
    needs_start = np.zeros(len(found.ends), np.uint8)
    later = set(found.continuations)
    needs_start[list(later if is_held_out else found.contexts.keys() - later)] = 1
    text, places = np.empty_like(found.text), np.empty(len(found.ends) + 1, np.int64)
    ends = np.empty(len(found.ends) + len(later), np.int64)
    bound = int(fraction * 2**_HASH_BITS)
    size = _divide(found.text, found.ends, needs_start, bound, is_held_out, text, ends, places)
    if size == len(found.text) and not is_held_out:
        return found
    ends = ends[: places[-1]]
    # The new number of each piece that is kept. It is the last of the entries that it gave.
    kept = {old: int(places[old + 1]) - 1 for old in later | found.contexts.keys()}
    kept = {
        old: new
        for old, new in sorted(kept.items())
        if new >= places[old] and ends[new] > (ends[new - 1] if new else 0)
    }
    files = {int(places[first]): name for first, name in found.files}
    return replace(
        found,
        text=text[:size],
        ends=ends,
        continuations=[new for old, new in kept.items() if old in later],
        contexts={new: found.contexts[old] for old, new in kept.items() if old in found.contexts},
        files=[(first, name) for first, name in files.items() if first < len(ends)],
    )


@kernel
def _divide(
    text: Bytes,
    ends: Int64s,
    needs_start: Bytes,
    bound: int,
    is_held_out: bool,
    new_text: Bytes,
    new_ends: Int64s,
    places: Int64s,
) -> int:
    """Copy one side, and return its size. `places` gets how many new entries precede each entry.

    Neighbours are copied as one run, and training text from which nothing goes is not copied.
    """
    count = size = copied = run = end = 0
    for entry in range(len(ends)):
        start, end = end, at(ends, entry)
        put(places, entry, count)
        is_held = _hash(text, start, end) < bound
        if is_held and at(needs_start, entry):
            put(new_ends, count, size)
            count += 1
        if is_held == is_held_out:
            size += end - start
            put(new_ends, count, size)
            count += 1
        else:
            copied, run = copy_bytes(text, run, start, new_text, copied), end
    put(places, len(ends), count)
    if run or is_held_out:
        copy_bytes(text, run, end, new_text, copied)
    return size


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
