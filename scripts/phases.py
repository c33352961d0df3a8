"""Where one run's time goes: phases.py RECIPE [THREADS]. Prints seconds by phase, as JSON."""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import psutil

from tok_train.api import training
from tok_train.cli import app
from tok_train.runtime.reporting import Reporter

PHASES = ("start-up", "counting", "summing", "merging", "writing")
moments = [psutil.Process().create_time() - psutil.boot_time()]


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Stopwatch(Reporter):
    """Counting and merging each have a progress bar, and the other phases lie around them."""

    @contextmanager
    def progress(self, label: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        moments.append(now())
        yield lambda amount: None
        moments.append(now())


if __name__ == "__main__":
    training.Reporter = Stopwatch
    with tempfile.TemporaryDirectory() as scratch:
        threads = [f"--threads={count}" for count in sys.argv[2:]]
        sys.argv[1:] = [sys.argv[1], "-o", f"{scratch}/out", "--quiet", *threads]
        try:
            app.main()
        finally:
            spans = (end - start for start, end in pairwise([*moments, now()]))
            print(json.dumps(dict(zip(PHASES, spans, strict=True))))
