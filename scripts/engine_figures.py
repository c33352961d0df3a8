"""tok-train against itself: phases, threads, pipelines, corpus forms, long words and memory.

The first file serves for everything but the table of phases, which has all of them.
"""

import argparse
import json
import os
import random
import statistics
import string
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import (
    in_turn,
    line_recipe,
    measure,
    print_table,
    require_same_merges,
    training,
    write_bytecode,
)

Rows = Iterator[list[object]]


def phases(corpus: Path, scratch: Path, runs: int) -> list[dict[str, float]]:
    """The median seconds of each phase, on two threads and on one. They take turns."""
    recipe = training(line_recipe(corpus), scratch / "phases")[3]
    command = [sys.executable, Path(__file__).with_name("phases.py"), recipe]
    rounds = [
        [json.loads(subprocess.check_output([*command, threads])) for threads in ("2", "1")]
        for _ in range(runs)
    ]
    return [
        {name: statistics.median(times[name] for times in alike) for name in alike[0]}
        for alike in zip(*rounds, strict=True)
    ]


def phase_rows(files: list[Path], scratch: Path, runs: int) -> Rows:
    for corpus in files:
        two, one = phases(corpus, scratch, runs)
        if corpus is files[0]:
            yield ["seconds", *two, "counting on one thread", "speed-up"]
        times = [*two.values(), one["counting"], one["counting"] / two["counting"]]
        yield [corpus.name, *(f"{value:.2f}" for value in times)]


def start_rows(scratch: Path, runs: int) -> Rows:
    write_bytecode()
    recipe = Path(__file__).parents[1] / "configs/quickstart.yaml"
    command = [sys.executable, "-m", "tok_train", recipe, "-o", scratch / "quickstart", "--force"]
    yield [
        f"{recipe.name}, first run",
        measure(command, {"TOK_TRAIN_CACHE": str(scratch / "cache")}),
    ]
    measure(command)
    yield [f"{recipe.name}, later runs", in_turn({"": command}, runs)[""]]


def pipeline_rows(corpus: Path, scratch: Path, runs: int) -> Rows:
    specials = [{"reserve": {"pattern": "<|reserved_{i}|>", "count": 256}}]
    default = line_recipe(corpus, pre_tokenizer="o200k", normalizer="NFC", special_tokens=specials)
    commands = {
        "gpt2": training(line_recipe(corpus), scratch / "gpt2"),
        "o200k, NFC, 256 special tokens": training(default, scratch / "o200k"),
        "gpt2, 256,000 ids": training(line_recipe(corpus, vocab_size=256_000), scratch / "large"),
        "gpt2, `--memory 400MB`": training(
            line_recipe(corpus), scratch / "tight", "--memory=400MB"
        ),
    }
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(1000)]
    for count in (1, 1000):
        recipe = line_recipe(corpus, forbidden_tokens=words[:count])
        commands[f"gpt2, {count:,} `forbidden_tokens`"] = training(recipe, scratch / f"no{count}")
    yield from map(list, in_turn(commands, runs).items())
    require_same_merges(scratch / "gpt2", scratch / "tight")


def write_forms(corpus: Path, scratch: Path) -> None:
    """Documents of about 4 kB, cut where gpt2 cuts too, so that all forms have the same words."""
    import re

    import pyarrow as pa
    import pyarrow.parquet as pq

    from tok_train.corpus.containers.streams import zstd

    text = corpus.read_bytes().decode()
    documents = re.findall(r".{4000}.*?[A-Za-z](?= )|.+", text, re.DOTALL)
    pq.write_table(pa.table({"text": documents}), scratch / "text.parquet", row_group_size=5000)
    with zstd.open(scratch / "text.jsonl.zst", "wt", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": one}, ensure_ascii=False) + "\n" for one in documents)
    (scratch / "small").mkdir()
    for number, document in enumerate(documents):
        (scratch / "small" / f"{number}.txt").write_bytes(document.encode())
    (scratch / "tenfold").mkdir()
    for number in range(10):
        (scratch / "tenfold" / f"{number}.txt").symlink_to(corpus.resolve())


def form_rows(corpus: Path, scratch: Path, runs: int) -> Rows:
    # In a process of its own: a child's peak memory starts from its parent's size.
    code = (
        "import sys, pathlib, engine_figures as e; e.write_forms(*map(pathlib.Path, sys.argv[1:]))"
    )
    subprocess.run(
        [sys.executable, "-c", code, corpus.resolve(), scratch],
        check=True,
        cwd=Path(__file__).parent,
    )
    os.sync()  # Writing the new files to disk would slow the runs.
    forms = {
        "plain file, one document": corpus.resolve(),
        "Parquet, 4 kB documents": scratch / "text.parquet",
        "`.jsonl.zst`, 4 kB documents": scratch / "text.jsonl.zst",
        f"{len(list((scratch / 'small').iterdir())):,} small files": scratch / "small",
        "the plain file ten times": scratch / "tenfold",
    }
    commands = {
        name: training(line_recipe(corpus) | {"corpus": str(path)}, scratch / f"form{number}")
        for number, (name, path) in enumerate(forms.items())
    }
    costs = in_turn(commands, runs)
    for number in range(1, len(forms)):
        require_same_merges(scratch / "form0", scratch / f"form{number}")
    yield from map(list, costs.items())


def long_word_rows(scratch: Path, runs: int) -> Rows:
    commands = {}
    for millions in (1, 10):
        path = scratch / f"dna{millions}.txt"
        path.write_bytes(random.Random(0).randbytes(millions * 10**6).translate(b"ACGT" * 64))
        recipe = line_recipe(path, vocab_size=4096)
        commands[f"one word of {millions} million DNA letters, 4,096 ids"] = training(
            recipe, scratch / path.stem
        )
    yield from map(list, in_turn(commands, runs).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    corpus, runs = options.files[0], options.runs
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print_table(
            [
                ["run", "time, peak memory"],
                *start_rows(scratch, runs),
                *long_word_rows(scratch, runs),
            ]
        )
        print_table(phase_rows(options.files, scratch, runs))
        heading = [corpus.name, "time, peak memory"]
        print_table(
            [heading, *pipeline_rows(corpus, scratch, runs), *form_rows(corpus, scratch, runs)]
        )


if __name__ == "__main__":
    main()
