"""The tokens and merges so far, which each step of training takes and returns."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from string import hexdigits

import numpy as np

from tok_train.counting.words import Words
from tok_train.encoding.encoder import Encoder
from tok_train.merging.cells import GAP, Spelled
from tok_train.merging.rules import Rules, without_edges
from tok_train.methods.learner.spelling import Spelling
from tok_train.planning.forbidden import TokenTest
from tok_train.planning.plan import Plan
from tok_train.runtime.arrays import Int64s
from tok_train.tokenizer.byte_alphabet import FALLBACK_TOKENS


@dataclass(frozen=True)
class Vocabulary:
    """Tokens are numbered in order of creation: the inherited ones, the alphabet, the learned ones.

    These numbers are not yet ids. `plan.layout` gives those once training is done.
    """

    plan: Plan
    tokens: list[str]
    # How many of the tokens come from a base.
    inherited: int
    alphabet: list[str]
    # (left, right, result), by rank.
    merges: list[tuple[int, int, int]]
    # Its compression, on the weighted words that the latest step learned from.
    bytes_per_token: float = 0

    @classmethod
    def at_start(cls, plan: Plan) -> "Vocabulary":
        """A character alphabet is still missing, since it depends on the corpus."""
        tokens = [token.content for token in plan.start.tokens]
        numbers = {token: number for number, token in enumerate(tokens)}
        merges = [
            (numbers[left], numbers[right], numbers[plan.affixes.joined(left, right)])
            for left, right in plan.start.merges
        ]
        inherited = cls(plan, tokens, len(tokens), [], merges)
        return inherited.with_alphabet(plan.alphabet) if plan.byte_level else inherited

    @property
    def learned(self) -> list[str]:
        return self.tokens[self.inherited + len(self.alphabet) :]

    @cached_property
    def spelling(self) -> Spelling:
        return Spelling(self.plan.byte_level, self.plan.affixes)

    def texts(self) -> list[bytes]:
        """The tokens as the kernels see them: raw bytes, or UTF-8 for a character alphabet."""
        return [self.spelling.text(token) for token in self.tokens]

    def rules(self, accepts: TokenTest | None = None) -> Rules:
        """Which tokens may be learned: by `model`, `forbidden_tokens` and a method's `accepts`."""
        plan, model, spelling = self.plan, self.plan.recipe.model, self.spelling
        taken = list(plan.layout.declared)
        if FALLBACK_TOKENS[0] in plan.layout.declared:
            # The ByteFallback decoder reads all these as bytes too.
            taken += (f"<0x{high}{low}>" for high in hexdigits + "+" for low in hexdigits)
        tests = [*filter(None, [accepts, spelling.affix_test()]), *plan.forbidden]
        return Rules(
            max_length=model.max_token_length,
            characters=not plan.byte_level,
            whole_characters=model.whole_characters,
            taken=set(map(spelling.text, taken)),
            accepts=(lambda token: all(test(without_edges(token)) for test in tests))
            if tests
            else None,
        )

    def with_alphabet(self, symbols: list[str]) -> "Vocabulary":
        known = set(self.tokens)
        alphabet = [symbol for symbol in symbols if symbol not in known]
        return replace(self, tokens=self.tokens + alphabet, alphabet=alphabet)

    def with_merges(self, pairs: Iterable[tuple[int, int]]) -> "Vocabulary":
        """With a new token for each pair of token numbers."""
        tokens, merges, skip = list(self.tokens), list(self.merges), len(self.plan.affixes.prefix)
        for number, (left, right) in enumerate(pairs, len(tokens)):
            merges.append((left, right, number))
            tokens.append(tokens[left] + tokens[right][skip:])
        return replace(self, tokens=tokens, merges=merges)

    def without(self, tokens: Collection[str]) -> "Vocabulary":
        """Before learning: without these inherited tokens and their merges. Their ids are free."""
        kept = [number for number, token in enumerate(self.tokens) if token not in tokens]
        numbers = {old: new for new, old in enumerate(kept)}
        return replace(
            self,
            plan=self.plan.without(tokens),
            tokens=[self.tokens[number] for number in kept],
            inherited=self.inherited - len(tokens),
            merges=[
                (numbers[left], numbers[right], numbers[result])
                for left, right, result in self.merges
                if left in numbers and right in numbers and result in numbers
            ],
        )

    def relearned(self, merges: list[tuple[bytes, bytes]]) -> "Vocabulary":
        """With these merges, given as pairs of `texts`, in place of all the learned ones."""
        start = replace(
            self,
            tokens=self.tokens[: self.inherited + len(self.alphabet)],
            merges=[merge for merge in self.merges if merge[2] < self.inherited],
        )
        texts = start.texts() + [left + right for left, right in merges]
        numbers = {text: number for number, text in enumerate(texts)}
        return start.with_merges((numbers[left], numbers[right]) for left, right in merges)

    def encoder(self) -> Callable[[Words], Spelled]:
        """A function that encodes words with these merges, to token numbers."""
        numbers, encoder = self.spelling.ids_by_code(self.tokens), Encoder(self.merges)

        def encode(words: Words) -> Spelled:
            codes = self.spelling.codes(words)
            return encoder(codes._replace(symbols=numbers.take(codes.symbols)))

        return encode

    def token_counts(self, parts: Iterable[Words]) -> Int64s:
        """How often each token occurs in these words."""
        counts = np.zeros(len(self.tokens), np.int64)
        for spelled in map(self.encoder(), parts):
            weights = np.repeat(spelled.counts, np.diff(spelled.ends, prepend=0))
            known = spelled.symbols != GAP
            np.add.at(counts, spelled.symbols[known], weights[known])
        return counts
