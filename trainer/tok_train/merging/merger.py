"""Drives the merge kernels: it owns their memory, and makes room when they ask for it."""

from collections.abc import Callable, Sequence

import numpy as np

from tok_train.merging import merge_kernels as kernels
from tok_train.merging.cells import Cells, Spelled, lay_out
from tok_train.merging.merge_kernels import (
    PRIME,
    SAVED,
    TOKENS,
    TRAITS,
    Limits,
    NewPairs,
    Vocabulary,
)
from tok_train.merging.pair_index import (
    COUNT,
    FLOOR_COUNT,
    FLOOR_KEY,
    KEY,
    POOL_USED,
    RECORD,
    RECORDS,
    SIZE,
    PairIndex,
    drop_below_floor,
)
from tok_train.merging.rules import Rules, count_words, missing_bytes

Merge = tuple[int, int]

_MERGES_PER_CALL = 256
_FEWEST_KEPT = 20_000
_KEPT_PER_MERGE = 2
_ANY_KEY = 2**63 - 1


def memory_needed(cells: int, tokens: int) -> int:
    """For the cells, their weights, the pool and one step's new_pairs; and for pairs and tokens."""
    records = 2 * max(_KEPT_PER_MERGE * tokens, _FEWEST_KEPT) + 2 * tokens
    return int(12.5 * cells) + 80 * min(records, 3 * cells) + 250 * min(tokens, cells)


def learn_merges(
    cells: Cells,
    tokens: Sequence[bytes],
    count: int,
    rules: Rules,
    advance: Callable[[int], None] = lambda merges: None,
) -> tuple[list[Merge], int]:
    """Learn up to `count` merges, exactly as naive.py does. The cells are used up.

    Also returns by how many tokens, weighted, the words have become shorter.
    """
    merger = _Merger(cells, tokens, min(count, len(cells.symbols)), rules)
    merger.run(advance)
    return merger.merges(len(tokens)), merger.saved


def compile_kernels() -> None:
    """Compiling takes memory, which must be known before the budget is shared out."""
    two = np.array([2])
    cells = lay_out([Spelled(np.zeros(2, np.int32), two, two)], two, two + 1)
    merger = _Merger(cells, [b"a"], 1, Rules())
    drop_below_floor(merger._index)
    merger.run(lambda merges: None)


def _hash(token: bytes) -> int:
    return int.from_bytes(token) % PRIME


def _traits(token: bytes, rules: Rules) -> tuple[int, ...]:
    edges = (token[:1] != b" ") + 2 * (token[-1:] != b" ")
    scale = pow(256, len(token), PRIME)
    return rules.length(token), missing_bytes(token), count_words(token), edges, _hash(token), scale


