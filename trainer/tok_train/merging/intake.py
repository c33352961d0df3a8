"""Takes the summed counts in for merging, or finds out what would fit in the memory budget."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tok_train.counting.words import Words
from tok_train.merging.cells import Cells, Part, Spelled, Stretches, lay_out
from tok_train.merging.indexing import memory_needed
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.budget import TooLarge
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.parallel import in_order

# Shards are made of whole parts, so small parts give even segments.
_PART_BYTES = 2**18
# With fewer cells than this for each thread, threads cost more than they save.
_CELLS_PER_THREAD = 2**19
# A segment passes this by at most one part. Positions would fit in 32 bits with far larger
# segments, but Ctrl-C has to wait for a pass over one.
_CELLS_PER_SEGMENT = 2**28
_MOST_PART_CELLS = 2**31


@dataclass
class Intake:
    """Words that are ready to be laid out in cells."""

    # The parts of each segment.
    segments: list[list[Part]]
    # The symbols of each group, weighted by the words' counts.
    symbols: Int64s
    # How many threads are worth using, and fit in memory.
    threads: int

    def words(self, groups: int) -> Iterator[Spelled]:
        """The words of the first so many groups."""
        return (part.words for parts in self.segments for part in parts if part.group < groups)

    def lengths(self, saved: Int64s) -> Int64s:
        """The tokens of each group, weighted, once merges have `saved` so many of them."""
        return self.symbols - saved

    def cells(self, ids: Int32s | None = None) -> Cells:
        """Empties the intake. `ids` translates symbols that are still bytes or code points."""
        return lay_out(self.segments, len(self.symbols), ids, self.threads)


def take_in(
    groups: Sequence[Iterable[Words]],
    spell: Callable[[Words], Spelled],
    memory: int,
    tokens: int,
    threads: int,
    rankings: int = 1,
) -> Intake:
    """Spell the words and divide them into segments.

    Args:
        groups: Sets of distinct words with their counts, which can be ranked apart.
        spell: Turns words into symbols. Several threads call it at once.
        memory: The bytes that merging may use.
        tokens: The size of the finished vocabulary.
        threads: The most threads to use, now and for merging.
        rankings: The most rankings that merging will keep at once.

    Raises TooLarge, without having used more than `memory`, if merging would need more.
    """
    threads = min(threads, usable_cores())

    def needed(cells: int, threads: int = 1) -> int:
        return memory_needed(cells, tokens, _segment_count(cells, threads), rankings)

    def prepare(group: int, words: Words) -> tuple[Part, int]:
        spelled = spell(words)
        symbols = int(np.diff(spelled.ends, prepend=0) @ spelled.counts)
        return Part(spelled, Stretches.of(spelled), group), symbols

    lay_out([[prepare(0, Words.of({}))[0]]], 1, None, 1)  # Compile before threads start.
    kept: list[Part] = []
    symbols, stretches = np.zeros(len(groups), np.int64), []
    cells = held = 0
    for number, group in enumerate(groups):
        slices = (one for words in group for one in words.slices(_PART_BYTES))
        for part, part_symbols in in_order(partial(prepare, number), slices, threads):
            symbols[number] += part_symbols
            stretches.append(part.stretches)
            cells += _cells_in(part)
            held += sum(array.nbytes for array in part.words)
            kept.append(part)
            if max(needed(cells), 2 * held) > memory:
                kept = []  # Go on measuring, to say what would fit.
    if (least := max(needed(cells), 2 * held)) > memory:
        raise TooLarge(least, memory, _fitting_count(Stretches.joined(stretches), needed, memory))

    threads = max(min(threads, cells // _CELLS_PER_THREAD), 1)
    while needed(cells, threads) > memory:
        threads -= 1
    return Intake(_divided(kept, _segment_count(cells, threads)), symbols, threads)


def _cells_in(part: Part) -> int:
    cells = int(part.stretches.sizes.sum())
    if cells > _MOST_PART_CELLS:
        raise TokTrainError(
            f"one word has about {cells:,} symbols; the limit is {_MOST_PART_CELLS:,}. "
            "Use shorter documents, or a pre_tokenizer that cuts them."
        )
    return cells


def _segment_count(cells: int, threads: int) -> int:
    """The same number for each thread."""
    return threads * max(math.ceil(cells / (threads * _CELLS_PER_SEGMENT)), 1)


def _divided(parts: list[Part], count: int) -> list[list[Part]]:
    """Give each part to the segment that is smallest so far, which spreads every large group."""
    segments: list[list[Part]] = [[] for _ in range(count)]
    sizes = [(0, number) for number in range(count)]
    for part in parts:
        size, number = sizes[0]
        segments[number].append(part)
        heapq.heapreplace(sizes, (size + _cells_in(part), number))
    return segments


def _fitting_count(stretches: Stretches, needed: Callable[[int], int], memory: int) -> int | None:
    """The lowest count such that the words with at least that count fit, if there is one."""
    remaining = stretches.sizes[::-1].cumsum()[::-1].tolist()
    for count, cells in zip(stretches.weights.tolist(), remaining[1:], strict=False):
        # With a margin: the next run will not have exactly the same memory free.
        if needed(cells) <= 0.9 * memory:
            return int(count) + 1
    return None
