"""Unusual pipelines against the default one: pipeline_figures.py FILE [RUNS]."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from measuring import in_turn, line_recipe, measure, print_table, require_same_merges, training
from peers import regex

CAPPED_RUNS = r" ?(?<c>[^\s\p{N}])\k<c>{7}|" + regex("o200k")
ONE_SPACE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
MARKED_SPACES = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
PIPELINES: dict[str, dict[str, Any]] = {
    "the default: `o200k`": {},
    "a back-reference that caps runs, as `o200k`'s first option": {
        "pre_tokenizer": {"split": CAPPED_RUNS}
    },
    "digits from the right by lookahead, then `o200k`": {
        "pre_tokenizer": [{"split": r"\d{1,3}(?=(?:\d{3})*\b)"}, "o200k"]
    },
    "NFKC, Replace of a regex, Strip": {"normalizer": ["NFKC", ONE_SPACE, "Strip"]},
    "Prepend and Replace, as in Llama 2": {
        "normalizer": [{"type": "Prepend", "prepend": "▁"}, MARKED_SPACES],
        "pre_tokenizer": "none",
        "model": {"alphabet": "characters", "byte_fallback": True},
    },
    "BertNormalizer and BertPreTokenizer": {
        "normalizer": "BertNormalizer",
        "pre_tokenizer": "BertPreTokenizer",
    },
    "UnicodeScripts, then `o200k`": {"pre_tokenizer": ["UnicodeScripts", "o200k"]},
    "`o200k` with a regex comment, which goes through `tokenizers`": {
        "pre_tokenizer": {"split": "(?#comment)" + regex("o200k")}
    },
}


def main(corpus: Path, runs: int) -> None:
    default = line_recipe(corpus, vocab_size=16_000, pre_tokenizer="o200k")
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            name: training(default | keys, Path(folder, str(number)))
            for number, (name, keys) in enumerate(PIPELINES.items())
        }
        for command in commands.values():
            measure(command)  # Compiles the kernels that this pipeline needs.
        costs = in_turn(commands, runs)
        # The first pipeline and the last differ only in the path that splits the text.
        require_same_merges(Path(folder, "0"), Path(folder, str(len(PIPELINES) - 1)))
    first = next(iter(costs.values()))
    rows = ([name, cost, f"{cost.seconds / first.seconds:.2f}"] for name, cost in costs.items())
    print_table([["pipeline", "time, peak memory", "over the default"], *rows])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3)
