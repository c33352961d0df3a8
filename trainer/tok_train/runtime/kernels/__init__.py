"""Kernels are the hot loops: Python functions that numba compiles ahead of time.

At run time, `jit` and `loading` run their machine code without numba. `building` makes that code,
in processes that import `compiler`, `entry` and `lowering`.
"""
