"""Replaces a file in one step, so that no reader and no crash leaves half of it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, is_synced: bool = True) -> Iterator[Path]:
    """Yield a scratch path beside `path`. If the block ends well, that file becomes `path`.

    Syncing takes time, but without it a power cut can leave an empty file.
    """
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield scratch
        if is_synced:
            sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until the file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
