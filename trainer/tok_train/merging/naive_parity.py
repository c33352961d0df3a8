"""The rule of parity-aware training, stated as simply as possible, on top of naive.py.

The first language has more text, but the second needs more tokens for the dev set:

>>> first, second = {(b"a", b"a"): 9}, {(b"b", b"b", b"b"): 1}
>>> languages = [Language(first, dev={(b"a", b"a"): 1}), Language(second, dev=second)]
>>> learn(languages, {}, [b"a", b"b"], 2, Rules(), after=0, window=100, alpha=2)
[(b'b', b'b'), (b'a', b'a')]
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tok_train.merging import naive
from tok_train.merging.naive import Pair, Word
from tok_train.merging.rules import Rules


class Language(NamedTuple):
    words: Mapping[Word, int]
    # Either the words of its dev text, or a ratio.
    dev: Mapping[Word, int] | None = None
    ratio: float = 1


def learn(
    languages: Sequence[Language],
    other_words: Mapping[Word, int],
    tokens: Sequence[bytes],
    count: int,
    rules: Rules,
    after: int,
    window: int,
    alpha: float,
) -> list[Pair]:
    """Learn up to `count` merges. `other_words` count only in the first `after` of them."""
    pooled = sum((Counter(language.words) for language in languages), Counter(other_words))
    merges = naive.learn(pooled, tokens, min(after, count), rules)

    def encoded(words: Mapping[Word, int]) -> dict[Word, int]:
        return {naive.encode(word, merges): times for word, times in words.items()}

    def standing(number: int) -> float:
        """The lower, the worse off."""
        words, dev, ratio = languages[number]
        if dev is not None:
            return -_length(encoded(dev))
        return _length(words) / max(_length(encoded(words)), 1) / ratio

    remaining = list(range(len(languages)))
    picks: list[int] = []
    while remaining and len(merges) < count:
        recent = picks[-window:] if window else []
        within_share = [
            n for n in remaining if recent.count(n) / max(window, 1) <= alpha / len(languages)
        ]
        picks.append(min(within_share or remaining, key=standing))  # Ties go to the first.
        known = [*tokens, *(left + right for left, right in merges)]
        if best := naive.learn(encoded(languages[picks[-1]].words), known, 1, rules):
            merges += best
        else:
            remaining.remove(picks[-1])
    return merges


def _length(words: Mapping[Word, int]) -> int:
    return sum(len(word) * times for word, times in words.items())