class _Merger:
    def __init__(self, cells: Cells, tokens: Sequence[bytes], count: int, rules: Rules) -> None:
        self._cells = cells
        self._rules = rules
        self._texts = list(tokens)
        self._goal = goal = len(tokens) + count
        traits = np.zeros((goal, TRAITS), np.int64)
        traits[: len(tokens)] = np.reshape(
            [_traits(token, rules) for token in tokens], (-1, TRAITS)
        )
        self._vocabulary = Vocabulary(
            np.ones(goal, np.int32),
            traits.ravel(),
            np.zeros(goal, np.int64),
            np.array([len(tokens), 0]),
        )
        self._limits = Limits(
            rules.max_length or 0,
            rules.max_words or 0,
            rules.whole_characters,
            np.sort(np.fromiter(map(_hash, rules.taken), np.int64)),
            rules.accepts is not None,
        )
        self._lowest_count = max(rules.min_frequency, 1)
        self._generosity = 1
        self._indexed_at = -1
        self._reindex()

    @property
    def _size(self) -> int:
        return int(self._vocabulary.totals[TOKENS])

    @property
    def saved(self) -> int:
        return int(self._vocabulary.totals[SAVED])

    @property
    def _kept(self) -> int:
        return self._generosity * max(_KEPT_PER_MERGE * (self._goal - self._size), _FEWEST_KEPT)

    def merges(self, first: int) -> list[Merge]:
        return [divmod(key, 2**32) for key in self._vocabulary.keys[first : self._size].tolist()]

    def run(self, advance: Callable[[int], None]) -> None:
        consented = -1
        while (before := self._size) < self._goal:
            goal = min(before + _MERGES_PER_CALL, self._goal)
            outcome, record = kernels.merge_pairs(*self._arguments(), goal, consented)
            advance(self._size - before)
            if outcome == kernels.NO_PAIR:
                if self._index.state[FLOOR_KEY] == _ANY_KEY:
                    return
                self._reindex()
            elif outcome == kernels.NO_ROOM:
                self._make_room(2 * int(self._index.records[record + SIZE]))
            elif outcome == kernels.MUST_ASK:
                key = int(self._index.records[record + KEY])
                if self._consents(*divmod(key, 2**32)):
                    consented = key
                else:
                    self._index.records[record + COUNT] = 0

    def _arguments(self) -> tuple[Cells, Vocabulary, Limits, PairIndex, NewPairs]:
        return self._cells, self._vocabulary, self._limits, self._index, self._new_pairs

    def _consents(self, left: int, right: int) -> bool:
        texts, rules = self._texts, self._rules
        for first, second in self.merges(len(texts)):
            texts.append(texts[first] + texts[second])
        token = texts[left] + texts[right]
        return token not in rules.taken and (rules.accepts is None or rules.accepts(token))

    def _reindex(self) -> None:
        """Find all pairs anew from the cells, with the floor back at its lowest."""
        if self._indexed_at == self._size:
            self._generosity *= 2  # Every pair that was kept was then refused.
        self._indexed_at = self._size
        self._index, self._new_pairs = _empty_index(0, 0), _empty_new_pairs(0, 0)
        symbols, spans = self._cells.symbols, self._vocabulary.spans
        sizes = np.zeros(self._size, np.int64)
        kernels.sort_positions(symbols, spans, sizes, self._index, False)
        bounds = np.pad(sizes.cumsum(), (1, 0))
        # No step makes more occurrences than twice the most that one token has now.
        pairs, most_born = int(bounds[-1]), 2 * int(sizes.max(initial=0))
        records = min(2 * self._kept, 3 * pairs) + 2 * self._goal
        self._index = _empty_index(records, pairs + max(most_born, len(symbols) // 2) + 1)
        self._index.state[[FLOOR_COUNT, FLOOR_KEY]] = self._lowest_count, _ANY_KEY
        self._new_pairs = _empty_new_pairs(most_born, self._goal)
        kernels.sort_positions(symbols, spans, bounds[:-1].copy(), self._index, True)
        token = 0
        while (token := kernels.index_pairs(*self._arguments(), bounds, token)) < self._size:
            self._keep_best()

    def _make_room(self, positions: int) -> None:
        self._keep_best()
        free = len(self._index.pool) - self._index.state[POOL_USED]
        if free <= max(positions, len(self._index.pool) // 16):
            self._reindex()  # Only this also drops the positions that were merged away.
            self._keep_best()

    def _keep_best(self) -> None:
        state, kept = self._index.state, self._kept
        records = self._index.records.reshape(-1, RECORD)[: state[RECORDS]]
        if len(records) > kept:
            counts = records[:, COUNT].copy()
            count = int(np.partition(counts, -kept)[-kept])
            rank = kept - int(np.count_nonzero(counts > count)) - 1
            key = int(np.partition(records[counts == count, KEY], rank)[rank])
            if (count, -key) > (state[FLOOR_COUNT], -state[FLOOR_KEY]):
                state[[FLOOR_COUNT, FLOOR_KEY]] = count, key
        drop_below_floor(self._index)


def _empty_index(records: int, positions: int) -> PairIndex:
    return PairIndex(
        np.empty(records * RECORD, np.int64),
        np.zeros(1 << (2 * records).bit_length(), np.int32),
        np.empty(2 * records, np.int64),
        np.empty(positions, np.uint32),
        np.zeros(5, np.int64),
    )


def _empty_new_pairs(occurrences: int, tokens: int) -> NewPairs:
    return NewPairs(
        np.empty(occurrences, np.int64),
        np.zeros(4 * tokens, np.int64),
        np.empty(2 * tokens + 1, np.int32),
    )
