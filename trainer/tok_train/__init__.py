"""Train BPE tokenizers from a recipe, and check, edit, export and compare them.

The names in `__all__` are the whole public interface. Every module in the package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.versions import __version__ as __version__

if TYPE_CHECKING:
    from tok_train.api import (
        Recipe,
        Result,
        audit,
        check,
        count,
        diff,
        embed,
        evaluate,
        export,
        import_tokenizer,
        prune,
        rebuild,
        rename,
        reserve,
        sweep,
        train,
        verify,
    )

__all__ = [
    "Recipe",
    "RecipeError",
    "Result",
    "TokTrainError",
    "audit",
    "check",
    "count",
    "diff",
    "embed",
    "evaluate",
    "export",
    "import_tokenizer",
    "prune",
    "rebuild",
    "rename",
    "reserve",
    "sweep",
    "train",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("tok_train.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
