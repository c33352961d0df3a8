"""The first run, which compiles the kernels."""

import subprocess
import sys

from tok_train.cache import kernel_folder
from tok_train.reporting import Reporter
from tok_train.resources import TIGHT_BUDGET


def announce_or_precompile(reporter: Reporter, budget: int) -> None:
    """Call it before numba is imported.

    The compiler never gives its memory back, so on a tight budget another process fills the cache.
    """
    folder = kernel_folder()
    is_empty = folder is None or not any(folder.glob("*/*.add_words-*.nbc"))
    is_due = folder is not None and budget < TIGHT_BUDGET and not (folder / "complete").exists()
    if is_empty or is_due:
        reporter.note("compiling the kernels; later runs load them from the cache.")
    if folder is not None and is_due:
        # Whatever this leaves undone is compiled here when it is needed.
        command = [sys.executable, "-P", "-m", __name__]
        if subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).returncode == 0:
            (folder / "complete").touch()


def _compile_every_kernel() -> None:
    from tok_train.corpus import json_kernel
    from tok_train.counting.batch_counter import BatchCounter
    from tok_train.counting.words import Words
    from tok_train.merging import cells, encoder, merger
    from tok_train.recipe.pipeline import Pipeline
    from tok_train.recipe.presets import PRESETS, split_step

    flags = dict.fromkeys(("normalized", "lstrip", "rstrip", "single_word"), False)
    steps = [*PRESETS["metaspace"], split_step("a") | {"behavior": "Removed"}]
    BatchCounter(Pipeline([{"type": "NFD"}], steps, [{"content": "<s>"} | flags]))
    cells.code_points(Words.of({}))
    encoder.Encoder([])
    merger.compile_kernels()
    json_kernel.compile_kernel()


if __name__ == "__main__":
    _compile_every_kernel()
