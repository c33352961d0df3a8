"""`eval` and `audit` against training, on the same text, a line to a document.

Each file trains a tokenizer of 50,000 ids, and is evaluated with it. Each tokenizer that
--tokenizers names is evaluated too, against training with its own pipeline and size.

--only fit times `eval --fit` against two runs of `eval`, with the file as both texts.
--only sweep times six sizes, evaluated on the file's first 10 MB, against one run of the largest.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import (
    Command,
    Cost,
    in_turn,
    line_recipe,
    measure,
    print_table,
    require_same_merges,
    training,
)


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
    return [corpus.name, name, before, after, ratio(after, before)]


def rows(corpus: Path, tokenizers: list[str], scratch: Path, runs: int) -> Iterator[list[object]]:
    own = scratch / "trained"
    for command in ("eval", "audit"):
        train = training(line_recipe(corpus), own)
        yield row(corpus, f"`{command}`", train, reading(command, own, corpus), runs)
    for name in tokenizers:
        train = training_like(name, corpus, scratch)
        yield row(corpus, f"`eval` of {name}", train, reading("eval", name, corpus), runs)


def fit_rows(corpus: Path, scratch: Path, runs: int) -> Iterator[list[object]]:
    own = scratch / "trained"
    measure(training(line_recipe(corpus), own))
    plain = reading("eval", own, corpus)
    fitted = [*plain, "--fit", corpus]
    measure([*fitted, "--limit", "1MB"])  # Fills the kernel cache.
    one, both = in_turn({"plain": plain, "fitted": fitted}, runs).values()
    two = Cost(2 * one.seconds, one.megabytes)
    yield [corpus.name, "`eval --fit`, against two `eval`", two, both, ratio(both, two)]


def sweep_rows(corpus: Path, scratch: Path, runs: int) -> Iterator[list[object]]:
    direct, output = scratch / "direct", scratch / "sweep"
    train = training(line_recipe(corpus), direct)
    sizes = "vocab_size=8000,16000,24000,32000,40000,50000"
    sweep = [
        *reading("sweep", direct.with_suffix(".yaml"), corpus),
        *("--limit", "10MB", "--vary", sizes, "-o", output, "--force"),
    ]
    measure([*sweep, "--set", "corpus.limit=50MB"])  # Fills the kernel cache.
    shutil.rmtree(output)
    one, six = in_turn({"train": train, "sweep": sweep}, runs).values()
    require_same_merges(direct, output / "50000")
    yield [corpus.name, "`sweep` of six sizes", one, six, ratio(six, one)]


def ratio(cost: Cost, baseline: Cost) -> str:
    return f"{cost.seconds / baseline.seconds:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tokenizers", nargs="*", default=[], help="Folders or model ids.")
    parser.add_argument("--only", choices=["fit", "sweep"], help="Time this instead.")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table: list[list[object]] = [
            ["corpus", "run", "baseline" if options.only else "training", "the run", "ratio"]
        ]
        for corpus in options.files:
            if options.only:
                timed = fit_rows if options.only == "fit" else sweep_rows
                table += timed(corpus, Path(folder), options.runs)
            else:
                table += rows(corpus, options.tokenizers, Path(folder), options.runs)
        print_table(table)


if __name__ == "__main__":
    main()
