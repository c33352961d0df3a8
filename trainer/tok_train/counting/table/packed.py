"""A packed table: the words and counts that a full hash table held, in memory or in a file.

Words are divided among partitions by their hash. Equal words always fall in the same partition, so
each partition can be summed without the others. A table has a block for each partition that is not
empty: for each word its length, its count and its bytes, and then KEY_BYTES of padding. Numbers
take seven bits a byte (LEB128).
"""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.errors import TokTrainError, file_errors
from tok_train.runtime.kernels.intrinsics import at, put
from tok_train.runtime.kernels.jit import helper

PARTITION_BITS = 8
PARTITIONS = 1 << PARTITION_BITS
EVERY_PARTITION = range(PARTITIONS)
# The columns of a packed table's index, which has a row for each block, in order of partition.
PARTITION, WORDS, START, SIZE = range(4)


class DamagedSpill(TokTrainError):
    """A spilled table is not as it was written."""


class Block(NamedTuple):
    words: int
    data: Bytes


@dataclass(frozen=True, eq=False)
class PackedTable:
    index: Int64s

    @cached_property
    def nbytes(self) -> int:
        return int(self.index[:, SIZE].sum())

    def rows(self, partitions: range) -> slice:
        """The rows of the index that describe these partitions."""
        return slice(self._first_rows[partitions.start], self._first_rows[partitions.stop])

    @cached_property
    def _first_rows(self) -> list[int]:
        return list(self.index[:, PARTITION].searchsorted(np.arange(PARTITIONS + 1)).tolist())

    def blocks(self, partitions: range = EVERY_PARTITION) -> Iterator[Block]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class HeldTable(PackedTable):
    data: Bytes

    def blocks(self, partitions: range = EVERY_PARTITION) -> Iterator[Block]:
        for _, words, start, size in self.index[self.rows(partitions)].tolist():
            yield Block(words, self.data[start : start + size])


@dataclass(frozen=True, eq=False)
class SpilledTable(PackedTable):
    path: Path
    # One for each block. Kernels trust what they read, so no block gets to them unchecked.
    checksums: Int64s

    def blocks(self, partitions: range = EVERY_PARTITION) -> Iterator[Block]:
        rows = self.rows(partitions)
        for row, checksum in zip(self.index[rows].tolist(), self.checksums[rows], strict=True):
            data = np.empty(row[SIZE], np.uint8)
            try:
                with FileIO(self.path) as file:
                    file.seek(row[START])
                    size = file.readinto(data.data)
            except OSError as error:
                raise self._damaged(f"cannot be read ({error.strerror})") from None
            if size != len(data) or _checksum(data) != checksum:
                raise self._damaged("are damaged")
            yield Block(row[WORDS], data)

    def _damaged(self, problem: str) -> DamagedSpill:
        return DamagedSpill(
            f"the counts that were spilled to {self.path} {problem}. "
            "Check that disk, and run the command again."
        )


def write_tables(tables: Iterable[HeldTable], folder: Path) -> SpilledTable:
    """Write the tables to one new file, one at a time, so they need not all fit in memory."""
    rows, checksums, size = [], [], 0
    with spill_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        handle, path = tempfile.mkstemp(".run", dir=folder)
        with os.fdopen(handle, "wb") as file:
            for packed in tables:
                rows.append(packed.index.copy())
                rows[-1][:, START] += size
                checksums += [_checksum(block.data) for block in packed.blocks()]
                size += file.write(packed.data.data)
    index = np.concatenate(rows)
    order = index[:, PARTITION].argsort(kind="stable")
    return SpilledTable(index[order], Path(path), np.array(checksums, np.int64)[order])


def spill_errors(folder: Path) -> AbstractContextManager[None]:
    advice = "Free some space there, or give -o on a larger disk."
    return file_errors(folder, "used to spill counts", advice)


def _checksum(data: Bytes) -> int:
    return xxh3_64_intdigest(data.data) >> 1


@helper
def number_size(number: int) -> int:
    size = 1
    while number >> 7 * size:
        size += 1
    return size


@helper
def write_number(data: Bytes, position: int, number: int) -> int:
    """Write a number in LEB128, and return the position after it."""
    while number >= 0x80:
        put(data, position, number | 0x80)
        position, number = position + 1, number >> 7
    put(data, position, number)
    return position + 1


@helper
def read_number(data: Bytes, position: int) -> tuple[int, int]:
    """Read a number in LEB128. Returns it, and the position after it."""
    number = shift = 0
    while at(data, position) >= 0x80:
        number |= (at(data, position) & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return number | at(data, position) << shift, position + 1
