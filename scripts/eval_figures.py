"""`eval` and `audit` against training, on the same text.

Each file is read a line a document. It trains a tokenizer of 50,000 ids, and is then evaluated with
that one and with each that --tokenizers names.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import Command, in_turn, line_recipe, measure, print_table, training


def reading(command: str, tokenizer: str | Path, corpus: Path) -> Command:
    options = ["--corpus", str(corpus), "--documents", "line"]
    return [sys.executable, "-m", "tok_train", command, tokenizer, *options]


def rows(corpus: Path, tokenizers: list[str], scratch: Path, runs: int) -> Iterator[list[object]]:
    own = scratch / "trained"
    commands = {
        "train": training(line_recipe(corpus), own),
        "eval": reading("eval", own, corpus),
        "audit": reading("audit", own, corpus),
        **{f"eval {name}": reading("eval", name, corpus) for name in tokenizers},
    }
    for command in commands.values():
        measure(command)  # Fills the kernel cache.
    costs = in_turn(commands, runs)
    for name, cost in costs.items():
        yield [corpus.name, name, cost, f"{cost.seconds / costs['train'].seconds:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tokenizers", nargs="*", default=[], help="Folders or model ids.")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table: list[list[object]] = [["corpus", "run", "time, peak memory", "over training"]]
        for corpus in options.files:
            table += rows(corpus, options.tokenizers, Path(folder), options.runs)
        print_table(table)


if __name__ == "__main__":
    main()
