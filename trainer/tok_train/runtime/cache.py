"""The folder where compiled kernels and character tables are kept between runs.

Each entry carries a checksum. One that is absent, damaged or unwritable only costs time.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from tok_train.runtime.atomic import replacing


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("TOK_TRAIN_CACHE") or Path(home, "tok-train"))


def entry_path(section: str, key: str) -> Path:
    return cache_folder() / section / sha256(key.encode()).hexdigest()[:32]


def read_entry(path: Path) -> bytes | None:
    with suppress(OSError):
        checksum, _, content = path.read_bytes().partition(b"\n")
        if sha256(content).hexdigest().encode() == checksum:
            return content
    return None


def write_entry(path: Path, content: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, is_synced=False) as scratch:
            scratch.write_bytes(sha256(content).hexdigest().encode() + b"\n" + content)


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """The JSON value stored for `key`; it is computed and stored if absent or damaged."""
    path = entry_path("tables", key)
    if stored := read_entry(path):
        return json.loads(stored)
    value = compute()
    write_entry(path, json.dumps(value).encode())
    return value
