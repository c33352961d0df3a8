"""Learns an alphabet and merges from word counts: the step that most methods are built on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tok_train.counting.counted import Counted
from tok_train.counting.mixing import WeightedSource, whole_weights
from tok_train.counting.words import Words, weighted_length
from tok_train.formats.registry import FORMATS
from tok_train.merging.cells import Spelled
from tok_train.merging.intake import Intake, take_in
from tok_train.merging.merger import Advance, Merger
from tok_train.methods.learner.vocabulary import Vocabulary
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.machine import release_memory
from tok_train.splitting.character_sets import CODE_POINTS


@dataclass(frozen=True)
class Restrictions:
    """How one call of `learn_merges` differs from plain BPE with the recipe's `model` keys."""

    # The most merges to learn. By default, as many as fit.
    merges: int | None = None
    # The most words in one token.
    max_words: int | None = None
    # In place of `model.min_word_count`.
    min_word_count: int | None = None
    # Picks the words to learn from.
    words: Callable[[Words], Words] = lambda words: words
    # Returns False for a token that must not be learned.
    accepts: Callable[[bytes], bool] | None = None
    # By code point, the characters that may join a character alphabet.
    characters: NDArray[np.bool_] | None = None


class Schedule:
    """Decides which group of words gets the next merge. This one pools the whole corpus."""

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


def learn_merges(
    vocabulary: Vocabulary,
    counted: Counted,
    restrictions: Restrictions = _NONE,
    schedule: Schedule = _POOLED,
) -> Vocabulary:
    """Encode the counted words with the merges of `vocabulary`, and learn more from there.

    Raises TooLarge if the words cannot be merged within the memory budget.
    """
    plan, spelling, resources = vocabulary.plan, vocabulary.spelling, counted.resources
    least = restrictions.min_word_count or plan.recipe.model.min_word_count
    corpus = _TrainingWords(counted, least, restrictions.words)
    groups = schedule.groups(counted.sources)
    lacks_alphabet = not plan.byte_level and not vocabulary.alphabet
    if lacks_alphabet and vocabulary.merges:
        every_part = (part for group in groups for part in corpus.words(group))
        vocabulary = _with_alphabet(vocabulary, map(spelling.codes, every_part), restrictions)

    # Without merges, the words stay bytes or code points until the alphabet is known.
    spell = vocabulary.encoder() if vocabulary.merges else spelling.codes
    with counted.handing_over() as memory:
        every = [*map(corpus.words, groups), *([words] for words in schedule.held_out)]
        intake = take_in(every, spell, memory, plan.layout.size, resources.threads, len(groups))
    corpus.require_words()
    if lacks_alphabet and not vocabulary.merges:
        vocabulary = _with_alphabet(vocabulary, intake.words(len(groups)), restrictions)
    cells = intake.cells(None if vocabulary.merges else spelling.ids_by_code(vocabulary.tokens))
    release_memory()

    room = plan.layout.room(vocabulary.alphabet) - len(vocabulary.learned)
    count = restrictions.merges or room - plan.start.reserved_merges
    rules = replace(
        vocabulary.rules(restrictions.accepts),
        min_frequency=corpus.scaled(plan.recipe.model.min_frequency),
        max_words=restrictions.max_words,
    )
    with (
        Merger(cells, vocabulary.texts(), count, rules, intake.threads) as merger,
        resources.reporter.progress("merging", count, " merges") as advance,
    ):
        schedule.run(merger, intake, count, advance)
    tokens = int(intake.lengths(merger.saved)[: len(groups)].sum())
    learned = vocabulary.with_merges(merger.merges())
    return replace(learned, bytes_per_token=corpus.bytes_per_token(tokens))


def measure(vocabulary: Vocabulary, counted: Counted) -> Vocabulary:
    """For a step that has changed the merges by other means: encode all the words again."""
    corpus = _TrainingWords(counted, 1, _NONE.words)
    tokens = int(vocabulary.token_counts(corpus.words(None)).sum())
    return replace(vocabulary, bytes_per_token=corpus.bytes_per_token(tokens))


class _TrainingWords:
    """The counted words that pass the thresholds and restrictions, with their weighted size."""

    def __init__(self, counted: Counted, least: int, pick: Callable[[Words], Words]) -> None:
        self._counted = counted
        self._pick = pick
        self._weights, self._scale = whole_weights(counted.sources)
        self._least = self.scaled(least)
        # The weighted bytes of all the words that `words` has seen, and of those that it kept.
        self._seen_bytes = self._kept_bytes = 0

    def scaled(self, threshold: int) -> int:
        """In units of the weighted counts. A threshold of 1 keeps even fractions of a count."""
        return min(threshold * self._scale, 2**62) if threshold > 1 else 1

    def words(self, sources: list[int] | None) -> Iterator[Words]:
        for words in self._counted.words(sources):
            kept = self._pick(words.where(words.counts >= self._least))
            size = weighted_length(words.ends, words.counts)
            self._seen_bytes += size
            self._kept_bytes += size if kept is words else weighted_length(kept.ends, kept.counts)
            yield kept

    def require_words(self) -> None:
        if not self._kept_bytes:
            raise TokTrainError(
                "the corpus has no words to learn from. Check `model.min_word_count`, "
                "`base.scripts` and what the pre_tokenizer removes."
            )

    def bytes_per_token(self, tokens: int) -> float:
        """In bytes of the text as it was read: normalizing and Metaspace change its size."""
        pairs = list(zip(self._weights, self._counted.sources, strict=True))
        read = sum(weight * one.stats.bytes for weight, one in pairs)
        repeated = sum(weight * one.stats.repeated_bytes for weight, one in pairs)
        return read * self._kept_bytes / (self._seen_bytes + repeated) / max(tokens, 1)


def _with_alphabet(
    vocabulary: Vocabulary, parts: Iterator[Spelled], restrictions: Restrictions
) -> Vocabulary:
    """With the characters that these words need."""
    plan, model = vocabulary.plan, vocabulary.plan.recipe.model
    allowed = np.ones(CODE_POINTS, np.bool_)
    if restrictions.characters is not None:
        allowed &= restrictions.characters
    if model.byte_fallback and not all(FORMATS[n].holds_nul for n in plan.recipe.output.formats):
        allowed[0] = False  # NUL stays a byte token.
    inherited = [token for token in vocabulary.tokens if len(token) == 1]
    symbols = vocabulary.spelling.character_alphabet(
        parts, plan.start.characters, inherited, allowed, model.alphabet_limit
    )
    return vocabulary.with_alphabet(symbols)
