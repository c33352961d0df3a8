"""Converts between merges and the ranked tokens that tiktoken and SentencePiece store instead."""

from collections.abc import Mapping

from tok_train.encoding.word_model import reachable
from tok_train.tokenizer.finished import FinishedTokenizer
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


def merge_ranks(tokenizer: FinishedTokenizer) -> dict[str, int]:
    """Each token that merges can build, in the order of the merges that do build them.

    tiktoken and SentencePiece store no pairs. They join any two neighbours that spell a token,
    the token of lowest rank first. If neighbours spell a reachable token, they are always a listed
    merge, because encoding that token's own text passes through the same pair. So with tokens
    ranked in this order, both methods give the same ids.

    Here "abc" is listed twice, but "bc" is merged first, so only the last merge ever builds it:

    >>> vocab = {"a": 0, "b": 1, "c": 2, "bc": 3, "ab": 4, "abc": 5}
    >>> merges = [["b", "c"], ["a", "b"], ["ab", "c"], ["a", "bc"]]
    >>> merge_ranks(FinishedTokenizer.of(vocab, merges))
    {'bc': 0, 'ab': 1, 'abc': 3}
    """
    ranks = {pair: rank for rank, pair in enumerate(tokenizer.merges)}
    built, found = reachable(tokenizer), dict[str, int]()
    for (left, right), rank in ranks.items():
        token = left + right
        if token in found:
            first, second = replay_merges(list(token), ranks.get, until=2)
            found[token] = ranks[first, second]
        elif token in built:
            found[token] = rank
    return dict(sorted(found.items(), key=lambda item: item[1]))
