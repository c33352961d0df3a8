"""Local files, folders and globs, and stdin."""

import glob
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatch, fnmatchcase
from pathlib import Path
from typing import IO, Any

from tok_train.runtime.errors import RecipeError, reason
from tok_train.transport import names
from tok_train.transport.listing import entries_to_read
from tok_train.transport.stored import Search, StoredFile, changed


def names_files(text: str) -> bool:
    """Whether a string is the path of something on disk, or a glob that matches something."""
    return os.path.lexists(text) or any(glob.iglob(text))  # noqa: PTH207


def local_path(text: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """A path as a user writes it: relative to `folder`, or with `~` for the home folder."""
    return folder / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for `~draft.txt`.)


class _OneVersion(io.FileIO):
    """Raises after a read if the file is not the one that was listed."""

    def __init__(self, file: StoredFile) -> None:
        super().__init__(file.location)
        self._file = file

    def readinto(self, buffer: Any) -> int | None:
        count, status = super().readinto(buffer), os.fstat(self.fileno())
        now = _version(status, self._file.location)
        same = list(map(str.__eq__, now.split(" ", 2), str(self._file.version).split(" ", 2)))
        # chmod changes only the change time, and some network file systems only the inode.
        if status.st_size != self._file.size or not same[0] or not any(same[1:]):
            raise changed(self._file.name)
        return count


def _version(status: os.stat_result, location: str) -> str:
    # A program can restore the modification time of a file, but not its change time. Some network
    # drives have no inodes, and two files must not pass for one.
    return f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino or location}"


def open_file(file: StoredFile, ahead: object) -> AbstractContextManager[IO[bytes]]:
    if file.location == "-":
        return nullcontext(sys.stdin.buffer)
    return io.BufferedReader(io.FileIO(file.location) if file.is_pipe else _OneVersion(file))


def find(pattern: str, search: Search) -> list[StoredFile]:
    if pattern == "-":
        return [StoredFile("stdin", "-", None, None, open_file)]
    try:
        path = pattern.removeprefix("file://").replace(os.sep, "/")
        return list(_matching(path, search.folder.absolute(), search.hidden))
    except OSError as error:
        place = error.filename or pattern
        raise RecipeError(f"{place}: cannot be read: {reason(error)}.") from None


def _matching(pattern: str, folder: Path, hidden: list[str]) -> Iterator[StoredFile]:
    tilde = pattern.partition("/")[0] * pattern.startswith("~")
    home = tilde and local_path(tilde).as_posix()
    expanded = home + pattern.removeprefix(tilde)
    if os.path.lexists(path := folder / expanded):
        yield from _files_at(pattern, str(path), path.stat(), hidden, is_swept=False)
        return
    where = "" if Path(expanded).is_absolute() else f" (looked in {folder})"
    if not names.WILDCARD.search(pattern):
        raise RecipeError(f"{pattern}: no such file or folder{where}. Check the path.")
    # Path.glob would match hidden files, and takes no absolute pattern.
    found = glob.glob(expanded, root_dir=folder, recursive=True)  # noqa: PTH207
    # On Windows, glob gives backslashes and ignores letter case, as `fnmatch` does there.
    flat, every = expanded.replace("**/", "*"), sorted(one.replace(os.sep, "/") for one in found)
    matches = [one for one in every if fnmatchcase(one, flat) or not fnmatch(one, flat)]
    if not matches:
        raise RecipeError(f"{pattern} matches no files{where}. Check the path.")
    fixed = names.split_pattern(expanded)[0]
    for match in matches:
        # Building a Path costs more than the system call does.
        location = os.path.join(folder, match.replace("/", os.sep))  # noqa: PTH118
        status = os.stat(location)  # noqa: PTH116
        matched = match.removeprefix(fixed) + "/" * stat.S_ISDIR(status.st_mode)
        is_in_delta_log = names.DELTA_LOG in matched.split("/")[:-1]
        if is_in_delta_log and matched.endswith(f"{names.DELTA_LOG}/"):
            raise names.delta_table_error(match)
        name = tilde + match.removeprefix(home)
        if is_in_delta_log or names.is_marker(matched):
            hidden.append(name)
        else:
            yield from _files_at(name, location, status, hidden, is_swept=True)


def _files_at(
    name: str,
    location: str,
    status: os.stat_result,
    hidden: list[str],
    is_swept: bool,
    parents: tuple[str, ...] = (),
) -> list[StoredFile]:
    """The file itself, or all files below the folder. A pipe is read only if it is named."""
    if stat.S_ISREG(status.st_mode):
        version = _version(status, location)
        return [StoredFile(name, location, status.st_size, version, open_file, is_swept)]
    if not stat.S_ISDIR(status.st_mode):
        hidden += [name] * is_swept
        return [] if is_swept else [StoredFile(name, location, None, None, open_file)]
    if (identity := os.path.realpath(location)) in parents:
        return []  # A link leads back to a folder that is being read.
    with os.scandir(location) as listing:
        entries = {entry.name: entry for entry in listing}
    name, parents, files = name.rstrip("/"), (*parents, identity), []
    kept = set(entries_to_read(name, entries, lambda key: Path(location, key).read_bytes()))
    for key, entry in sorted(entries.items()):
        if key in kept and not names.is_hidden(f"{key}/" if entry.is_dir() else key):
            # On Windows, `entry.stat` has no inode, and may have an outdated size.
            status = os.stat(entry.path)  # noqa: PTH116
            files += _files_at(f"{name}/{key}", entry.path, status, hidden, True, parents)
        else:
            hidden.append(f"{name}/{key}")
    return files
