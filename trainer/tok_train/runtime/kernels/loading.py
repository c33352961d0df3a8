"""Finds the machine code of a kernel, and loads it into this process.

A wheel has the code under the kernel's name. In a checkout, building.py finds or builds it.
"""

import ctypes
import pickle
import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from tok_train.runtime.cache import read_entry

# On x86-64, each kernel is built twice: for CPUs with these features, and for all others.
_X86_V3 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2")
# It keeps the GIL, which the kernel's entry releases, and raises any exception that the entry sets.
_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
_lock = threading.Lock()


def load(name: str, imported: Mapping[str, Callable[..., Any]]) -> Callable[[Any], Any]:
    """The kernel of this full name, as a function of a tuple of its arguments.

    If it must be built, so are all the other `imported` kernels that must.
    """
    import llvmlite.binding as llvm  # It takes 35 ms, which commands without kernels save.

    with _lock:
        stored = read_entry("kernels", name)
        if stored is None:
            from tok_train.runtime.kernels.building import from_cache

            stored = from_cache(name, dict(imported))
        symbol, code_by_cpu = pickle.loads(stored)
        engine, cpu = start_loader()
        engine.add_object_file(llvm.ObjectFileRef.from_data(code_by_cpu[cpu]))
        engine.finalize_object()
        return _ENTRY(engine.get_function_address(symbol))


def cpus() -> list[str]:
    """LLVM's names of the CPUs that kernels are built for. The first runs everywhere."""
    import llvmlite.binding as llvm

    is_x86 = llvm.get_process_triple().startswith("x86_64")
    return ["x86-64", "x86-64-v3"] if is_x86 else ["generic"]


def target_machine(cpu: str) -> Any:
    """It makes code that LLVM can load at any address, in the format that it loads here."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if cpu.startswith("x86") else "default"
    return target.create_target_machine(cpu, opt=3, reloc=relocation, jit=True)


@cache
def start_loader() -> tuple[Any, str]:
    """LLVM's loader, which owns the loaded code; and the best of `cpus` that this machine runs."""
    import llvmlite.binding as llvm

    cpu, *better = cpus()
    if better and all(map(llvm.get_host_cpu_features().get, _X86_V3)):
        cpu = better[0]
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(cpu)), cpu
