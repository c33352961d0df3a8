"""How the corpora add up to an overall figure, and how far that figure can be trusted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tok_train.api.corpora import FEWEST_DOCUMENTS
from tok_train.evaluation.corpus_stats import CorpusStats
from tok_train.runtime.arrays import Floats

# By corpus, an amount such as tokens or bits for each group of documents: see `bigram.by_group`.
Amounts = Mapping[str, Floats]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Mixture:
    """Some corpora that have been read, and by name, how many times each counts."""

    corpora: list[CorpusStats]
    weights: Mapping[str, float]

    def only(self, name: str) -> "Mixture":
        return Mixture([one for one in self.corpora if one.name == name], {name: 1})

    def total(self, by_corpus: Mapping[str, Any]) -> Any:
        """The weighted sum of a number, or of an array, that each corpus has."""
        return sum(self.weights[one.name] * by_corpus[one.name] for one in self.corpora)

    @property
    def bytes(self) -> float:
        return float(self.total({one.name: one.bytes for one in self.corpora}))

    def per_byte(self, amounts: Amounts) -> float:
        return float(self.total(amounts).sum()) / self.bytes

    def difference(self, amounts: Amounts, other: Amounts) -> tuple[float, Interval | None]:
        """`amounts` minus `other` per byte, and its 95% interval if there are enough documents.

        Both are of the same documents, so only their differences vary. Each corpus is a sample of
        its own, and its error is that of a ratio of two sums.
        """
        change, variance = self.per_byte(amounts) - self.per_byte(other), 0.0
        for one in self.corpora:
            if (groups := int(np.count_nonzero(one.group_bytes))) < FEWEST_DOCUMENTS:
                return change, None
            extra = amounts[one.name] - other[one.name]
            residuals = extra - extra.sum() / one.bytes * one.group_bytes
            scale = self.weights[one.name] * _students_t(groups - 1)
            variance += scale**2 * float(residuals @ residuals) * groups / (groups - 1)
        margin = math.sqrt(variance) / self.bytes
        return change, (change - margin, change + margin)


def _students_t(degrees: int) -> float:
    """The half-width of a 95% interval in standard errors, to 0.01 from 4 degrees of freedom on.

    >>> [round(_students_t(degrees), 2) for degrees in (4, 10, 2000)]
    [2.77, 2.23, 1.96]
    """
    return 1.96 + 2.4 / degrees + 3.4 / degrees**2
