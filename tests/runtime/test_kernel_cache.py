"""Kernels are loaded from the cache only if it is whole, and made from this source for this CPU."""

import importlib
import sys

import numpy as np
import pytest
from numba.core.codegen import JITCPUCodegen

from tok_train.corpus.parsing import utf8
from tok_train.runtime.kernels import compiled_cache
from tok_train.runtime.kernels.jit import kernel
from tok_train.runtime.reporting import Reporter

KERNEL = """\
from tok_train.runtime.kernels.jit import kernel
from tok_train.toy_constant import STEP

@kernel
def advance(value):
    return value + STEP
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a toy kernel afresh, as a new run would, and says whether it had to be compiled."""
    package = tmp_path / "tok_train"
    package.mkdir()
    (package / "toy_kernel.py").write_text(KERNEL)
    monkeypatch.setenv("TOK_TRAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(compiled_cache, "_PACKAGE_PARENT", tmp_path)
    monkeypatch.setattr("tok_train.__path__", [*sys.modules["tok_train"].__path__, str(package)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(step=1):
        (package / "toy_constant.py").write_text(f"STEP = {step}")
        compiled_cache.source_digest.cache_clear()
        importlib.invalidate_caches()
        advance = importlib.import_module("tok_train.toy_kernel").advance
        result = advance(10)
        del sys.modules["tok_train.toy_kernel"], sys.modules["tok_train.toy_constant"]
        return result, bool(advance._cache_misses)

    yield run
    compiled_cache.source_digest.cache_clear()


def test_a_change_in_an_imported_module_compiles_the_kernel_again(load):
    assert [load(1), load(1), load(2), load(1)] == [
        (11, True),
        (11, False),
        (12, True),
        (11, False),
    ]


def test_a_damaged_kernel_is_compiled_again(load, tmp_path):
    load()
    (entry,) = (tmp_path / "cache/kernels").iterdir()
    content = entry.read_bytes()
    entry.write_bytes(content[:1000] + bytes(512) + content[1512:])
    assert [load(), load()] == [(11, True), (11, False)]


def test_another_cpu_does_not_get_this_ones_code(load, monkeypatch):
    load()
    with monkeypatch.context() as patch:
        patch.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("another", "cpu", ""))
        assert load() == (11, True)
    assert load() == (11, False)


def test_on_a_tight_budget_another_process_compiles(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TOK_TRAIN_CACHE", str(tmp_path))
    is_utf8 = kernel(utf8.is_utf8.py_func)
    with compiled_cache.compiling_for(Reporter(), in_subprocess=True):
        assert not is_utf8(np.array([0xFF], np.uint8))
    assert (len(is_utf8._cache_hits), len(is_utf8._cache_misses)) == (1, 0)
    assert "compiling the kernels" in capsys.readouterr().err
