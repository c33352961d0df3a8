"""How many tokens a corpus takes with each prefix of the merge list, without encoding it again.

BPE always applies the available merge of lowest rank. So encoding with the first k merges is the
full encoding, stopped when it first needs a rank of k or more. No merge crosses the border of a
final token, so the steps inside one are those of encoding that token alone. It is enough to replay
each token of the vocabulary once, and to weigh its steps by its count.

Undoing the merge list backwards would be shorter, but it is wrong where several merges spell one
token or a merge is listed before its parts, as in files converted from tiktoken or SentencePiece.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from tok_train.evaluation.tally import Candidate
from tok_train.evaluation.vocabulary import Vocabulary
from tok_train.runtime.arrays import Int64s


class NoCurve(Exception):
    """There is no exact curve. The message ends the sentence "It has no curve, because ..."."""


@dataclass(frozen=True)
class SizeCurve:
    """Entry k of each array is for the tokenizer cut to its first k merges."""

    # Without fillers, and without the tokens that only later merges spell.
    vocab_sizes: Int64s
    # By corpus.
    tokens: dict[str, Int64s]


def size_curve(candidate: Candidate) -> SizeCurve:
    vocabulary = candidate.vocabulary
    if vocabulary.algorithm != "BPE":
        raise NoCurve(f"it is a {vocabulary.algorithm} tokenizer, with no merge list")
    replay = _Replay(vocabulary)

    # One entry for each step of each token: its id, and the fewest merges that allow the step,
    # inside a longer word and as a whole word.
    steps: list[tuple[int, int, int]] = []
    for id_ in np.flatnonzero(candidate.total_counts()).tolist():
        token = vocabulary.tokens[id_]
        # Under `ignore_merges` a word is one token as soon as the vocabulary has it.
        known = vocabulary.first_merge.get(token, -1) + 1
        steps += [(id_, needed, min(needed, known)) for needed in replay.merges_needed(id_)]
    ids, inside, whole = np.array(steps, np.int64).reshape(-1, 3).T

    points = len(vocabulary.merges) + 1
    tokens = {}
    for corpus, tally in candidate.tallies.items():
        # The last entry is for steps that no merge makes.
        saved = np.zeros(points + 1, np.int64)
        np.add.at(saved, inside, (tally.counts - tally.whole_words)[ids])
        np.add.at(saved, whole, tally.whole_words[ids])
        if saved[points]:
            raise NoCurve("some of its tokens do not come from its merges alone")
        tokens[corpus] = tally.tokens + saved.sum() - saved.cumsum()[:points]

    births = [
        vocabulary.first_merge[vocabulary.tokens[id_]] + 1
        if kind == "learned" and vocabulary.tokens[id_] in vocabulary.first_merge
        else 0
        for id_, kind in vocabulary.kinds.items()
        if kind != "filler"
    ]
    return SizeCurve(np.bincount(births, minlength=points).cumsum(), tokens)


class _Replay:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._ranks = {pair: rank for rank, pair in enumerate(vocabulary.merges)}
        if not self._ranks:
            raise NoCurve("it has no merges")
        if len(self._ranks) < len(vocabulary.merges):
            raise NoCurve("its merge list holds a pair twice")
        if len(vocabulary.ids) > len(vocabulary):
            raise NoCurve("two of its tokens share an id")
        if vocabulary.ignores_merges and (vocabulary.prefix or vocabulary.suffix):
            raise NoCurve("it has both ignore_merges and word affixes")

    def merges_needed(self, id_: int) -> list[int]:
        """For each step that builds the token, the shortest prefix of the merges that takes it."""
        vocabulary = self._vocabulary
        token = vocabulary.tokens[id_]
        if token not in vocabulary.first_merge:
            return []
        added = vocabulary.added.get(id_)
        if added is not None and not added.single_word:
            return []
        spellings = self._spellings(token)
        also_a_symbol = token == vocabulary.unknown or token in vocabulary.fallback_bytes
        if added is None and not also_a_symbol:
            replays = [(len(symbols) - 1, self._run(symbols)) for symbols in spellings]
            if vocabulary.ignores_merges and replays:
                steps, needed = replays[0]
                return needed + [len(self._ranks) + 1] * (steps - len(needed))
            complete = [needed for steps, needed in replays if steps == len(needed)]
            if len(complete) == 1:
                return complete[0]
        raise NoCurve(f"its token {id_} can arise in more than one way")

    def _spellings(self, token: str) -> list[list[str]]:
        """The rows of alphabet symbols that `token` may be made of. Only affixes allow several."""
        vocabulary, rows = self._vocabulary, []
        for prefix in {"", vocabulary.prefix if token.startswith(vocabulary.prefix) else ""}:
            for suffix in {"", vocabulary.suffix if token.endswith(vocabulary.suffix) else ""}:
                if bare := token[len(prefix) : len(token) - len(suffix)]:
                    symbols = [prefix + bare[0], *(vocabulary.prefix + rest for rest in bare[1:])]
                    symbols[-1] += suffix
                    rows.append(symbols)
        return [row for row in rows if all(symbol in vocabulary.ids for symbol in row)]

    def _run(self, symbols: list[str]) -> list[int]:
        """Apply BPE, and note after each step one more than the highest rank so far."""
        # A linked list between two empty symbols; an absorbed symbol becomes empty too.
        row = ["", *symbols, ""]
        before, after = list(range(-1, len(row))), list(range(1, len(row) + 1))
        heap: list[tuple[int, int]] = []

        def offer(left: int) -> None:
            if (rank := self._ranks.get((row[left], row[after[left]]))) is not None:
                heapq.heappush(heap, (rank, left))

        for left in range(1, len(symbols)):
            offer(left)
        needed: list[int] = []
        highest = 0
        while heap:
            rank, left = heapq.heappop(heap)
            right = after[left]
            if self._ranks.get((row[left], row[right])) != rank:
                continue
            row[left], row[right] = self._vocabulary.joined(row[left], row[right]), ""
            after[left] = after[right]
            before[after[left]] = left
            highest = max(highest, rank)
            needed.append(highest + 1)
            offer(before[left])
            offer(left)
        return needed
