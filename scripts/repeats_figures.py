"""What `max_repeats` does for a vocabulary, and what it costs.

repeats_figures.py TRAIN.jsonl [RUNS]. Each record's `text` is one file.
"""

import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from measuring import in_turn, merges_in, print_table, training

VARIANTS = {"plain": {}, "max_repeats: 4": {"max_repeats": 4}}
FEW_FILES = 3


def rarely_used(folder: Path, corpus: Path) -> int:
    """The learned tokens that at least one file uses, and fewer than FEW_FILES."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    files = np.zeros(tokenizer.get_vocab_size(), np.int64)
    with corpus.open(encoding="utf-8") as lines:
        while texts := [json.loads(line)["text"] for line in islice(lines, 64)]:
            for encoding in tokenizer.encode_batch_fast(texts):
                files[np.unique(np.array(encoding.ids, np.int64))] += 1
    learned = files[[tokenizer.token_to_id("".join(pair)) for pair in merges_in(folder)]]
    return int(((learned > 0) & (learned < FEW_FILES)).sum())


if __name__ == "__main__":
    corpus, runs = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 3
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, str(number)) for number, name in enumerate(VARIANTS)}
        commands = {
            name: training(
                {"vocab_size": 32_000, "corpus": {"path": str(corpus)} | keys}, folders[name]
            )
            for name, keys in VARIANTS.items()
        }
        costs = in_turn(commands, runs)
        rows = [(name, costs[name], rarely_used(folders[name], corpus)) for name in VARIANTS]
    print_table([("run", "time, peak memory", f"tokens in fewer than {FEW_FILES} files"), *rows])
