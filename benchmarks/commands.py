"""The cases that time the commands other than `train`."""

from pathlib import Path

from benchmarks.running import Bench, Run, command
from benchmarks.tables import Row, compare

_LOAD_AND_SAVE = """
import sys, tokenizers
tokenizers.Tokenizer.from_file(sys.argv[1]).save("tokenizer.json")
"""


def _reading(name: str, tokenizer: Path, corpus: Path, *arguments: object) -> Run:
    return command(name, tokenizer, *arguments, "--corpus", corpus, "--documents=line")


def _reserving(tokenizer: Path, count: int) -> Run:
    return command("reserve", tokenizer, "--pattern=<|slot_{i}|>", f"--count={count}", "-o", "out")


def commands(bench: Bench) -> None:
    """Each command on 256,000 ids, against a load and save in `tokenizers`."""
    prose, small = bench.corpus("prose.txt"), bench.head("prose.txt", 120_000)
    tokenizer = bench.output(bench.training(prose, 256_000))
    load = Run(["-c", _LOAD_AND_SAVE, tokenizer / "tokenizer.json"])
    reserve, verify = _reserving(tokenizer, 8), command("verify", tokenizer)
    prune = _reading("prune", tokenizer, small, f"--size={bench.ids(128_000)}", "-o", "out")
    export = command("export", tokenizer, "--format=gguf", "--inexact", "-o", "out")  # No eos.
    gguf = bench.output(export) / "tokenizer.gguf"
    rows = [
        Row("`show`", command("show", tokenizer, "Some text."), load, 1.5),
        Row("`eval`", _reading("eval", tokenizer, small), load, 3),
        Row("`diff`", _reading("diff", tokenizer, small, bench.output(reserve)), load, 3),
        Row("`audit`", _reading("audit", tokenizer, small), load, 4),
        Row("`reserve` of 8 slots", reserve, load, 4),
        Row("`prune` to half", prune, load, 6),
        Row("`export` to GGUF", export, load, 6),
        Row("`import` from GGUF", command("import", gguf, "-o", "out"), load, 6),
        Row("`verify`", verify, load, 7),
        Row(
            "what `--corpus prose.txt` adds to `verify`, against `eval` of it",
            _reading("verify", tokenizer, prose),
            _reading("eval", tokenizer, prose),
            target=2,
            minus=verify,
        ),
    ]
    compare(bench, "load and save", rows)


def scale(bench: Bench) -> None:
    """A million ids and 50,000 slots, against a quarter as many."""
    prose = bench.corpus("prose.txt")
    usual = bench.output(bench.training(prose))

    def runs(ids: int, slots: int) -> dict[str, Run]:
        train = bench.training(prose, ids)
        large, reserve = bench.output(train), _reserving(usual, slots)
        names = bench.scratch / f"names-{slots}.txt"
        names.write_text("".join(f"<|name_{number}|>\n" for number in range(slots)))
        fill = command("rename", bench.output(reserve), "--fill", names, "-o", "out")
        return {
            "`train`, a million ids": train,
            "load and save in `tokenizers`, a million ids": Run(
                ["-c", _LOAD_AND_SAVE, large / "tokenizer.json"]
            ),
            "`reserve` of 8 slots, a million ids": _reserving(large, 8),
            "`verify`, a million ids": command("verify", large),
            "`reserve` of 50,000 slots": reserve,
            "`rename --fill` of 50,000 slots": fill,
        }

    whole, quarter = runs(10**6, 50_000 // bench.shrink), runs(250_000, 12_500 // bench.shrink)
    rows = [
        Row(name, run, quarter[name], 4 if run.is_ours else None) for name, run in whole.items()
    ]
    compare(bench, "a quarter as many", rows)


def evaluation(bench: Bench) -> None:
    """The commands that read a whole corpus, against training on it."""
    rows = []
    for corpus in bench.available("prose.txt", "code.txt"):
        train = bench.training(corpus)
        tokenizer, sample = bench.output(train), bench.head(corpus.name, 10**7)
        sizes = ",".join(str(bench.ids(n * 1000)) for n in (8, 16, 24, 32, 40, 50))
        vary = ("--vary", f"vocab_size={sizes}", "-o", "out")
        runs = {
            "`eval`": _reading("eval", tokenizer, corpus),
            "`audit`": _reading("audit", tokenizer, corpus),
            "`eval --fit`": _reading("eval", tokenizer, corpus, "--fit", corpus),
            "`sweep` of six sizes": _reading("sweep", bench.recipe(corpus), sample, *vary),
        }
        rows += [Row(f"{name}, {corpus.name}", run, train) for name, run in runs.items()]
    compare(bench, "training", rows)
