"""Checks that `tokenizers` 1.0 gives the same ids for the samples and the starter recipes,
and that the files which it saves of them open here with those ids.

    python scripts/check_tokenizers_1.py PYTHON

PYTHON is the interpreter of another environment, which has `tokenizers` 1.0.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import tok_train
from tok_train.storage.reading import open_tokenizer
from tok_train.tokenizer.hard_texts import probe_texts, texts_with_added_tokens

ROOT = Path(__file__).resolve().parents[1]
STARTERS = ROOT / "trainer/tok_train/recipe/templates"
ENCODE = """
import json, sys, tokenizers
assert tokenizers.__version__.startswith("1."), tokenizers.__version__
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer.save(sys.argv[2])
tokenizer = tokenizer.compile()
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


def differing_texts(python: str, file: Path) -> tuple[list[str], int]:
    """The texts that get other ids in 1.0 or from its saved copy, and how many were tried."""
    ours, copy = open_tokenizer(str(file)).tokenizer, file.with_name("saved.json")
    texts = [*probe_texts(ours), *texts_with_added_tokens(ours)]
    printed = subprocess.check_output(
        [python, "-c", ENCODE, file, copy], input=json.dumps(texts), text=True
    )
    loaded = [ours.loaded, open_tokenizer(str(copy)).tokenizer.loaded]
    pairs = zip(texts, json.loads(printed), strict=True)
    return [text for text, ids in pairs if any(one.encode(text).ids != ids for one in loaded)], len(
        texts
    )


def main(python: str) -> int:
    failed = False
    for name, recipe in recipes().items():
        with tempfile.TemporaryDirectory() as scratch:
            tok_train.train(recipe, output=Path(scratch, "out"), quiet=True)
            differing, tried = differing_texts(python, Path(scratch, "out/tokenizer.json"))
        print(
            f"{name}: {len(differing)} of {tried} texts get other ids", *map(ascii, differing[:3])
        )
        failed |= bool(differing)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
