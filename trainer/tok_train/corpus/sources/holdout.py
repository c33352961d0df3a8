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
from tok_train.runtime.kernels.jit import kernel

_STEP, _FACTOR = 0x243F6A8885A308D3, 0x13198A2E03707345
_HASH_BITS = 53


def one_side(chunks: Iterable[Chunk], fraction: float, is_held_out: bool) -> Iterator[Chunk]:
    """The chunks with only their held-out documents and pieces, or with only the others."""
    for chunk in chunks:
        yield chunk._replace(load=partial(_side_of, chunk, fraction, is_held_out), name="")


def _side_of(chunk: Chunk, fraction: float, is_held_out: bool) -> Batch:
    found = chunk()
    hashes = np.empty_like(found.ends)
    _hash(found.text, found.ends, hashes)
    is_held = hashes < int(fraction * 2**_HASH_BITS)
    if not is_held_out and not is_held.any():
        return found
    starts = found.starts_document()
    # An empty entry starts a document whose first piece is on the other side.
    if is_held_out:  # Each piece is a document of its own, for intervals.
        entries = np.repeat(np.arange(len(starts)), is_held * (2 - starts))
        is_empty = np.diff(entries, append=-1) == 0
    else:
        is_left_out = is_held.copy()
        is_left_out[[entry for entry in found.contexts if starts[entry]]] = False
        entries = np.flatnonzero(~is_left_out)
        is_empty = is_held[entries]
    stops = found.ends[entries]
    firsts = np.where(is_empty, stops, np.append(0, found.ends)[entries])
    ends = np.cumsum(stops - firsts)
    text = np.empty(ends[-1] if len(ends) else 0, np.uint8)
    _gather(found.text, firsts, stops, text)
    pieces = np.flatnonzero(np.isin(entries, list(found.contexts)) & ~is_empty).tolist()
    files = {int(np.searchsorted(entries, first)): name for first, name in found.files}
    return replace(
        found,
        text=text,
        ends=ends,
        continuations=np.flatnonzero(~starts[entries] & ~is_empty).tolist(),
        contexts={piece: found.contexts[entries[piece]] for piece in pieces},
        files=[(first, name) for first, name in files.items() if first < len(entries)],
    )


@kernel
def _hash(text: Bytes, ends: Int64s, hashes: Int64s) -> None:
    """Each 8 bytes are mixed with their offset, and summed, so no step waits for another."""
    end = 0
    for entry in range(len(ends)):
        start, end = end, at(ends, entry)
        total, salt, rest = end - start, 0, 0
        for position in range(start, end - 7, 8):
            salt += _STEP
            word: int = np.int64(load64(text, position))  # type: ignore[assignment]
            total += fold_product(word ^ salt, _FACTOR)
        for position in range(end - (end - start) % 8, end):
            rest = rest << 8 | at(text, position)
        mixed = fold_product(fold_product(rest ^ _STEP, _FACTOR) + total, _FACTOR)
        put(hashes, entry, mixed & (1 << _HASH_BITS) - 1)


@kernel
def _gather(text: Bytes, firsts: Int64s, stops: Int64s, target: Bytes) -> None:
    """Copy these parts of `text`. Parts that touch are copied as one, which is far quicker."""
    size = entry = 0
    while entry < len(firsts):
        first = at(firsts, entry)
        entry += 1
        while entry < len(firsts) and at(firsts, entry) == at(stops, entry - 1):
            entry += 1
        length = at(stops, entry - 1) - first
        for offset in range(length):
            put(target, size + offset, at(text, first + offset))
        size += length
