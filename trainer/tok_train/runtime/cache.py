"""Keeps kernels and character tables between runs.

An entry is looked for among those that were built with the package, and then in the user's cache.
Each carries a checksum. One that is absent, damaged or unwritable only costs time.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from tok_train.runtime.atomic import replacing

# hatch_build.py fills it.
PREBUILT = Path(__file__).with_name("prebuilt")


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("TOK_TRAIN_CACHE") or Path(home, "tok-train"))


def read_entry(section: str, key: str) -> bytes | None:
    for folder in (PREBUILT, cache_folder()):
        with suppress(OSError):
            checksum, _, content = _path(folder, section, key).read_bytes().partition(b"\n")
            if sha256(content).hexdigest().encode() == checksum:
                return content
    return None


def write_entry(section: str, key: str, content: bytes, folder: Path | None = None) -> None:
    path = _path(folder or cache_folder(), section, key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, is_synced=False) as scratch:
            scratch.write_bytes(sha256(content).hexdigest().encode() + b"\n" + content)


def _path(folder: Path, section: str, key: str) -> Path:
    return folder / section / sha256(key.encode()).hexdigest()[:32]


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """The JSON value stored for `key`; it is computed and stored if absent or damaged."""
    if stored := read_entry("tables", key):
        return json.loads(stored)
    value = compute()
    write_entry("tables", key, json.dumps(value).encode())
    return value
