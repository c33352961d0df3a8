"""Takes the summed counts in for merging, or finds out what would fit in the memory budget."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tok_train.counting.words import Words
from tok_train.merging.cells import BLOCK_BITS, MOST_CELLS, Cells, Spelled, lay_out
from tok_train.merging.merger import memory_needed
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.parallel import in_order


class TooLarge(Exception):
    def __init__(self, needed: int, available: int, cells: int, fitting_count: int | None) -> None:
        self.needed = needed
        self.available = available
        self.cells = cells
        # Leaving out the words with a lower count would make it fit.
        self.fitting_count = fitting_count


@dataclass
class Intake:
    parts: deque[Spelled]
    # The distinct counts, ascending, and the cells that the words with each one take.
    counts: Int64s
    sizes: Int64s
    # Weighted, over all the words.
    symbols: int = 0

    def cells(self, translate: Callable[[Spelled], Spelled] = lambda part: part) -> Cells:
        """Gives the parts up as it goes, so that they and the cells are never both whole."""
        parts = (translate(self.parts.popleft()) for _ in range(len(self.parts)))
        return lay_out(parts, self.counts, self.sizes)


def take_in(
    parts: Iterable[Words],
    spell: Callable[[Words], Spelled],
    memory: int,
    tokens: int,
    threads: int,
) -> Intake:
    """Raises TooLarge, without having used more than `memory`, if merging would need more."""
    intake = Intake(deque(), np.empty(0, np.int64), np.empty(0, np.int64))
    held, fits = 0, True
    for part, counts, sizes in in_order(lambda words: _measured(spell(words)), parts, threads):
        intake.counts, intake.sizes = _totals(
            np.r_[intake.counts, counts], np.r_[intake.sizes, sizes]
        )
        intake.symbols += int(np.diff(part.ends, prepend=0) @ part.counts)
        held += sum(array.nbytes for array in part)
        fits = (
            fits and _fits(int(_padded(intake.sizes).sum()), memory, tokens) and 2 * held < memory
        )
        if fits:
            intake.parts.append(part)
        else:
            intake.parts.clear()
    if fits:
        return intake
    remaining = _padded(intake.sizes)[::-1].cumsum()[::-1].tolist()
    # With a margin: the next run will not have exactly the same memory free.
    fitting = (
        n for n in range(1, len(remaining)) if _fits(remaining[n], int(0.9 * memory), tokens)
    )
    first = next(fitting, None)
    needed = max(memory_needed(remaining[0], tokens), 2 * held)
    raise TooLarge(needed, memory, remaining[0], first and int(intake.counts[first - 1]) + 1)


def _fits(cells: int, memory: int, tokens: int) -> bool:
    return cells + (2 << BLOCK_BITS) <= MOST_CELLS and memory_needed(cells, tokens) <= memory


def _padded(sizes: Int64s) -> Int64s:
    return -(-sizes >> BLOCK_BITS) << BLOCK_BITS


def _totals(counts: Int64s, sizes: Int64s) -> tuple[Int64s, Int64s]:
    distinct = np.unique(counts)
    totals = np.bincount(np.searchsorted(distinct, counts), sizes, len(distinct))
    return distinct, totals.astype(np.int64)


def _measured(part: Spelled) -> tuple[Spelled, Int64s, Int64s]:
    lengths = np.diff(part.ends, prepend=0)
    return part, *_totals(part.counts, np.where(lengths > 1, lengths + 1, 0))
