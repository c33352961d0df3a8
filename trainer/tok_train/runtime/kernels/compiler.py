"""The compiler's process: `python -m ...compiler FOLDER NAME...` writes each kernel to FOLDER/NAME.

Several processes may share one list. Each kernel goes to the first that creates its file.
"""

import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import register_jitable

from tok_train.runtime.kernels.building import key_of
from tok_train.runtime.kernels.entry import OPTIONS, entry_of
from tok_train.runtime.kernels.jit import HELPERS, KERNELS
from tok_train.runtime.kernels.loading import cpus, target_machine

# A kernel's arrays have no owner, so numba's reference counting is replaced by nothing.
_NO_COUNTING = """
define void @NRT_incref(ptr %owner) { ret void }
define void @NRT_decref(ptr %owner) { ret void }
"""


def compile_kernel(function: Callable[..., Any], symbol: str) -> dict[str, bytes]:
    """For each CPU, an object file that exports only the kernel's entry, as `symbol`."""
    pointer = numba.types.voidptr
    entry = numba.cfunc(pointer(pointer), error_model="numpy")(entry_of(function))
    module = llvm.parse_assembly(entry.inspect_llvm())
    module.link_in(llvm.parse_assembly(_NO_COUNTING))
    for value in (*module.functions, *module.global_variables):
        if value.name == entry.native_name:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = "internal"
    return {cpu: _machine_code(module.clone(), cpu, function.__name__) for cpu in cpus()}


def _machine_code(module: Any, cpu: str, name: str) -> bytes:
    machine = target_machine(cpu)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)  # It drops what the entry does not use.
    for value in (*module.functions, *module.global_variables):
        # At run time, there is only Python and the C library to call.
        if value.is_declaration and value.name.startswith(("NRT_", "numba_")):
            raise TypeError(f"the kernel {name} needs {value.name}. It must not allocate or print.")
    return bytes(machine.emit_object(module))


def main(folder: str, *names: str) -> None:
    for name in names:
        import_module(name.rpartition(".")[0])
    for helper in HELPERS:
        register_jitable(**OPTIONS)(helper)
    for name in names:
        try:
            file = Path(folder, name).open("xb")  # noqa: SIM115
        except FileExistsError:
            continue
        with file:
            key = key_of(KERNELS[name])
            file.write(pickle.dumps((key, compile_kernel(KERNELS[name], key)), protocol=5))


if __name__ == "__main__":
    main(*sys.argv[1:])
