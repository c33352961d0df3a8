"""Train BPE tokenizers from a recipe, and check, edit, export and compare them.

The names in `__all__` are the whole public interface. Every module in the package is private.
__init__.pyi lists the names, and each is imported on first use, so that `--help` starts at once.
"""

from typing import Any

import lazy_loader

from tok_train.runtime.versions import __version__ as __version__
from tok_train.runtime.versions import require_supported_tokenizers

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and not name.endswith("Error"):
        require_supported_tokenizers()
    return _load(name)
