"""The rules of training, stated as simply as possible. Tests hold the fast trainer to this.

>>> learn({(b"a", b"a", b"a", b"b"): 2, (b"a", b"b"): 1}, [b"a", b"b"], 3, Rules())
[(b'a', b'a'), (b'a', b'b'), (b'aa', b'ab')]
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from tok_train.merging.rules import CONTINUATION, WHOLE, Rules, count_words, missing_bytes

Word = tuple[bytes, ...]
Pair = tuple[bytes, bytes]


def learn(
    words: Mapping[Word, int], tokens: Sequence[bytes], count: int, rules: Rules
) -> list[Pair]:
    """Learn up to `count` merges. `tokens` are those that exist already, in id order.

    To continue a tokenizer (`base`, or the second pass of `superwords`), `encode` the words with
    its merges first. A symbol that is not in `tokens` is a gap, which no merge crosses.
    With word affixes, a word's first symbol starts with WORD_START, or its last ends with WORD_END.
    """
    ids = {token: number for number, token in enumerate(tokens)}
    merges: list[Pair] = []
    while len(merges) < count:
        pair_counts: Counter[Pair] = Counter()
        for word, times in words.items():
            for pair in pairwise(word):  # Every adjacent position counts: aaa has two `a a`.
                pair_counts[pair] += times
        candidates = [
            (-times, ids[left], ids[right], left, right)
            for (left, right), times in pair_counts.items()
            if left in ids and right in ids
            if times >= rules.min_frequency and may_merge(left, right, rules)
        ]
        if not candidates:
            break
        *_, left, right = min(candidates)  # The highest count, then the smaller ids.
        merges.append((left, right))
        ids[left + right] = len(ids)
        words = {merged(word, (left, right)): times for word, times in words.items()}
    return merges


def require(words: Sequence[Word], learned: Sequence[Pair], most: int, rules: Rules) -> list[Pair]:
    """At most `most` merges that make each of `words` one token (`required_tokens`)."""
    kept = len(learned)
    while True:
        merges = list(learned[:kept])
        for word in sorted(words, key=len):
            while len(tokens := encode(word, merges)) > 1:
                merges.append(next(pair for pair in pairwise(tokens) if may_merge(*pair, rules)))
        if len(merges) <= most or not kept:
            break
        kept = max(kept - (len(merges) - most), 0)  # Drop as many as are too many, and try again.
    symbols: dict[bytes, Word] = {}
    for rank, (left, right) in enumerate(learned):
        symbols[left + right] = symbols.get(left, (left,)) + symbols.get(right, (right,))
        tokens = encode(symbols[left + right], merges)
        if kept <= rank and len(merges) < most and len(tokens) == 2:
            merges += [pair for pair in pairwise(tokens) if may_merge(*pair, rules)]
    return merges


def may_merge(left: bytes, right: bytes, rules: Rules) -> bool:
    token = left + right
    both_whole = missing_bytes(left) == missing_bytes(right) == WHOLE
    completes = missing_bytes(left) > 0 and missing_bytes(right) == CONTINUATION
    return (
        token not in rules.taken
        and (rules.max_length is None or rules.length(token) <= rules.max_length)
        and (rules.max_words is None or count_words(token) <= rules.max_words)
        and (not rules.whole_characters or both_whole or completes)
        and (rules.accepts is None or rules.accepts(token))
    )


def merged(word: Word, pair: Pair) -> Word:
    """Replacement runs left to right: aaa becomes `aa a`."""
    result: list[bytes] = []
    for symbol in word:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return tuple(result)


def encode(word: Word, merges: Sequence[Pair]) -> Word:
    for pair in merges:
        word = merged(word, pair)
    return word
