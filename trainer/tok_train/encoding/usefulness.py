"""Orders a vocabulary's tokens for removal (leaf-based pruning, arXiv 2512.03989)."""

import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress

import numpy as np

from tok_train.encoding.word_model import reachable
from tok_train.tokenizer.finished import FinishedTokenizer
from tok_train.tokenizer.replay import replay_merges

_SYMBOL = re.compile(r".", re.DOTALL)
_BYTE_OR_SYMBOL = re.compile(r"<0x[0-9A-F]{2}>|.", re.DOTALL)


def tokens_of(tokenizer: FinishedTokenizer, texts: Iterable[str]) -> set[str]:
    """The tokens that must stay for `texts` to encode as they do."""
    return {tokenizer.tokens[id_] for text in texts for id_ in tokenizer.encode(text)}


class MergeTree:
    """How each learned token of a BPE tokenizer is built.

    Several merges may spell one token, as in Llama's vocabularies, but only one of them is ever
    applied: inside any text, a token is built in the same steps as from its own text. So a token
    depends on the two parts of that merge alone, and stays reachable as long as they do.

    >>> vocab = {"a": 0, "b": 1, "ab": 2, "ba": 3, "aba": 4, "bbb": 5}
    >>> merges = [("a", "b"), ("b", "a"), ("a", "ba"), ("ab", "a")]
    >>> tree = MergeTree(FinishedTokenizer.of(vocab, merges))
    >>> tree.parts["aba"], tree.unreachable
    (['ab', 'a'], {'bbb'})
    >>> list(tree.least_useful([0, 0, 0, 7, 5, 0]))
    ['bbb', 'aba', 'ab', 'ba']
    """

    def __init__(self, tokenizer: FinishedTokenizer, keep: Collection[str] = ()) -> None:
        """The alphabet, the special and added tokens and those in `keep` are never removed."""
        self._tokenizer = tokenizer
        self._fixed = {*keep, *tokenizer.added, *tokenizer.fallback_tokens, tokenizer.unknown}
        self._fixed.update(tokenizer.tokens.get(id_) for ids in tokenizer.framing for id_ in ids)
        self._fixed.add((tokenizer.padding or {}).get("pad_token"))
        # The tokens that take a token's place when it is removed.
        self.parts: dict[str, Sequence[str]] = {}
        # The tokens that no text encodes to, fillers included.
        self.unreachable: set[str] = set()
        if not tokenizer.has_affixes:
            self._add_plain_tokens()
        for token in tokenizer.vocab.keys() - self.parts.keys():
            self._add(token)

    def _add_plain_tokens(self) -> None:
        """Most tokens have one merge, so the compiled encoder can tell that it builds them."""
        tokenizer, built = self._tokenizer, reachable(self._tokenizer)
        results = tokenizer.merge_ids[:, 2]
        is_only = np.bincount(results)[results] == 1
        for left, right in compress(tokenizer.merges, is_only.tolist()):
            if (token := left + right) in built and "<0x" not in token:
                self.parts[token] = (left, right)

    @cached_property
    def _ranks(self) -> dict[tuple[str, str], int]:
        return {pair: rank for rank, pair in enumerate(self._tokenizer.merges)}

    def _add(self, token: str) -> None:
        tokenizer = self._tokenizer
        spellings = list(self._spellings(token))
        if any(len(symbols) < 2 for symbols in spellings):
            self._fixed.add(token)
            return
        for symbols in spellings:
            parts = replay_merges(symbols, self._ranks.get, tokenizer.joined, until=2)
            if tuple(parts) in self._ranks:
                self.parts[token] = parts
                return
        if token in self._fixed:
            return
        if tokenizer.ignore_merges and token not in tokenizer.fillers:
            self.parts[token] = [part for part in parts if part in tokenizer.vocab]
        else:
            self.unreachable.add(token)

    def _spellings(self, token: str) -> Iterator[list[str]]:
        """The token's symbols. If its text looks like an affix, there are several readings."""
        tokenizer = self._tokenizer
        prefix, suffix = tokenizer.prefix, tokenizer.suffix
        pattern = _BYTE_OR_SYMBOL if tokenizer.byte_fallback else _SYMBOL
        if not tokenizer.has_affixes:
            yield pattern.findall(token)
            return
        for start in (prefix, "") if prefix and token.startswith(prefix) else ("",):
            for end in (suffix, "") if suffix and token.endswith(suffix) else ("",):
                if bare := pattern.findall(token[len(start) : len(token) - len(end)]):
                    symbols = [start + bare[0], *(prefix + symbol for symbol in bare[1:])]
                    yield [*symbols[:-1], symbols[-1] + end]

    @property
    def removable(self) -> int:
        """How many tokens can be removed at most."""
        needed, new = set[str](), self.parts.keys() & self._fixed
        while new:
            needed |= new
            new = {part for token in new for part in self.parts[token] if part in self.parts}
        return len(self.unreachable) + len(self.parts) - len(needed)

    def least_useful(self, counts: Sequence[float]) -> Iterator[str]:
        """All tokens that can be removed, in the order in which to remove them.

        The unreachable ones come first. Then each is the least used token that no remaining token
        is built from, the highest id among equals, and its count goes to its parts.

        Args:
            counts: How often each id occurs in the text that matters.
        """
        ids = self._tokenizer.ids
        yield from sorted(self.unreachable, key=ids.__getitem__, reverse=True)
        uses = {token: counts[ids[token]] for token in self.parts if token not in self._fixed}
        dependants = Counter(chain.from_iterable(self.parts.values()))
        leaves = [(uses[token], -ids[token], token) for token in uses if token not in dependants]
        heapq.heapify(leaves)
        while leaves:
            count, _, token = heapq.heappop(leaves)
            yield token
            for part in filter(uses.__contains__, self.parts[token]):
                uses[part] += count
                dependants[part] -= 1
                if not dependants[part]:
                    heapq.heappush(leaves, (uses[part], -ids[part], part))
