"""Keeps the packed tables of a count: in memory while they fit, and on disk after that."""

import threading
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from tok_train.counting.table.packed import (
    EVERY_PARTITION,
    PARTITIONS,
    WORDS,
    HeldTable,
    PackedTable,
    SpilledTable,
    write_tables,
)
from tok_train.counting.table.summing import WeightedTables, partition_ranges, sum_partitions
from tok_train.counting.table.word_table import WordTable
from tok_train.runtime.parallel import for_each, in_order
from tok_train.runtime.sizes import MEGABYTE

# Less than this on disk is not worth compacting.
_LEAST_TO_COMPACT = 16 * MEGABYTE
# A source is compacted if its files hold each of its words more often than this, on average.
_MOST_COPIES = 1.5
# The limit is higher while the files would fit in memory and are on disk only for a checkpoint,
# because compacting takes about as long as counting did.
_MOST_COPIES_WHILE_SMALL = 3
# Compacting is considered again once the files have grown to this many times their size.
_GROWTH = 1.5


class TableStore:
    """The packed tables of each source, by its number. Any thread may add to it.

    A word that the corpus repeats lands in many tables. Calling `compact` whenever
    `needs_compacting` keeps the disk in proportion to the distinct words.
    """

    def __init__(self, folder: Path, memory: int) -> None:
        self.folder = folder
        self.spilled: list[tuple[int, SpilledTable]] = []
        self.held_bytes = 0
        self._held: list[tuple[int, HeldTable]] = []
        self._protected: set[Path] = set()
        self._memory = memory
        self._disk_bytes = 0
        self._disk_limit = _LEAST_TO_COMPACT
        self._lock = threading.Lock()

    def new_table(self, source: int, memory: int) -> WordTable:
        """A table whose words are added to this store when it is full or flushed."""
        return WordTable(memory, partial(self.add, source))

    def add(self, source: int, packed: HeldTable) -> None:
        if not packed.nbytes:
            return
        with self._lock:
            if self.held_bytes + packed.nbytes <= self._memory:
                self._held.append((source, packed))
                self.held_bytes += packed.nbytes
                return
        self.add_spilled(source, write_tables([packed], self.folder))

    def add_spilled(self, source: int, packed: SpilledTable) -> None:
        with self._lock:
            self.spilled.append((source, packed))
            self._disk_bytes += packed.nbytes

    def spill(self, threads: int = 1) -> None:
        """Move all the tables to disk. Each is freed as soon as it is written."""
        with self._lock:
            held, self._held, self.held_bytes = self._held, [], 0

        def write_one(_: int) -> None:
            source, packed = held.pop()
            self.add_spilled(source, write_tables([packed], self.folder))

        for_each(write_one, range(len(held)), threads)

    def clear(self) -> None:
        """Drop the tables that are in memory."""
        self._held, self.held_bytes = [], 0

    def tables(self, weights: Mapping[int, int]) -> WeightedTables:
        """The packed tables of the sources that `weights` names, each with its source's weight."""
        stored: list[tuple[int, PackedTable]] = [*self._held, *self.spilled]
        return [(packed, weights[source]) for source, packed in stored if source in weights]

    @property
    def needs_compacting(self) -> bool:
        return self._disk_bytes > self._disk_limit

    def compact(self, memory: int, threads: int = 1) -> None:
        """Replace each source's files by their sum, where that saves enough.

        Call it only while no thread is adding. Files that a checkpoint lists stay until the next.
        """
        most = _MOST_COPIES if self._disk_bytes > self._memory else _MOST_COPIES_WHILE_SMALL
        for source in {source for source, _ in self.spilled}:
            tables = [(packed, 1) for owner, packed in self.spilled if owner == source]
            if len(tables) > 1 and _copies(tables, memory) > most:
                total = write_tables(merged(tables, memory, threads), self.folder)
                others = [entry for entry in self.spilled if entry[0] != source]
                self.spilled = [*others, (source, total)]
                self._remove_unused_files()
        self._disk_bytes = sum(packed.nbytes for _, packed in self.spilled)
        self._disk_limit = max(int(_GROWTH * self._disk_bytes), _LEAST_TO_COMPACT)

    def protect_files(self) -> None:
        """Keep the present files until the next call, since a checkpoint has just listed them."""
        self._protected = {packed.path for _, packed in self.spilled}
        self._remove_unused_files()

    def _remove_unused_files(self) -> None:
        used = self._protected | {packed.path for _, packed in self.spilled}
        for path in set(self.folder.glob("*.run")) - used:
            path.unlink()


def _copies(tables: WeightedTables, memory: int) -> float:
    """How many of the tables hold a word, on average. A few partitions are a fair sample."""
    sample = range(PARTITIONS // 64)
    stored = sum(int(packed.index[packed.rows(sample), WORDS].sum()) for packed, _ in tables)
    return stored / max(sum(len(part.counts) for part in sum_partitions(tables, sample, memory)), 1)


def merged(
    tables: WeightedTables, memory: int, threads: int = 1, within: range = EVERY_PARTITION
) -> Iterator[HeldTable]:
    """The sum of the tables `within` some partitions, as tables that have no word in common."""
    share = memory // (2 * threads)

    def merge(partitions: range) -> list[HeldTable]:
        full: list[HeldTable] = []
        table = WordTable(share, full.append)
        for words in sum_partitions(tables, partitions, share):
            table.reserve(len(words.counts))
            table.add_counted(words)
        return [*full, table.drain()]

    return chain.from_iterable(in_order(merge, partition_ranges(tables, within), threads))
