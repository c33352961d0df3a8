"""The rules of parity-aware training, stated as simply as possible, on top of naive.py.

The first language has more text, but the second needs more tokens for the dev set:

>>> first, second = {(b"a", b"a"): 9}, {(b"b", b"b", b"b"): 1}
>>> languages = [Language(first, dev={(b"a", b"a"): 1}), Language(second, dev=second)]
>>> learn(languages, {}, [b"a", b"b"], 2, Rules(), after=0, window=100, alpha=2)
[(b'b', b'b'), (b'a', b'a')]
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from helpers import naive
from helpers.naive import Pair, Word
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

    def standing(number: int) -> float:
        """The lower, the worse off."""
        words, dev, ratio = languages[number]
        if dev is not None:
            return -_length(_encoded(dev, merges))
        return _length(words) / max(_length(_encoded(words, merges)), 1) / ratio

    remaining = list(range(len(languages)))
    picks: list[int] = []
    while remaining and len(merges) < count:
        recent = picks[-window:] if window else []
        within_share = [
            n for n in remaining if recent.count(n) / max(window, 1) <= alpha / len(languages)
        ]
        picks.append(min(within_share or remaining, key=standing))  # Ties go to the first.
        if best := _best_pair(languages[picks[-1]].words, tokens, merges, rules):
            merges.append(best)
        else:
            remaining.remove(picks[-1])
    return merges


def learn_to_target(
    languages: Sequence[Language],
    other_words: Mapping[Word, int],
    tokens: Sequence[bytes],
    count: int,
    rules: Rules,
    target: float,
    reference: int,
) -> list[Pair]:
    """Learn up to `count` merges. Every language has a dev text, and `reference` is a number.

    A merge goes to the worst off of the languages that are above the target and have a pair left.
    If there is none, it goes to the best pair of all the words, `other_words` included.
    """
    pooled = sum((Counter(language.words) for language in languages), Counter(other_words))
    merges: list[Pair] = []
    while len(merges) < count:
        lengths = [_length(_encoded(language.dev or {}, merges)) for language in languages]
        worst_first = sorted(range(len(languages)), key=lambda number: -lengths[number])
        above = [
            languages[n].words for n in worst_first if lengths[n] / lengths[reference] > target
        ]
        offers = (_best_pair(words, tokens, merges, rules) for words in [*above, pooled])
        if not (best := next(filter(None, offers), None)):
            break
        merges.append(best)
    return merges


def _best_pair(
    words: Mapping[Word, int], tokens: Sequence[bytes], merges: Sequence[Pair], rules: Rules
) -> Pair | None:
    known = [*tokens, *(left + right for left, right in merges)]
    return next(iter(naive.learn(_encoded(words, merges), known, 1, rules)), None)


def _encoded(words: Mapping[Word, int], merges: Sequence[Pair]) -> dict[Word, int]:
    return {naive.encode(word, merges): times for word, times in words.items()}


def _length(words: Mapping[Word, int]) -> int:
    return sum(len(word) * times for word, times in words.items())
