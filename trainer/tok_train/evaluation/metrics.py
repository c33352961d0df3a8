"""A comparison's figures, as `--json` prints them. docs/reference/evaluation.md defines each."""

import math
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np

from tok_train.evaluation.comparison import Measurement
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.evaluation.cost import Cost, ModelShape
from tok_train.evaluation.curve import SizeCurve
from tok_train.evaluation.mixture import Amounts, Interval, Mixture
from tok_train.runtime.arrays import Floats, Int64s
from tok_train.runtime.results import Answer
from tok_train.tokenizer.characters import is_partial, mixes_characters

# The order that Zouhar et al., "Tokenization and the Noiseless Channel", use.
RENYI_ORDER = 2.5
# `_` belongs to names in code, so it is not counted as punctuation.
_PUNCTUATION = string.punctuation.replace("_", "").encode()
_MARK = re.compile(b"[\n%s]" % re.escape(_PUNCTUATION))


@dataclass(frozen=True)
class CorpusSize:
    bytes: int
    words: int
    texts: int
    # Its part of the overall figures.
    share: float


@dataclass(frozen=True)
class Difference:
    """A tokenizer's bigram bits per byte, minus those of the first tokenizer."""

    bits_per_byte: float
    # The 95% interval. None if a corpus has too few documents.
    interval: Interval | None


@dataclass(frozen=True)
class Change:
    """One tokenizer's figure over another's, minus 1."""

    change: float
    interval: Interval | None


@dataclass(frozen=True)
class Score:
    """One tokenizer on one corpus, or on all of them together."""

    tokens: int
    # Against the first tokenizer, which has none.
    token_difference: Change | None
    bytes_per_token: float
    tokens_per_word: float | None
    vocab_used: float
    renyi_efficiency: float
    round_trip_failures: int
    # None if the tokens hold no punctuation, or no line feed.
    joined_punctuation: float | None
    joined_line_ends: float | None
    # None without `--fit`. The first tokenizer has no difference.
    bigram_bits_per_byte: float | None
    bigram_difference: Difference | None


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
    # None without `--model-size`.
    cost: Cost | None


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
class Results(Answer):
    corpora: dict[str, CorpusSize]
    tokenizers: dict[str, TokenizerScores]
    parallel: ParallelResults | None = None
    # False if the only text was that of `parallel`; and whether to print every figure.
    _has_corpora: bool = True
    _has_details: bool = False
    # For each tokenizer that loses text, an example.
    _losses: dict[str, str] = field(default_factory=dict)
    # For intervals: the corpora, and the `amounts_of` each tokenizer.
    _mixture: Mixture = field(default=Mixture([], {}), repr=False, compare=False)
    _amounts: dict[str, dict[str, Amounts]] = field(default_factory=dict, repr=False, compare=False)

    def loses_text(self, name: str) -> bool:
        return name in self._losses

    def summary(self) -> str:
        from tok_train.evaluation.tables import evaluation_tables  # It imports these classes.

        return evaluation_tables(self)


def gini(values: Sequence[float]) -> float:
    """Half the mean difference between two of the values, over their mean.

    >>> gini([5, 5]), gini([1, 3])
    (0.0, 0.25)
    """
    differences = sum(abs(first - second) for first in values for second in values)
    return differences / (2 * len(values) * sum(values))


def renyi_efficiency(counts: Int64s | Floats, vocab_size: int) -> float:
    """The Rényi entropy of the counts, divided by the entropy of a uniform distribution."""
    if np.count_nonzero(counts) < 2:
        return 0.0
    shares = counts / counts.sum()
    return math.log(np.sum(shares**RENYI_ORDER)) / (1 - RENYI_ORDER) / math.log(vocab_size)


def parallel_scores(measurement: Measurement) -> ParallelScores:
    """Each corpus of the measurement is a language, and the first is the reference."""
    usages = measurement.usage_by_corpus.items()
    tokens = {language: usage.tokens for language, usage in usages}
    counts = list(tokens.values())
    return ParallelScores(
        worst_to_best=max(counts) / min(counts),
        gini=gini(counts),
        tokens=tokens,
        relative={language: count / counts[0] for language, count in tokens.items()},
        round_trip_failures={language: usage.round_trip_failures for language, usage in usages},
    )


def _curve_points(curve: SizeCurve, corpora: list[CorpusStats]) -> list[CurvePoint]:
    points = []
    for merges in curve.marked_merges():
        tokens = {corpus: int(counts[merges]) for corpus, counts in curve.tokens.items()}
        compression = {each.name: each.bytes / tokens[each.name] for each in corpora}
        points.append(CurvePoint(int(curve.vocab_sizes[merges]), merges, tokens, compression))
    return points


