"""Prints results as Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.running import Bench, Result, Run

DIFFERENT = "the merges differ"


@dataclass
class Row:
    """A run of ours, and what its time is divided by."""

    name: str
    run: Run
    baseline: Run | None = None
    target: float | None = None
    # Whether the run and its baseline must write the same merges.
    same: bool = False
    # A run whose time is subtracted before dividing.
    minus: Run | None = None


def print_table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Leaves out each column that is empty in every row."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    for number, row in enumerate(zip(*columns, strict=True)):
        print("| " + " | ".join(map(str, row)) + " |")
        if number == 0:
            print("|---" * len(row) + "|")
    print(flush=True)


def compare(bench: Bench, baseline: str, rows: Sequence[Row], *, as_speed: bool = False) -> None:
    """Measures the rows in turn, and prints them. `baseline` is the heading of that column.

    The ratio is our time over the baseline's, or with `as_speed`, the baseline's over ours.
    """
    bench.measure(run for row in rows for run in (row.run, row.baseline, row.minus))
    ratio = "times its speed" if as_speed else "times its time"
    headings = ["run", "tok-train", baseline, ratio, "target", "other checkout", "over the other"]
    cells = []
    for row in rows:
        ours, *others = row.run.results
        other = [others[0], _over(ours, others[0])] if others else ["", ""]
        cells.append([row.name, ours, *_against_baseline(bench, row, as_speed), *other])
    print_table(headings, cells)


def same_merges(bench: Bench, ours: Result, baseline: Result) -> bool:
    """Whether both wrote the same merges. If not, the command will fail at its end."""
    first, second = ours.merges(), baseline.merges()
    # gigabpe gives no id to a byte that the corpus lacks, and learns one more merge in its place.
    is_same = bool(first) and first == second[: len(first)] and len(second) - len(first) < 256
    bench.has_mismatch |= not is_same
    return is_same


def _against_baseline(bench: Bench, row: Row, as_speed: bool) -> list[object]:
    """The cells for the baseline, the ratio and the target."""
    target = f"{'at least' if as_speed else 'at most'} {row.target:g}" if row.target else ""
    if not row.baseline:
        return ["", "", target]
    ours, baseline = row.run.results[0], row.baseline.results[0]
    if row.same and not same_merges(bench, ours, baseline):
        return ["", DIFFERENT, target]
    seconds = ours.seconds - (row.minus.results[0].seconds if row.minus else 0)
    ratio = baseline.seconds / seconds if as_speed else seconds / baseline.seconds
    if row.target:
        target += (
            ": met" if (ratio >= row.target if as_speed else ratio <= row.target) else ": missed"
        )
    return [baseline, f"{ratio:.2f}", target]


def _over(ours: Result, other: Result) -> str:
    """Two releases may rightly learn other merges, so that is shown, but is no failure."""
    return f"{ours.seconds / other.seconds:.2f}" if ours.merges() == other.merges() else DIFFERENT
