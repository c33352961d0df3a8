"""The result of a sweep: what differs between its variants, and which of them no other beats."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from textwrap import fill
from typing import Any

from tok_train.evaluation.metrics import Results
from tok_train.evaluation.tables import WIDTH, Rows, fitted, mflops_form
from tok_train.runtime.results import Answer
from tok_train.runtime.text import printable

# A variant's value for each varied key.
Settings = dict[str, Any]

LEGEND = (
    "* marks the variants that no other beats, by being as good on every figure here and better on "
    "one. More bytes per token is better; for all the other figures, less."
)
_LONGEST_VALUE = 24


@dataclass(frozen=True)
class Variant:
    name: str
    output: Path
    settings: Settings
    # Whether no other variant is as good on every figure of the table, and better on one.
    unbeaten: bool


@dataclass
class SweepResult(Answer):
    variants: list[Variant]
    evaluation: Results

    def summary(self) -> str:
        """The tables of `eval`, and last the table of the variants."""
        settings = {variant.name: variant.settings for variant in self.variants}
        heads, *rows = variant_rows(settings, self.evaluation)
        # The settings repeat the names, so the numbers of the first table are enough here.
        rows = [[f"{number} {mark}", *cells] for number, (_, mark, *cells) in enumerate(rows, 1)]
        return (
            f"{self.evaluation}\n\n"
            f"{fitted([['variant', *heads[2:]], *rows])}\n{fill(LEGEND, WIDTH)}\n"
            f"Each variant is a folder in {self.variants[0].output.parent}, named as above."
        )


@dataclass(frozen=True)
class _Figure:
    heading: str
    form: str
    # One for each variant.
    values: list[float]
    more_is_better: bool = False


def _figures(results: Results) -> list[_Figure]:
    """The figures that variants are judged on. For the joined shares, no direction is better."""
    scores = list(results.tokenizers.values())
    # More ids always compress better, so their price counts too: in FLOPs, if they are known.
    if flops := [each.cost.flops_per_byte / 1e6 for each in scores if each.cost]:
        figures = [_Figure("MFLOPs/\nbyte", mflops_form(flops), flops)]
    else:
        figures = [_Figure("ids", ",", [each.vocab_size for each in scores])]
    for corpus, name in zip(results.corpora, _distinct_texts([*results.corpora]), strict=True):
        values = [each.corpora[corpus].bytes_per_token for each in scores]
        figures.append(_Figure(f"{name}\nbytes/token", ".3f", values, more_is_better=True))
    bits = [each.overall.bigram_bits_per_byte for each in scores]
    if known := [value for value in bits if value is not None]:
        figures.append(_Figure("bigram\nbits/byte", ".4f", known))
    if results.parallel:
        worst = [max(each.relative.values()) for each in results.parallel.tokenizers.values()]
        figures.append(_Figure("worst\nlanguage", ".2f", worst))
    return figures


def unbeaten(results: Results) -> list[str]:
    """The names of the tokenizers on the Pareto front."""
    columns = (
        [-value if figure.more_is_better else value for value in figure.values]
        for figure in _figures(results)
    )
    costs = list(zip(*columns, strict=True))

    def beats(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
        return one != other and all(a <= b for a, b in zip(one, other, strict=True))

    return [
        name
        for name, own in zip(results.tokenizers, costs, strict=True)
        if not any(beats(other, own) for other in costs)
    ]


def variant_rows(variants: Mapping[str, Settings], results: Results) -> Rows:
    """A row for each variant, by name: its mark, its settings and its figures."""
    figures, marked = _figures(results), unbeaten(results)
    keys = list(next(iter(variants.values())))
    rows = [["variant", "", *keys, *(figure.heading for figure in figures)]]
    columns = [_distinct_texts([settings[key] for settings in variants.values()]) for key in keys]
    columns += [[format(value, figure.form) for value in figure.values] for figure in figures]
    for name, *cells in zip(variants, *columns, strict=True):
        rows.append([name, "*" * (name in marked), *cells])
    return rows


def _distinct_texts(values: list[Any]) -> list[str]:
    """Values as short texts. Long ones are shown from just before the place where they differ.

    >>> _distinct_texts([None, "a" * 40 + "b", "a" * 40 + "c"])
    ['null', '…aaaaaaaaaaaab', '…aaaaaaaaaaaac']
    """
    texts = [one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for one in values]
    long = [text for text in dict.fromkeys(texts) if len(text) > _LONGEST_VALUE]
    shared = len(commonprefix(long)) if len(long) > 1 else 0  # noqa: RUF071
    start = max(shared - _LONGEST_VALUE // 2, 0)
    end = start + _LONGEST_VALUE
    short = {text: "…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in long}
    if len(set(short.values())) < len(short):
        short = {text: f"{cut} #{number}" for number, (text, cut) in enumerate(short.items(), 1)}
    return [printable(short.get(text, text)) for text in texts]
