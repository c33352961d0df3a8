"""What `parity` gains and costs, against plain BPE, on parallel text that training has not seen.

Each folder holds NAME.txt for each language, with a document or a sentence to a line.
"""

import argparse
import tempfile
from pathlib import Path

import tok_train
from measuring import in_turn, print_table, training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", type=Path, help="the folder of training text")
    parser.add_argument("dev", type=Path, help="the folder of parallel text that guides training")
    parser.add_argument("test", type=Path, help="the folder of other parallel text, to measure on")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    corpus = [
        {"name": path.stem, "path": str(path.resolve()), "documents": "line"}
        for path in sorted(options.languages.glob("*.txt"))
    ]
    rated = [one | {"ratio": (options.dev / f"{one['name']}.txt").stat().st_size} for one in corpus]
    plain = {"vocab_size": 32_000, "pre_tokenizer": "o200k", "corpus": corpus}
    parity = {"after": 16_000, "window": 100, "alpha": 2}
    recipes = {
        "plain": plain,
        "ratios": plain | {"corpus": rated, "parity": parity},
        "dev set": plain | {"parity": parity | {"dev": str(options.dev.resolve())}},
    }
    rows: list[list[object]] = [["training", "Gini", "worst / best", "all tokens", "cost"]]
    with tempfile.TemporaryDirectory() as folder:
        commands = {name: training(one, Path(folder, name)) for name, one in recipes.items()}
        for name, cost in in_turn(commands, options.runs).items():
            report = tok_train.evaluate(Path(folder, name), parallel=options.test, quiet=True)
            (one,) = report.parallel.tokenizers.values()
            tokens = sum(one.tokens.values())
            rows.append([name, f"{one.gini:.4f}", f"{one.worst_to_best:.2f}", f"{tokens:,}", cost])
    print_table(rows)


if __name__ == "__main__":
    main()
