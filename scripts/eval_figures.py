"""`eval` and `audit` against training, on the same text, a line to a document.

Each file trains a tokenizer of 50,000 ids, and is evaluated with it. Each tokenizer that
--tokenizers names is evaluated too, against training with its own pipeline and size.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import Command, in_turn, line_recipe, measure, print_table, training


def reading(command: str, tokenizer: str | Path, corpus: Path) -> Command:
    options = ["--corpus", str(corpus), "--documents", "line"]
    return [sys.executable, "-m", "tok_train", command, tokenizer, *options]


def training_like(tokenizer: str, corpus: Path, scratch: Path) -> Command:
    recipe, program = scratch / "like.yaml", [sys.executable, "-m", "tok_train"]
    subprocess.run(
        [*program, "init", "--from", tokenizer, "-o", recipe, "--force"],
        check=True,
        capture_output=True,
    )
    source = json.dumps(line_recipe(corpus)["corpus"])
    return [*program, recipe, "--set", f"corpus={source}", "-o", scratch / "like", "--force"]


def row(corpus: Path, name: str, train: Command, run: Command, runs: int) -> list[object]:
    measure(train), measure(run)  # Fills the kernel cache.
    before, after = in_turn({"train": train, "run": run}, runs).values()
    return [corpus.name, name, before, after, f"{after.seconds / before.seconds:.2f}"]


def rows(corpus: Path, tokenizers: list[str], scratch: Path, runs: int) -> Iterator[list[object]]:
    own = scratch / "trained"
    for command in ("eval", "audit"):
        train = training(line_recipe(corpus), own)
        yield row(corpus, f"`{command}`", train, reading(command, own, corpus), runs)
    for name in tokenizers:
        train = training_like(name, corpus, scratch)
        yield row(corpus, f"`eval` of {name}", train, reading("eval", name, corpus), runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tokenizers", nargs="*", default=[], help="Folders or model ids.")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table: list[list[object]] = [["corpus", "run", "training", "the run", "ratio"]]
        for corpus in options.files:
            table += rows(corpus, options.tokenizers, Path(folder), options.runs)
        print_table(table)


if __name__ == "__main__":
    main()
