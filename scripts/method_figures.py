"""What `superwords`, `base` and `whole_characters` gain, on text that training has not seen.

Files are split into blocks of 50 lines. The base, FacebookAI/roberta-base, comes from the Hub.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import measure, print_table, training

BASE = "FacebookAI/roberta-base"
BASE_SIZE = 50_265


def blocks(corpus: Path, every: int, first: int, target: Path) -> str:
    with corpus.open("rb") as lines, target.open("wb") as file:
        file.writelines(line for number, line in enumerate(lines) if number // 50 % every == first)
    return str(target)


def evaluated(tokenizers: list[str | Path], unseen: str) -> list[dict[str, Any]]:
    """Each tokenizer's entry in `tok-train eval --json`, with a line to a document."""
    command = [sys.executable, "-m", "tok_train", "eval", *tokenizers, "--corpus", unseen]
    report = json.loads(subprocess.check_output([*command, "--documents=line", "--json"]))
    return [one | one["overall"] for one in report["tokenizers"].values()]


def change(before: dict[str, Any], after: dict[str, Any]) -> str:
    old, new = before["tokens"], after["tokens"]
    return f"{old:,} to {new:,} tokens ({new / old - 1:+.2%})"


def prose_rows(prose: Path, scratch: Path) -> Iterator[list[object]]:
    seen, unseen = (
        blocks(prose, 4, 0, scratch / "seen.txt"),
        blocks(prose, 40, 2, scratch / "unseen.txt"),
    )
    plain = {"vocab_size": 64_000, "corpus": {"path": seen, "documents": "line"}}
    recipes = {
        "plain": plain,
        "super": plain | {"superwords": {"merges": 16_000}},
        "whole": plain | {"model": {"whole_characters": True}},
    }
    for name, recipe in recipes.items():
        measure(training(recipe, scratch / name))
    before, superwords, whole = evaluated([scratch / name for name in recipes], unseen)
    yield ["`superwords`", change(before, superwords)]
    everything = recipes["super"] | {"corpus": {"path": str(prose.resolve()), "documents": "line"}}
    yield [f"`superwords` on all of {prose.name}", measure(training(everything, scratch / "all"))]
    yield ["`whole_characters`", change(before, whole)]
    for kind in ("mixed", "partial"):
        key = f"{kind}_character_tokens"
        yield [f"its {kind}-character tokens", f"{before[key]:,} to {whole[key]:,}"]


def novel_rows(seen: Path, unseen: Path, scratch: Path) -> Iterator[list[object]]:
    plain = {"vocab_size": 64_000, "corpus": {"path": str(seen.resolve()), "documents": "line"}}
    measure(training(plain, scratch / "novels"))
    measure(training(plain | {"superwords": {"merges": 16_000}}, scratch / "super-novels"))
    scores = evaluated([scratch / "novels", scratch / "super-novels"], str(unseen))
    yield [f"`superwords` on {seen.name}", change(*scores)]


def base_rows(corpus: Path, scratch: Path) -> Iterator[list[object]]:
    seen, unseen = (
        blocks(corpus, 2, 0, scratch / "seen.txt"),
        blocks(corpus, 2, 1, scratch / "unseen.txt"),
    )
    recipe = {
        "vocab_size": BASE_SIZE + 2000,
        "base": BASE,
        "corpus": {"path": seen, "documents": "line"},
    }
    measure(training(recipe, scratch / "base"))
    yield ["`base`, lines with their ends", change(*evaluated([BASE, scratch / "base"], unseen))]
    records = scratch / "unseen.jsonl"
    lines = Path(unseen).read_text(encoding="utf-8").split("\n")
    records.write_text("".join(json.dumps({"text": line}) + "\n" for line in lines))
    yield ["`base`, lines without", change(*evaluated([BASE, scratch / "base"], str(records)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prose", type=Path, help="a large mixed corpus")
    parser.add_argument("new_language", type=Path, help="text in a language that the base lacks")
    parser.add_argument("novels", type=Path, nargs=2, help="real prose: to train on, and unseen")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print_table(
            [
                ["method", "result"],
                *prose_rows(options.prose, scratch),
                *novel_rows(*options.novels, scratch),
                *base_rows(options.new_language, scratch),
            ]
        )


if __name__ == "__main__":
    main()
