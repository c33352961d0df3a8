"""The figures of a comparison. docs/evaluation.md defines each; `--json` prints them as here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tok_train.evaluation.comparison import Comparison, Measurement
from tok_train.evaluation.reading import Reading
from tok_train.runtime.arrays import Int64s
from tok_train.runtime.results import CommandResult
from tok_train.tokenizer.characters import is_partial, mixes_characters

# The order that Zouhar et al., "Tokenization and the Noiseless Channel", use.
RENYI_ORDER = 2.5


@dataclass(frozen=True)
class CorpusSize:
    bytes: int
    words: int
    texts: int


@dataclass(frozen=True)
class Score:
    """One tokenizer on one corpus, or on all of them together."""

    tokens: int
    bytes_per_token: float
    tokens_per_word: float | None
    vocab_used: float
    renyi_efficiency: float
    round_trip_failures: int


@dataclass(frozen=True)
class TokenizerScores:
    vocab_size: int
    partial_character_tokens: int
    mixed_character_tokens: int
    worst_to_best: float
    gini: float
    overall: Score
    corpora: dict[str, Score]


@dataclass
class Results(CommandResult):
    corpora: dict[str, CorpusSize]
    tokenizers: dict[str, TokenizerScores]


def gini(values: Sequence[float]) -> float:
    """Half the mean difference between two of the values, over their mean."""
    differences = sum(abs(first - second) for first in values for second in values)
    return differences / (2 * len(values) * sum(values))


def renyi_efficiency(counts: Int64s, vocab_size: int) -> float:
    """The Rényi entropy of the counts, over that of using every id equally often."""
    if np.count_nonzero(counts) < 2:
        return 0.0
    shares = counts / counts.sum()
    return math.log(np.sum(shares**RENYI_ORDER)) / (1 - RENYI_ORDER) / math.log(vocab_size)


def measure(comparison: Comparison) -> Results:
    readings = comparison.readings
    return Results(
        {each.name: CorpusSize(each.bytes, each.words, each.texts) for each in readings},
        {
            measurement.name: _scores(measurement, readings)
            for measurement in comparison.measurements
        },
    )


def _scores(measurement: Measurement, readings: list[Reading]) -> TokenizerScores:
    tokenizer = measurement.tokenizer
    partial = list(filter(is_partial, map(tokenizer.bytes_of, tokenizer.tokens.values())))
    corpora = {reading.name: _score(measurement, [reading]) for reading in readings}
    costs = [1 / score.bytes_per_token for score in corpora.values()]
    return TokenizerScores(
        vocab_size=len(tokenizer.tokens),
        partial_character_tokens=len(partial),
        mixed_character_tokens=sum(map(mixes_characters, partial)),
        worst_to_best=max(costs) / min(costs),
        gini=gini(costs),
        overall=_score(measurement, readings),
        corpora=corpora,
    )


def _score(measurement: Measurement, readings: list[Reading]) -> Score:
    usage_by_corpus = [measurement.usage_by_corpus[reading.name] for reading in readings]
    counts = np.sum([usage.counts for usage in usage_by_corpus], axis=0)
    tokens, size = int(counts.sum()), len(measurement.tokenizer.tokens)
    words = sum(reading.words for reading in readings)
    return Score(
        tokens=tokens,
        bytes_per_token=sum(reading.bytes for reading in readings) / tokens,
        tokens_per_word=tokens / words if words else None,
        vocab_used=int(np.count_nonzero(counts)) / size,
        renyi_efficiency=renyi_efficiency(counts, size),
        round_trip_failures=sum(usage.round_trip_failures for usage in usage_by_corpus),
    )
