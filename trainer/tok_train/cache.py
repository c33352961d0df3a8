"""Where compiled kernels and character tables are kept between runs."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any


def cache_folder(name: str) -> Path | None:
    """A writable folder of that name, or None: a run without a cache is slower, not wrong."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("TOK_TRAIN_CACHE")
    folder = Path(chosen, name) if chosen else Path(home, "tok-train", name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@cache
def kernel_folder() -> Path | None:
    """A folder for this very source and environment.

    numba notices neither a change to a helper or a constant in another file, nor NUMBA_BOUNDSCHECK.
    """
    package = Path(__file__).parent
    digest = sha256(repr((package, sys.prefix, os.environ.get("NUMBA_BOUNDSCHECK"))).encode())
    stages = ("corpus", "splitting", "counting", "merging")
    sources = [path for stage in stages for path in sorted((package / stage).glob("*.py"))]
    for path in (*sources, package / "jit.py", package / "intrinsics.py"):
        digest.update(path.read_bytes())
    return cache_folder(f"kernels-{digest.hexdigest()[:16]}")


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """The JSON value stored for `key`; it is computed and stored if absent or damaged."""
    folder = cache_folder("tables")
    if folder is None:
        return compute()
    path = folder / sha256(key.encode()).hexdigest()[:32]
    with suppress(OSError):
        checksum, _, stored = path.read_bytes().partition(b"\n")
        if sha256(stored).hexdigest().encode() == checksum:
            return json.loads(stored)
    value = compute()
    stored = json.dumps(value).encode()
    with suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(sha256(stored).hexdigest().encode() + b"\n" + stored)
        Path(file.name).replace(path)
    return value
