"""Turns a source of the recipe, or texts given in Python, into a plan for reading it."""

import glob
import runpy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tok_train.corpus.batch import Batch, Chunk, ReadStats, SourcePlan
from tok_train.errors import RecipeError
from tok_train.recipe.schema import Source
from tok_train.reporting import Reporter


def _batch(texts: list[str]) -> Batch:
    encoded = [text.encode() for text in texts]
    text = np.frombuffer(bytearray().join(encoded), np.uint8)
    ends = np.cumsum([len(part) for part in encoded], dtype=np.int64)
    return Batch(text, ends, ReadStats(len(texts), len(text)))


def _text_batch(data: bytes, lines: bool, first: bool) -> Batch:
    text = np.frombuffer(bytearray(data), np.uint8)
    ends = np.flatnonzero(text[:-1] == 10) + 1 if lines else np.empty(0, np.int64)
    ends = np.append(ends, len(text))
    return Batch(text, ends, ReadStats(len(ends) if lines else first, len(text)), len(text))


@dataclass
class _Texts:
    texts: Any

    def chunks(self) -> Iterator[Chunk]:
        texts = iter(self.texts)
        while group := list(islice(texts, 10_000)):
            yield partial(_batch, group)


@dataclass
class _Generator:
    path: Path
    name: str

    def chunks(self) -> Iterator[Chunk]:
        return _Texts(runpy.run_path(str(self.path))[self.name]()).chunks()


@dataclass
class _File:
    path: Path
    lines: bool

    def chunks(self) -> Iterator[Chunk]:
        with self.path.open("rb") as file:
            first = True
            while data := file.read(1 << 20) + file.readline():
                yield partial(_text_batch, data, self.lines, first)
                first = False


def plan_source(source: Source, folder: Path, reporter: Reporter) -> SourcePlan:
    if source.generator:
        file, _, name = source.generator.rpartition(":")
        if not (folder / file).is_file():
            raise RecipeError(f"{file}: no such file.")
        return SourcePlan(source.label, [_Generator((folder / file).absolute(), name)])
    found = sorted(glob.glob(source.label, root_dir=folder, recursive=True))  # noqa: PTH207
    paths = [(folder / name).absolute() for name in found]
    paths = [path for top in paths for path in (top, *sorted(top.rglob("*"))) if path.is_file()]
    if not paths:
        raise RecipeError(f"{source.label}: no such file.")
    files = [(path.name, path.stat().st_size) for path in paths]
    units = [_File(path, source.documents == "line") for path in paths]
    return SourcePlan(source.label, units, sum(size for _, size in files), files)


def plan_iterable(texts: object, field: list[str] | None = None) -> SourcePlan:
    return SourcePlan("texts", [_Texts(texts)], repeatable=False)


def compile_kernels() -> None:
    """Load the kernels that every source needs, before threads start."""
