"""The figures of a comparison. docs/evaluation.md defines each; `--json` prints them as here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tok_train.evaluation.comparison import Comparison, Measurement
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.curve import NoCurve, SizeCurve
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
class CurvePoint:
    """A tokenizer cut to its first merges. The figures are by corpus."""

    vocab_size: int
    merges: int
    tokens: dict[str, int]
    bytes_per_token: dict[str, float]


@dataclass(frozen=True)
class TokenizerScores:
    vocab_size: int
    partial_character_tokens: int
    mixed_character_tokens: int
    worst_to_best: float
    gini: float
    overall: Score
    corpora: dict[str, Score]
    # None if the curve would not be exact.
    size_curve: list[CurvePoint] | None


@dataclass(frozen=True)
class ParallelScores:
    """One tokenizer on the same sentences in each language."""

    worst_to_best: float
    gini: float
    # These are by language.
    tokens: dict[str, int]
    relative: dict[str, float]
    round_trip_failures: dict[str, int]


@dataclass(frozen=True)
class ParallelResults:
    # The language whose tokens count as 1.
    reference: str
    lines: int
    tokenizers: dict[str, ParallelScores]


@dataclass
class Results(CommandResult):
    corpora: dict[str, CorpusSize]
    tokenizers: dict[str, TokenizerScores]
    parallel: ParallelResults | None = None


def gini(values: Sequence[float]) -> float:
    """Half the mean difference between two of the values, over their mean.

    >>> gini([5, 5]), gini([1, 3])
    (0.0, 0.25)
    """
    differences = sum(abs(first - second) for first in values for second in values)
    return differences / (2 * len(values) * sum(values))


def renyi_efficiency(counts: Int64s, vocab_size: int) -> float:
    """The Rényi entropy of the counts, divided by the entropy of a uniform distribution."""
    if np.count_nonzero(counts) < 2:
        return 0.0
    shares = counts / counts.sum()
    return math.log(np.sum(shares**RENYI_ORDER)) / (1 - RENYI_ORDER) / math.log(vocab_size)


def measure(comparison: Comparison, curves: Mapping[str, SizeCurve | NoCurve]) -> Results:
    corpora = comparison.corpora
    return Results(
        {each.name: CorpusSize(each.bytes, each.words, each.texts) for each in corpora},
        {
            measurement.name: _scores(measurement, corpora, curves[measurement.name])
            for measurement in comparison.measurements
        },
    )


def measure_parallel(comparison: Comparison) -> ParallelResults:
    """Each corpus is a language, and the first is the reference."""
    reference, scores = comparison.corpora[0], {}
    for measurement in comparison.measurements:
        usages = measurement.usage_by_corpus.items()
        tokens = {language: usage.tokens for language, usage in usages}
        scores[measurement.name] = ParallelScores(
            worst_to_best=max(tokens.values()) / min(tokens.values()),
            gini=gini(list(tokens.values())),
            tokens=tokens,
            relative={
                language: count / tokens[reference.name] for language, count in tokens.items()
            },
            round_trip_failures={language: usage.round_trip_failures for language, usage in usages},
        )
    return ParallelResults(reference.name, reference.texts, scores)


def _curve_points(curve: SizeCurve, corpora: list[CorpusStats]) -> list[CurvePoint]:
    points = []
    for merges in curve.marked_merges():
        tokens = {corpus: int(counts[merges]) for corpus, counts in curve.tokens.items()}
        compression = {each.name: each.bytes / tokens[each.name] for each in corpora}
        points.append(CurvePoint(int(curve.vocab_sizes[merges]), merges, tokens, compression))
    return points


def _scores(
    measurement: Measurement, corpora: list[CorpusStats], curve: SizeCurve | NoCurve
) -> TokenizerScores:
    tokenizer = measurement.tokenizer
    partial = list(filter(is_partial, map(tokenizer.bytes_of, tokenizer.tokens.values())))
    scores = {corpus.name: _score(measurement, [corpus]) for corpus in corpora}
    costs = [1 / score.bytes_per_token for score in scores.values()]
    return TokenizerScores(
        vocab_size=len(tokenizer.tokens),
        partial_character_tokens=len(partial),
        mixed_character_tokens=sum(map(mixes_characters, partial)),
        worst_to_best=max(costs) / min(costs),
        gini=gini(costs),
        overall=_score(measurement, corpora),
        corpora=scores,
        size_curve=None if isinstance(curve, NoCurve) else _curve_points(curve, corpora),
    )


def _score(measurement: Measurement, corpora: list[CorpusStats]) -> Score:
    usage_by_corpus = [measurement.usage_by_corpus[corpus.name] for corpus in corpora]
    counts = np.sum([usage.counts for usage in usage_by_corpus], axis=0)
    tokens, size = int(counts.sum()), len(measurement.tokenizer.tokens)
    words = sum(corpus.words for corpus in corpora)
    return Score(
        tokens=tokens,
        bytes_per_token=sum(corpus.bytes for corpus in corpora) / tokens,
        tokens_per_word=tokens / words if words else None,
        vocab_used=int(np.count_nonzero(counts)) / size,
        renyi_efficiency=renyi_efficiency(counts, size),
        round_trip_failures=sum(usage.round_trip_failures for usage in usage_by_corpus),
    )
