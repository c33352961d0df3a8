"""Train BPE tokenizers from a recipe.

The names in `__all__` are the whole public interface. Every module in the package is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tok_train.errors import RecipeError, TokTrainError

if TYPE_CHECKING:
    from tok_train.recipe.schema import Recipe
    from tok_train.training import Result, train

__version__ = "0.1.0"
__all__ = ["Recipe", "RecipeError", "Result", "TokTrainError", "train"]

_HOMES = {"Recipe": "recipe.schema", "Result": "training", "train": "training"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
