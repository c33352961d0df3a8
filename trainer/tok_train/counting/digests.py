"""A source's digest: the sum, over its words, of each word's hash times its count, in 64 bits.

A sum does not depend on how the words were divided among threads, shards, workers or files. It
shows that a corpus has changed, but anyone can forge it. Manifests hold digests, so the hash must
never change.

The hash starts as _START plus the word's length. Each 8 bytes, little-endian, and the last ones
with zeros in front, are xored in; the result is multiplied by _FACTOR, and the two halves of the
product are xored. Last, the lowest bit is set.
"""

from collections import Counter

import numpy as np

from tok_train.counting.table.packed import PackedTable, read_number
from tok_train.counting.table.store import TableStore
from tok_train.runtime.arrays import Bytes
from tok_train.runtime.kernels.intrinsics import fold_product, load64
from tok_train.runtime.kernels.jit import kernel
from tok_train.runtime.parallel import in_order

_START, _FACTOR = 0x243F6A8885A308D3, 0x13198A2E03707345


def source_digests(store: TableStore, sources: int, threads: int) -> list[int]:
    """The digest of each source, by its number."""
    tables = [(n, table) for n in range(sources) for table, _ in store.tables({n: 1})]
    sums: Counter[int] = Counter()
    for source, part in in_order(lambda one: (one[0], _of_table(one[1])), tables, threads):
        sums[source] += part
    return [sums[source] % 2**64 for source in range(sources)]


def _of_table(table: PackedTable) -> int:
    return sum(_of_block(data, words) for words, data in table.blocks())


@kernel
def _of_block(data: Bytes, words: int) -> int:
    total = position = 0
    for _ in range(words):
        length, position = read_number(data, position)
        count, position = read_number(data, position)
        state, end = _START + length, position + length
        while position < end:
            # Shifting left drops the bytes after the word's end. A block is padded for this read.
            surplus = 8 * max(position + 8 - end, 0)
            part: int = np.int64(load64(data, position)) << surplus  # type: ignore[assignment]
            state = fold_product(state ^ part, _FACTOR)
            position += 8
        total, position = total + count * (state | 1), end
    return total
