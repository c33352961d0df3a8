"""Finds the files of a local path, folder or glob."""

import glob
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from tok_train.runtime.errors import RecipeError, reason
from tok_train.transport import names
from tok_train.transport.listing import entries_to_read
from tok_train.transport.stored import StoredFile

# The device and inode of each.
_Folders = tuple[tuple[int, int], ...]


def find_local_files(pattern: str, folder: Path) -> list[StoredFile]:
    """The files that `pattern` names, relative to `folder`, in no particular order."""
    try:
        return list(_matching(pattern, folder.absolute()))
    except OSError as error:
        place = error.filename or pattern
        raise RecipeError(f"{place}: cannot be read: {reason(error)}.") from None


def _matching(pattern: str, folder: Path) -> Iterator[StoredFile]:
    expanded = os.path.expanduser(pattern)  # noqa: PTH111
    if os.path.lexists(path := folder / expanded):
        yield from _files_at(pattern, str(path), path.stat(), is_swept=False)
        return
    where = "" if Path(expanded).is_absolute() else f" (looked in {folder})"
    if not names.WILDCARD.search(pattern):
        raise RecipeError(f"{pattern}: no such file or folder{where}. Check the path.")
    # Path.glob would match hidden files, and takes no absolute pattern.
    matches = glob.glob(expanded, root_dir=folder, recursive=True)  # noqa: PTH207
    if not matches:
        raise RecipeError(f"{pattern} matches no files{where}. Check the path.")
    fixed = names.split_pattern(expanded)[0]
    tilde = pattern.partition("/")[0]
    home = os.path.expanduser(tilde)  # noqa: PTH111
    for match in matches:
        # Building a Path costs more than the system call does.
        location = os.path.join(folder, match)  # noqa: PTH118
        status = os.stat(location)  # noqa: PTH116
        matched = match.removeprefix(fixed) + "/" * stat.S_ISDIR(status.st_mode)
        is_in_delta_log = names.DELTA_LOG in matched.split("/")[:-1]
        if is_in_delta_log and matched.endswith(f"{names.DELTA_LOG}/"):
            raise names.delta_table_error(match)
        if not (is_in_delta_log or names.is_marker(matched)):
            name = match if expanded == pattern else match.replace(home, tilde, 1)
            yield from _files_at(name, location, status, is_swept=True)


def _files_at(
    name: str, location: str, status: os.stat_result, is_swept: bool, parents: _Folders = ()
) -> list[StoredFile]:
    """The file itself, or all files below the folder. A pipe is read only if it is named."""
    if stat.S_ISREG(status.st_mode):
        # A program can restore the modification time of a file, but not its change time.
        version = f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        return [StoredFile(name, location, status.st_size, version, is_swept)]
    if not stat.S_ISDIR(status.st_mode):
        return [] if is_swept else [StoredFile(name, location, None, None)]
    if (identity := (status.st_dev, status.st_ino)) in parents:
        return []  # A link leads back to a folder that is being read.
    with os.scandir(location) as listing:
        entries = {entry.name: entry for entry in listing}
    name, parents, files = name.rstrip("/"), (*parents, identity), []
    for key in entries_to_read(name, entries, lambda key: Path(location, key).read_bytes()):
        entry = entries[key]
        if not names.is_hidden(f"{key}/" if entry.is_dir() else key):
            files += _files_at(f"{name}/{key}", entry.path, entry.stat(), True, parents)
    return files
