"""Kernels are built from their annotations, rebuilt when stale, and run without numba."""

import importlib
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

from tok_train.runtime import cache
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.kernels import building, jit, loading

TOY = """\
from typing import NamedTuple

import numpy as np

import toy_helpers
from tok_train.runtime.arrays import Bytes, Int64s
from tok_train.runtime.kernels.intrinsics import at, load_acquire, store_release
from tok_train.runtime.kernels.jit import kernel
from toy_helpers import advance

class Options(NamedTuple):
    scale: float
    negates: bool

@kernel
def pick(values: Bytes | Int64s, index: int, options: Options) -> tuple[int, int]:
    value = int(advance(at(values, index)) * options.scale)
    return -value if options.negates else value, len(values) + toy_helpers.EXTRA

@kernel
def wait(flags: Int64s) -> bool:
    store_release(flags, 0, 1)
    while not load_acquire(flags, 1):
        pass
    return True
"""
HELPERS = """\
import numpy as np
from tok_train.runtime.kernels.jit import helper

STEPS, EXTRA, UNUSED = np.array([1, 2]), 0, 5

@helper
def advance(value):
    return value + STEPS[0]
"""


class Toy:
    """Two toy kernels, with a cache of their own."""

    def __init__(self, folder, patch):
        self.folder = folder
        patch.syspath_prepend(folder)
        patch.setenv("TOK_TRAIN_CACHE", str(folder / "cache"))
        patch.setenv("NUMBA_BOUNDSCHECK", "1")
        patch.setattr(jit, "KERNELS", {})
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def imported(self, old="", new=""):
        """The module as a new run would import it, after an edit."""
        building._built.clear()
        for name, source in (("toy_helpers", HELPERS), ("toy_kernels", TOY)):
            (self.folder / f"{name}.py").write_text(source.replace(old, new))
        importlib.invalidate_caches()
        try:
            return importlib.import_module("toy_kernels")
        finally:
            del sys.modules["toy_kernels"], sys.modules["toy_helpers"]


@pytest.fixture
def toy(tmp_path, monkeypatch):
    return Toy(tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        module = Toy(tmp_path_factory.mktemp("toy"), patch).imported()
        call(module)
        module.wait(np.ones(2, np.int64))
        module.entry = building.from_cache("toy_kernels.wait", jit.KERNELS)
    return module


def call(module):
    return module.pick(np.array([10]), 0, module.Options(1.0, False))


def test_arguments_and_results_cross_over_whole(built):
    assert built.pick(np.array([7, 2**40]), np.int32(1), built.Options(2, True)) == (
        -(2**41) - 2,
        2,
    )
    read_only = np.frombuffer(b"\x00\xff\x00", np.uint8)
    assert built.pick(read_only, 1, built.Options(0.5, np.False_)) == (128, 3)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.zeros(4, np.int32), 0, (1.0, True)),
        (np.zeros(4, np.float64), 0, (1.0, True)),
        (np.zeros(4, ">i8"), 0, (1.0, True)),
        (np.zeros(4, np.int64)[::2], 0, (1.0, True)),
        (np.zeros((2, 2), np.int64), 0, (1.0, True)),
        ([0], 0, (1.0, True)),
        (np.zeros(4, np.int64), 0.5, (1.0, True)),
        (np.zeros(4, np.int64), 2**63, (1.0, True)),
        (np.zeros(4, np.int64), 0, (1.0,)),
        (np.zeros(4, np.int64), 0, None),
        (np.zeros(4, np.int64), 0),
    ],
)
def test_arguments_that_do_not_fit_the_annotations_are_refused(built, arguments):
    with pytest.raises(TypeError, match="kernel pick do not fit"):
        built.pick(*arguments)


@pytest.mark.parametrize("index", [-1, 4])
def test_bounds_checks_raise_an_error(built, index):
    with pytest.raises(IndexError, match="kernel pick"):
        built.pick(np.zeros(4, np.int64), index, (1.0, True))


def test_python_runs_while_a_kernel_does(built):
    flags, results = np.zeros(2, np.int64), []
    thread = threading.Thread(target=lambda: results.append(built.wait(flags)))
    thread.start()
    while not flags[0]:
        pass
    flags[1] = 1
    thread.join()
    assert results[0] is True


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("value + STEPS", "value - STEPS", ["pick"]),
        ("[1, 2]", "[3, 2]", ["pick"]),
        ("), 0, 5", "), 1, 5", ["pick"]),
        ("scale: float", "scale: int", ["pick"]),
        ("Bytes | Int64s", "Bytes", ["pick"]),
        ("flags, 0, 1", "flags, 0, 2", ["wait"]),
        ("), 0, 5", "), 0, 6", []),
        ("@kernel", "# A comment.\n@kernel", []),
    ],
)
def test_an_edit_makes_only_the_kernels_stale_that_depend_on_it(toy, old, new, stale):
    def keys(*edit):
        toy.imported(*edit)
        return {one.__name__: building.key_of(one) for one in jit.KERNELS.values()}

    before, after = keys(), keys(old, new)
    assert [name for name in before if before[name] != after[name]] == stale


def test_only_a_missing_stale_or_damaged_kernel_is_compiled(toy, capsys):
    def run(*edit):
        return call(toy.imported(*edit))[0], "compiling" in capsys.readouterr().err

    assert [run(), run(), run("[1, 2]", "[2, 2]"), run()] == [
        (11, True),
        (11, False),
        (12, True),
        (11, False),
    ]
    for entry in (toy.folder / "cache/kernels").iterdir():
        assert entry.stat().st_mode == (toy.folder / "toy_kernels.py").stat().st_mode
        entry.write_bytes(entry.read_bytes()[:-512] + bytes(512))
    assert run() == (11, True)


def test_kernels_are_compiled_once_where_no_cache_can_be_written(toy, monkeypatch, capsys):
    monkeypatch.setenv("TOK_TRAIN_CACHE", str(toy.folder / "toy_kernels.py/cache"))
    module = toy.imported()
    assert call(module) == (11, 1)
    assert module.wait(np.ones(2, np.int64))
    assert capsys.readouterr().err.count("compiling") == 1


def test_code_is_not_used_if_its_source_changed_after_the_import(toy):
    module = toy.imported()
    (toy.folder / "toy_helpers.py").write_text(HELPERS.replace("[1, 2]", "[5, 2]"))
    with pytest.raises(TokTrainError, match="changed while the program ran"):
        call(module)


def test_a_kernel_that_allocates_is_refused_when_it_is_built(toy):
    with pytest.raises(TokTrainError, match="must not allocate"):
        toy.imported("return True", "return np.arange(flags[0]).sum() > 0").wait(np.ones(2, int))


def test_a_wheels_code_for_the_oldest_cpu_runs_without_numba(built, tmp_path):
    symbol, code = pickle.loads(built.entry)
    oldest = dict.fromkeys(code, code[loading.cpus()[0]])
    cache.write_entry("kernels", "wait", pickle.dumps((symbol, oldest)), tmp_path)
    program = f"""
import pathlib, sys, numpy
sys.modules["numba"] = None
from tok_train.runtime import cache
from tok_train.runtime.kernels import loading
cache.PREBUILT = pathlib.Path({str(tmp_path)!r})
assert loading.load("wait", {{}})((numpy.ones(2, numpy.int64),)) is True
"""
    subprocess.run([sys.executable, "-c", program], check=True)
