"""What a tokenizer costs a model of a given size, in FLOPs for each byte of text."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from tok_train.evaluation.curve import SizeCurve
from tok_train.evaluation.mixture import Mixture
from tok_train.runtime.arrays import Floats, Int64s
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import quoted

_NUMBER = re.compile(r"((?:\d{1,20}|(?=\.))(?:\.\d+)?(?:e[+-]?\d\d?)?)\s*([kmgbt]?)", re.IGNORECASE)
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9, "t": 10**12}


def parse_number(text: str) -> float | None:
    """A number as people write it, or None. A comma that may be a decimal point gives None.

    >>> [parse_number(text) for text in ("1.5B", "64,000", "64_000", " .5", "1,8", "-1")]
    [1500000000.0, 64000.0, 64000.0, 0.5, None, None]
    """
    match = _NUMBER.fullmatch(re.sub(r"_|,(?=\d{3}\b)", "", text.strip()))
    return float(Decimal(match[1]) * _UNITS[match[2].lower()]) if match and match[1] else None


@dataclass(frozen=True)
class Cost:
    flops_per_byte: float
    # Of one matrix. A model whose input and output embeddings are not tied has two.
    embedding_parameters: int
    # These two are None for a tokenizer without a size curve.
    cheapest_size: int | None
    sizes_within_1_percent: tuple[int, int] | None


@dataclass(frozen=True)
class ModelShape:
    # Without the embeddings.
    parameters: int
    hidden_size: int

    @classmethod
    def parse(cls, size: float | str | None, hidden_size: int | None) -> "ModelShape | None":
        """The model of `--model-size` and `--hidden-size`, if they are given.

        >>> ModelShape.parse("1.5B", 2048)
        ModelShape(parameters=1500000000, hidden_size=2048)
        """
        if size is None and hidden_size is None:
            return None
        if size is None or hidden_size is None:
            raise RecipeError("give both --model-size and --hidden-size, such as 1B and 2048.")
        parameters = int(parse_number(str(size)) or 0)
        if parameters < hidden_size:
            raise RecipeError(
                f"--model-size {quoted(str(size))} is not the size of a model of width "
                f"{hidden_size:,}. Give its number of parameters, such as 350M or 1.5B."
            )
        return cls(parameters, hidden_size)

    def flops_per_token(self, vocab_size: int | Int64s | Floats) -> Floats:
        """Of one forward pass, without attention over the context."""
        return 2 * (float(self.parameters) + self.hidden_size * np.asarray(vocab_size, np.float64))

    def along(self, curve: SizeCurve, mixture: Mixture) -> Floats:
        """FLOPs per byte of all the corpora, at each point of a curve."""
        tokens: Floats = mixture.total(curve.tokens)
        return self.flops_per_token(curve.vocab_sizes) * tokens / mixture.bytes

    def gains_from_more_ids(self, curve: SizeCurve, mixture: Mixture) -> bool:
        """Whether it could save over 1%, if the tokens went on falling as in the last tenth."""
        sizes, tokens = curve.vocab_sizes, mixture.total(curve.tokens)
        earlier = int(0.9 * (len(sizes) - 1))
        growth = np.log(max(sizes[-1], sizes[earlier] + 1) / sizes[earlier])
        larger = sizes[-1] * np.geomspace(1, 4)
        expected = (larger / sizes[-1]) ** (np.log(tokens[-1] / tokens[earlier]) / growth)
        costs = self.flops_per_token(larger) * expected
        return not is_within_1_percent(costs)[0]

    def cost(
        self, vocab_size: int, bytes_per_token: float, curve: SizeCurve | None, mixture: Mixture
    ) -> Cost:
        flops = float(self.flops_per_token(vocab_size)) / bytes_per_token
        embedding = self.hidden_size * vocab_size
        if curve is None:
            return Cost(flops, embedding, None, None)
        costs = self.along(curve, mixture)
        near = curve.vocab_sizes[is_within_1_percent(costs)]
        cheapest = int(curve.vocab_sizes[costs.argmin()])
        return Cost(flops, embedding, cheapest, (int(near[0]), int(near[-1])))


def is_within_1_percent(costs: Floats) -> NDArray[np.bool_]:
    return costs <= 1.01 * float(costs.min())
