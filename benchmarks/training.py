"""The cases that time training."""

import csv
import gzip
import json
import random
import statistics
import string
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.peers import WITH_OUR_MERGES
from benchmarks.running import Bench, Result, Run, command, lines
from benchmarks.tables import DIFFERENT, Row, compare, print_table, same_merges

_ROOT = Path(__file__).parents[1]
_BARE_IMPORTS = """
import numpy, pydantic, tokenizers, typer, yaml
class Model(pydantic.BaseModel):
    size: int
"""


def training(bench: Bench) -> None:
    """Training, against gigabpe."""

    def row(name: str, corpus: Path, target: float | None, ids: int = 50_000) -> Row:
        peer = bench.peer("gigabpe", corpus, ids)
        return Row(name, bench.training(corpus, ids), peer, target, same=True)

    prose = bench.corpus("prose.txt")
    warm = row("prose.txt", prose, 4)
    cold = replace(warm.run, has_empty_cache=True)
    rows = [
        row("1 MB of prose.txt, 8,000 ids", bench.head("prose.txt", 10**6), None, 8000),
        warm,
        Row("prose.txt, empty cache", cold, warm.baseline, same=True),
        row("prose.txt, 256,000 ids", prose, 3, 256_000),
    ]
    targets = {"novels.txt": 1.2, "code.txt": 5, "cjk.txt": 3.5, "tail.txt": 16}
    rows += [row(path.name, path, targets[path.name]) for path in bench.available(*targets)]
    compare(bench, "gigabpe", rows, as_speed=True)


def trainers(bench: Bench) -> None:
    """Training, beside each of the other trainers."""
    corpora = {"1 MB, 8,000 ids": (bench.head("prose.txt", 10**6), 8000)}
    for path in bench.available("novels.txt", "prose.txt", "code.txt", "cjk.txt"):
        corpora[path.name] = (path, 50_000)
    results: dict[str, dict[str, Result | None]] = {}
    for heading, (path, ids) in corpora.items():
        ours = bench.training(path, ids)
        runs = {"tok-train": ours, "tok-train, empty cache": replace(ours, has_empty_cache=True)}
        runs |= {name: run for name in bench.peers if (run := bench.peer(name, path, ids))}
        bench.measure(runs.values())
        column = results[heading] = {name: run.results[0] for name, run in runs.items()}
        if len(ours.results) > 1:
            column["other checkout"] = ours.results[1]
        for name in runs.keys() & WITH_OUR_MERGES:
            if not same_merges(bench, ours.results[0], runs[name].results[0]):
                column[name] = None
    rows = ([name, *(one[name] or DIFFERENT for one in results.values())] for name in column)
    print_table(["trainer", *results], rows)
    if bench.chart:
        _draw(results, bench.chart)


