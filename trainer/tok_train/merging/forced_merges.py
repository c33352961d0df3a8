"""Adds the merges that make given words single tokens, in place of the last learned merges.

Added last, they change nothing that the earlier merges do. Each joins two neighbours of a real
encoding, so its token is new, is reached by its own text, and exports to tiktoken.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from tok_train.merging.naive import Pair, Word, may_merge
from tok_train.merging.rules import Rules

_NEVER = 2**62


class Unbuildable(Exception):
    """The rules allow no merge that would bring `word` closer to being one token."""

    def __init__(self, word: Word) -> None:
        self.word = word


def with_required(
    words: Sequence[Word], merges: Sequence[Pair], fixed: int, most: int, rules: Rules
) -> list[Pair]:
    """A merge list under which each of `words` is one token, exactly as naive.require gives it.

    Args:
        words: As symbols of the alphabet.
        merges: Those learned so far.
        fixed: How many of them must stay, being inherited.
        most: The longest list that fits. A longer one is returned only if no learned merge is left.
        rules: Which pairs may merge.

    `abc` takes one merge more than fits, so it replaces the last:

    >>> with_required([(b"a", b"b", b"c")], [(b"a", b"b"), (b"c", b"c")], 0, 2, Rules())
    [(b'a', b'b'), (b'ab', b'c')]
    """
    words, kept = sorted(words, key=len), len(merges)
    while True:
        encoder = _Encoder(merges[:kept])
        for word in words:
            while len(tokens := encoder.encode(word)) > 1:
                pair = next((pair for pair in pairwise(tokens) if may_merge(*pair, rules)), None)
                if pair is None:
                    raise Unbuildable(word)
                encoder.add(pair)
        if len(encoder.merges) <= most or kept == fixed:
            break
        kept = max(kept - (len(encoder.merges) - most), fixed)
    # Dropping merges can also save some. Give that room to dropped tokens that one merge builds.
    symbols_of = _symbols(merges)
    for left, right in merges[kept:]:
        if len(encoder.merges) >= most:
            break
        tokens = encoder.encode(symbols_of(left) + symbols_of(right))
        if len(tokens) == 2 and may_merge(tokens[0], tokens[1], rules):
            encoder.add((tokens[0], tokens[1]))
    return encoder.merges


class _Encoder:
    def __init__(self, merges: Sequence[Pair]) -> None:
        self.merges = list(merges)
        self._ranks = {pair: rank for rank, pair in enumerate(merges)}

    def add(self, pair: Pair) -> None:
        self._ranks[pair] = len(self.merges)
        self.merges.append(pair)

    def encode(self, word: Word) -> list[bytes]:
        """As `tokenizers` does: the lowest rank first, then the leftmost."""
        tokens = list(word)
        while ranks := [self._ranks.get(pair, _NEVER) for pair in pairwise(tokens)]:
            if (best := min(ranks)) == _NEVER:
                break
            place = ranks.index(best)
            tokens[place : place + 2] = [tokens[place] + tokens[place + 1]]
        return tokens


def _symbols(merges: Sequence[Pair]) -> Callable[[bytes], Word]:
    """A function that takes a token apart into symbols of the alphabet."""
    parts = {left + right: (left, right) for left, right in merges}

    def symbols_of(token: bytes) -> Word:
        found, waiting = [], [token]
        while waiting:
            if (last := waiting.pop()) in parts:
                waiting += reversed(parts[last])
            else:
                found.append(last)
        return tuple(found)

    return symbols_of
