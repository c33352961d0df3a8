"""Estimates how much faster a whole run is on many cores, on a machine that has few. Linux only.

One run is timed on one thread. In a second, the work is laid out for many threads, and each phase
is charged for what the cores could not share:

- serial: the CPU time of the main thread, and all the time in which another thread holds the GIL;
- longest shares: the CPU time of the busiest thread in each parallel stretch. The merge loop runs
  its threads' shares in turn, and adds up the longest share of each round.

The two are added, although they can overlap. The estimate knows nothing of memory bandwidth,
storage or the distance between cores, beyond a fixed allowance for each round of the merge loop.
"""

import argparse
import ctypes
import heapq
import json
import signal
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measuring import line_recipe, measure, print_table, require_same_merges, training

# An assumption: the time that many threads need to meet after a round of the merge loop.
SECONDS_PER_ROUND = 5e-6


class Accounts:
    """The seconds of each phase: on the clock, serial, and in the longest shares."""

    def __init__(self) -> None:
        import numpy as np

        self.seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.phase = "start-up"
        # The CPU time so far in which a thread other than the main one held the GIL.
        self.gil_seconds = np.zeros(1)
        self._before = self._clocks()

    def add(self, account: str, seconds: float) -> None:
        self.seconds[self.phase][account] += seconds

    def switch_to(self, phase: str) -> None:
        now = self._clocks()
        self.add("clock", now[0] - self._before[0])
        self.add("serial", now[1] - self._before[1])
        self.phase, self._before = phase, now

    @contextmanager
    def during(self, phase: str, then: str) -> Iterator[None]:
        self.switch_to(phase)
        yield
        self.switch_to(then)

    def _clocks(self) -> tuple[float, float]:
        return time.perf_counter(), time.thread_time() + float(self.gil_seconds[0])


def mark_phases(accounts: Accounts) -> None:
    """Counting and merging have progress bars. Laying out and indexing are one function each."""
    from tok_train.api import training as api
    from tok_train.merging import intake, merger

    class Marker(api.Reporter):
        @contextmanager
        def progress(self, label: str, *_: Any, **__: Any) -> Iterator[Callable[..., None]]:
            after = "writing" if label == "merging" else "summing and intake"
            with accounts.during("merging" if label == "merging" else "counting", after):
                yield lambda *_: None

    api.Reporter = Marker
    intake.Intake.cells = accounts.during("laying out", "laying out")(intake.Intake.cells)
    build_index = merger.build_index

    def indexing(*arguments: Any) -> Any:
        if accounts.phase != "merging":  # It is only being compiled.
            return build_index(*arguments)
        with accounts.during("indexing", "merging"):
            return build_index(*arguments)

    merger.build_index = indexing


def sample_the_gil(accounts: Accounts) -> Any:
    """A timer interrupts whichever thread is running. Returns its handler, which must be kept."""
    import numba

    libc, interval, main = ctypes.CDLL(None), 0.01, threading.get_ident()
    this_thread = ctypes.CFUNCTYPE(ctypes.c_ulong)(("pthread_self", libc))
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
    total = accounts.gil_seconds.ctypes.data
    pointer = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_double), *[ctypes.c_size_t] * 3)
    as_pointer = pointer(("memset", libc))  # With a length of 0, it only casts its argument.

    @numba.cfunc("void(int32)")
    def handler(_: int) -> None:
        if holds_gil() and this_thread() != main:
            as_pointer(total, 0, 0)[0] += interval

    libc.signal(signal.SIGPROF, ctypes.c_void_p(handler.address))
    signal.setitimer(signal.ITIMER_PROF, interval, interval)
    return handler