def amounts_of(measurement: Measurement, model: ModelShape | None) -> dict[str, Amounts]:
    """By figure, what each group of documents adds to it."""
    tokens = {corpus: usage.by_group for corpus, usage in measurement.usage_by_corpus.items()}
    amounts: dict[str, Amounts] = {"tokens": tokens}
    if measurement.bigram:
        amounts["bigram_bits_per_byte"] = measurement.bigram.bits
    if model:
        flops = model.flops_per_token(len(measurement.tokenizer.tokens))
        amounts["flops_per_byte"] = {corpus: flops * tokens[corpus] for corpus in tokens}
    return amounts


def relative_change(mixture: Mixture, amounts: Amounts, other: Amounts) -> Change:
    (change, interval), whole = mixture.difference(amounts, other), mixture.per_byte(other)
    return Change(change / whole, interval and (interval[0] / whole, interval[1] / whole))


def tokenizer_scores(
    measurement: Measurement, results: Results, curve: SizeCurve | None, model: ModelShape | None
) -> TokenizerScores:
    """`results` has the mixture, and the amounts of this tokenizer and of those before it."""
    mixture, tokenizer = results._mixture, measurement.tokenizer
    size, joins = len(tokenizer.tokens), _joins(measurement)
    partial = list(filter(is_partial, filterfalse(bytes.isascii, tokenizer.token_bytes.values())))
    scores = {
        name: _score(measurement, mixture.only(name), joins, results) for name in results.corpora
    }
    overall = _score(measurement, mixture, joins, results)
    costs = [1 / score.bytes_per_token for score in scores.values()]
    return TokenizerScores(
        vocab_size=size,
        partial_character_tokens=len(partial),
        mixed_character_tokens=sum(map(mixes_characters, partial)),
        worst_to_best=max(costs) / min(costs),
        gini=gini(costs),
        overall=overall,
        corpora=scores,
        size_curve=_curve_points(curve, mixture.corpora) if curve else None,
        cost=model.cost(size, overall.bytes_per_token, curve, mixture) if model else None,
    )


def _score(measurement: Measurement, mixture: Mixture, joins: Int64s, results: Results) -> Score:
    usages = {one.name: measurement.usage_by_corpus[one.name] for one in mixture.corpora}
    counts = mixture.total({name: usage.counts for name, usage in usages.items()})
    used = np.flatnonzero(counts)
    counts, joins = counts[used], joins[:, used]
    tokens, size = float(counts.sum()), len(measurement.tokenizer.tokens)
    words = mixture.total({one.name: one.words for one in mixture.corpora})
    punctuation, joined_punctuation, line_ends, joined_line_ends = (joins @ counts).tolist()
    own, first = results._amounts[measurement.name], next(iter(results._amounts.values()))
    bits, token_difference, bigram_difference = own.get("bigram_bits_per_byte"), None, None
    if own is not first:
        token_difference = relative_change(mixture, own["tokens"], first["tokens"])
        if bits:
            bigram_difference = Difference(*mixture.difference(bits, first["bigram_bits_per_byte"]))
    return Score(
        tokens=round(tokens),
        token_difference=token_difference,
        bytes_per_token=mixture.bytes / tokens,
        tokens_per_word=tokens / words if words else None,
        vocab_used=len(used) / size,
        renyi_efficiency=renyi_efficiency(counts, size),
        round_trip_failures=sum(usage.round_trip_failures for usage in usages.values()),
        joined_punctuation=joined_punctuation / punctuation if punctuation else None,
        joined_line_ends=joined_line_ends / line_ends if line_ends else None,
        bigram_bits_per_byte=mixture.per_byte(bits) if bits else None,
        bigram_difference=bigram_difference,
    )


def _joins(measurement: Measurement) -> Int64s:
    """Four counts for each id: punctuation, joined punctuation, line feeds, joined line feeds."""
    tokenizer = measurement.tokenizer
    joins = np.zeros((4, tokenizer.id_limit), np.int64)
    for id_ in np.flatnonzero(measurement.total_counts()).tolist():
        data = tokenizer.token_bytes[id_]
        if _MARK.search(data) and tokenizer.tokens[id_] != tokenizer.unknown:
            marks, line_ends = len(data) - len(data.translate(None, _PUNCTUATION)), data.count(10)
            has_letter = any(map(str.isalnum, data.decode(errors="ignore")))
            has_text = not data.decode(errors="replace").isspace()
            joins[:, id_] = marks, marks * has_letter, line_ends, line_ends * has_text
    return joins
