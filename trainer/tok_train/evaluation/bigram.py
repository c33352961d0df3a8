"""Bigram bits per byte: a model of the ids is fitted on one text, and scores another.

The model is interpolated modified Kneser-Ney; docs/reference/evaluation.md defines it. No pair
crosses the border of a document. Only the distinct pairs are stored, in one hash table for each
tokenizer.
"""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.encoding.pair_table import FREE, empty_table, fill, find_slot, first_slot
from tok_train.encoding.text_encoder import Encoded
from tok_train.evaluation.token_documents import InOrder, Numbered
from tok_train.runtime.arrays import Floats, Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, prefetch, put
from tok_train.runtime.kernels.jit import helper, kernel

# Intervals compare documents. To bound their memory, document i joins group i % GROUPS.
GROUPS = 2048
_FIRST_SLOTS = 1 << 16
# Slots are fetched from memory this many tokens ahead, which saves a quarter of counting's time.
_AHEAD = 64


class DocumentIds(NamedTuple):
    """A batch's ids, divided by document. The first and the last document may be incomplete."""

    ids: Int32s
    ends: Int64s

    @classmethod
    def of(cls, batch: Batch, encoded: Encoded) -> "DocumentIds":
        is_last_piece = np.append(batch.starts_document()[1:], True)
        return cls(encoded.ids, encoded.ends[is_last_piece])


class _Seams:
    """Finds the pairs that span two batches of one long document."""

    def __init__(self) -> None:
        # The last token so far of the document that is being read, if it has one.
        self._last: list[int] = []

    def before(self, batch: Batch, document_ids: DocumentIds) -> Callable[[], DocumentIds]:
        """A function, to call in order, for the pair across the batch's start, or a part of it."""
        ids, ends = document_ids
        first = ids[: ends[0]][:1].tolist()
        last = ids[ends[-2] if len(ends) > 1 else 0 :][-1:].tolist()

        def seam() -> DocumentIds:
            earlier = self._last if 0 in batch.continuations else []
            self._last = last or (earlier if len(ends) == 1 else [])
            tokens = np.array(earlier + first, np.int32)
            return DocumentIds(tokens, np.array([len(tokens)]))

        return seam


class PairCounter:
    """Counts the pairs of neighbouring ids."""

    def __init__(self) -> None:
        self.distinct_pairs = 0
        self._slots = empty_table(_FIRST_SLOTS)
        self._lock = threading.Lock()
        self._seams = _Seams()

    def count(self, batch: Batch, encoded: Encoded) -> InOrder:
        """Count a batch, on any thread."""
        document_ids = DocumentIds.of(batch, encoded)
        self._count(document_ids)
        seam = self._seams.before(batch, document_ids)
        return lambda: self._count(seam())

    def _count(self, document_ids: DocumentIds) -> None:
        with self._lock:
            position = 0
            while True:
                self.distinct_pairs, position = _count_pairs(
                    self._slots, *document_ids, self.distinct_pairs, position
                )
                if position == len(document_ids.ids):
                    return
                full, self._slots = self._slots, empty_table(len(self._slots))
                fill(self._slots, full)

    def fitted(self, id_limit: int, vocab_size: int) -> "BigramModel":
        """The model. It takes over the table, so nothing more can be counted."""
        by_count = np.zeros((id_limit, 5), np.int64)
        totals, predecessors = np.zeros((2, id_limit), np.int64)
        _tally(self._slots, by_count.ravel(), totals, predecessors)

        capped = np.minimum(predecessors, 5)
        lost = _discounts(np.bincount(capped, minlength=6)[1:])[capped]
        lower = (predecessors - lost + lost.sum() / vocab_size) / predecessors.sum()

        discounts = _discounts(by_count.sum(axis=0))
        lost = (by_count * discounts[1:]).sum(axis=1)
        lower_weight = np.divide(lost, totals, out=np.ones(id_limit), where=totals > 0)
        bits = self._slots.view(np.float64)
        _counts_to_bits(self._slots, bits, discounts, totals, lower_weight, lower)
        return BigramModel(self._slots, bits, -np.log2(lower_weight), -np.log2(lower))


def _discounts(how_many: Int64s) -> Floats:
    """The discounts for counts of 0 to 5, given how many items were seen once, twice, and so on.

    Where a small text leaves the formula undefined or not above 0, a count of k loses k / 2.

    >>> _discounts(np.array([4, 2, 1, 1])).tolist()
    [0.0, 0.5, 1.25, 1.0, 1.0, 1.0]
    """
    n = [0, *how_many.tolist()]
    y = n[1] / max(n[1] + 2 * n[2], 1)
    estimates = [k - (k + 1) * y * n[k + 1] / n[k] if n[k] else 0 for k in (1, 2, 3)]
    one, two, more = (value if value > 0 else k / 2 for k, value in enumerate(estimates, 1))
    return np.array([0, one, two, more, more, more], np.float64)


