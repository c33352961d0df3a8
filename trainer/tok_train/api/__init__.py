"""One Python function for each command. The command line calls nothing else.

`tok_train` passes the public ones on. Each is imported on first use, so that `--help` starts at
once: __init__.pyi lists them, for `lazy_loader` and for type checkers alike.
"""

from typing import Any

import lazy_loader

from tok_train.runtime.versions import require_supported_tokenizers

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        require_supported_tokenizers()
    return _load(name)
