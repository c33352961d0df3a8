"""What `parity.target` gains and costs, against plain BPE, in a corpus with English and code."""

import argparse
from pathlib import Path

import tok_train
from measuring import print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", type=Path, help="a folder with NAME.txt for each language")
    parser.add_argument("english", help="more English text")
    parser.add_argument("code", help="code to train on, of which 40 MB are used")
    parser.add_argument("test_code", help="other code, to measure on")
    parser.add_argument("dev", type=Path, help="the folder of parallel text that guides training")
    parser.add_argument("test", type=Path, help="the folder of other parallel text, to measure on")
    options = parser.parse_args()
    corpus = [
        {"name": path.stem, "path": str(path), "documents": "line"}
        for path in sorted(options.languages.glob("*.txt"))
    ]
    corpus += [{"name": "en", "path": options.english}, {"path": options.code, "limit": "40MB"}]
    headings = ["worst language on dev", "on other sentences", "English tokens", "tokens of C"]
    rows, plain = [["training", *headings]], []
    for target in (None, 2, 1.8, 1.3):
        parity = target and {"dev": str(options.dev), "target": target}
        trained = tok_train.train({"vocab_size": 65_536, "corpus": corpus, "parity": parity})
        worst = []
        for folder in (options.dev, options.test):
            (one,) = tok_train.evaluate(trained, parallel=folder).parallel.tokenizers.values()
            worst.append(f"{max(one.tokens.values()) / one.tokens['en']:.2f}")
        (code,) = tok_train.evaluate(trained, corpora=options.test_code).tokenizers.values()
        tokens = [one.tokens["en"], code.overall.tokens]
        plain = plain or tokens
        costs = (f"{now / before - 1:+.1%}" for now, before in zip(tokens, plain, strict=True))
        rows.append(
            [f"`target: {target}`", *worst, *costs] if target else ["plain", *worst, "", ""]
        )
    print_table(rows)


if __name__ == "__main__":
    main()
