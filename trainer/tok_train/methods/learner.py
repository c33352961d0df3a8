"""From word counts to an alphabet and merges: afresh, or going on from merges that exist."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from string import hexdigits

import numpy as np

from tok_train.counting.corpus_count import Counted
from tok_train.counting.mixing import whole_weights
from tok_train.counting.words import Words
from tok_train.encoding.encoder import Encoder
from tok_train.merging.cells import Spelled, Speller, code_points
from tok_train.merging.intake import take_in
from tok_train.merging.merger import Merge, learn_merges
from tok_train.merging.rules import Rules
from tok_train.merging.scripts import Scripts
from tok_train.planning.plan import Blueprint
from tok_train.recipe.schema import Superwords
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.machine import release_memory
from tok_train.runtime.resources import Resources
from tok_train.splitting.character_sets import CODE_POINTS
from tok_train.tokenizer.byte_alphabet import BYTE_ALPHABET, FALLBACK_TOKENS, from_stand_ins


def _scaled(threshold: int, scale: int) -> int:
    """A threshold of 1 is none: it must not drop words whose weighted count is a fraction."""
    return min(threshold * scale, 2**62) if threshold > 1 else 1


class Learner:
    """Tokens are numbered in order of creation: those of the base, the alphabet, the learned."""

    def __init__(self, blueprint: Blueprint, resources: Resources) -> None:
        self._blueprint = blueprint
        self._resources = resources
        self._model = blueprint.recipe.model
        self._characters = not blueprint.byte_level
        names = blueprint.recipe.base.scripts if blueprint.recipe.base else []
        self._scripts = Scripts(names) if names else None
        self.tokens = [token.content for token in blueprint.base.tokens] if blueprint.base else []
        self.inherited = len(self.tokens)
        self.alphabet: list[str] = []
        # (left, right, result), by rank.
        self.merges: list[tuple[int, int, int]] = []
        if blueprint.base:
            ids = {token: number for number, token in enumerate(self.tokens)}
            pairs = blueprint.base.document["model"]["merges"]
            self.merges = [(ids[left], ids[right], ids[left + right]) for left, right in pairs]
        # With `ignore_merges`, a word that is in the vocabulary is taken whole, without merging.
        ignores_merges = blueprint.base and blueprint.base.document["model"]["ignore_merges"]
        self._taken_whole = set(self._texts()) if ignores_merges else set()
        if blueprint.byte_level:
            self._add_symbols(BYTE_ALPHABET)
        # Of the words in the last pass, weighted.
        self.bytes_per_token = 0.0

    @property
    def learned(self) -> list[str]:
        return self.tokens[self.inherited + len(self.alphabet) :]

    def learn(self, counted: Counted, superwords: Superwords | None = None) -> None:
        """Learn the ordinary merges, or those of `superwords`.

        Raises TooLarge if the words cannot be merged within the memory budget.
        """
        weights, scale = whole_weights(counted.ingredients)
        resources, layout = self._resources, self._blueprint.layout
        # Most chunks of the second pass occur once, so there the threshold would leave nothing.
        least = 1 if superwords else _scaled(self._model.min_word_count, scale)
        whole_size = size = 0

        def parts() -> Iterator[Words]:
            nonlocal whole_size, size
            whole_size = size = 0
            for words in counted.words(dict(enumerate(weights)), resources):
                whole_size += int(words.lengths @ words.counts)
                words = self._worth_learning(words, least)
                size += int(words.lengths @ words.counts)
                yield words

        is_alphabet_open = self._characters and not self.alphabet
        if is_alphabet_open and self.merges:
            self._choose_alphabet(map(code_points, parts()))
            is_alphabet_open = False
        spell = code_points if is_alphabet_open else self._speller()
        spell(Words.of({}))  # Compile before threads start.
        if counted.store.held_bytes > resources.free_memory() // 4:
            counted.store.spill()
        memory = resources.free_memory() + counted.store.held_bytes
        intake = take_in(
            parts(), spell, memory, layout.size, resources.threads if self.merges else 1
        )
        counted.store.clear()
        if not size:
            raise TokTrainError(self._why_no_words(counted))
        if is_alphabet_open:
            self._choose_alphabet(iter(intake.parts))
            cells = intake.cells(Speller(self._texts(), characters=True).of_codes)
        else:
            cells = intake.cells()
        release_memory()

        count, rules = layout.room(self.alphabet) - len(self.learned), self._rules(scale)
        if superwords:
            count, rules = superwords.merges, replace(rules, max_words=superwords.max_words)
        elif self._blueprint.recipe.superwords:
            count -= self._blueprint.recipe.superwords.merges
        with resources.reporter.progress("merging", count, " merges") as advance:
            merges, saved = learn_merges(cells, self._texts(), count, rules, advance)
        self._add_merges(merges)
        # The text as it was read: normalizing and Metaspace change its size.
        read = sum(w * one.stats.bytes for w, one in zip(weights, counted.ingredients, strict=True))
        self.bytes_per_token = read * size / whole_size / max(intake.symbols - saved, 1)

    def _text(self, token: str) -> bytes:
        if self._characters:
            return token.encode()
        # No text holds 0xFF, so a token that is not made of stand-ins can never be spelled.
        return from_stand_ins(token) or b"\xff" + token.encode()

    def _texts(self) -> list[bytes]:
        return [self._text(token) for token in self.tokens]

    def _rules(self, scale: int) -> Rules:
        taken = list(self._blueprint.layout.declared)
        if FALLBACK_TOKENS[0] in self._blueprint.layout.declared:
            # The ByteFallback decoder reads all these as bytes too.
            taken += (f"<0x{high}{low}>" for high in hexdigits + "+" for low in hexdigits)
        return Rules(
            min_frequency=_scaled(self._model.min_frequency, scale),
            max_length=self._model.max_token_length,
            characters=self._characters,
            whole_characters=self._model.whole_characters,
            taken=set(map(self._text, taken)),
            accepts=self._scripts.accepts if self._scripts else None,
        )

    def _worth_learning(self, words: Words, least: int) -> Words:
        if least > 1:
            words = words.where(words.counts >= least)
        if self._scripts:
            words = self._scripts.words_in(words)
        if whole := self._taken_whole:
            words = words.where(np.fromiter((w not in whole for w, _ in words.items()), np.bool_))
        return words

    def _speller(self) -> Callable[[Words], Spelled]:
        speller = Speller(self._texts(), self._characters)
        if not self.merges:
            return speller
        encoder = Encoder(self.merges)
        return lambda words: encoder(speller(words))

    def _add_symbols(self, symbols: list[str]) -> None:
        known = set(self.tokens)
        self.alphabet = [symbol for symbol in symbols if symbol not in known]
        self.tokens += self.alphabet

    def _choose_alphabet(self, parts: Iterator[Spelled]) -> None:
        """The commonest characters, with ties going to the lower code point."""
        totals = np.zeros(CODE_POINTS, np.int64)
        for part in parts:
            np.add.at(totals, part.symbols, np.repeat(part.counts, np.diff(part.ends, prepend=0)))
        totals[[ord(token) for token in self.tokens if len(token) == 1]] = 0
        seen = np.flatnonzero(totals * self._scripts.members if self._scripts else totals)
        kept = seen[np.argsort(-totals[seen], kind="stable")][: self._model.alphabet_limit]
        self._add_symbols([chr(code) for code in sorted(kept.tolist())])

    def _add_merges(self, merges: list[Merge]) -> None:
        tokens = self.tokens
        for left, right in merges:
            self.merges.append((left, right, len(tokens)))
            tokens.append(tokens[left] + tokens[right])

    def _why_no_words(self, counted: Counted) -> str:
        if not any(one.stats.bytes for one in counted.ingredients):
            return "the corpus holds no text. Check its paths, `field`, `limit` and `sample`."
        return (
            "the corpus has no words to learn from. Check `model.min_word_count`, `base.scripts` "
            "and what the pre_tokenizer removes."
        )
