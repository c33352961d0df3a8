"""Shorthands for the tests of training."""

import json
import random
import subprocess
import sys
from pathlib import Path

import tok_train

ROOT = Path(__file__).parents[2]
PROGRAM = [sys.executable, "-m", "tok_train"]
ENGLISH = (ROOT / "corpora/english.txt").read_text(encoding="utf-8")
VIETNAMESE = (ROOT / "corpora/vietnamese.txt").read_text(encoding="utf-8")


def train(texts, vocab_size=1000, **keys):
    """On texts, or on the `corpus` key if they are None, until the merges run out."""
    return tok_train.train(
        {"vocab_size": vocab_size, "if_short": "shrink"} | keys, texts, quiet=True
    )


def model_of(result):
    return json.loads(getattr(result, "tokenizer", result).to_str())["model"]


def merges_of(result):
    return [tuple(pair) for pair in model_of(result)["merges"]]


def read_json(path):
    return json.loads(Path(path).read_bytes())


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def write_recipe(path="recipe.yaml", **keys):
    Path(path).write_text(json.dumps(keys, ensure_ascii=False), encoding="utf-8")
    return path


def run_program(*arguments, **options):
    return subprocess.run(
        [*PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options
    )


def random_text(words, distinct, seed=0):
    """Lines of made-up words, of which a few are common and most are rare."""
    rng = random.Random(seed)
    lexicon = [
        "".join(rng.choices("etaoinshrdlué", k=rng.choice([2, 3, 5, 8, 11, 19])))
        for _ in range(distinct)
    ]
    drawn = [lexicon[int(distinct * rng.random() ** 3)] for _ in range(words)]
    return "".join(" ".join(drawn[start : start + 9]) + "\n" for start in range(0, words, 9))
