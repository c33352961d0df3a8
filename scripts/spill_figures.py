"""The most disk that counting takes, at one and at many copies of a corpus.

spill_figures.py CORPUS [MEMORY]. The budget should be too small to hold the counts.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from measuring import line_recipe, print_table

COPIES = (1, 10, 30)


def spilled_bytes(folder: Path) -> int:
    with suppress(FileNotFoundError):  # A file may be deleted between the listing and the look.
        return sum(path.stat().st_size for path in folder.rglob("*.run"))
    return 0


def peak_spill(corpus: Path, copies: int, memory: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with (folder / "corpus.txt").open("wb") as repeated:
            for _ in range(copies):
                with corpus.open("rb") as original:
                    shutil.copyfileobj(original, repeated)
        (folder / "recipe.yaml").write_text(json.dumps(line_recipe(folder / "corpus.txt")))
        command = ["count", "recipe.yaml", "-o", "counts.parquet", "--memory", memory, "--quiet"]
        process = subprocess.Popen([sys.executable, "-m", "tok_train", *command], cwd=folder)
        peak = 0
        while process.poll() is None:
            peak = max(peak, spilled_bytes(folder))
            time.sleep(0.02)
        if process.returncode:
            sys.exit("tok-train count failed.")
        return peak


if __name__ == "__main__":
    corpus, memory = Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "400MB"
    rows = [(copies, f"{peak_spill(corpus, copies, memory) / 1e6:.0f} MB") for copies in COPIES]
    print_table([("copies", "most disk"), *rows])
