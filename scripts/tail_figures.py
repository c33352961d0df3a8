"""A corpus with many distinct words, and one ten times as long: threads, gigabpe and scaling.

gigabpe and the long corpus are timed once, between the runs of the short one. The phases come from
further runs.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from engine_figures import phases
from measuring import Cost, line_recipe, measure, print_table, require_same_merges, training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("short", type=Path)
    parser.add_argument("long", type=Path)
    options = parser.parse_args()
    short, peers = options.short, Path(__file__).with_name("peers.py")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        ours = training(line_recipe(short), scratch / "two", "--threads=2")
        runs = [measure(ours)]
        gigabpe = measure(
            [sys.executable, peers, "gigabpe", short, "50000", "gpt2", scratch / "peer"]
        )
        runs.append(measure(ours))
        long = measure(training(line_recipe(options.long), scratch / "long", "--threads=2"))
        runs.append(measure(ours))
        one_thread = measure(training(line_recipe(short), scratch / "one", "--threads=1"))
        require_same_merges(scratch / "one", scratch / "two")
        two, one = phases(short, scratch, runs=5)
        [long_phases] = phases(options.long, scratch, runs=1, thread_counts=("2",))

    seconds = statistics.median(cost.seconds for cost in runs)
    costs = {
        f"tok-train, {short.name}": Cost(seconds, max(cost.megabytes for cost in runs)),
        "the same on one thread": one_thread,
        f"gigabpe, {short.name}": gigabpe,
        f"tok-train, {options.long.name}": long,
    }
    rows = ([name, cost, f"{cost.seconds / seconds:.1f}"] for name, cost in costs.items())
    print_table([["run", "time, peak memory", "over the first"], *rows])
    print_table(
        [
            ["seconds", *two],
            ["two threads", *(f"{value:.1f}" for value in two.values())],
            ["one thread", *(f"{value:.1f}" for value in one.values())],
            ["speed-up", *(f"{one[name] / two[name]:.2f}" for name in two)],
            [options.long.name, *(f"{value:.1f}" for value in long_phases.values())],
        ]
    )


if __name__ == "__main__":
    main()
