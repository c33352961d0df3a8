"""Adds the merges that make given words single tokens, in place of the last learned merges.

The new merges come last, so the earlier ones work as before. Each joins two neighbouring tokens
of a real encoding, so its token is new, is reachable, and can be exported to tiktoken.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from tok_train.merging.rules import CONTINUATION, WHOLE, Rules, count_words, missing_bytes
from tok_train.tokenizer.replay import replay_merges

Word = tuple[bytes, ...]
Pair = tuple[bytes, bytes]


class Unbuildable(Exception):
    """The rules allow no merge that would bring `word` closer to being one token."""

    def __init__(self, word: Word) -> None:
        self.word = word


def with_required(
    words: Sequence[Word], merges: Sequence[Pair], fixed: int, most: int, rules: Rules
) -> list[Pair]:
    """A merge list under which each of `words` is one token, as tests/helpers/naive.py gives it.

    Args:
        words: As symbols of the alphabet.
        merges: Those learned so far.
        fixed: How many of `merges` come from a base, and so cannot be dropped.
        most: The most merges that fit. More are returned only if no learned merge is left to drop.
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
                pair = next((pair for pair in pairwise(tokens) if _is_allowed(*pair, rules)), None)
                if pair is None:
                    raise Unbuildable(word)
                encoder.add(pair)
        if len(encoder.merges) <= most or kept == fixed:
            break
        kept = max(kept - (len(encoder.merges) - most), fixed)
    # The last try may have left room. Fill it with dropped tokens that need only one merge.
    symbols_of = _symbols(merges)
    for left, right in merges[kept:]:
        if len(encoder.merges) >= most:
            break
        tokens = encoder.encode(symbols_of(left) + symbols_of(right))
        if len(tokens) == 2 and _is_allowed(tokens[0], tokens[1], rules):
            encoder.add((tokens[0], tokens[1]))
    return encoder.merges


def _is_allowed(left: bytes, right: bytes, rules: Rules) -> bool:
    """Whether `rules` allow a merge. The tests have their own version, to compare with."""
    token = left + right
    if token in rules.taken:
        return False
    if rules.max_length is not None and rules.length(token) > rules.max_length:
        return False
    if rules.max_words is not None and count_words(token) > rules.max_words:
        return False
    if rules.whole_characters:
        # Only a continuation byte may follow an unfinished character.
        missing = missing_bytes(left)
        if missing < 0 or missing_bytes(right) != (CONTINUATION if missing else WHOLE):
            return False
    return rules.accepts is None or rules.accepts(token)


class _Encoder:
    """A merge list that can grow between the words that it encodes."""

    def __init__(self, merges: Sequence[Pair]) -> None:
        self.merges = list(merges)
        self._ranks = {pair: rank for rank, pair in enumerate(merges)}

    def add(self, pair: Pair) -> None:
        self._ranks[pair] = len(self.merges)
        self.merges.append(pair)

    def encode(self, word: Word) -> list[bytes]:
        return replay_merges(list(word), self._ranks.get)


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
