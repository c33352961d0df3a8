"""From word counts to an alphabet and merges: the part that all methods share."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tok_train.counting.counted import Counted
from tok_train.counting.mixing import WeightedSource, whole_weights
from tok_train.counting.words import Words
from tok_train.encoding.encoder import Encoder
from tok_train.merging.cells import GAP, Spelled
from tok_train.merging.intake import Intake, take_in
from tok_train.merging.merger import Advance, Merge, Merger
from tok_train.merging.rules import Rules
from tok_train.methods.learner.spelling import Spelling
from tok_train.methods.learner.token_rules import token_rules
from tok_train.planning.plan import Plan
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.machine import release_memory
from tok_train.runtime.resources import Resources
from tok_train.splitting.character_sets import CODE_POINTS


def _scaled(threshold: int, scale: int) -> int:
    """A threshold of 1 is none: it must not drop words whose weighted count is a fraction."""
    return min(threshold * scale, 2**62) if threshold > 1 else 1


@dataclass(frozen=True)
class Restrictions:
    """How one call of `Learner.learn` differs from plain BPE with the recipe's `model` keys."""

    # The most merges to learn. By default, as many as fit.
    merges: int | None = None
    # The most words in one token.
    max_words: int | None = None
    # In place of `model.min_word_count`.
    min_word_count: int | None = None
    # Picks the words to learn from.
    words: Callable[[Words], Words] = lambda words: words
    # Has the last say on each new token.
    accepts: Callable[[bytes], bool] | None = None
    # By code point, the characters that may join a character alphabet.
    characters: NDArray[np.bool_] | None = None


class Schedule:
    """Decides whose best pair merges next. This one always takes the whole corpus's."""

    # Groups of words that are merged along with the corpus, but not learned from.
    held_out: Sequence[Words] = ()

    def groups(self, sources: Sequence[WeightedSource]) -> list[list[int]]:
        """The numbers of the sources whose words are summed together. Each is in one group."""
        return [list(range(len(sources)))]

    def run(self, merger: Merger, intake: Intake, count: int, advance: Advance) -> None:
        """Learn up to `count` merges. The intake has the `groups`, and then those held out."""
        merger.learn(count, advance)


_NONE = Restrictions()
_POOLED = Schedule()


