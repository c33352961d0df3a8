"""Learns merges from words that are laid out in cells. docs/internals/merging.md explains how."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from tok_train.merging import merge_loop as loop
from tok_train.merging.cells import Cells
from tok_train.merging.indexing import (
    build_index,
    has_lost_pairs,
    keep_best,
    pairs_to_keep,
    saved_tokens,
)
from tok_train.merging.merge_loop import Work, take_part
from tok_train.merging.picking import IS_EXHAUSTED, Picker, new_picker
from tok_train.merging.rounds import Helpers
from tok_train.merging.rules import Rules
from tok_train.merging.token_table import KEY, RIGHT_BITS, TRAITS, token_table
from tok_train.runtime.arrays import Int64s

Merge = tuple[int, int]
# A progress callback, which is given the number of merges made since its last call.
Advance = Callable[[int], None]


class Merger:
    """Learns the merges of tests/helpers/naive.py. Use it in a `with` block, to end its threads.

    Args:
        cells: The words. Merging overwrites them.
        tokens: The text of the tokens that exist already, in the order of their ids.
        most: The most merges that will be asked for, in all.
        rules: Which pairs may merge.
        threads: How many threads share the segments. It does not change the result.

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
        # The index is built when the first merge is asked for, and again if it runs out of pairs.
        self._work: Work | None = None
        self._helpers: Helpers | None = None
        self._indexed_at = -1
        self._saved = np.zeros(len(cells.by_group), np.int64)
        self.rank_by(new_picker(pooled=len(cells.by_group)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._drop_index()

    def merges(self, first: int | None = None) -> list[Merge]:
        """The pair that made each new token, or each token from `first` on."""
        keys = self._tokens.traits[KEY::TRAITS][first or self._first : self._size]
        return list(zip((keys >> 32).tolist(), (keys & RIGHT_BITS).tolist(), strict=True))

    @property
    def saved(self) -> Int64s:
        """By how many tokens, weighted, the words of each group have become shorter."""
        return saved_tokens(self._work, len(self._saved)) if self._work else self._saved

    def rank_by(self, picker: Picker) -> None:
        """From now on, count pairs in the picker's rankings, and let it pick among them.

        At first there is one ranking, of all groups. Every group is merged, ranked or not.
        """
        self._drop_index()
        self._picker = picker
        self._step[loop.RANKING] = -1
        # How many times the usual number of pairs each ranking keeps.
        self._factors = np.ones(picker.rankings, np.int64)

    def learn(self, count: int, advance: Advance = lambda merges: None) -> int:
        """Make `count` merges, or fewer if every ranking runs out of pairs. Returns how many."""
        start, step = self._size, self._step
        goal = step[loop.GOAL] = min(start + count, self._goal)
        while (before := self._size) < goal:
            work = self._work = self._work or self._build_index()
            outcome = self._lead(work)
            advance(self._size - before)
            if outcome == loop.MUST_ASK:
                self._judge(work, int(step[loop.SLICE]), int(step[loop.KEY]))
            elif outcome == loop.NO_ROOM:
                self._stop_helpers()
                if not keep_best(work, self._kept, self._threads):
                    self._drop_index()  # A new index lacks the positions that were merged away.
            elif outcome == loop.NO_PAIR:
                if step[loop.RANKING] < 0:
                    break
                self._refill_or_retire(work, int(step[loop.RANKING]))
            del work  # The old index must be freed before the next is built.
        return self._size - start

    @property
    def _size(self) -> int:
        return int(self._step[loop.TOKENS])

    @property
    def _kept(self) -> Int64s:
        """How many pairs each ranking keeps."""
        to_go, languages = self._goal - self._size, self._picker.languages
        usual = [pairs_to_keep(to_go, languages)] * languages + [pairs_to_keep(to_go)]
        return self._factors * usual[: len(self._factors)]

    def _refill_or_retire(self, work: Work, ranking: int) -> None:
        """The index has no pair left for this ranking, but the cells may still have some."""
        if not has_lost_pairs(work, ranking):
            self._picker.column(IS_EXHAUSTED)[ranking] = 1
            self._step[loop.RANKING] = -1
            return
        all_were_refused = self._indexed_at == self._size
        if all_were_refused or self._kept[ranking] < pairs_to_keep(self._goal - self._size):
            self._factors[ranking] *= 2
        self._drop_index()

    def _build_index(self) -> Work:
        self._indexed_at = self._size
        return build_index(
            self._cells,
            self._tokens,
            self._picker,
            self._step,
            self._saved,
            self._kept,
            max(self._rules.min_frequency, 1),
            self._threads,
        )

    def _drop_index(self) -> None:
        self._stop_helpers()
        self._saved, self._work = self.saved, None

    def _lead(self, work: Work) -> int:
        """Run the merge loop until it needs Python. No round is open when this returns."""
        if self._helpers is None:
            self._helpers = Helpers(partial(take_part, work, *own) for own in self._shares())
            self._helpers.start()
        while (outcome := take_part(work, 0, len(self._cells.maps))) == loop.WAITING:
            self._helpers.pause()
        return outcome

    def _shares(self) -> list[tuple[int, int]]:
        """The range of segments of each helper, so that the threads have about as many cells."""
        starts = self._cells.starts
        middles = (starts[:-1] + starts[1:]) / 2
        ends = np.searchsorted(middles, np.linspace(0, starts[-1], self._threads + 1))
        return [(first, end) for first, end in pairwise(ends.tolist()) if 0 < first < end]

    def _stop_helpers(self) -> None:
        if self._helpers:
            self._helpers.stop()
        self._helpers = None

    def _judge(self, work: Work, slice_: int, key: int) -> None:
        """Let the chosen pair merge, or remove it, by the rules that need the new token's text."""
        texts, rules = self._texts, self._rules
        for left, right in self.merges(len(texts)):
            texts.append(texts[left] + texts[right])
        left, right = divmod(key, 2**32)
        token = texts[left] + texts[right]
        if token not in rules.taken and (rules.accepts is None or rules.accepts(token)):
            self._step[loop.APPROVED] = key
        else:
            work.pairs.is_gone[slice_] = 1
