"""Finds the merges of a format that only ranks its tokens, as tiktoken and SentencePiece do."""

from collections.abc import Mapping
from itertools import pairwise
from math import inf


def merges_from_ranks(ranks: Mapping[str, float]) -> list[tuple[str, str]]:
    """The merge list that encodes every text as `ranks` do.

    Such a format joins the neighbours that spell the token of lowest rank, the leftmost first.
    Wherever it builds a token, the token's symbols went through the same joins as they do
    alone. So each token needs one merge: the last join of its own text.

    "abc" is built from "a" and "bc" here, since "bc" outranks "ab". No joins lead to "cba":

    >>> merges_from_ranks({"bc": 0, "ab": 1, "abc": 2, "cba": 3})
    [('b', 'c'), ('a', 'b'), ('a', 'bc')]

    A merge list cannot rank two tokens alike. The longer left part goes first then, which is
    the same as "leftmost first" in a run of one symbol, where published models have such ties.
    """
    pairs = filter(None, (_last_join(token, ranks) for token in ranks if len(token) > 1))
    return sorted(pairs, key=lambda pair: (ranks[pair[0] + pair[1]], -len(pair[0])))


def _last_join(token: str, ranks: Mapping[str, float]) -> tuple[str, str] | None:
    parts = list(token)
    # The rank of what each part spells with the next one.
    joins = [ranks.get(left + right, inf) for left, right in pairwise(parts)]
    while len(parts) > 2:
        if (best := min(joins)) == inf:
            return None
        place = joins.index(best)
        parts[place] += parts.pop(place + 1)
        del joins[place]
        for changed in range(max(place - 1, 0), min(place + 1, len(joins))):
            joins[changed] = ranks.get(parts[changed] + parts[changed + 1], inf)
    return parts[0], parts[1]