def time_the_threads(accounts: Accounts, threads: int) -> None:
    """Charge each phase for its busiest counting thread, and for the busiest core of each pool."""
    from tok_train.counting.scheduling.threads import ThreadedCount
    from tok_train.runtime import parallel

    def timed(function: Callable[..., Any], times: list[float]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            started = time.thread_time()
            try:
                return function(*arguments)
            finally:
                times.append(time.thread_time() - started)

        return run

    def charge(times: list[float]) -> None:
        """Give each piece of work to the core that is free first."""
        cores = [0.0] * threads
        for seconds in times:
            heapq.heapreplace(cores, cores[0] + seconds)
        accounts.add("longest", max(cores))
        times.clear()

    class TimedPool(ThreadPoolExecutor):
        def __enter__(self) -> "TimedPool":
            self.times: list[float] = []
            return self

        def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:
            return super().submit(timed(function, self.times), *arguments)

        def __exit__(self, *error: Any) -> None:
            super().__exit__(*error)
            charge(self.times)

    counting: list[float] = []
    count_until_paused = ThreadedCount._count_until_paused

    def count(*arguments: Any) -> None:
        count_until_paused(*arguments)
        while len(counting) < min(threads, arguments[1]):  # The last threads are still leaving.
            time.sleep(0.01)
        charge(counting)

    parallel.ThreadPoolExecutor = TimedPool
    ThreadedCount._work = timed(ThreadedCount._work, counting)
    ThreadedCount._count_until_paused = count


def merge_in_turn(accounts: Accounts, threads: int) -> None:
    """Replace the merge loop's threads by one that times each share. It compiles now."""
    import numba
    import numpy as np

    from tok_train.merging import intake, merger
    from tok_train.merging.merge_loop import GO_ON, Work, do_share, lead
    from tok_train.merging.segments import segment_count

    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p)
    clock_gettime, clock = (
        signature(("clock_gettime", ctypes.CDLL(None))),
        time.CLOCK_THREAD_CPUTIME_ID,
    )

    @numba.njit(_nrt=False)
    def now(timespec: Any) -> float:
        clock_gettime(clock, timespec.ctypes)
        return timespec[0] + timespec[1] * 1e-9

    @numba.njit(_nrt=False, nogil=True, error_model="numpy")
    def rounds(work: Work, timespec: Any) -> tuple[int, float, float]:
        """The outcome, the seconds in the leader's turns, and those in the longest shares."""
        serial = longest_shares = 0.0
        while True:
            started = now(timespec)
            outcome = lead(work)
            serial += now(timespec) - started
            if outcome != GO_ON:
                return outcome, serial, longest_shares
            longest = 0.0
            for number in range(segment_count(work.starts)):
                started = now(timespec)
                do_share(work, number)
                longest = max(longest, now(timespec) - started)
            serial, longest_shares = serial + SECONDS_PER_ROUND, longest_shares + longest

    def lead_alone(self: merger.Merger, work: Work) -> int:
        if len(self._cells.layouts) > threads:
            sys.exit("A thread has several segments, which this estimate does not add up.")
        started = time.thread_time()
        outcome, serial, longest = rounds(work, np.zeros(2, np.int64))
        accounts.add("serial", serial - (time.thread_time() - started))
        accounts.add("longest", longest)
        return outcome

    intake.usable_cores = lambda: threads
    merger.Merger._lead = lead_alone
    merger.compile_kernels()


def run_with_accounts(threads: int, result: Path, arguments: list[str]) -> None:
    """Train in this process, and write the seconds of each phase to `result`."""
    from tok_train.cli import app
    from tok_train.counting.scheduling import checkpoint
    from tok_train.runtime.machine import usable_cores

    accounts = Accounts()
    if threads > 1:
        merge_in_turn(accounts, threads)
        # Counting would take that much less time, and so save fewer checkpoints.
        slower = threads / usable_cores()
        checkpoint._SECONDS_BETWEEN = tuple(slower * one for one in checkpoint._SECONDS_BETWEEN)
        time_the_threads(accounts, threads)
        handler = sample_the_gil(accounts)  # noqa: F841
    mark_phases(accounts)
    sys.argv[1:] = arguments
    try:
        app.main()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        accounts.switch_to("")
        result.write_text(json.dumps(accounts.seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--memory", help="the budget of both runs")
    options = parser.parse_args()
    recipe = line_recipe(options.corpus)
    flags = [f"--memory={options.memory}"] if options.memory else []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)

        def run(name: str, threads: int) -> tuple[float, dict[str, dict[str, float]]]:
            command = training(recipe, scratch / name, f"--threads={threads}", *flags)
            result = scratch / f"{name}.json"
            cost = measure([sys.executable, __file__, "--run", str(threads), result, *command[3:]])
            return cost.seconds, json.loads(result.read_bytes())

        measure(training(line_recipe(Path(__file__), vocab_size=300), scratch / "compile"))
        whole, one = run("one", 1)
        _, many = run("many", options.threads)
        require_same_merges(scratch / "one", scratch / "many")

    # Starting and leaving the process gain nothing, and the second run compiles as it starts.
    del one["start-up"]
    rest = whole - sum(phase["clock"] for phase in one.values())
    rows = {"start-up and exit": (rest, rest, 0.0)} | {
        name: (one[name]["clock"], many[name]["serial"], many[name].get("longest", 0.0))
        for name in one
    }
    rows["whole process"] = tuple(map(sum, zip(*rows.values(), strict=True)))
    estimated = f"{options.threads} threads, estimated"
    table = [["seconds", "one thread, measured", "serial", "longest shares", estimated, "gain"]]
    for name, (alone, serial, longest) in rows.items():
        figures = (f"{seconds:.2f}" for seconds in (alone, serial, longest, serial + longest))
        table.append([name, *figures, f"{alone / (serial + longest):.1f}"])
    print_table(table)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        run_with_accounts(int(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
    else:
        main()
