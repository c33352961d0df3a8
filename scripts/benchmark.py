"""tok-train beside other BPE trainers, as whole processes, on any UTF-8 text files with LF ends.

The peers come with the `bench` extra. Our merges must equal those of `tokenizers` first.
"""

import argparse
import json
import sys
import tempfile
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
from peers import GPT2_ONLY, PEERS

OURS = "tok-train"
Results = dict[str, dict[str, Cost]]


def compare(corpus: Path, options: argparse.Namespace, scratch: Path) -> dict[str, Cost]:
    def peer(name: str) -> Command:
        script = Path(__file__).with_name("peers.py")
        return [
            sys.executable,
            script,
            name,
            corpus,
            str(options.size),
            options.pattern,
            scratch / name,
        ]

    recipe = line_recipe(corpus, vocab_size=options.size, pre_tokenizer=options.pattern)
    ours = training(recipe, scratch / OURS)
    measure(ours)  # Compiles the kernels, and brings the file into the page cache.
    costs = {"tokenizers": measure(peer("tokenizers"))}
    require_same_merges(scratch / OURS, scratch / "tokenizers")
    print(f"{corpus.name}: the merges are identical to those of tokenizers", file=sys.stderr)
    names = [name for name in options.peers if options.pattern == "gpt2" or name not in GPT2_ONLY]
    repeated = {name: peer(name) for name in names if name not in options.once}
    costs |= in_turn({OURS: ours} | repeated, options.runs)
    costs |= in_turn({name: peer(name) for name in names if name not in costs}, 1)
    return {name: costs[name] for name in (OURS, *PEERS) if name in costs}


def draw(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6 * len(results) + 1, 2.6), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for panel, (corpus, costs) in zip(panels, results.items(), strict=True):
        seconds = [cost.seconds for cost in costs.values()]
        colours = ["#1f6feb" if name == OURS else "#b6bec8" for name in costs]
        panel.bar_label(panel.barh(list(costs), seconds, color=colours), fmt="%.1f s", padding=3)
        panel.set(title=corpus, xlim=(0, 1.25 * max(seconds)), xticks=[])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--size", type=int, default=50_000)
    parser.add_argument("--pattern", default="gpt2", choices=["gpt2", "llama3", "qwen2", "o200k"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--once", nargs="*", choices=PEERS, default=[], help="slow peers to run only once"
    )
    parser.add_argument("--json", type=Path, help="also write the figures here")
    parser.add_argument("--chart", type=Path, help="draw the times into this PNG")
    options = parser.parse_args()

    results: Results = {}
    for corpus in options.files:
        with tempfile.TemporaryDirectory() as scratch:
            results[f"{corpus.name} ({corpus.stat().st_size / 1e6:,.0f} MB)"] = compare(
                corpus, options, Path(scratch)
            )
    names = next(iter(results.values()))
    rows = ([name, *(costs[name] for costs in results.values())] for name in names)
    table: list[list[object]] = [["trainer", *results], *rows]
    if "gigabpe" in names:
        ratios = (costs["gigabpe"].seconds / costs[OURS].seconds for costs in results.values())
        table.append(["gigabpe's time over ours", *(f"{ratio:.1f}" for ratio in ratios)])
    print_table(table)
    if options.json:
        options.json.write_text(json.dumps(results, indent=2))
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()
