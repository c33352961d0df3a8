"""The entry of a kernel: machine code that takes a Python tuple of arguments, and calls the kernel.

It checks each argument against the kernel's annotations, and releases the GIL. Unpacking arrays in
Python instead would hold the GIL for over a microsecond each. It uses only Python's stable ABI, so
one build serves every version of Python.
"""

from collections.abc import Callable
from itertools import product
from types import NoneType, UnionType
from typing import Any, get_args, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from tok_train.runtime.kernels.lowering import INT8, INT32, INT64, POINTER, call_c

# Kernels do not test for division by zero. Only kernels call helpers, and LLVM inlines them all.
OPTIONS = {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}

_ELEMENTS = (np.bool_, np.uint8, np.uint16, np.int32, np.uint32, np.int64, np.uint64, np.float64)
_TYPES = {int: types.int64, bool: types.boolean, float: types.float64, NoneType: types.none} | {
    NDArray[element]: numba.from_dtype(element)[::1]  # type: ignore[valid-type]
    for element in _ELEMENTS
}
# Python's Py_buffer, the numbers of some of its fields, and PyBUF_C_CONTIGUOUS | PyBUF_FORMAT.
_BUFFER = ir.LiteralStructType([POINTER, POINTER, INT64, INT64, INT32, INT32, *[POINTER] * 5])
_DATA, _NBYTES, _ITEMSIZE, _DIMENSIONS, _FORMAT = 0, 2, 3, 5, 6
_CONTIGUOUS_WITH_FORMAT = 0x3C
# A buffer's format for each kind of element. With the item's size, that settles the type.
_FORMATS = {"i": b"bhilq", "u": b"BHILQ", "f": b"d", "b": b"?"}


def entry_of(function: Callable[..., Any]) -> Any:
    """A function for numba to compile, from a `PyObject *` of the arguments to one of the result.

    If parameters are unions, the kernel is compiled for each combination, and those are tried in
    turn.
    """
    hints = get_type_hints(function)
    result, name = _numba_type(hints.pop("return")), function.__name__
    choices = [get_args(hint) if isinstance(hint, UnionType) else [hint] for hint in hints.values()]
    register_jitable(**OPTIONS)(function)
    entry = _raiser("TypeError", f"the arguments of the kernel {name} do not fit its annotations")
    fail = _raiser("IndexError", f"the kernel {name} went past the end of an array")
    for parameters in product(*choices):
        unpack = _unpacker(types.Tuple(list(map(_numba_type, parameters))))
        entry = _attempt(function, unpack, _packer(result), fail, entry)
    return entry


def _attempt(function: Any, unpack: Any, pack: Any, fail: Any, otherwise: Any) -> Any:
    def attempt(arguments: Any) -> Any:
        fits, values = unpack(arguments)
        if not fits:
            return otherwise(arguments)
        thread = _release_gil()
        try:
            result = function(*values)
        except Exception:
            _acquire_gil(thread)
            return fail(arguments)
        _acquire_gil(thread)
        return pack(result)

    return register_jitable(**OPTIONS)(attempt)


_release_gil = types.ExternalFunction("PyEval_SaveThread", types.voidptr())
_acquire_gil = types.ExternalFunction("PyEval_RestoreThread", types.none(types.voidptr))


def _numba_type(hint: Any) -> Any:
    if hint in _TYPES:
        return _TYPES[hint]
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(
            list(map(_numba_type, get_type_hints(hint).values())), hint
        )
    if getattr(hint, "__origin__", None) is tuple:
        return types.BaseTuple.from_types(list(map(_numba_type, get_args(hint))))
    raise TypeError(f"a kernel cannot take or return {hint}")


def _raiser(error: str, message: str) -> Any:
    """An intrinsic that sets a Python exception, and gives NULL."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = builder.load(ir.GlobalVariable(builder.module, POINTER, f"PyExc_{error}"))
        text = context.insert_const_string(builder.module, message)
        call_c(builder, "PyErr_SetString", ir.VoidType(), kind, text)
        return POINTER(None)

    return intrinsic(lambda typing, arguments: (types.voidptr(arguments), generate))


def _packer(result: Any) -> Any:
    """An intrinsic that makes a Python object of None, a bool, an int or a tuple of ints."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if result == types.boolean:  # A C long has 32 bits on Windows, and no more matter here.
            return call_c(builder, "PyBool_FromLong", POINTER, builder.zext(arguments[0], INT64))
        if isinstance(result, types.BaseTuple):
            arguments = cgutils.unpack_tuple(builder, arguments[0])
        numbers = [] if result == types.none else arguments
        formats = context.insert_const_string(builder.module, "L" * len(numbers))
        return call_c(builder, "Py_BuildValue", POINTER, formats, *numbers, fixed=1)

    return intrinsic(lambda typing, value: (types.voidptr(result), generate))


