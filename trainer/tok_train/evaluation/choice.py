"""What a sweep's variants are judged by: their figures, the requirements, and what is a tie."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tok_train.evaluation.cost import parse_number
from tok_train.evaluation.metrics import Change, Results, relative_change
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.text import nearest, quoted

if TYPE_CHECKING:
    from tok_train.evaluation.run import Evaluation

# The figures of all the text, and what sentences call them.
_NOUNS = {
    "tokens": "tokens",
    "ids": "ids",
    "flops_per_byte": "FLOPs per byte",
    "worst_language": "worst language",
    "bigram_bits_per_byte": "bigram bits per byte",
}
_BY_CORPUS = {"tokens": "tokens", "bytes_per_token": "bytes per token"}
# A few unlike documents give an interval so wide that it would make any variant a tie.
_MOST_BY_CHANCE = 0.1


class Figure(str):
    """A figure as the user names it, such as `ids` or `tokens.code`."""

    @property
    def noun(self) -> str:
        kind, _, corpus = self.partition(".")
        return f"{_BY_CORPUS[kind]} of {corpus}" if corpus else _NOUNS[kind]

    def of(self, results: Results, name: str) -> float:
        kind, _, corpus = self.partition(".")
        scores = results.tokenizers[name]
        if kind == "worst_language" and results.parallel:
            return max(results.parallel.tokenizers[name].relative.values())
        if kind == "flops_per_byte" and scores.cost:
            return scores.cost.flops_per_byte
        score = scores.corpora[corpus] if corpus else scores.overall
        return scores.vocab_size if kind == "ids" else float(getattr(score, kind))

    def change(self, results: Results, name: str, other: str) -> Change:
        """From tokenizer `other` to `name`. Sums over the documents have an interval."""
        kind, _, corpus = self.partition(".")
        if kind not in ("tokens", "flops_per_byte", "bigram_bits_per_byte"):
            return Change(self.of(results, name) / self.of(results, other) - 1, None)
        mixture = results._mixture.only(corpus) if corpus else results._mixture
        return relative_change(mixture, *(results._amounts[one][kind] for one in (name, other)))

    def text(self, value: float) -> str:
        """
        >>> Figure("flops_per_byte").text(648_364_000), Figure("ids").text(32000)
        ('648.4M', '32,000')
        """
        if self == "flops_per_byte":
            power = min(len(f"{value:.0f}") - 1, 12) // 3
            return f"{value / 1000**power:#.4g}{' kMGT'[power]}".strip()
        return f"{value:,.0f}" if self.startswith(("tokens", "ids")) else f"{value:.3f}"


class Requirement(NamedTuple):
    figure: Figure
    is_upper: bool
    bound: float
    # As the user wrote it.
    text: str

    def missed_by(self, results: Results, name: str) -> str | None:
        value = self.figure.of(results, name)
        if value <= self.bound if self.is_upper else value >= self.bound:
            return None
        shown = self.figure.text(value)
        shown = f"{value:,}" if shown == self.figure.text(self.bound) else shown
        if self.figure == "worst_language" and results.parallel:
            relative = results.parallel.tokenizers[name].relative
            shown += f" ({max(relative, key=relative.__getitem__)})"
        return f"it misses {self.text}, with {shown}."


@dataclass(frozen=True)
class Goal:
    requirements: list[Requirement]
    minimize: Figure
    tolerance: float
    # All that the run measures of the whole text, and the others that are named here.
    figures: list[Figure]

    @classmethod
    def parse(
        cls, require: Sequence[str], minimize: str | None, tolerance: float | str, run: "Evaluation"
    ) -> "Goal":
        """The flags of those names. Each figure must be one that `run` measures."""
        needs = {
            "flops_per_byte": not run.model and "--model-size and --hidden-size",
            "worst_language": not run.languages and "--parallel",
            "bigram_bits_per_byte": not run.fit and "--fit",
        }
        known = [*_NOUNS, *(f"{kind}.{corpus}" for kind in _BY_CORPUS for corpus in run.corpora)]

        def figure(name: str, flag: str) -> Figure:
            if name not in known:
                raise RecipeError(
                    f"{flag}: there is no figure {quoted(name)}. {nearest(name, known)}"
                )
            if needs.get(name):
                raise RecipeError(f"{flag}: {name} needs {needs[name]}.")
            return Figure(name)

        requirements = [_requirement(text, figure) for text in require]
        least = figure(minimize or ("flops_per_byte" if run.model else "tokens"), "--minimize")
        if least.startswith("bytes_per_token"):
            better = least.replace("bytes_per_token", "tokens", 1)
            raise RecipeError(f"--minimize: more bytes per token are better. Minimize {better}.")
        measured = [Figure(name) for name in _NOUNS if not needs.get(name)]
        figures = dict.fromkeys([*measured, least, *(one.figure for one in requirements)])
        return cls(requirements, least, _fraction(tolerance), list(figures))

    def ruled_out(self, results: Results, variants: Collection[str]) -> dict[str, str]:
        """The variants that do not qualify, and why."""
        reasons = {}
        for name in variants:
            missed = (one.missed_by(results, name) for one in self.requirements)
            reasons[name] = " Also, ".join(filter(None, missed))
        left = [name for name in variants if not reasons[name]]
        if not all(map(results.loses_text, left)):
            why = "some text does not come back from it, so its figures cannot be compared."
            reasons |= dict.fromkeys(filter(results.loses_text, left), why)
        return {name: why for name, why in reasons.items() if why}

    def is_tied(self, results: Results, name: str, least: str) -> bool:
        excess = self.minimize.change(results, name, least)
        includes_zero = excess.interval is not None and excess.interval[0] <= 0
        could_be_chance = includes_zero and excess.change <= _MOST_BY_CHANCE
        return excess.change <= self.tolerance or could_be_chance


def _requirement(text: str, figure: Callable[[str, str], Figure]) -> Requirement:
    match = re.fullmatch(r"(.+)(<=|>=)(.+)", text)
    if not match or (bound := parse_number(match[3])) is None:
        raise RecipeError(
            f"--require {quoted(text)}: write FIGURE<=NUMBER or FIGURE>=NUMBER, in quotes for the "
            "shell: 'worst_language<=1.8'."
        )
    return Requirement(figure(match[1].strip(), "--require"), match[2] == "<=", bound, text.strip())


def _fraction(tolerance: float | str) -> float:
    """A bare 0.5 or 1 is refused: it may well be meant as a percentage.

    >>> _fraction("0.5%"), _fraction(0.02), _fraction("0")
    (0.005, 0.02, 0.0)
    """
    text = str(tolerance).strip()
    number = parse_number(text.removesuffix("%"))
    if number is None or not (text.endswith("%") or number < 0.1):
        raise RecipeError(f"--tolerance {quoted(text)}: write a percentage, such as 1% or 0.5%.")
    return number / 100 if text.endswith("%") else number
