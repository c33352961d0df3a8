"""The result of a sweep: a table of its variants, and the choice among them in plain sentences."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import fill
from typing import Any

from tok_train.evaluation.choice import Figure, Goal
from tok_train.evaluation.metrics import Results
from tok_train.evaluation.tables import WIDTH, Rows, evaluation_tables
from tok_train.runtime.results import Answer
from tok_train.runtime.text import counted, table

# A sentence names at most this many variants. The table has them all.
_MOST_NAMED = 4


@dataclass
class Variant:
    name: str
    # None if `train` would refuse it.
    output: Path | None
    settings: dict[str, Any]
    # Whether it is the choice, or tied with it.
    unbeaten: bool = False


@dataclass
class SweepResult(Answer):
    variants: list[Variant]
    # Of the variants that were trained, and then of the baselines.
    evaluation: Results
    _goal: Goal
    choice: str | None = None
    tied: list[str] = field(default_factory=list)
    ruled_out: dict[str, str] = field(default_factory=dict)
    # What trains the choice again.
    command: str | None = None
    # The variant with the least value of the figure to minimize.
    _least: str | None = None

    def choose(self, refused: Mapping[str, str], are_twins: Callable[[str, str], bool]) -> None:
        """Choose the smallest of the variants that qualify and tie for the least.

        `refused` says why a variant was not trained. Twins differ only in a seed.
        """
        goal, results, names = self._goal, self.evaluation, [one.name for one in self.variants]
        reasons = {**refused, **goal.ruled_out(results, [n for n in names if n not in refused])}
        self.ruled_out = {name: reasons[name] for name in names if name in reasons}
        if not (left := [name for name in names if name not in reasons]):
            return
        self._least = least = min(left, key=lambda name: goal.minimize.of(results, name))
        tied = [one for one in left if goal.is_tied(results, one, least) or are_twins(one, least)]
        self.choice = min(tied, key=lambda name: results.tokenizers[name].vocab_size)
        self.tied = [name for name in tied if name != self.choice]
        for variant in self.variants:
            variant.unbeaten = variant.name in tied

    @property
    def ok(self) -> bool:
        return self.choice is not None

    @property
    def baselines(self) -> list[str]:
        variants = {variant.name for variant in self.variants}
        return [name for name in self.evaluation.tokenizers if name not in variants]

    @property
    def numbers(self) -> dict[str, int]:
        """By name. Those without figures come last, so the numbers are those of `eval`'s tables."""
        names = dict.fromkeys([*self.evaluation.tokenizers, *(one.name for one in self.variants)])
        return {name: number for number, name in enumerate(names, 1)}

    def summary(self) -> str:
        results = self.evaluation
        tables = [evaluation_tables(results, marks_best=False)] if results.tokenizers else []
        lines = [*self.sentences(), *["Ruled out:"] * bool(self.ruled_out)]
        lines = [fill(line, WIDTH, break_on_hyphens=False) for line in lines]
        for name, reason in self.ruled_out.items():
            lines.append(fill(f"  {name}: {reason}", WIDTH, subsequent_indent="    "))
        lines += [self.whereabouts, f"  {self.command}"] if self.choice else []
        align = "rl" + "r" * len(self._goal.figures)
        return "\n\n".join([*tables, table(self.rows(), align), "\n".join(lines)])

    def rows(self) -> Rows:
        """For each variant and baseline: its number, its name, its figures and its standing."""
        figures, results = self._goal.figures, self.evaluation
        rows = [["", "variant", *(figure.noun for figure in figures), ""]]
        for name, number in self.numbers.items():
            is_measured = name in results.tokenizers
            cells = (one.text(one.of(results, name)) if is_measured else "-" for one in figures)
            rows.append([str(number), name, *cells, self.standing(name)])
        return rows

    def standing(self, name: str) -> str:
        if name == self.choice or name in self.tied:
            return "chosen" if name == self.choice else "tied"
        if name in self.ruled_out or name in self.baselines or not self._least:
            return "ruled out" if name in self.ruled_out else "baseline"
        return f"costs {self._goal.minimize.change(self.evaluation, name, self._least).change:+.1%}"

    @property
    def whereabouts(self) -> str:
        (folder,) = (one.output for one in self.variants if one.name == self.choice)
        return f"The choice is in {folder}. This trains it again:"

    def sentences(self) -> Iterator[str]:
        """The choice and why; what it costs against the first and the baselines; the other ones."""
        if self.choice is None:
            yield "No variant qualifies."
            yield "Relax a requirement, or vary other values."
            return
        goal, results, choice = self._goal, self.evaluation, self.choice
        left = [one.name for one in self.variants if one.name not in self.ruled_out]
        demands = " and ".join(one.text for one in goal.requirements)
        meeting = f" that meet {demands}" if demands else " left" * bool(self.ruled_out)
        rivals = f"Of the {len(left)} variants{meeting}"
        yield f"Choose {choice}."
        if len(left) == 1:
            yield f"It is the only variant that {f'meets {demands}' if demands else 'qualifies'}."
        elif choice == self._least:
            yield f"{rivals}, it is lowest in {goal.minimize.noun}."
        else:
            is_smaller = Figure("ids").change(results, choice, str(self._least)).change < 0
            yield (
                f"{rivals}, the lowest in {goal.minimize.noun} is {self._least}. The choice is "
                f"tied with that, and {'has fewer ids' if is_smaller else 'was given first'}."
            )
        if (first := next(iter(results.tokenizers))) != choice:
            yield f"Against the first variant ({first}): {self._compared(choice, first)}."
        for name in self.baselines:
            caveat = ", which loses text" * results.loses_text(name)
            yield f"Against {name}{caveat}: {self._compared(choice, name)}."
        measured = (name for name in self.ruled_out if name in results.tokenizers)
        faithful = [choice, *(name for name in measured if not results.loses_text(name))]
        free = min(faithful, key=lambda name: goal.minimize.of(results, name))
        if (price := goal.minimize.change(results, choice, free).change) > goal.tolerance:
            yield f"What you require costs {price:+.1%} in {goal.minimize.noun}, against {free}."
        if self.tied:
            yield f"Tied, within {goal.tolerance * 100:g}% or by chance: {_some(self.tied)}."
        if costlier := [name for name in left if name not in (choice, *self.tied)]:
            excess = [f"{name} ({self.standing(name).split()[1]})" for name in costlier]
            yield f"Above the lowest in {goal.minimize.noun}: {_some(excess)}."

    def _compared(self, name: str, other: str) -> str:
        results, goal, parts = self.evaluation, self._goal, list[str]()
        for figure in map(Figure, dict.fromkeys([goal.minimize, "tokens", "worst_language"])):
            if figure not in ("ids", "worst_language"):
                change = figure.change(results, name, other)
                parts.append(f"{figure.noun} {change.change:+.1%}")
                if change.interval and figure == goal.minimize:
                    parts[-1] += " (95% interval {:+.1%} to {:+.1%})".format(*change.interval)
            elif figure in goal.figures:
                own, theirs = (figure.text(figure.of(results, one)) for one in (name, other))
                parts.append(f"{figure.noun} {own} instead of {theirs}")
        return ", ".join(parts)


def _some(names: list[str]) -> str:
    """Names hold commas, so semicolons part them."""
    if len(names) > _MOST_NAMED:
        return f"{counted(len(names), 'variant')}, which the table marks"
    return "; ".join(names)
