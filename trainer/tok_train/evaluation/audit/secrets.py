"""Recognizes text that looks like a key or an address. It can both miss and over-report."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from tok_train.runtime.secrets import ADDRESS, KEY, masked, without_keys

# Every secret has one of these, and most tokens do not.
_TELLTALE = re.compile(r"\w[@._-]|[A-Za-z0-9]{11}|[.+-]@", re.ASCII)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_DIGIT_BORDER = re.compile(r"(?<=\d)\D|(?<=\D)\d")
_LETTERS = re.compile(r"[a-z]{2,}")

_FEWEST_DISTINCT = 9
_FEWEST_DIGIT_BORDERS = 5
_FEWEST_PAIRS = 10
# A letter of a word takes about 4 bits, given the one before it. A random letter takes over 6.
_RANDOM_BITS = 6.0


class SecretFinder:
    """Finds secrets. It learns letter bigrams from `texts`, to tell random letters from words.

    >>> finder = SecretFinder([])
    >>> text = "mail jo@example.com the key 9fK2xQ7bLm4Zr8, not sha256sum"
    >>> [match[0] for match in finder.find(text)]
    ['jo@example.com', '9fK2xQ7bLm4Zr8']
    >>> finder.hide(text)
    'mail jo@*** the key 9fK***, not sha256sum'
    """

    def __init__(self, texts: Iterable[str]) -> None:
        words = " ".join(_LETTERS.findall(" ".join(texts).lower()))
        codes = np.frombuffer(words.encode(), np.uint8).astype(np.int64)
        pairs = np.bincount(codes[:-1] << 7 | codes[1:], minlength=1 << 14).reshape(128, 128)
        firsts = pairs[:, ord("a") :].sum(axis=1, keepdims=True)
        # By the codes of two letters: the bits that the second takes after the first.
        self._bits: list[list[float]] = np.log2((firsts + 26) / (pairs + 1)).tolist()

    def find(self, text: str) -> Iterator[re.Match[str]]:
        yield from KEY.finditer(text)
        yield from ADDRESS.finditer(text)
        yield from (run for run in _LONG_RUN.finditer(text) if self._is_random(run[0]))

    def holds_one(self, text: str) -> bool:
        return bool(_TELLTALE.search(text) and any(self.find(text)))

    def hide(self, text: str) -> str:
        """`text` with all that `find` finds masked."""
        text = ADDRESS.sub(lambda address: masked(address[0]), without_keys(text))
        return _LONG_RUN.sub(
            lambda run: masked(run[0]) if self._is_random(run[0]) else run[0], text
        )

    def _is_random(self, run: str) -> bool:
        if len(set(run)) < _FEWEST_DISTINCT:
            return False
        if len(_DIGIT_BORDER.findall(run)) >= _FEWEST_DIGIT_BORDERS:
            return True
        pairs = [pair for word in _LETTERS.findall(run.lower()) for pair in pairwise(word)]
        bits = (self._bits[ord(first)][ord(second)] for first, second in pairs)
        return len(pairs) >= _FEWEST_PAIRS and sum(bits) > _RANDOM_BITS * len(pairs)