class Learner:
    """The tokens and merges so far. Each method of a run adds to the same one.

    Tokens are numbered in order of creation: the inherited ones, the alphabet, the learned ones.
    """

    def __init__(self, plan: Plan, resources: Resources) -> None:
        self._plan = plan
        self._resources = resources
        self._model = plan.recipe.model
        self._characters = not plan.byte_level
        self._spelling = Spelling(plan.byte_level, plan.affixes)
        self.tokens = [token.content for token in plan.start.tokens]
        self.inherited = len(self.tokens)
        self.alphabet: list[str] = []
        ids = {token: number for number, token in enumerate(self.tokens)}
        # (left, right, result), by rank.
        self.merges = [
            (ids[left], ids[right], ids[plan.affixes.joined(left, right)])
            for left, right in plan.start.merges
        ]
        if plan.byte_level:
            self._add_symbols(plan.alphabet)
        # Of the last pass: its sources, and the compression of its words, weighted.
        self.sources: list[WeightedSource] = []
        self.bytes_per_token = 0.0

    @property
    def learned(self) -> list[str]:
        return self.tokens[self.inherited + len(self.alphabet) :]

    def forget(self, tokens: Collection[str]) -> None:
        """Before learning: drop these inherited tokens with their merges, and free their ids."""
        self._plan.layout.release(tokens)
        kept = [number for number, token in enumerate(self.tokens) if token not in tokens]
        numbers = {old: new for new, old in enumerate(kept)}
        self.tokens = [self.tokens[number] for number in kept]
        self.inherited -= len(tokens)
        self.merges = [
            (numbers[left], numbers[right], numbers[result])
            for left, right, result in self.merges
            if left in numbers and right in numbers and result in numbers
        ]

    def relearn(self, merges: Iterable[tuple[bytes, bytes]]) -> None:
        """Put these merges, given as pairs of `texts`, in place of all that have been learned."""
        del self.tokens[len(self.tokens) - len(self.learned) :]
        self.merges = [merge for merge in self.merges if merge[2] < self.inherited]
        ids = {text: number for number, text in enumerate(self.texts())}
        for left, right in merges:
            ids[left + right] = len(self.tokens)
            self._add_merges([(ids[left], ids[right])])

    def token_counts(self, parts: Iterable[Words]) -> Int64s:
        """How often each token occurs in these words, encoded with the merges so far."""
        counts = np.zeros(len(self.tokens), np.int64)
        for spelled in map(self._encoder(), parts):
            weights = np.repeat(spelled.counts, np.diff(spelled.ends, prepend=0))
            known = spelled.symbols != GAP
            np.add.at(counts, spelled.symbols[known], weights[known])
        return counts

    def learn(
        self, counted: Counted, restrictions: Restrictions = _NONE, schedule: Schedule = _POOLED
    ) -> None:
        """Encode the words of `counted` with the merges so far, and learn more from there.

        Raises TooLarge if the words cannot be merged within the memory budget.
        """
        self.sources = counted.weighted_sources
        weights, scale = whole_weights(self.sources)
        resources, layout = self._resources, self._plan.layout
        least = _scaled(restrictions.min_word_count or self._model.min_word_count, scale)
        groups = schedule.groups(self.sources)
        # Weighted bytes: of all words, and of those that are learned from.
        sizes: Counter[str] = Counter()

        def words_of(group: list[int]) -> Iterator[Words]:
            for words in counted.words({number: weights[number] for number in group}, resources):
                kept = restrictions.words(words.where(words.counts >= least))
                size = int(words.lengths @ words.counts)
                sizes.update(
                    all=size, kept=size if kept is words else int(kept.lengths @ kept.counts)
                )
                yield kept

        if self._lacks_alphabet and self.merges:
            every_part = (part for group in groups for part in words_of(group))
            self._choose_alphabet(map(self._spelling.codes, every_part), restrictions)
        intake = self._take_in(counted, [*map(words_of, groups)], schedule.held_out)
        if not sizes["kept"]:
            raise TokTrainError(self._why_no_words(counted))
        if self._lacks_alphabet and not self.merges:
            self._choose_alphabet(intake.words(len(groups)), restrictions)
        cells = intake.cells(None if self.merges else self._spelling.ids_by_code(self.tokens))
        release_memory()

        room = layout.room(self.alphabet) - len(self.learned) - self._plan.start.reserved_merges
        count, rules = restrictions.merges or room, self._rules(scale, restrictions)
        with (
            Merger(cells, self.texts(), count, rules, intake.threads) as merger,
            resources.reporter.progress("merging", count, " merges") as advance,
        ):
            schedule.run(merger, intake, count, advance)
        self._add_merges(merger.merges())
        tokens = int(intake.lengths(merger.saved)[: len(groups)].sum())
        # The text as it was read: normalizing and Metaspace change its size.
        read = sum(w * one.stats.bytes for w, one in zip(weights, self.sources, strict=True))
        repeated = sum(w * one.repeated_bytes for w, one in zip(weights, self.sources, strict=True))
        self.bytes_per_token = read * sizes["kept"] / (sizes["all"] + repeated) / max(tokens, 1)

    @property
    def _lacks_alphabet(self) -> bool:
        return self._characters and not self.alphabet

    def _take_in(
        self, counted: Counted, groups: Sequence[Iterable[Words]], held_out: Sequence[Words]
    ) -> Intake:
        """Encoded with the merges so far. Without any, the words stay bytes or code points."""
        resources, spell = self._resources, self._spell()
        spell(Words.of({}))  # Compile before the free memory is measured.
        if counted.store.held_bytes > resources.free_memory() // 4:
            counted.store.spill()
        memory = resources.free_memory() + counted.store.held_bytes
        every, size = [*groups, *([words] for words in held_out)], self._plan.layout.size
        intake = take_in(every, spell, memory, size, resources.threads, rankings=len(groups))
        counted.store.clear()
        return intake

    def texts(self) -> list[bytes]:
        """The tokens as the kernels see them: raw bytes, or UTF-8 for a character alphabet."""
        return [self._spelling.text(token) for token in self.tokens]

    def _rules(self, scale: int, restrictions: Restrictions) -> Rules:
        return replace(
            token_rules(self._plan, restrictions.accepts),
            min_frequency=_scaled(self._model.min_frequency, scale),
            max_words=restrictions.max_words,
        )

    def _spell(self) -> Callable[[Words], Spelled]:
        return self._encoder() if self.merges else self._spelling.codes

    def _encoder(self) -> Callable[[Words], Spelled]:
        ids, encoder = self._spelling.ids_by_code(self.tokens), Encoder(self.merges)

        def encode(words: Words) -> Spelled:
            codes = self._spelling.codes(words)
            return encoder(codes._replace(symbols=ids.take(codes.symbols)))

        return encode

    def _add_symbols(self, symbols: list[str]) -> None:
        known = set(self.tokens)
        self.alphabet = [symbol for symbol in symbols if symbol not in known]
        self.tokens += self.alphabet

    def _choose_alphabet(self, parts: Iterator[Spelled], restrictions: Restrictions) -> None:
        allowed = np.ones(CODE_POINTS, np.bool_)
        if restrictions.characters is not None:
            allowed &= restrictions.characters
        formats = self._plan.recipe.output.formats
        if self._model.byte_fallback and {"sentencepiece", "gguf"}.intersection(formats):
            allowed[0] = (
                False  # These formats cannot hold NUL in a token, so it stays a byte token.
            )
        inherited = [token for token in self.tokens if len(token) == 1]
        symbols = self._spelling.character_alphabet(
            parts, self._plan.start.characters, inherited, allowed, self._model.alphabet_limit
        )
        self._add_symbols(symbols)

    def _add_merges(self, merges: list[Merge]) -> None:
        tokens = self.tokens
        for left, right in merges:
            self.merges.append((left, right, len(tokens)))
            tokens.append(self._plan.affixes.joined(tokens[left], tokens[right]))

    def _why_no_words(self, counted: Counted) -> str:
        if not any(one.stats.bytes for one in counted.weighted_sources):
            return "the corpus holds no text. Check its paths, `field`, `limit` and `sample`."
        return (
            "the corpus has no words to learn from. Check `model.min_word_count`, `base.scripts` "
            "and what the pre_tokenizer removes."
        )
