"""For the audit: each token's document count, capped at 3, and its first occurrence."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.encoding.text_encoder import Encoded
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel

# The cap. A token that occurs in this many documents is not searched for any more.
ENOUGH_DOCUMENTS = 3
# How many tokens are kept on each side of a token's first occurrence.
NEIGHBOURS = 24
# A corpus of a few large text files really holds many documents. So in the first documents of a
# corpus, each passage of PASSAGE_TOKENS tokens counts as a document.
_FIRST_DOCUMENTS = 100
PASSAGE_TOKENS = 1 << 15
# A document's key holds, from the high bits down: its corpus, its number and its passage.
_CORPUS_SHIFT, _PASSAGE_BITS = 50, 12

# Work on a batch runs on any thread. It returns the rest, to be called in the order of the corpus.
InOrder = Callable[[], None]


class Place(NamedTuple):
    # The name of the file, or else of the corpus; and the document's number there, from 1.
    source: str
    document: int


class Numbered(NamedTuple):
    """A batch, with the document and the file that each of its entries belongs to."""

    corpus: str
    batch: Batch
    # For each entry, its document's key.
    keys: Int64s
    # For each entry, the number of its document in the corpus.
    documents: Int64s
    # Each source in the batch: its first entry, its name, and how many documents precede it.
    sources: list[tuple[int, str, int]]

    def place(self, entry: int) -> Place:
        found = bisect_right(self.sources, entry, key=lambda source: source[0])
        _, name, before = self.sources[found - 1]
        return Place(name, int(self.documents[entry]) - before)


def numbered(batches: Iterable[Batch], corpus: str, corpus_number: int) -> Iterator[Numbered]:
    """Number the documents in the batches of one corpus. Empty batches are skipped."""
    key, document, sources = 0, 0, [(0, corpus, 0)]
    for batch in batches:
        if not len(batch.ends):
            continue
        starts = batch.starts_document()
        documents = document + starts.cumsum()
        keys = key + (starts | (documents <= _FIRST_DOCUMENTS)).cumsum()
        sources = [(0, *sources[-1][1:])]
        for entry, name in batch.files:
            if name != sources[-1][1] and entry < len(documents):
                sources.append((entry, name, int(documents[entry]) - 1))
        full_keys = corpus_number << _CORPUS_SHIFT | keys << _PASSAGE_BITS
        yield Numbered(corpus, batch, full_keys, documents, sources)
        key, document = int(keys[-1]), int(documents[-1])


class _Search(NamedTuple):
    # By id: how many more documents to find, and the key of the last document found.
    wanted: Int64s
    last_keys: Int64s
    # The output, with an entry for each occurrence.
    positions: Int64s
    keys: Int64s


class TokenDocuments:
    def __init__(self, id_limit: int) -> None:
        # By id, the keys of at most ENOUGH_DOCUMENTS documents.
        self.keys: dict[int, list[int]] = {}
        # By id, for the first occurrence.
        self.places: dict[int, Place] = {}
        self.surroundings = np.full((id_limit, 2 * NEIGHBOURS + 1), -1, np.int32)
        # For each entry of `surroundings`, whether the token's other documents have the same id.
        self.recurs = np.ones(self.surroundings.shape, np.bool_)
        self._still_wanted = np.full(id_limit, ENOUGH_DOCUMENTS, np.int64)

    def first_corpus(self, id_: int) -> int:
        """The number of the corpus in which a token occurs first."""
        return self.keys[id_][0] >> _CORPUS_SHIFT

    def find(self, origin: Numbered, encoded: Encoded) -> InOrder:
        """Search a batch for each token's first occurrence in each of its first few documents."""
        # Search for the full number, since the batch may continue a document already counted.
        wanted = np.where(self._still_wanted > 0, ENOUGH_DOCUMENTS, 0)
        positions, keys = np.empty((2, int(wanted.sum())), np.int64)
        search = _Search(wanted, np.full_like(wanted, -1), positions, keys)
        count = _find(encoded.ids, encoded.ends, origin.keys, origin.documents, search)
        positions, keys = positions[:count], keys[:count]
        entries = np.searchsorted(encoded.ends, positions, side="right")
        around = positions[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
        starts, ends = np.append(0, encoded.ends)[entries, None], encoded.ends[entries, None]
        inside = (around >= starts) & (around < ends)
        # The ids around each occurrence: the token in the middle, -1 past the ends of its text.
        surroundings = np.where(inside, encoded.ids.take(around, mode="clip"), np.int32(-1))
        return partial(self._add, origin, entries, keys, surroundings)

    def _add(self, origin: Numbered, entries: Int64s, found: Int64s, surroundings: Int32s) -> None:
        """If this lags behind `find`, it discards the extra results."""
        ids = surroundings[:, NEIGHBOURS]
        rows = np.flatnonzero(self._still_wanted[ids])
        fields = rows, ids[rows], entries[rows], found[rows]
        counted = []
        for row, id_, entry, key in zip(*(field.tolist() for field in fields), strict=True):
            keys = self.keys.setdefault(id_, [])
            if not keys:
                self.places[id_] = origin.place(entry)
                self.surroundings[id_] = surroundings[row]
            if key not in keys and len(keys) < ENOUGH_DOCUMENTS:
                keys.append(key)
                self._still_wanted[id_] -= 1
                counted.append(row)
        ids = ids[counted]
        rows, columns = np.nonzero(surroundings[counted] != self.surroundings[ids])
        self.recurs[ids[rows], columns] = False


@kernel
def _find(ids: Int32s, ends: Int64s, keys: Int64s, documents: Int64s, search: _Search) -> int:
    """Record each wanted id's first position in each document. Returns the number recorded."""
    count, end = 0, 0
    for entry in range(len(ends)):
        start, end = end, at(ends, entry)
        has_passages = at(documents, entry) <= _FIRST_DOCUMENTS
        for position in range(start, end):
            id_ = at(ids, position)
            if not at(search.wanted, id_):
                continue
            key = at(keys, entry) + has_passages * ((position - start) // PASSAGE_TOKENS)
            if at(search.last_keys, id_) != key:
                put(search.wanted, id_, at(search.wanted, id_) - 1)
                put(search.last_keys, id_, key)
                put(search.positions, count, position)
                put(search.keys, count, key)
                count += 1
    return count
