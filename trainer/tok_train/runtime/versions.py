"""The versions of what shapes the result."""

from importlib import import_module

__version__ = "0.1.0"


def library_versions() -> dict[str, str]:
    libraries = {name: import_module(name).__version__ for name in ("tokenizers", "numba", "numpy")}
    return {"tok-train": __version__} | libraries
