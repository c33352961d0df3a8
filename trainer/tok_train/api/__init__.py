"""One Python function for each command. The command line calls nothing else.

`tok_train` passes the public ones on. Each is imported on first use, so that `--help` starts at
once: __init__.pyi lists them, for `lazy_loader` and for type checkers alike.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
