"""Compiling the hot loops with numba, and caching their machine code."""
