"""Train BPE tokenizers from a recipe.

The names in `__all__` are the whole public interface. Every module in the package is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.versions import __version__ as __version__

if TYPE_CHECKING:
    from tok_train.recipe.schema import Recipe
    from tok_train.training.run import Result, train

__all__ = ["Recipe", "RecipeError", "Result", "TokTrainError", "train"]

_HOMES = {"Recipe": "recipe.schema", "Result": "training.run", "train": "training.run"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
