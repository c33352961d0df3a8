"""Orders a vocabulary's tokens for removal (leaf-based pruning, arXiv 2512.03989)."""

import heapq
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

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
    >>> tree.parts[vocab["aba"]], tree.unreachable
    ([2, 0], {'bbb'})
    >>> list(tree.least_useful([0, 0, 0, 7, 5, 0]))
    ['bbb', 'aba', 'ab', 'ba']
    """

    def __init__(self, tokenizer: FinishedTokenizer, keep: Collection[str] = ()) -> None:
        """The alphabet, the special and added tokens and those in `keep` are never removed."""
        self._tokenizer = tokenizer
        self._fixed = {*keep, *tokenizer.added, *tokenizer.fallback_tokens, tokenizer.unknown}
        self._fixed.update(tokenizer.tokens.get(id_) for ids in tokenizer.framing for id_ in ids)
        self._fixed.add((tokenizer.padding or {}).get("pad_token"))
        # By id, the ids that take a token's place when it is removed.
        self.parts = {} if tokenizer.has_affixes else _parts_of_plain_tokens(tokenizer)
        # The tokens that no text encodes to, fillers included.
        self.unreachable: set[str] = set()
        for token, id_ in tokenizer.vocab.items():
            if id_ not in self.parts:
                self._add(token)

    @cached_property
    def _ranks(self) -> dict[tuple[str, str], int]:
        return {pair: rank for rank, pair in enumerate(self._tokenizer.merges)}

    def _add(self, token: str) -> None:
        tokenizer, ids = self._tokenizer, self._tokenizer.vocab
        spellings = list(self._spellings(token))
        if any(len(symbols) < 2 for symbols in spellings):
            self._fixed.add(token)
            return
        for symbols in spellings:
            parts = replay_merges(symbols, self._ranks.get, tokenizer.joined, until=2)
            if tuple(parts) in self._ranks:
                self.parts[ids[token]] = [ids[part] for part in parts]
                return
        if token in self._fixed:
            return
        if tokenizer.ignore_merges and token not in tokenizer.fillers:
            self.parts[ids[token]] = [ids[part] for part in parts if part in ids]
        else:
            self.unreachable.add(token)

    def _spellings(self, token: str) -> Iterator[list[str]]:
        """The token's symbols, for each of its readings."""
        affixes = self._tokenizer.affixes
        pattern = _BYTE_OR_SYMBOL if self._tokenizer.byte_fallback else _SYMBOL
        if not affixes:
            yield pattern.findall(token)
            return
        for start, text, end in affixes.readings(token):
            first, *later = pattern.findall(text)
            symbols = [start + first, *(affixes.prefix + symbol for symbol in later)]
            yield [*symbols[:-1], symbols[-1] + end]

    @property
    def _fixed_ids(self) -> set[int]:
        vocab = self._tokenizer.vocab
        return {vocab[token] for token in self._fixed if token and token in vocab}

    @property
    def removable(self) -> int:
        """How many tokens can be removed at most."""
        needed, new = set[int](), self.parts.keys() & self._fixed_ids
        while new:
            needed |= new
            new = {part for id_ in new for part in self.parts[id_] if part in self.parts}
        return len(self.unreachable) + len(self.parts) - len(needed)

    def least_useful(self, counts: Sequence[float]) -> Iterator[str]:
        """All tokens that can be removed, in the order in which to remove them.

        The unreachable ones come first. Then each is the least used token that no remaining token
        is built from, the highest id among equals, and its count goes to its parts.

        Args:
            counts: How often each id occurs in the text that matters.
        """
        tokenizer, uses = self._tokenizer, list(counts)
        yield from sorted(self.unreachable, key=tokenizer.ids.__getitem__, reverse=True)
        # A token waits for those that are built from it; one that must stay waits for ever.
        used = np.fromiter(chain.from_iterable(self.parts.values()), np.int64)
        waits = np.bincount(used, minlength=len(uses)) + 1
        waits[list(self.parts.keys() - self._fixed_ids)] -= 1
        leaves = [(uses[id_], -id_) for id_ in np.flatnonzero(waits == 0).tolist()]
        heapq.heapify(leaves)
        waiting = waits.tolist()
        while leaves:
            count, negative_id = heapq.heappop(leaves)
            yield tokenizer.tokens[-negative_id]
            for part in self.parts[-negative_id]:
                uses[part] += count
                waiting[part] -= 1
                if not waiting[part]:
                    heapq.heappush(leaves, (uses[part], -part))


def _parts_of_plain_tokens(tokenizer: FinishedTokenizer) -> dict[int, list[int]]:
    """Most tokens have one merge, so the compiled encoder can tell that it builds them."""
    merges = tokenizer.merge_ids
    is_plain = np.bincount(merges[:, 2], minlength=tokenizer.id_limit) == 1
    built = reachable(tokenizer)
    is_plain[[id_ for t, id_ in tokenizer.vocab.items() if t not in built or "<0x" in t]] = False
    plain = merges[is_plain[merges[:, 2]]]
    return dict(zip(plain[:, 2].tolist(), plain[:, :2].tolist(), strict=True))
