"""Partial counts, in memory while they fit and on disk after that, and their exact sum."""

import os
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tok_train.counting.table import PARTITIONS, Run, WordTable
from tok_train.counting.words import Words
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.parallel import in_order

# Distinct words in all partitions up to which they are summed in one go.
_FEW_WORDS = 20_000


class RunStore:
    """The runs of each source, by its number. Any thread may add to it."""

    def __init__(self, folder: Path, memory: int) -> None:
        self.folder = folder
        # The source and the file name of each run on disk.
        self.on_disk: list[tuple[int, str]] = []
        self._memory = memory
        self._held: list[tuple[int, Run]] = []
        self._lock = threading.Lock()

    @property
    def is_small(self) -> bool:
        return not self.on_disk and sum(run.bounds[-1] for _, run in self._held) < _FEW_WORDS

    @property
    def held_bytes(self) -> int:
        return sum(run.words.nbytes for _, run in self._held)

    def add(self, source: int, run: Run) -> None:
        if not len(run.words.counts):
            return
        with self._lock:
            if self.held_bytes + run.words.nbytes <= self._memory:
                self._held.append((source, run))
                return
        self._write(source, run)

    def spill(self) -> None:
        with self._lock:
            held, self._held = self._held, []
        while held:
            self._write(*held.pop())

    def clear(self) -> None:
        self._held = []

    def whole(self) -> Iterator[tuple[int, Words]]:
        return ((source, run.words) for source, run in self._held)

    def partition(self, number: int, sources: Iterable[int]) -> Iterator[tuple[int, Words]]:
        wanted = set(sources)
        for source, run in self._held:
            if source in wanted:
                yield source, run.partition(number)
        for source, name in self.on_disk:
            if source in wanted:
                with (self.folder / name).open("rb") as file:
                    yield source, _read_partition(file, number)

    def _write(self, source: int, run: Run) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            handle, path = tempfile.mkstemp(".run", dir=self.folder)
            with os.fdopen(handle, "wb") as file:
                text_bounds = np.where(run.bounds, run.words.ends[run.bounds - 1], 0)
                for array in (run.bounds, text_bounds, *run.words):
                    file.write(array.data)
        except OSError as error:
            raise TokTrainError(
                f"counts cannot be spilled to {self.folder}: {error.strerror}. "
                "Free some space there, or give -o on a larger disk."
            ) from None
        with self._lock:
            self.on_disk.append((source, Path(path).name))


def _read_partition(file: BinaryIO, number: int) -> Words:
    def read(offset: int, count: int, dtype: Any) -> Any:
        array = np.empty(count, dtype)
        file.seek(offset)
        if file.readinto(array.data) != array.nbytes:  # type: ignore[attr-defined]
            raise TokTrainError(f"{file.name} was cut short. Delete its folder and run again.")
        return array

    header = read(0, 2 * (PARTITIONS + 1), np.int64)
    bounds, text_bounds = header.reshape(2, -1).tolist()
    first, count, start = bounds[number], bounds[number + 1] - bounds[number], text_bounds[number]
    ends_at = header.nbytes + text_bounds[-1] + 8 * first
    return Words(
        read(header.nbytes + start, text_bounds[number + 1] - start, np.uint8),
        read(ends_at, count, np.int64) - start,
        read(ends_at + 8 * bounds[-1], count, np.int64),
    )


def summed(
    store: RunStore, weights: Mapping[int, int], memory: int, threads: int
) -> Iterator[Words]:
    """Each distinct word once, with the weighted sum of its counts in the sources of `weights`."""
    if store.is_small:
        parts = (part for part in store.whole() if part[0] in weights)
        yield from sum_parts(parts, weights, store.folder, memory)
        return

    def begin(number: int) -> Iterator[Words]:
        return sum_parts(store.partition(number, weights), weights, store.folder, memory // threads)

    for sums in in_order(begin, range(PARTITIONS), threads):
        yield from sums


def sum_parts(
    parts: Iterable[tuple[int, Words]],
    weights: Mapping[int, int],
    folder: Path,
    memory: int,
    level: int = 1,
) -> Iterator[Words]:
    """Sums at once; a partition that is too large for that is partitioned again, on disk."""
    overflow = RunStore(folder, 0)
    table = WordTable(memory, lambda run: overflow.add(0, run), level)
    for source, words in parts:
        table.reserve(len(words.counts))
        table.add_counted(words, weights[source])
    if not overflow.on_disk:
        return iter([table.drain(partitions=1).words])
    overflow.add(0, table.drain())

    def in_parts() -> Iterator[Words]:
        for number in range(PARTITIONS):
            yield from sum_parts(overflow.partition(number, [0]), {0: 1}, folder, memory, level + 1)
        for _, name in overflow.on_disk:
            (folder / name).unlink()

    return in_parts()
