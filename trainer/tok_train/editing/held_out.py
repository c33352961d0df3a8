"""The text that `prune` holds out of a trial, to measure what pruning costs on unseen text."""

from collections.abc import Iterator

import numpy as np

from tok_train.corpus.batch import Batch
from tok_train.corpus.long_documents import is_inside_character
from tok_train.encoding.text_encoder import TextEncoder
from tok_train.runtime.arrays import Int64s

_MOST_BATCHES = 16
# Text is held out in long passages, since neighbouring lines share their rare words.
_PASSAGE_BYTES = 200_000


class CorpusSample:
    """Evenly spaced batches of a corpus, taken while it is read: it may be readable only once."""

    def __init__(self) -> None:
        # Each with the number of its source.
        self._batches: list[tuple[int, Batch]] = []
        self._seen, self._spacing = 0, 1

    def watch(self, source: int, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Passes on the batches of the source of this number."""
        for batch in batches:
            if len(batch.text):
                if self._seen % self._spacing == 0:
                    self._batches.append((source, batch))
                self._seen += 1
            if len(self._batches) > _MOST_BATCHES:
                self._batches, self._spacing = self._batches[::2], self._spacing * 2
            yield batch

    def hold_out(self, encoder: TextEncoder, counts: Int64s) -> tuple[list[Batch], Int64s]:
        """A tenth of the sample, and each source's row of token `counts` without that tenth."""
        held, counts = [], counts.copy()
        for source, batch in self._batches:
            rest, tenth = _divided(batch)
            counts[source] += encoder.encode(rest).counts - encoder.encode(batch).counts
            held.append(tenth)
        return held, counts


def _divided(batch: Batch) -> tuple[Batch, Batch]:
    """The text that stays, and the last tenth of each passage.

    >>> [list(part.texts()) for part in _divided(Batch.of([b"one two", b"three four or"]))]
    [['one two', 'three four '], ['or']]
    """
    size = len(batch.text)
    ends = np.linspace(0, size, -(-size // _PASSAGE_BYTES) + 1).astype(np.int64)
    cuts = np.sort(np.append(ends[1:], ends[1:] - np.diff(ends) // 10))
    for number, cut in enumerate(cuts):
        while cut < size and is_inside_character(int(batch.text[cut])):
            cuts[number] = cut = cut - 1
    pieces = Batch(batch.text, np.union1d(batch.ends, cuts))
    is_held = np.searchsorted(cuts, pieces.ends) % 2 == 1
    return pieces.select(np.flatnonzero(~is_held)), pieces.select(np.flatnonzero(is_held))
