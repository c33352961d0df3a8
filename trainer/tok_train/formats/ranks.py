"""Finds the merges of a format that only ranks its tokens, as tiktoken and SentencePiece do."""

from collections.abc import Mapping

from tok_train.tokenizer.replay import replay_merges


def merges_from_ranks(ranks: Mapping[str, float]) -> list[tuple[str, str]]:
    """The merge list that encodes every text as `ranks` do.

    Such a format joins the neighbours that spell the token of lowest rank, the leftmost first.
    Inside any text, it builds a token by the same joins as from the token's text alone. So each
    token needs one merge: the last of those joins.

    "abc" is built from "a" and "bc" here, since "bc" outranks "ab". No joins lead to "cba":

    >>> merges_from_ranks({"bc": 0, "ab": 1, "abc": 2, "cba": 3})
    [('b', 'c'), ('a', 'b'), ('a', 'bc')]

    A merge list has no ties, so among equal ranks the longer left part goes first. Published
    models have ties in runs of one symbol, and there this equals "leftmost first".
    """

    def rank_of(pair: tuple[str, str]) -> float | None:
        return ranks.get(pair[0] + pair[1])

    last_steps = (replay_merges(list(token), rank_of, until=2) for token in ranks)
    pairs = [(parts[0], parts[1]) for parts in last_steps if len(parts) == 2]
    return sorted(pairs, key=lambda pair: (ranks[pair[0] + pair[1]], -len(pair[0])))
