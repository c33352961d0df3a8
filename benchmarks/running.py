"""Runs whole processes in turn, and measures their time and peak memory."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import peers

# A process's peak memory is never less than its parent's, so a small process starts each command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=open("stdout", "wb"))
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
_SLOW_PEER_SECONDS = 60


class Skipped(Exception):
    """A case lacks its input."""


class Failed(SystemExit):
    """A run ended with an error."""


class Sample(NamedTuple):
    seconds: float
    megabytes: float
    stdout: bytes


@dataclass
class Result:
    """The repeats of one run on one checkout. `folder` is their working folder."""

    folder: Path
    samples: list[Sample] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return statistics.median(sample.seconds for sample in self.samples)

    def merges(self) -> list[list[str]]:
        """The merges that the run wrote, if any."""
        path = self.folder / "out/tokenizer.json"
        return json.loads(path.read_bytes())["model"]["merges"] if path.exists() else []

    def __str__(self) -> str:
        megabytes = max(sample.megabytes for sample in self.samples)
        return f"{self.seconds:.{2 if self.seconds < 1 else 1}f} s, {megabytes:,.0f} MB"


@dataclass(eq=False)
class Run:
    """Python's arguments for one process, which starts in an empty folder and may write `out`."""

    arguments: Sequence[object]
    is_ours: bool = False
    has_empty_cache: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    # One for each checkout if the run is ours, and otherwise only one.
    results: list[Result] = field(default_factory=list)


def command(*arguments: object, **options: Any) -> Run:
    """`tok-train ARGUMENTS...`"""
    return Run(["-m", "tok_train", *arguments], is_ours=True, **options)


def lines(corpus: Path) -> dict[str, str]:
    """A recipe's source, with a line to a document."""
    return {"path": str(corpus), "documents": "line"}


@dataclass
class Bench:
    """The command line's options, and what a case needs to build and measure its runs."""

    corpora: Path
    scratch: Path
    caches: Path
    # The folders that hold each `tok_train` package. The first is the one being measured.
    checkouts: list[Path]
    peers: list[str]
    repeats: int
    shrink: int
    chart: Path | None
    has_mismatch: bool = False

    def corpus(self, name: str) -> Path:
        path = self.corpora / name
        if not path.exists():
            raise Skipped(f"there is no {path}")
        if path.is_file():  # Into the page cache.
            with path.open("rb") as file, Path(os.devnull).open("wb") as nowhere:
                shutil.copyfileobj(file, nowhere)
        return path

    def available(self, *names: str) -> Iterator[Path]:
        """Those of the corpora that exist. The others are named as skipped."""
        for name in names:
            try:
                yield self.corpus(name)
            except Skipped as reason:
                print(f"Skipped a corpus: {reason}.\n")

    def head(self, name: str, size: int) -> Path:
        """A file of a corpus's first lines, of about `size` bytes."""
        path = self.scratch / f"first-{size}-{name}"
        with self.corpus(name).open("rb") as file:
            path.write_bytes(file.read(size) + file.readline())
        return path

    def ids(self, count: int) -> int:
        """`count`, after `--shrink`. The 256 bytes stay."""
        return 256 + (count - 256) // self.shrink

    def recipe(self, corpus: object, ids: int = 50_000, **keys: Any) -> Path:
        """Writes a recipe. `corpus` is a file of lines, or the value of that key."""
        source = lines(corpus) if isinstance(corpus, Path) else corpus
        recipe = {"vocab_size": self.ids(ids), "pre_tokenizer": "gpt2", "corpus": source} | keys
        path = Path(tempfile.mkdtemp(dir=self.scratch), "recipe.yaml")
        path.write_text(json.dumps(recipe, ensure_ascii=False), encoding="utf-8")
        return path

    def training(self, corpus: object, ids: int = 50_000, **keys: Any) -> Run:
        return command(self.recipe(corpus, ids, **keys), "-o", "out")

    def peer(self, name: str, corpus: Path, ids: int = 50_000) -> Run | None:
        return Run([peers.__file__, name, corpus, self.ids(ids)]) if name in self.peers else None

    def output(self, run: Run) -> Path:
        """Runs once without timing, to make the input of other runs."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        self._sample(run, folder, 0)
        return folder / "out"

    def measure(self, runs: Iterable[Run | None]) -> None:
        """Fills each run's `results`. Taking turns spreads the machine's noise over all."""
        distinct = [run for run in dict.fromkeys(runs) if run]
        for run in distinct:
            count = len(self.checkouts) if run.is_ours else 1
            run.results = [Result(Path(tempfile.mkdtemp(dir=self.scratch))) for _ in range(count)]
        os.sync()  # Writing new inputs to disk would slow the runs.
        for repeat in range(self.repeats):
            for run in distinct:
                if repeat and not run.is_ours and run.results[0].seconds > _SLOW_PEER_SECONDS:
                    continue
                # A run can be slower or faster for what ran before it, so the order alternates.
                for checkout in sorted(range(len(run.results)), reverse=repeat % 2 == 1):
                    try:
                        self._repeat(run, checkout)
                    except Failed as failure:
                        if not checkout:
                            raise
                        print(f"Left out, since {failure}", file=sys.stderr)
                        del run.results[checkout]  # An old release lacks the newer options.

    def _repeat(self, run: Run, checkout: int) -> None:
        result, cached = run.results[checkout], set(self.caches.rglob("*"))
        sample = self._sample(run, result.folder, checkout)
        if set(self.caches.rglob("*")) != cached:  # That time included compiling.
            sample = self._sample(run, result.folder, checkout)
        result.samples.append(sample)

    def _sample(self, run: Run, folder: Path, checkout: int) -> Sample:
        shutil.rmtree(folder)
        folder.mkdir()
        path = [str(self.checkouts[checkout]), os.environ.get("PYTHONPATH", "")]
        cache = folder / "cache" if run.has_empty_cache else self.caches / str(checkout)
        settings = {
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
            "TOK_TRAIN_CACHE": str(cache),
        }
        arguments = [sys.executable, *map(str, run.arguments)]
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *arguments],
            capture_output=True,
            cwd=folder,
            env=os.environ | settings | run.environment,
        )
        stdout = (folder / "stdout").read_bytes()
        if done.returncode:
            said = (stdout + done.stderr).decode(errors="replace")[-2000:]
            raise Failed(f"{' '.join(arguments)} failed on {self.checkouts[checkout]}:\n{said}")
        seconds, peak = map(float, done.stdout.split())
        return Sample(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, stdout)
