"""Finds and opens files, wherever they are stored.

A transport is a module here with two functions, and a line in `_TRANSPORTS`:

    find(pattern, search) -> list[StoredFile]
    open_file(file, ahead) -> a context manager for a binary file

A remote one only has to ask for a range of bytes: `download.py` retries, resumes and reads ahead.
"""

import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from tok_train.runtime.errors import RecipeError
from tok_train.transport.fetcher import Fetcher, OpenFile
from tok_train.transport.local import local_path, names_files
from tok_train.transport.stored import Search, StoredFile, changed

__all__ = [
    "Fetcher",
    "OpenFile",
    "StoredFile",
    "changed",
    "find_files",
    "local_path",
    "names_files",
]

# The first that matches the start of a path takes it. Remote ones are slow to import.
_TRANSPORTS = {
    "web": r"https?://",
    "hub": r"hf://",
    "buckets": r"(?!file://)[A-Za-z][\w+.-]+(://|::)",
    "local": r"",
}


def find_files(
    pattern: str, folder: Path, commit: str | None = None, hidden: list[str] | None = None
) -> list[StoredFile]:
    """The files that a path, a glob, a URL or `-` names, sorted. Finding none is an error.

    The other arguments are those of `Search`.
    """
    search = Search(folder, commit, [] if hidden is None else hidden)
    name = next(name for name, start in _TRANSPORTS.items() if re.match(start, pattern))
    files = import_module(f"{__name__}.{name}").find(pattern, search)
    if not files:
        raise RecipeError(
            f"{pattern} matches no files, other than hidden and marker files. Check it."
        )
    # A glob such as `data/**` finds a file both by itself and through its folder.
    unique = {file.address: file for file in files}
    return sorted(unique.values(), key=attrgetter("name", "location"))
