"""The versions of what shapes the result."""

import tokenizers

from tok_train import __version__


def library_versions() -> dict[str, str]:
    import numba
    import numpy

    return {
        "tok-train": __version__,
        "tokenizers": tokenizers.__version__,
        "numba": numba.__version__,
        "numpy": numpy.__version__,
    }
