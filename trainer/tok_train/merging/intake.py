"""Collects the summed words for merging, and checks that merging them fits the memory budget."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tok_train.counting.words import Words, weighted_length
from tok_train.merging.cells import Cells, Part, Spelled, Stretches, lay_out
from tok_train.merging.indexing import memory_needed
from tok_train.runtime.arrays import Int32s, Int64s
from tok_train.runtime.budget import TooLarge
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.machine import usable_cores
from tok_train.runtime.parallel import in_order

# Segments are made of whole parts, so small parts give even segments. Each part holds the GIL for a
# while, so parts grow with the words taken so far, and a large corpus has only a few hundred.
_PART_BYTES = 2**18
_PARTS_SO_FAR = 32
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
        """Move the words into cells. `ids` translates symbols that are bytes or code points."""
        return lay_out(self.segments, len(self.symbols), ids, self.threads)


@dataclass
class _Size:
    """Of some words: their cells, and their bytes as parts."""

    cells: int = 0
    nbytes: int = 0


def take_in(
    groups: Sequence[Iterable[Words]],
    spell: Callable[[Words], Spelled],
    memory: int,
    tokens: int,
    threads: int,
    ranked: int = 1,
) -> Intake:
    """Spell the words and divide them into segments.

    Args:
        groups: Sets of distinct words with their counts, which can be ranked apart.
        spell: Turns words into symbols. Several threads call it at once.
        memory: The bytes that merging may use.
        tokens: The size of the finished vocabulary.
        threads: The most threads to use, now and for merging.
        ranked: How many of the groups are learned from. The others, which come last, are only
            merged along, and no `min_word_count` makes them smaller.

    Raises TooLarge, without having used more than `memory`, if merging would need more.
    """
    threads = min(threads, usable_cores())

    def needed(learned: _Size, held_out: _Size, threads: int = 1) -> int:
        cells = learned.cells + held_out.cells
        merging = memory_needed(
            cells, learned.cells, tokens, _segment_count(cells, threads), ranked
        )
        # Before merging, the parts are in memory beside the tables that they were summed from.
        return max(merging, 2 * (learned.nbytes + held_out.nbytes))

    def slices() -> Iterator[tuple[int, Words]]:
        so_far = 0
        for number, group in enumerate(groups):
            for words in group:
                for one in words.slices(max(_PART_BYTES, so_far // _PARTS_SO_FAR)):
                    yield number, one
                so_far += len(words.text)

    def prepare(numbered: tuple[int, Words]) -> tuple[Part, int]:
        spelled = spell(numbered[1])
        symbols = weighted_length(spelled.ends, spelled.counts)
        return Part(spelled, Stretches.of(spelled), numbered[0]), symbols

    kept: list[Part] = []
    symbols, stretches = np.zeros(len(groups), np.int64), []
    learned, held_out = _Size(), _Size()
    for part, part_symbols in in_order(prepare, slices(), threads):
        symbols[part.group] += part_symbols
        size = learned if part.group < ranked else held_out
        size.cells += _cells_in(part)
        size.nbytes += int(part.stretches.nbytes.sum())
        if part.group < ranked:
            stretches.append(part.stretches)
        kept.append(part)
        if needed(learned, held_out) > memory:
            kept = []  # Go on measuring, to say what would fit.
    if (least := needed(learned, held_out)) > memory:
        fitting = partial(_fitting_count, stretches, lambda size: needed(size, held_out))
        raise TooLarge(least, memory, fitting)

    cells = learned.cells + held_out.cells
    threads = max(min(threads, cells // _CELLS_PER_THREAD), 1)
    while needed(learned, held_out, threads) > memory:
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
    """How many segments to make: the same number for each thread."""
    return threads * max(math.ceil(cells / (threads * _CELLS_PER_SEGMENT)), 1)


def _divided(parts: list[Part], count: int) -> list[list[Part]]:
    """Give each part, largest first, to the segment that is smallest so far."""
    segments: list[list[Part]] = [[] for _ in range(count)]
    sizes = [(0, number) for number in range(count)]
    for part in sorted(parts, key=_cells_in, reverse=True):
        size, number = sizes[0]
        segments[number].append(part)
        heapq.heapreplace(sizes, (size + _cells_in(part), number))
    return segments


def _fitting_count(
    stretches: list[Stretches], needed: Callable[[_Size], int], memory: int
) -> int | None:
    """The lowest count such that the words with at least that count fit, if there is one."""
    counts, *sizes = Stretches.joined(stretches)
    cells, nbytes = (size[::-1].cumsum()[::-1].tolist() for size in sizes)
    for count, *above in zip(counts.tolist(), cells[1:], nbytes[1:], strict=False):
        # With a margin: the next run will not have exactly the same memory free.
        if needed(_Size(*above)) <= 0.9 * memory:
            return int(count) + 1
    return None
