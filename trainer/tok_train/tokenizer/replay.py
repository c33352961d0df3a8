"""Applies merges to one word in plain Python, for code that needs to see the steps."""

from collections.abc import Callable
from itertools import pairwise
from math import inf
from operator import add
from typing import AnyStr


def replay_merges(
    symbols: list[AnyStr],
    rank_of: Callable[[tuple[AnyStr, AnyStr]], float | None],
    join: Callable[[AnyStr, AnyStr], AnyStr] = add,
    until: int = 1,
) -> list[AnyStr]:
    """The tokens that `symbols` merge into: the lowest rank first, and the leftmost among equals.

    Args:
        symbols: The word, in symbols of the alphabet.
        rank_of: The rank of a pair of neighbours, or None if they do not merge.
        join: The token that a pair merges into.
        until: Stop at this many tokens. With 2, the result is the pair that would merge last.

    >>> ranks = {("b", "c"): 0, ("a", "b"): 1, ("a", "bc"): 2}
    >>> replay_merges(list("abc"), ranks.get), replay_merges(list("abc"), ranks.get, until=2)
    (['abc'], ['a', 'bc'])
    """
    tokens = list(symbols)
    ranks = [inf if rank is None else rank for rank in map(rank_of, pairwise(tokens))]
    while len(tokens) > until and (lowest := min(ranks)) != inf:
        place = ranks.index(lowest)
        tokens[place] = join(tokens[place], tokens.pop(place + 1))
        del ranks[place]
        for left in range(max(place - 1, 0), min(place + 1, len(ranks))):
            rank = rank_of((tokens[left], tokens[left + 1]))
            ranks[left] = inf if rank is None else rank
    return tokens
