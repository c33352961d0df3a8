"""Counts words document by document: for `max_repeats`, and for `format: word-counts`."""

import shutil
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tok_train.corpus.batch import Batch
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.table.document_words import words_by_document
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.summing import summed
from tok_train.counting.table.word_table import WordTable
from tok_train.counting.words import Words
from tok_train.splitting.pieces import Scratch


@dataclass
class DocumentCounter:
    """Adds batches to one thread's table."""

    counter: BatchCounter
    table: WordTable
    scratch: Scratch
    # For the words of one long document, which spill below `folder` if they must.
    memory: int
    folder: Path

    def count(self, batch: Batch) -> None:
        """Count each document once, or as often as `batch.counts` says."""
        if batch.counts is None:
            self.counter.count(batch, self.table, self.scratch)
            return
        counts, is_piece = batch.counts, _has_context(batch)
        whole = np.flatnonzero(~is_piece & (counts > 0))
        pieces, ends = self.counter.split(batch.select(whole), self.scratch)
        self.table.add(pieces, np.repeat(counts[whole], np.diff(ends, prepend=0)))
        for index in np.flatnonzero(is_piece & (counts > 0)):
            for words in self._words_of([batch.select(np.array([index]))]):
                self.table.add_counted(words._replace(counts=words.counts * counts[index]))

    def count_capped(self, batches: Iterable[Batch], max_repeats: int) -> int:
        """Count each word at most `max_repeats` times in a document. Returns the bytes left out.

        `batches` follow each other in the source, and no document goes on beyond them.
        """
        left_out = 0
        for words in self._words_by_document(batches):
            kept = np.minimum(words.counts, max_repeats)
            left_out += int((words.counts - kept) @ words.lengths)
            self.table.add_counted(words._replace(counts=kept))
        return left_out

    def _words_by_document(self, batches: Iterable[Batch]) -> Iterator[Words]:
        portions = _portions(batches)
        for portion, is_whole, is_last in portions:
            if is_whole:
                yield words_by_document(*self.counter.split(portion, self.scratch))
            else:
                rest = () if is_last else _until_last(portions)
                yield from self._words_of(chain([portion], rest))

    def _words_of(self, pieces: Iterable[Batch]) -> Iterator[Words]:
        """The distinct words of one long document. They spill to disk if they are too many."""
        store = TableStore(self.folder / f"document-{threading.get_ident()}", self.memory // 4)
        table = store.new_table(0, self.memory // 2)
        try:
            for piece in pieces:
                self.counter.count(piece, table, self.scratch)
                if store.needs_compacting:
                    store.compact(self.memory // 4)
            table.flush()
            yield from summed(store.tables({0: 1}), self.memory)
        finally:
            shutil.rmtree(store.folder, ignore_errors=True)


# Either whole documents, or one piece of a long one; and whether a document ends with it.
_Portion = tuple[Batch, bool, bool]


def _has_context(batch: Batch) -> NDArray[np.bool_]:
    return np.isin(np.arange(len(batch.ends)), list(batch.contexts))


def _portions(batches: Iterable[Batch]) -> Iterator[_Portion]:
    """Separate the pieces of long documents from the rest, keeping each one's pieces together."""
    filled = (batch for batch in batches if len(batch.ends))
    for batch, following in pairwise(chain(filled, [Batch()])):
        starts = batch.starts_document()
        is_last = np.append(starts[1:], 0 not in following.continuations)
        is_whole = starts & is_last & ~_has_context(batch)
        borders = np.flatnonzero(~(is_whole[:-1] & is_whole[1:])) + 1
        for first, stop in pairwise([0, *borders.tolist(), len(starts)]):
            yield batch.select(np.arange(first, stop)), is_whole[first], is_last[stop - 1]


def _until_last(portions: Iterator[_Portion]) -> Iterator[Batch]:
    for piece, _, is_last in portions:
        yield piece
        if is_last:
            return