def _unpacker(parameters: Any) -> Any:
    """An intrinsic that gives whether a Python tuple fits these types, and its values if so."""
    outcome = types.Tuple([types.boolean, parameters])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = cgutils.alloca_once(builder, context.get_value_type(outcome), zfill=True)
        unpacking = _Unpacking(context, builder)
        values = unpacking.value(parameters, arguments[0])
        builder.store(context.make_tuple(builder, outcome, [cgutils.true_bit, values]), place)
        builder.branch(unpacking.end)
        builder.position_at_end(unpacking.end)
        call_c(builder, "PyErr_Clear", ir.VoidType())
        return builder.load(place)

    return intrinsic(lambda typing, arguments: (outcome(arguments), generate))


def _as_array(data: Any, length: int) -> Any:
    return numba.carray(data, length)


class _Unpacking:
    """Writes code that converts Python objects. If one does not fit, it jumps to `end`."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context, self._builder = context, builder
        self._buffer = cgutils.alloca_once(builder, _BUFFER)
        self.end = builder.append_basic_block()

    def value(self, kind: Any, item: Any) -> Any:
        context, builder = self._context, self._builder
        if isinstance(kind, types.Array):
            return self._array(kind, item)
        if isinstance(kind, types.BaseTuple):
            self._require(self._call("PyTuple_Size", INT64, item), len(kind))
            members = [
                self.value(member, self._call("PyTuple_GetItem", POINTER, item, INT64(index)))
                for index, member in enumerate(kind)
            ]
            return context.make_tuple(builder, kind, members)
        if kind == types.none:
            self._require(self._call("Py_IsNone", INT32, item), 1)
            return context.get_dummy_value()
        if kind == types.float64:
            value = self._call("PyFloat_AsDouble", ir.DoubleType(), item)
        elif kind == types.boolean:
            value = builder.trunc(self._call("PyObject_IsTrue", INT32, item), cgutils.bool_t)
        else:
            value = self._call("PyLong_AsLongLong", INT64, item)
        self._require(self._call("PyErr_Occurred", POINTER), None)
        return value

    def _array(self, kind: Any, item: Any) -> Any:
        builder, dtype = self._builder, np.dtype(str(kind.dtype))
        flags = INT32(_CONTIGUOUS_WITH_FORMAT)
        self._require(self._call("PyObject_GetBuffer", INT32, item, self._buffer, flags), 0)
        fields = cgutils.unpack_tuple(builder, builder.load(self._buffer))
        format_, is_of_kind = builder.load(fields[_FORMAT], typ=INT8), cgutils.false_bit
        # The caller's tuple keeps the array, and so its memory, alive.
        self._call("PyBuffer_Release", ir.VoidType(), self._buffer)
        for letter in _FORMATS[dtype.kind]:
            is_of_kind = builder.or_(is_of_kind, builder.icmp_unsigned("==", format_, INT8(letter)))
        self._require(is_of_kind, True)
        self._require(fields[_ITEMSIZE], dtype.itemsize)
        self._require(fields[_DIMENSIONS], 1)
        pointer = types.CPointer(kind.dtype)
        data = builder.bitcast(fields[_DATA], self._context.get_value_type(pointer))
        length = builder.udiv(fields[_NBYTES], INT64(dtype.itemsize))
        signature = kind(pointer, types.int64)
        return self._context.compile_internal(builder, _as_array, signature, [data, length])

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        return call_c(self._builder, name, result, *arguments)

    def _require(self, value: Any, wanted: int | None) -> None:
        builder, fitting = self._builder, self._builder.append_basic_block()
        fits = builder.icmp_unsigned("==", value, value.type(wanted))
        # At even odds, LLVM would take the kernel's loops for cold code, and spill their registers.
        builder.cbranch(fits, fitting, self.end).set_weights([1 << 20, 1])
        builder.position_at_end(fitting)
