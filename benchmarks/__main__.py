"""Measures the tok-train that this Python imports. docs/benchmarks.md has the method."""

import argparse
import compileall
import sys
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import tok_train
from benchmarks import commands, gains, streaming, training
from benchmarks.peers import PEERS
from benchmarks.running import Bench, Skipped

CASES = {
    "trainers": training.trainers,
    "training": training.training,
    "start-up": training.start_up,
    "commands": commands.commands,
    "scale": commands.scale,
    "formats": training.formats,
    "streaming": streaming.streaming,
    "phases": training.phases,
    "settings": training.settings,
    "pipelines": training.pipelines,
    "evaluation": commands.evaluation,
    "methods": training.methods,
    "parity": gains.parity,
    "parity-target": gains.parity_target,
    "repeats": gains.repeats,
    "gains": gains.gains,
    "pruning": gains.pruning,
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:15}{case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="default: all")
    add("--corpora", type=Path, required=True, metavar="DIR", help="the folder of the corpora")
    add("--against", type=Path, metavar="CHECKOUT", help="also run this checkout, in turn")
    add("--repeats", type=int, default=3, metavar="N", help="default: 3")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--chart", type=Path, metavar="PNG", help="draw the case `trainers`")
    add("--shrink", type=int, default=1, metavar="N", help="divide sizes by N, for toy corpora")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}. Choose from: {', '.join(CASES)}.")
    if not options.corpora.is_dir():
        parser.error(f"--corpora: {options.corpora} is not a folder.")
    if options.against and not (options.against / "trainer/tok_train").is_dir():
        parser.error(f"--against: {options.against} has no trainer/tok_train.")
    if min(options.repeats, options.shrink) < 1:
        parser.error("--repeats and --shrink must be at least 1.")
    return options


def main() -> None:
    options = _options()
    checkouts = [Path(tok_train.__file__).resolve().parents[1]]
    checkouts += [options.against.resolve() / "trainer"] if options.against else []
    for checkout in checkouts:  # As pip does, so that no run pays for it.
        compileall.compile_dir(checkout / "tok_train", quiet=2)
    print(f"Measuring {' against '.join(map(str, checkouts))}.")
    peers = [name for name in options.peers if find_spec(name)]
    for name in options.peers:
        print(f"{name} {version(name)}" if name in peers else f"Skipped {name}: not installed.")

    mismatches = []
    with tempfile.TemporaryDirectory() as caches:
        for name in options.cases or CASES:
            print(f"\n## {name}\n\n{CASES[name].__doc__}\n", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                bench = Bench(
                    corpora=options.corpora.resolve(),
                    scratch=Path(scratch),
                    caches=Path(caches),
                    checkouts=checkouts,
                    peers=peers,
                    repeats=options.repeats,
                    shrink=options.shrink,
                    chart=options.chart,
                )
                try:
                    CASES[name](bench)
                except Skipped as reason:
                    print(f"Skipped {name}: {reason}.")
                mismatches += [name] if bench.has_mismatch else []
    if mismatches:
        sys.exit(f"Merges that must be equal differ in: {', '.join(mismatches)}.")


if __name__ == "__main__":
    main()
