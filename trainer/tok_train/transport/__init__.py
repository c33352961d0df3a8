"""Finds and opens the files of a source: a file, a folder, a glob, a URL or stdin."""

import glob
import os
import re
from operator import attrgetter
from pathlib import Path

from tok_train.runtime.errors import RecipeError
from tok_train.transport.local import find_local_files
from tok_train.transport.names import is_hidden
from tok_train.transport.stored import StoredFile

__all__ = ["StoredFile", "find_files", "is_hidden", "names_files"]

_URL = re.compile(r"[A-Za-z][\w+.-]+(?:://|::)")


def names_files(text: str) -> bool:
    """Whether a string is the path of something on disk, or a glob that matches something."""
    return os.path.lexists(text) or any(glob.iglob(text))  # noqa: PTH207


def find_files(pattern: str, folder: Path, commit: str | None = None) -> list[StoredFile]:
    """The files that `pattern` names, sorted by name. Finding none is an error.

    Args:
        pattern: A path, a glob or a URL as the recipe gives it, or `-` for stdin.
        folder: Where a relative path starts.
        commit: For an hf:// URL, the commit to read in place of the URL's own revision.
    """
    if pattern == "-":
        return [StoredFile("stdin", "-", None, None)]
    if _URL.match(pattern) and not pattern.startswith("file://"):
        from tok_train.transport.remote import find_remote_files  # fsspec is slow to import.

        files = find_remote_files(pattern, commit)
    else:
        files = find_local_files(pattern.removeprefix("file://"), folder)
    if not files:
        raise RecipeError(
            f"{pattern} holds no files, other than hidden and marker files. Name one that does."
        )
    # A glob such as `data/**` finds a file both by itself and through its folder.
    unique = {file.address: file for file in files}
    return sorted(unique.values(), key=attrgetter("name", "location"))