def _draw(results: dict[str, dict[str, Result | None]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.4 * len(results) + 2, 2.8), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for panel, (corpus, column) in zip(panels, results.items(), strict=True):
        times = {name: result.seconds for name, result in column.items() if result}
        colours = ["#1f6feb" if name.startswith("tok-train") else "#b6bec8" for name in times]
        bars = panel.barh(list(times), list(times.values()), color=colours)
        panel.bar_label(bars, fmt="%.3g s", padding=3)
        panel.set(title=corpus, xlim=(0, 1.4 * max(times.values())), xticks=[])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def start_up(bench: Bench) -> None:
    """The quickstart, against the imports that it cannot avoid."""
    imports = Run(["-c", _BARE_IMPORTS])
    warm = command(_ROOT / "configs/quickstart.yaml", "-o", "out")
    rows = [
        Row("the quickstart", warm, imports, 1.5),
        Row("the quickstart, empty cache", replace(warm, has_empty_cache=True), imports, 5),
    ]
    compare(bench, "bare imports", rows)


def phases(bench: Bench) -> None:
    """The seconds of each phase, as the result of `train` reports them."""
    script = (
        "import json, sys, tok_train\n"
        "threads = int(sys.argv[2]) if sys.argv[2:] else None\n"
        "print(json.dumps(tok_train.train(sys.argv[1], output='out', threads=threads).seconds))"
    )
    runs = {
        path.name: Run(["-c", script, bench.recipe(path)], is_ours=True)
        for path in bench.available("prose.txt", "code.txt", "cjk.txt", "tail.txt")
    }
    if "tail.txt" in runs:
        runs["tail.txt, one thread"] = Run([*runs["tail.txt"].arguments, 1], is_ours=True)
    bench.measure(runs.values())
    names = ["start-up", "preparing", "counting", "merging", "writing"]
    rows = []
    for name, run in runs.items():
        repeats = []
        for sample in run.results[0].samples:
            seconds = json.loads(sample.stdout)
            repeats.append(seconds | {"start-up": sample.seconds - sum(seconds.values())})
        names += [phase for phase in repeats[0] if phase not in names]
        medians = (statistics.median(one[phase] for one in repeats) for phase in names)
        rows.append([name, *(f"{median:.2f}" for median in medians)])
    print_table(["seconds", *names], rows)


def settings(bench: Bench) -> None:
    """Recipe keys, flags and extreme corpora, against a plain run on prose.txt."""
    prose, rng = bench.corpus("prose.txt"), random.Random(0)
    plain = bench.training(prose)
    slots = [{"reserve": {"pattern": "<|reserved_{i}|>", "count": 256 // bench.shrink}}]
    usual = bench.training(prose, pre_tokenizer="o200k", normalizer="NFC", special_tokens=slots)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 9))) for _ in range(1000)]
    dna = bench.scratch / "dna.txt"
    dna.write_bytes(rng.randbytes(10**7 // bench.shrink).translate(b"ACGT" * 64))
    rows = [
        Row("`o200k`, NFC and 256 special tokens", usual, plain),
        Row("`--memory 400MB`", Run([*plain.arguments, "--memory=400MB"], True), plain, same=True),
        Row("1,000 `forbidden_tokens`", bench.training(prose, forbidden_tokens=words), plain),
        Row("prose.txt as one document", bench.training(str(prose)), plain),
        Row("one word of 10 million DNA letters, 4,096 ids", bench.training(dna, 4096)),
        *(Row(path.name, bench.training(path)) for path in bench.available("tail10.txt")),
    ]
    compare(bench, "plain", rows)


def pipelines(bench: Bench) -> None:
    """Unusual pipelines, against the default one."""
    prose = bench.corpus("prose.txt")
    default = bench.training(prose, 16_000, pre_tokenizer="o200k")
    trained = json.loads((bench.output(default) / "tokenizer.json").read_bytes())
    o200k = trained["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
    one_space = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
    marked_spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}

    def row(name: str, same: bool = False, **keys: Any) -> Row:
        run = bench.training(prose, 16_000, **{"pre_tokenizer": "o200k"} | keys)
        return Row(name, run, default, same=same)

    rows = [
        row(
            "a back-reference that caps runs, as `o200k`'s first option",
            pre_tokenizer={"split": r" ?(?<c>[^\s\p{N}])\k<c>{7}|" + o200k},
        ),
        row(
            "digits from the right by lookahead, then `o200k`",
            pre_tokenizer=[{"split": r"\d{1,3}(?=(?:\d{3})*\b)"}, "o200k"],
        ),
        row("NFKC, Replace of a regex, Strip", normalizer=["NFKC", one_space, "Strip"]),
        row(
            "Prepend and Replace, as in Llama 2",
            normalizer=[{"type": "Prepend", "prepend": "▁"}, marked_spaces],
            pre_tokenizer="none",
            model={"alphabet": "characters", "byte_fallback": True},
        ),
        row(
            "BertNormalizer and BertPreTokenizer",
            normalizer="BertNormalizer",
            pre_tokenizer="BertPreTokenizer",
            allow=["lost_text"],
        ),
        row(
            "UnicodeScripts, then `o200k`",
            pre_tokenizer=["UnicodeScripts", "o200k"],
            allow=["lost_text"],
        ),
        row(
            "`o200k` with a regex comment, which goes through `tokenizers`",
            pre_tokenizer={"split": "(?#comment)" + o200k},
            same=True,
        ),
    ]
    compare(bench, "`o200k`", rows)


def documents(corpus: Path, characters: int) -> list[str]:
    text = corpus.read_bytes().decode()
    return [text[start : start + characters] for start in range(0, len(text), characters)]


def write_documents(texts: list[str], path: Path) -> str:
    """Writes the texts as a `text` field, in the format that the file's name implies."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    records = (json.dumps({"text": text}, ensure_ascii=False) for text in texts)
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"text": texts}), path, row_group_size=1000)
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([text] for text in ["text", *texts])
    elif path.suffix == ".json":
        path.write_bytes(f"[{', '.join(records)}]".encode())
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress("\n".join(records).encode(), compresslevel=6))
    else:
        with pa.output_stream(path) as stream:  # It compresses a `.zst`.
            stream.write("\n".join(records).encode())
    return str(path)


def formats(bench: Bench) -> None:
    """File formats, against plain JSON Lines."""
    prose = bench.corpus("prose.txt")

    def run(texts: list[str], name: str) -> Run:
        return bench.training(write_documents(texts, bench.scratch / name), 8000)

    short, long = documents(prose, 1000), documents(prose, 4000)
    plain = run(short, "short.jsonl")
    targets = {".csv": 1.4, ".json": 1.4, ".jsonl.gz": 1.4, ".jsonl.zst": None, ".parquet": None}
    rows = [
        Row(f"`{suffix}`", run(short, f"short{suffix}"), plain, target, same=True)
        for suffix, target in targets.items()
    ]
    (folder := bench.scratch / "small").mkdir()
    for number, text in enumerate(long):
        (folder / f"{number}.txt").write_bytes(text.encode())
    small, one = bench.training(str(folder), 8000), run(long, "long.jsonl")
    rows.append(Row(f"{len(long):,} files of 4,000 characters", small, one, same=True))
    compare(bench, "`.jsonl`", rows)


def languages(bench: Bench) -> list[dict[str, Any]]:
    """A source for each file of languages/."""
    paths = sorted(bench.corpus("languages").glob("*.txt"))
    return [lines(path) | {"name": path.stem} for path in paths]


def parity_recipes(bench: Bench) -> dict[str, dict[str, Any]]:
    sources, dev = languages(bench), bench.corpus("parallel/dev")
    rated = [one | {"ratio": (dev / f"{one['name']}.txt").stat().st_size} for one in sources]
    parity = {"after": 16_000 // bench.shrink, "window": 100, "alpha": 2}
    plain = {"vocab_size": bench.ids(32_000), "pre_tokenizer": "o200k", "corpus": sources}
    return {
        "plain": plain,
        "`parity` by ratios": plain | {"corpus": rated, "parity": parity},
        "`parity` by a dev set": plain | {"parity": parity | {"dev": str(dev)}},
    }


def methods(bench: Bench) -> None:
    """The time of each method, against plain BPE."""
    runs = {name: bench.training(**recipe) for name, recipe in parity_recipes(bench).items()}
    plain = runs.pop("plain")
    rows = [Row(name, run, plain) for name, run in runs.items()]

    def run(corpus: object, ids: int, **keys: Any) -> Run:
        return bench.training(corpus, ids, pre_tokenizer="o200k", **keys)

    for path in bench.available("kernel.train.jsonl"):
        capped = run({"path": str(path), "max_repeats": 4}, 32_000)
        rows.append(Row("`max_repeats: 4`", capped, run(str(path), 32_000)))
    for path in bench.available("prose.txt"):
        joined = run(path, 64_000, superwords={"merges": 16_000 // bench.shrink})
        rows.append(Row("`superwords`", joined, run(path, 64_000)))
    compare(bench, "plain", rows)
