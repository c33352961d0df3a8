"""A corpus with many distinct words: two threads against one, gigabpe, and a longer corpus.

gigabpe and the long corpus are timed once. The phases come from further runs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from engine_figures import phases
from measuring import in_turn, line_recipe, measure, print_table, require_same_merges, training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("short", type=Path)
    parser.add_argument("long", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--without-gigabpe", action="store_true")
    options = parser.parse_args()
    short, peers = options.short, Path(__file__).with_name("peers.py")
    with tempfile.TemporaryDirectory() as folder:
        scratch, recipe = Path(folder), line_recipe(short)
        first = f"tok-train, {short.name}"
        commands = {
            first: training(recipe, scratch / "two", "--threads=2"),
            "the same on one thread": training(recipe, scratch / "one", "--threads=1"),
        }
        measure(commands[first])  # Compiles the kernels, and brings the file into the page cache.
        costs = in_turn(commands, options.runs)
        require_same_merges(scratch / "one", scratch / "two")
        two, one = phases(short, scratch, options.runs)
        if not options.without_gigabpe:
            command = [sys.executable, peers, "gigabpe", short, "50000", "gpt2", scratch / "peer"]
            costs[f"gigabpe, {short.name}"] = measure(command)
        if options.long:
            command = training(line_recipe(options.long), scratch / "long", "--threads=2")
            costs[f"tok-train, {options.long.name}"] = measure(command)

    seconds = costs[first].seconds
    rows = ([name, cost, f"{cost.seconds / seconds:.2f}"] for name, cost in costs.items())
    print_table([["run", "time, peak memory", "over the first"], *rows])
    print_table(
        [
            ["seconds", *two],
            ["two threads", *(f"{value:.1f}" for value in two.values())],
            ["one thread", *(f"{value:.1f}" for value in one.values())],
            ["speed-up", *(f"{one[name] / two[name]:.2f}" for name in two)],
        ]
    )


if __name__ == "__main__":
    main()
