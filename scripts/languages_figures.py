"""Parity with very many languages: its time beside plain training's, and its memory.

The languages are made up. Each is a different stretch of a real language's file, whose letters are
shuffled in a way of its own.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import in_turn, print_table, training

# Trains, and prints the memory that the budget expects the process to need for merging.
_ESTIMATE = """
import sys
from tok_train.cli import app
from tok_train.methods.learner import learner
from tok_train.runtime.budget import TooLarge
from tok_train.runtime.machine import release_memory, resident_memory

def estimate(groups, spell, memory, *others):
    release_memory()
    before = resident_memory()
    try:
        take_in(groups, spell, 0, *others)
    except TooLarge as excess:
        print(before + excess.needed)
    sys.exit()

take_in, learner.take_in = learner.take_in, estimate
app.main()
"""


def write_languages(real: Path, folder: Path, count: int, size: int, dev_lines: int) -> list[str]:
    """Writes NAME.txt and dev/NAME.txt for each language, and returns the names."""
    texts = [path.read_text(encoding="utf-8") for path in sorted(real.glob("*.txt"))]
    (folder / "dev").mkdir()
    names = [f"language{number}" for number in range(count)]
    for number, name in enumerate(names):
        rng, text = random.Random(number), texts[number % len(texts)]
        start = rng.randrange(len(text) // 2)
        text = text[start : start + 20 * size]
        letters = sorted({letter for letter in text if letter.isalpha() and not letter.isupper()})
        cipher = str.maketrans(dict(zip(letters, rng.sample(letters, len(letters)), strict=True)))
        lines = [line for line in text.translate(cipher).split("\n") if line.strip()]
        rng.shuffle(lines)
        own = "\n".join(lines[dev_lines:]).encode()[:size].decode(errors="ignore")
        (folder / f"{name}.txt").write_text(own, encoding="utf-8")
        (folder / "dev" / f"{name}.txt").write_text("\n".join(lines[:dev_lines]), encoding="utf-8")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", type=Path, help="a folder with NAME.txt for real languages")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--bytes", type=int, default=12_000, help="of each language")
    parser.add_argument("--dev-lines", type=int, default=100)
    parser.add_argument("--size", type=int, default=128_000)
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        names = write_languages(
            options.languages, folder, options.count, options.bytes, options.dev_lines
        )
        corpus = [{"name": name, "path": f"{name}.txt"} for name in names]
        plain = {"vocab_size": options.size, "corpus": corpus}
        recipes = {
            "plain": plain,
            "ratios": plain | {"corpus": [one | {"ratio": 1} for one in corpus], "parity": {}},
            "dev set": plain | {"parity": {"dev": "dev"}},
        }
        commands = {
            name: training(recipe, folder / re.sub(r"\W", "", name), f"--memory={options.memory}")
            for name, recipe in recipes.items()
        }
        costs = in_turn(commands, options.runs)
        rows: list[list[object]] = [["training", "time, peak memory", "over plain", "estimate"]]
        for name, cost in costs.items():
            estimate = [sys.executable, "-c", _ESTIMATE, *commands[name][3:], "--quiet"]
            megabytes = int(subprocess.check_output(estimate, stderr=subprocess.DEVNULL)) / 1e6
            ratio = cost.seconds / costs["plain"].seconds
            rows.append([name, cost, f"{ratio:.1f}", f"{megabytes:,.0f} MB"])
    print_table(rows)


if __name__ == "__main__":
    main()
