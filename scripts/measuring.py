"""What the benchmarks share: whole processes, timed, with their peak memory."""

import compileall
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

Command = Sequence[str | Path]
# A process's peak memory is never less than its parent's, so a small process starts each command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def measure(command: Command, environment: Mapping[str, str] | None = None) -> Cost:
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *command],
        capture_output=True,
        env={**os.environ, **(environment or {})},
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode()[-2000:]}")
    seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def in_turn(commands: Mapping[str, Command], runs: int) -> dict[str, Cost]:
    """Median time and highest peak. Taking turns spreads the machine's noise over all."""
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(runs)]
    return {
        name: Cost(
            statistics.median(costs[name].seconds for costs in rounds),
            max(costs[name].megabytes for costs in rounds),
        )
        for name in commands
    }


def line_recipe(corpus: Path, **keys: Any) -> dict[str, Any]:
    source = {"path": str(corpus.resolve()), "documents": "line"}
    return {"vocab_size": 50_000, "pre_tokenizer": "gpt2", "corpus": source} | keys


@cache
def write_bytecode() -> None:
    """As pip does for an installed package. Under PYTHONDONTWRITEBYTECODE, a checkout has none."""
    compileall.compile_dir(Path(find_spec("tok_train").origin).parent, quiet=2)


def training(recipe: dict[str, Any], output: Path, *flags: str) -> Command:
    write_bytecode()
    path = output.with_suffix(".yaml")
    path.write_text(json.dumps(recipe, ensure_ascii=False), encoding="utf-8")
    return [sys.executable, "-m", "tok_train", path, "-o", output, "--force", *flags]


def merges_in(folder: Path) -> list[list[str]]:
    merges: list[list[str]] = json.loads((folder / "tokenizer.json").read_bytes())["model"][
        "merges"
    ]
    return merges


def require_same_merges(first: Path, second: Path) -> None:
    if merges_in(first) != merges_in(second):
        sys.exit(f"The merges of {first.name} and {second.name} differ, so no times are compared.")


def print_table(rows: Iterable[Sequence[object]]) -> None:
    for number, row in enumerate(rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
        if number == 0:
            print("|---" * len(row) + "|")
    print()
