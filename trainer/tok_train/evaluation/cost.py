"""What a tokenizer costs a model of a given size, in FLOPs for each byte of text."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from tok_train.evaluation.curve import SizeCurve
from tok_train.runtime.arrays import Floats, Int64s
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import quoted

_PARAMETERS = re.compile(r"(\d[\d_]{0,20}(?:\.\d+)?(?:e\+?\d\d?)?)\s*([kmbt]?)", re.IGNORECASE)
# A minimum in the last 5% of a curve counts as at its end: the last merges often save nothing.
_NEAR_THE_END = 0.95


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
        match = _PARAMETERS.fullmatch(str(size).strip())
        unit = 1000 ** " kmbt".index(match[2].lower() or " ") if match else 0
        parameters = int(Decimal(match[1].replace("_", "")) * unit) if match else 0
        if parameters < hidden_size:
            raise RecipeError(
                f"--model-size {quoted(str(size))} is not the size of a model of width "
                f"{hidden_size:,}. Give its number of parameters, such as 350M or 1.5B."
            )
        return cls(parameters, hidden_size)

    def flops_per_token(self, vocab_size: int | Int64s) -> Floats:
        """Of one forward pass, without attention over the context."""
        return 2 * (float(self.parameters) + self.hidden_size * np.asarray(vocab_size, np.float64))

    def along(self, curve: SizeCurve, corpus_bytes: int) -> Floats:
        """FLOPs per byte of all the corpora, at each point of a curve."""
        tokens: Int64s = np.sum(list(curve.tokens.values()), axis=0)
        return self.flops_per_token(curve.vocab_sizes) * tokens / corpus_bytes

    def cost(self, vocab_size: int, bytes_per_token: float, curve: SizeCurve | None) -> Cost:
        flops = float(self.flops_per_token(vocab_size)) / bytes_per_token
        embedding = self.hidden_size * vocab_size
        if curve is None:
            return Cost(flops, embedding, None, None)
        costs = self.along(curve, 1)
        near = curve.vocab_sizes[is_within_1_percent(costs)]
        cheapest = int(curve.vocab_sizes[costs.argmin()])
        return Cost(flops, embedding, cheapest, (int(near[0]), int(near[-1])))


def is_within_1_percent(costs: Floats) -> NDArray[np.bool_]:
    return costs <= 1.01 * float(costs.min())


def is_near_the_end(vocab_size: int, curve: SizeCurve) -> bool:
    first, last = curve.vocab_sizes[[0, -1]].tolist()
    return bool(vocab_size - first >= _NEAR_THE_END * (last - first))
