"""Puts files on disk for another program that reads only paths."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tok_train.runtime.errors import file_errors

# The content of each file, by its path in a folder.
Files = Mapping[str, bytes]


@contextmanager
def on_disk(files: Files) -> Iterator[Path]:
    """A temporary folder that holds `files` while the block runs."""
    with tempfile.TemporaryDirectory(prefix="tok-train-") as scratch:
        for name, content in files.items():
            path = Path(scratch, name)
            with file_errors(path, "written", "Fix that, or set TMPDIR to another folder."):
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
        yield Path(scratch)
