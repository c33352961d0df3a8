"""Our version, and those of the libraries that can change a result."""

from importlib import import_module

from tok_train.runtime.errors import TokTrainError

__version__ = "0.3.0"


def library_versions() -> dict[str, str]:
    libraries = {name: import_module(name).__version__ for name in ("tokenizers", "numpy")}
    return {"tok-train": __version__} | libraries


def require_supported_tokenizers() -> None:
    """pip lets a later install replace `tokenizers` by a version that we cannot import."""
    version = import_module("tokenizers").__version__
    if not version.startswith("0."):
        raise TokTrainError(
            f"tokenizers {version} is installed, which has another interface; tok-train needs a "
            "version below 1.0. Give tok-train an environment of its own: run `uv tool install .` "
            "or `pipx install .` in its checkout."
        )
