"""Checks that `tokenizers` 1.0 gives the same ids for the samples and the starter recipes.

    python scripts/check_tokenizers_1.py PYTHON

PYTHON is the interpreter of another environment, which has `tokenizers` 1.0.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tok_train.storage.folder import TokenizerFolder

import tok_train
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens

ROOT = Path(__file__).resolve().parents[1]
STARTERS = ROOT / "trainer/tok_train/recipe/templates"
ENCODE = """
import json, sys, tokenizers
assert tokenizers.__version__.startswith("1."), tokenizers.__version__
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1]).compile()
json.dump([list(tokenizer.encode(text).ids) for text in json.load(sys.stdin)], sys.stdout)
"""


def recipes() -> dict[str, dict[str, object]]:
    samples = sorted(folder.name for folder in (ROOT / "tests/samples").iterdir())
    toy = {
        "corpus": [str(path) for path in sorted(ROOT.glob("corpora/*.txt"))],
        "if_short": "shrink",
    }
    return {name: {"extends": ROOT / f"configs/{name}.yaml"} for name in samples} | {
        f"{path.stem} (starter)": {"extends": path} | toy
        for path in sorted(STARTERS.glob("*.yaml"))
    }


def differing_texts(python: str, folder: TokenizerFolder) -> tuple[list[str], int]:
    """The texts that get other ids in 1.0, and how many were tried."""
    ours = folder.tokenizer
    texts = [*probe_texts(ours), *texts_with_added_tokens(ours)]
    printed = subprocess.check_output(
        [python, "-c", ENCODE, folder.file], input=json.dumps(texts), text=True
    )
    pairs = zip(texts, json.loads(printed), strict=True)
    return [text for text, ids in pairs if ids != ours.loaded.encode(text).ids], len(texts)


def main(python: str) -> int:
    failed = False
    for name, recipe in recipes().items():
        with tempfile.TemporaryDirectory() as scratch:
            tok_train.train(recipe, output=Path(scratch, "out"), quiet=True)
            differing, tried = differing_texts(python, TokenizerFolder.find(f"{scratch}/out"))
        print(
            f"{name}: {len(differing)} of {tried} texts get other ids", *map(ascii, differing[:3])
        )
        failed |= bool(differing)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
