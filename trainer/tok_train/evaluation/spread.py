"""In how many documents each token occurs, as far as that is few, and where it occurs first."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.encoding.text_encoder import Encoded
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import kernel

# A token that so many documents use is widespread, and is followed no further.
ENOUGH_DOCUMENTS = 3
# How many tokens are kept on each side of a token's first occurrence.
NEIGHBOURS = 24
# A corpus of a few large text files really holds many documents. So in the first documents of a
# corpus, each stretch of so many tokens counts as a document.
_FIRST_DOCUMENTS = 100
STRETCH_TOKENS = 1 << 15
# A key has the corpus in its high bits, and leaves the low ones for the stretch.
_CORPUS_SHIFT, _STRETCH_BITS = 50, 12


class Place(NamedTuple):
    # A file, or else the corpus, and the document's number in it, from 1.
    source: str
    document: int


class Numbered(NamedTuple):
    """A batch, and where its entries stand in the corpus."""

    batch: Batch
    # For each entry, a number that it shares with the other pieces of its document.
    keys: Int64s
    # For each entry, the number of its document in the corpus.
    documents: Int64s
    # Each source in the batch: its first entry, its name, and the documents before it.
    sources: list[tuple[int, str, int]]

    def place(self, entry: int) -> Place:
        found = bisect_right(self.sources, entry, key=lambda source: source[0])
        _, name, before = self.sources[found - 1]
        return Place(name, int(self.documents[entry]) - before)


def numbered(batches: Iterable[Batch], corpus: str, corpus_number: int) -> Iterator[Numbered]:
    """The batches of one corpus that have entries."""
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
        yield Numbered(
            batch, corpus_number << _CORPUS_SHIFT | keys << _STRETCH_BITS, documents, sources
        )
        key, document = int(keys[-1]), int(documents[-1])


class Sightings(NamedTuple):
    """In one batch, each token's first occurrence in each of its first few documents."""

    ids: Int32s
    entries: Int64s
    keys: Int64s
    # A row of ids for each, with the token in the middle and -1 beyond the ends of its text.
    surroundings: Int32s


class _Search(NamedTuple):
    # By id: in how many more documents to look for it, and the key of the last one that had it.
    wanted: Int64s
    last_keys: Int64s
    # For each sighting.
    positions: Int64s
    keys: Int64s


class Spread:
    def __init__(self, id_limit: int) -> None:
        # By id, the keys of at most ENOUGH_DOCUMENTS documents.
        self.documents: dict[int, list[int]] = {}
        # By id, for the first occurrence.
        self.places: dict[int, Place] = {}
        self.surroundings = np.full((id_limit, 2 * NEIGHBOURS + 1), -1, np.int32)
        # Which of those tokens stand in the same place in its other documents.
        self.recurs = np.ones(self.surroundings.shape, np.bool_)
        self._still_wanted = np.full(id_limit, ENOUGH_DOCUMENTS, np.int64)
        nothing = np.empty(0, np.int64)
        encoded = Encoded(np.empty(0, np.int32), nothing, np.empty(0, np.int32), nothing)
        self.sight(
            encoded, Numbered(Batch(), nothing, nothing, [])
        )  # Compile before threads start.

    def sight(self, encoded: Encoded, origin: Numbered) -> Sightings:
        """On any thread. If `add` lags behind, this only finds more than it needs to."""
        # Not just those still wanted: the batch may continue a document that is counted already.
        wanted = np.where(self._still_wanted > 0, ENOUGH_DOCUMENTS, 0)
        positions, keys = np.empty((2, int(wanted.sum())), np.int64)
        search = _Search(wanted, np.full_like(wanted, -1), positions, keys)
        count = _sight(encoded.ids, encoded.ends, origin.keys, origin.documents, search)
        positions, keys = positions[:count], keys[:count]
        entries = np.searchsorted(encoded.ends, positions, side="right")
        around = positions[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
        starts, ends = np.append(0, encoded.ends)[entries, None], encoded.ends[entries, None]
        inside = (around >= starts) & (around < ends)
        surroundings = np.where(inside, encoded.ids.take(around, mode="clip"), np.int32(-1))
        return Sightings(encoded.ids[positions], entries, keys, surroundings)

    def add(self, sightings: Sightings, origin: Numbered) -> None:
        """Add what `sight` gave, in the order of the corpus."""
        rows = np.flatnonzero(self._still_wanted[sightings.ids])
        fields = rows, sightings.ids[rows], sightings.entries[rows], sightings.keys[rows]
        counted = []
        for row, id_, entry, key in zip(*(field.tolist() for field in fields), strict=True):
            keys = self.documents.setdefault(id_, [])
            if not keys:
                self.places[id_] = origin.place(entry)
                self.surroundings[id_] = sightings.surroundings[row]
            if key not in keys and len(keys) < ENOUGH_DOCUMENTS:
                keys.append(key)
                self._still_wanted[id_] -= 1
                counted.append(row)
        ids = sightings.ids[counted]
        rows, columns = np.nonzero(sightings.surroundings[counted] != self.surroundings[ids])
        self.recurs[ids[rows], columns] = False


@kernel
def _sight(ids: Int32s, ends: Int64s, keys: Int64s, documents: Int64s, search: _Search) -> int:
    """Note where each wanted id enters a new document. Returns how often that was."""
    count, end = 0, 0
    for entry in range(len(ends)):
        start, end = end, at(ends, entry)
        has_stretches = at(documents, entry) <= _FIRST_DOCUMENTS
        for position in range(start, end):
            id_ = at(ids, position)
            if not at(search.wanted, id_):
                continue
            key = at(keys, entry) + has_stretches * ((position - start) // STRETCH_TOKENS)
            if at(search.last_keys, id_) != key:
                put(search.wanted, id_, at(search.wanted, id_) - 1)
                put(search.last_keys, id_, key)
                put(search.positions, count, position)
                put(search.keys, count, key)
                count += 1
    return count
