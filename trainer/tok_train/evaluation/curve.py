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

from tok_train.evaluation.comparison import Measurement
from tok_train.runtime.arrays import Int64s
from tok_train.tokenizer.finished import FinishedTokenizer


class NoCurve(Exception):
    """There is no exact curve. The message ends the sentence "It has no curve, because ..."."""


@dataclass(frozen=True)
class SizeCurve:
    """Entry k of each array is for the tokenizer cut to its first k merges."""

    # Without fillers, and without the tokens that only later merges spell.
    vocab_sizes: Int64s
    # By corpus.
    tokens: dict[str, Int64s]


def size_curve(measurement: Measurement) -> SizeCurve:
    tokenizer = measurement.tokenizer
    if tokenizer.algorithm != "BPE":
        raise NoCurve(f"it is a {tokenizer.algorithm} tokenizer, with no merge list")
    replay = _Replay(tokenizer)

    # One entry for each step of each token: its id, and the fewest merges that allow the step,
    # inside a longer word and as a whole word.
    steps: list[tuple[int, int, int]] = []
    for id_ in np.flatnonzero(measurement.total_counts()).tolist():
        token = tokenizer.tokens[id_]
        # Under `ignore_merges` a word is one token as soon as the vocabulary has it.
        known = tokenizer.first_merge.get(token, -1) + 1
        steps += [(id_, needed, min(needed, known)) for needed in replay.merges_needed(id_)]
    ids, inside, whole = np.array(steps, np.int64).reshape(-1, 3).T

    points = len(tokenizer.merges) + 1
    tokens = {}
    for corpus, usage in measurement.usage_by_corpus.items():
        # The last entry is for steps that no merge makes.
        saved = np.zeros(points + 1, np.int64)
        np.add.at(saved, inside, (usage.counts - usage.whole_words)[ids])
        np.add.at(saved, whole, usage.whole_words[ids])
        if saved[points]:
            raise NoCurve("some of its tokens do not come from its merges alone")
        tokens[corpus] = usage.tokens + saved.sum() - saved.cumsum()[:points]

    first_sizes = [
        tokenizer.first_merge[tokenizer.tokens[id_]] + 1
        if kind == "learned" and tokenizer.tokens[id_] in tokenizer.first_merge
        else 0
        for id_, kind in tokenizer.kinds.items()
        if kind not in ("filler", "unreachable")
    ]
    return SizeCurve(np.bincount(first_sizes, minlength=points).cumsum(), tokens)


class _Replay:
    def __init__(self, tokenizer: FinishedTokenizer) -> None:
        self._vocabulary = tokenizer
        self._ranks = {pair: rank for rank, pair in enumerate(tokenizer.merges)}
        if not self._ranks:
            raise NoCurve("it has no merges")
        if len(self._ranks) < len(tokenizer.merges):
            raise NoCurve("its merge list holds a pair twice")
        if len(tokenizer.ids) > len(tokenizer.tokens):
            raise NoCurve("two of its tokens share an id")
        if tokenizer.ignore_merges and (tokenizer.prefix or tokenizer.suffix):
            raise NoCurve("it has both ignore_merges and word affixes")

    def merges_needed(self, id_: int) -> list[int]:
        """For each step that builds the token, the shortest prefix of the merges that takes it."""
        tokenizer = self._vocabulary
        token = tokenizer.tokens[id_]
        if token not in tokenizer.first_merge:
            return []
        added = tokenizer.added.get(token)
        if added is not None and not added["single_word"]:
            return []
        spellings = self._spellings(token)
        also_a_symbol = token == tokenizer.unknown or token in tokenizer.fallback_tokens
        if added is None and not also_a_symbol:
            replays = [(len(symbols) - 1, self._run(symbols)) for symbols in spellings]
            if tokenizer.ignore_merges and replays:
                steps, needed = replays[0]
                return needed + [len(self._ranks) + 1] * (steps - len(needed))
            complete = [needed for steps, needed in replays if steps == len(needed)]
            if len(complete) == 1:
                return complete[0]
        raise NoCurve(f"its token {id_} can arise in more than one way")

    def _spellings(self, token: str) -> list[list[str]]:
        """The rows of alphabet symbols that `token` may be made of. Only affixes allow several."""
        tokenizer, rows = self._vocabulary, []
        for prefix in {"", tokenizer.prefix if token.startswith(tokenizer.prefix) else ""}:
            for suffix in {"", tokenizer.suffix if token.endswith(tokenizer.suffix) else ""}:
                if bare := token[len(prefix) : len(token) - len(suffix)]:
                    symbols = [prefix + bare[0], *(tokenizer.prefix + rest for rest in bare[1:])]
                    symbols[-1] += suffix
                    rows.append(symbols)
        return [row for row in rows if all(symbol in tokenizer.ids for symbol in row)]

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
