"""What `prune` costs on text that it has not seen, beside cutting the merge list short.

The corpus is split into blocks of 50 lines: every second block prunes, and the others measure.
"""

import argparse
import json
import tempfile
from pathlib import Path

from tokenizers import Tokenizer

import tok_train
from measuring import print_table
from method_figures import blocks
from tok_train.api import open_folder


def cut_short(tokenizer: Tokenizer, size: int) -> Tokenizer:
    """Without its last merges. Each merge must spell a token of its own, as in GPT-2's family."""
    document = json.loads(tokenizer.to_str())
    del document["model"]["merges"][size - tokenizer.get_vocab_size() :]
    return Tokenizer.from_str(json.dumps(document))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", help="a folder, a tokenizer.json or a Hugging Face model id")
    parser.add_argument("corpus", type=Path, help="a text file")
    parser.add_argument("--size", type=int, default=8000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        seen, unseen = (blocks(arguments.corpus, 2, n, scratch / f"{n}.txt") for n in (0, 1))
        tok_train.prune(arguments.tokenizer, scratch / "pruned", corpus=seen, size=arguments.size)
        original = open_folder(arguments.tokenizer).tokenizer.loaded
        tokenizers = {
            "original": original,
            "pruned": scratch / "pruned",
            "merge list cut short": cut_short(original, arguments.size),
        }
        results = tok_train.evaluate(tokenizers, {"unseen": unseen}).to_dict()["tokenizers"]
    tokens = {name: result["corpora"]["unseen"]["tokens"] for name, result in results.items()}
    rows = [[name, f"{n:,}", f"{n / tokens['original'] - 1:+.2%}"] for name, n in tokens.items()]
    print_table([["tokenizer", "tokens on unseen text", "change"], *rows])


if __name__ == "__main__":
    main()
