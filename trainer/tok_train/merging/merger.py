"""Learns merges from words that are laid out in cells. docs/merging.md explains how."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from tok_train.merging import merge_loop as loop
from tok_train.merging.cells import GAP, Cells, Stretches
from tok_train.merging.indexing import build_index, has_lost_pairs, keep_best, pairs_to_keep
from tok_train.merging.merge_loop import Work, take_part
from tok_train.merging.rounds import SPACING, Helpers
from tok_train.merging.rules import Rules
from tok_train.merging.shards import SAVED
from tok_train.merging.token_table import KEY, TRAITS, token_table
from tok_train.runtime.arrays import Int64s

Merge = tuple[int, int]
# Is told how many more merges have been made.
Advance = Callable[[int], None]


class Merger:
    """Learns merges exactly as naive.py does. Use it in a `with` block, which ends its threads.

    Args:
        cells: The words. Merging overwrites them.
        tokens: The text of the tokens that exist already, in the order of their ids.
        most: The most merges that will be asked for, in all.
        rules: Which pairs may merge.
        threads: How many threads share the shards. It does not change the result.

    With `aaab` twice and `ab` once, `a a` has a count of 4. Then `aa a` has 2, and `a b` has 3:

    >>> from tok_train.counting.words import Words
    >>> from tok_train.merging.cells import byte_values
    >>> from tok_train.merging.intake import take_in
    >>> words, tokens = Words.of({b"aaab": 2, b"ab": 1}), [bytes([byte]) for byte in range(256)]
    >>> intake = take_in([[words]], byte_values, memory=10**8, tokens=259, threads=1)
    >>> with Merger(intake.cells(), tokens, 3, Rules()) as merger:
    ...     merger.learn(3)
    3
    >>> merger.merges()  # a is 97, b is 98, and the new tokens count from 256.
    [(97, 97), (97, 98), (256, 257)]
    """

    def __init__(
        self, cells: Cells, tokens: Sequence[bytes], most: int, rules: Rules, threads: int = 1
    ) -> None:
        self._cells = cells
        self._rules = rules
        self._threads = threads
        self._first = len(tokens)
        self._texts = list(tokens)
        self._goal = len(tokens) + max(min(most, len(cells.symbols)), 0)
        self._tokens = token_table(tokens, self._goal, rules)
        self._step = np.zeros(loop.STEP_FIELDS, np.int64)
        self._step[[loop.TOKENS, loop.APPROVED]] = len(tokens), -1
        self._rankings = [range(len(cells.stretches))]
        # Built when the first merge is asked for, and again when it is of no more use.
        self._work: Work | None = None
        self._helpers: Helpers | None = None
        self._saved_before = np.zeros(len(cells.stretches), np.int64)
        self._indexed_at = -1
        self._generosity = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._drop_index()

    def merges(self, first: int | None = None) -> list[Merge]:
        """The pair that made each new token, or each token from `first` on."""
        keys = self._tokens.traits[KEY::TRAITS][first or self._first : self._size]
        return [divmod(key, 2**32) for key in keys.tolist()]

    @property
    def saved(self) -> Int64s:
        """By how many tokens, weighted, the words of each shard have become shorter."""
        if self._work is None:
            return self._saved_before
        return self._saved_before + self._work.shards.totals[SAVED::SPACING]

    def rank_by(self, rankings: Sequence[range]) -> None:
        """From now on, count pairs apart in each of these ranges of shards. They must not overlap.

        At first there is one ranking, of all shards. Every shard is merged, ranked or not.
        """
        self._drop_index()
        self._rankings, self._indexed_at = list(rankings), -1

    def learn(self, count: int, advance: Advance = lambda merges: None, ranking: int = 0) -> int:
        """Merge the best pair of a ranking `count` times, or until it has none.

        Returns the number of merges made.
        """
        start, step = self._size, self._step
        goal = min(start + count, self._goal)
        step[loop.GOAL], step[loop.CHOSEN_RANKING] = goal, ranking
        while (before := self._size) < goal:
            work = self._work = self._work or self._build_index()
            outcome = self._lead(work)
            advance(self._size - before)
            if outcome == loop.MUST_ASK:
                self._judge(work, int(step[loop.RECORD]), int(step[loop.KEY]))
            elif outcome == loop.NO_ROOM:
                self._stop_helpers()
                if not keep_best(work, self._kept, self._threads):
                    self._drop_index()  # A new one lacks the positions that were merged away.
            elif outcome == loop.NO_PAIR:
                if not has_lost_pairs(work, ranking):
                    break
                self._drop_index()
            del work  # The old index must be freed before the next is built.
        return self._size - start

    @property
    def _size(self) -> int:
        return int(self._step[loop.TOKENS])

    @property
    def _kept(self) -> int:
        return self._generosity * pairs_to_keep(self._goal - self._size, len(self._rankings))

    def _build_index(self) -> Work:
        if self._indexed_at == self._size:
            self._generosity *= 2  # Every pair that was kept was then refused.
        self._indexed_at = self._size
        lowest = max(self._rules.min_frequency, 1)
        return build_index(
            self._cells, self._tokens, self._step, self._rankings, self._kept, lowest, self._threads
        )

    def _drop_index(self) -> None:
        self._stop_helpers()
        self._saved_before, self._work = self.saved, None

    def _lead(self, work: Work) -> int:
        """Run the merge loop until it needs Python. No round is open when this returns."""
        if self._helpers is None:
            self._helpers = Helpers(partial(take_part, work, *own) for own in self._shares())
            self._helpers.start()
        while (outcome := take_part(work, 0, len(self._cells.stretches))) == loop.WAITING:
            self._helpers.pause()
        return outcome

    def _shares(self) -> list[tuple[int, int]]:
        """The first and end shard of each helper, so that all threads have as many cells."""
        starts = self._cells.starts
        middles = (starts[:-1] + starts[1:]) / 2
        ends = np.searchsorted(middles, np.linspace(0, starts[-1], self._threads + 1))
        return [(first, end) for first, end in pairwise(ends.tolist()) if 0 < first < end]

    def _stop_helpers(self) -> None:
        if self._helpers:
            self._helpers.stop()
        self._helpers = None

    def _judge(self, work: Work, record: int, key: int) -> None:
        """Approve or remove a pair, by the rules that need its text."""
        texts, rules = self._texts, self._rules
        for left, right in self.merges(len(texts)):
            texts.append(texts[left] + texts[right])
        left, right = divmod(key, 2**32)
        token = texts[left] + texts[right]
        if token not in rules.taken and (rules.accepts is None or rules.accepts(token)):
            self._step[loop.APPROVED] = key
        else:
            work.pairs.records.reshape(-1, work.pairs.width)[record, 1:] = 0


def compile_kernels() -> None:
    """Compile before threads start, and before the memory that it takes is promised elsewhere."""
    one_word = Stretches(weights=np.array([1]), sizes=np.array([3]))
    cells = Cells(np.array([GAP, 0, 0, GAP], np.int32), np.array([0, 4]), [one_word])
    with Merger(cells, [b"a"], 1, Rules()) as merger:
        merger.learn(1)
        if merger._work:
            keep_best(merger._work, 1, 1)
