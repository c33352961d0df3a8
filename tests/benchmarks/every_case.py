"""Every benchmark, on toy corpora. It takes minutes, so only .ci/run names this file."""

import json
import random
import string
import subprocess
import sys

import tok_train
from helpers.training import ROOT


def write_corpora(folder):
    rng = random.Random(0)

    def text(lines, letters=string.ascii_lowercase):
        words = ["".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(2 * lines)]
        return "".join(" ".join(rng.choices(words, k=10)) + ".\n" for _ in range(lines))

    files = {f"{name}.txt": text(3000) for name in ("prose", "novels", "code", "cjk", "tail")}
    files |= {f"{name}.txt": text(500) for name in ("tail10", "novels.test", "vi")}
    for name in ("kernel.train", "kernel.test"):
        files[f"{name}.jsonl"] = "".join(json.dumps({"text": text(20)}) + "\n" for _ in range(30))
    for name, letters in {"en": "abcdefghijkl", "de": "äöüßmnopqrst"}.items():
        lines = text(1200, letters).splitlines(keepends=True)
        files[f"parallel/dev/{name}.txt"] = "".join(lines[:100])
        files[f"parallel/test/{name}.txt"] = "".join(lines[100:200])
        files[f"languages/{name}.txt"] = "".join(lines[200:])
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")
    for model in ("FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        recipe = {"vocab_size": 600, "pre_tokenizer": "gpt2"}
        tok_train.train(recipe, folder / "languages/de.txt", folder / model, quiet=True)


def test_every_case_prints_the_table_that_the_docs_show(tmp_path):
    write_corpora(tmp_path)
    options = ["--corpora", tmp_path, "--repeats=1", "--shrink=100"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    _, *cases = done.stdout.split("\n## ")
    docs = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert cases
    for case in cases:
        assert "there is no" not in case
        heading, _, *rows = (line for line in case.split("\n") if line.startswith("|"))
        assert rows
        name = case.partition("\n")[0]
        # Without gigabpe, the case `training` has no baseline.
        if f"## {name}\n" in docs and (name != "training" or "Skipped gigabpe" not in done.stdout):
            assert heading in docs
