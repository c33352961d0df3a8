"""How much each source counts: weights and shares, as fractions and then as whole numbers."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal, localcontext
from fractions import Fraction

from tok_train.corpus.batch import ReadStats
from tok_train.corpus.sources.arguments import GivenSource
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.json_files import Json

# Where the exact common denominator is too large, the lightest source gets at least this weight.
_RESOLUTION = 2**16
# Normalizing and Metaspace can make up to 2**4 times the symbols that a source has bytes.
MOST_WEIGHTED_BYTES = 2**58
# How far shares may be from adding up to 1, as three times 0.333 is.
_ROUNDING = Fraction(1, 1000)


@dataclass(frozen=True)
class WeightedSource:
    """One source in the mix: a source of text, or one of those that a count file holds."""

    label: str
    stats: ReadStats = field(default_factory=ReadStats)
    # What its counts are multiplied by.
    weight: Fraction = Fraction(1)
    # Its part of all the bytes. `mixed` turns this into a weight.
    share: Fraction | None = None
    # Whether it was given a share, even after `mixed`. The temperature leaves such a source alone.
    has_share: bool = False
    # Sources with one name are one language or domain.
    name: str | None = None
    # For parity-aware training.
    ratio: Fraction | None = None
    # The number of the recipe's source that it comes from. A `counts:` source can bring several.
    entry: int = 0
    # Its keys as its recipe gave them, with the secrets of URLs hidden. Old count files lack them.
    keys: Json = field(default_factory=dict)
    # Of its words and counts: see digests.py.
    digest: int = 0
    # The commit that it was read from, on the Hugging Face Hub.
    commit: str | None = None
    # The part of `weight` that comes from a count file.
    saved_weight: Fraction = Fraction(1)

    @classmethod
    def declared(cls, given: GivenSource, entry: int) -> "WeightedSource":
        keys = given.keys
        share, ratio = (_exact(value) if value else None for value in (keys.share, keys.ratio))
        weight = _exact(keys.weight or 1)
        return cls(
            given.label,
            ReadStats(),
            weight,
            share,
            bool(share),
            keys.name,
            ratio,
            entry,
            keys.as_given(),
        )

    def taken_by(self, entry: "WeightedSource", saved_weight: Fraction) -> "WeightedSource":
        """A count file's source, with the mixing keys of the `counts:` source that takes it."""
        return replace(
            self,
            has_share=entry.has_share or self.has_share,
            name=entry.name or self.name,
            ratio=entry.ratio or self.ratio,
            entry=entry.entry,
            saved_weight=saved_weight,
        )

    @property
    def size(self) -> Fraction:
        """Its weighted bytes."""
        return self.weight * self.stats.bytes


def _exact(number: float) -> Fraction:
    return Fraction(str(number))


def check_shares(given: Sequence[GivenSource]) -> None:
    sharing = [one for one in given if one.keys.share]
    total = sum((_exact(one.keys.share or 0) for one in sharing), Fraction())
    is_all = len(sharing) == len(given)
    if sharing and (abs(total - 1) > _ROUNDING if is_all else total >= 1):
        rule = "make them add up to 1" if is_all else "leave some for the sources without a share"
        raise sharing[-1].error(f"shares add up to {float(total):g}; {rule}.", "share")


def mixed(
    entries: Sequence[WeightedSource], sources: Sequence[WeightedSource]
) -> list[WeightedSource]:
    """The sources, each with the weight that the weight or share of its entry gives it."""
    sizes = [Fraction()] * len(entries)
    for one in sources:
        sizes[one.entry] += one.saved_weight * one.stats.bytes
    weights = final_weights(entries, sizes)
    return [replace(s, weight=s.saved_weight * weights[s.entry], share=None) for s in sources]


def final_weights(
    sources: Sequence[WeightedSource], sizes: Sequence[Fraction | int]
) -> list[Fraction]:
    """Turn each share into the weight that gives it. `sizes` are the sources' bytes.

    To be half of the mix, 100 bytes must count as often as the other 300:

    >>> sources = [WeightedSource("large"), WeightedSource("small", share=Fraction(1, 2))]
    >>> final_weights(sources, [300, 100])
    [Fraction(1, 1), Fraction(3, 1)]
    """
    pairs = list(zip(sources, sizes, strict=True))
    for one, size in pairs:
        if one.share and not size:
            raise TokTrainError(
                f"{one.label} gave no text, so it cannot have a share. Fix or remove it."
            )
    unshared = sum(one.weight * size for one, size in pairs if one.share is None)
    shared = sum(one.share for one, _ in pairs if one.share)
    total = Fraction(unshared) / (1 - shared) if unshared else Fraction(sum(sizes))
    return [one.share * total / size if one.share else one.weight for one, size in pairs]


def tempered(sources: Sequence[WeightedSource], temperature: float) -> list[WeightedSource]:
    """Weigh the sources without a share so that each name's size follows size ** (1 / temperature).

    Their total size stays. At temperature 2, sizes of 9 to 1 become 3 to 1:

    >>> sources = [WeightedSource(".", ReadStats(bytes=size)) for size in (900, 100)]
    >>> [round(one.size) for one in tempered(sources, 2)]
    [750, 250]
    """
    if temperature == 1:
        return list(sources)
    # A source without a name is a group of its own.
    groups = {n: one.name or n for n, one in enumerate(sources) if one.size and not one.has_share}
    sizes: dict[str | int, Fraction] = defaultdict(Fraction)
    for number, group in groups.items():
        sizes[group] += sources[number].size
    # Unlike floats, decimals give the same power on every machine.
    with localcontext(Context(prec=15)):
        exponent = 1 / Decimal(str(temperature))
        powers = {
            group: Fraction((Decimal(size.numerator) / size.denominator) ** exponent)
            for group, size in sizes.items()
        }
    scale = sum(sizes.values()) / (sum(powers.values()) or Fraction(1))
    factors = {n: scale * powers[group] / sizes[group] for n, group in groups.items()}
    return [replace(one, weight=one.weight * factors.get(n, 1)) for n, one in enumerate(sources)]


def whole_weights(sources: Sequence[WeightedSource]) -> tuple[list[int], int]:
    """The weights times a common scale, and that scale."""
    weights = [one.weight for one in sources]
    scale = min(
        math.lcm(*(w.denominator for w in weights)),
        math.ceil(_RESOLUTION / min(*weights, Fraction(1))),
    )
    whole = [round(weight * scale) for weight in weights]
    pairs = zip(whole, sources, strict=True)
    if sum(weight * max(one.stats.bytes, 1) for weight, one in pairs) > MOST_WEIGHTED_BYTES:
        raise TokTrainError("these weights could overflow 64-bit counts. Bring them closer to 1.")
    return whole, scale


def mixed_by_size(
    given: Sequence[GivenSource], sizes: Sequence[int], temperature: float
) -> list[WeightedSource]:
    """The sources with the weights that training gives them, if they have these bytes."""
    sources = [
        replace(WeightedSource.declared(one, number), stats=ReadStats(bytes=sizes[number]))
        for number, one in enumerate(given)
    ]
    return tempered(mixed(sources, sources), temperature)