class BigramModel(NamedTuple):
    # A pair table, and the same memory as floats: a pair's value is the bits of its second id.
    slots: Int64s
    pair_bits: Floats
    # By id. A pair that was never seen costs `escape_bits[first] + lower_bits[second]`.
    escape_bits: Floats
    lower_bits: Floats

    def bits(self, document_ids: DocumentIds) -> Floats:
        """The bits of each document. Its first token is scored by the lower order."""
        bits = np.empty(len(document_ids.ends))
        _score(self, *document_ids, bits)
        return bits


class Scorer:
    """Adds up a model's bits on each corpus."""

    def __init__(self, model: BigramModel) -> None:
        self._model = model
        self._seams = _Seams()
        # By corpus, the bits of each group of documents.
        self.bits: dict[str, Floats] = {}

    def score(self, part: Numbered, encoded: Encoded) -> InOrder:
        """Score a batch, on any thread."""
        document_ids = DocumentIds.of(part.batch, encoded)
        numbers = np.arange(part.documents[0], part.documents[-1] + 1)
        bits = by_group(numbers, self._model.bits(document_ids))
        seam = self._seams.before(part.batch, document_ids)

        def add() -> None:
            # The batch's first token was scored as the start of a document. Correct that.
            pair = seam()
            as_starts = self._model.lower_bits[pair.ids].sum()
            bits[part.documents[0] % GROUPS] += self._model.bits(pair)[0] - as_starts
            self.bits[part.corpus] = self.bits.get(part.corpus, 0) + bits

        return add


def by_group(documents: Int64s, amounts: Floats | Int64s) -> Floats:
    """The sum of the amounts in each group, given the document number of each amount."""
    return np.bincount(documents & GROUPS - 1, amounts, GROUPS).astype(np.float64)


@helper
def _key(ids: Int32s, position: int) -> int:
    """The key of the pair that ends at `position`."""
    return at(ids, position - 1) << 32 | at(ids, position)


@helper
def _prefetch_ahead(slots: Int64s, ids: Int32s, position: int) -> None:
    prefetch(slots, first_slot(slots, _key(ids, min(position + _AHEAD, len(ids) - 1))))


@kernel
def _count_pairs(
    slots: Int64s, ids: Int32s, ends: Int64s, used: int, resume: int
) -> tuple[int, int]:
    """Returns the slots in use, and where it stopped: early if the table is two thirds full."""
    end = 0
    for document in range(len(ends)):
        start, end = end, at(ends, document)
        for position in range(max(start + 1, resume), end):
            _prefetch_ahead(slots, ids, position)
            key = _key(ids, position)
            slot = find_slot(slots, key)
            if at(slots, slot) == key:
                put(slots, slot + 1, at(slots, slot + 1) + 1)
            elif 3 * (used + 1) <= len(slots):
                put(slots, slot, key)
                put(slots, slot + 1, 1)
                used += 1
            else:
                return used, position
    return used, len(ids)


@kernel
def _tally(slots: Int64s, by_count: Int64s, totals: Int64s, predecessors: Int64s) -> None:
    """For each id: how many of the pairs that it starts were seen 1, 2, 3, 4 and more times, the
    sum of their counts, and how many distinct ids precede it.
    """
    for slot in range(0, len(slots), 2):
        key, count = at(slots, slot), at(slots, slot + 1)
        if key != FREE:
            first, second = key >> 32, key & 0xFFFFFFFF
            cell = 5 * first + min(count, 5) - 1
            put(by_count, cell, at(by_count, cell) + 1)
            put(totals, first, at(totals, first) + count)
            put(predecessors, second, at(predecessors, second) + 1)


@kernel
def _counts_to_bits(
    slots: Int64s,
    bits: Floats,
    discounts: Floats,
    totals: Int64s,
    lower_weight: Floats,
    lower: Floats,
) -> None:
    for slot in range(0, len(slots), 2):
        key, count = at(slots, slot), at(slots, slot + 1)
        if key != FREE:
            first, second = key >> 32, key & 0xFFFFFFFF
            own = (count - discounts[min(count, 5)]) / at(totals, first)
            bits[slot + 1] = -math.log2(own + lower_weight[first] * lower[second])


@kernel
def _score(model: BigramModel, ids: Int32s, ends: Int64s, bits: Floats) -> None:
    end = 0
    for document in range(len(ends)):
        start, end = end, at(ends, document)
        total = model.lower_bits[at(ids, start)] if start < end else 0.0
        for position in range(start + 1, end):
            _prefetch_ahead(model.slots, ids, position)
            slot = find_slot(model.slots, _key(ids, position))
            if at(model.slots, slot) == FREE:
                total += model.escape_bits[at(ids, position - 1)]
                total += model.lower_bits[at(ids, position)]
            else:
                total += model.pair_bits[slot + 1]
        bits[document] = total
