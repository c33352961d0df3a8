"""Finds the files of a source: a file, a folder, a glob, a URL or stdin."""

import glob
import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from tok_train.corpus.damage import reason
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.text import some_of

_URL = re.compile(r"[A-Za-z][\w+.-]+(?:://|::)")
_WILDCARD = re.compile(r"[*?\[]")


class StoredFile(NamedTuple):
    # As the recipe would name it.
    name: str
    # An absolute path, `-`, or a path in the file system of `url`.
    location: str
    # None for a pipe, and where a server does not tell.
    size: int | None
    # Changes when the file does. None if that cannot be told.
    version: str | None
    # True if a folder or a glob brought it in, and not its own name.
    is_swept: bool = False
    url: str | None = None

    @property
    def is_pipe(self) -> bool:
        return self.url is None and self.size is None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.url:
            # It stays in a variable, since an archive's file system closes when it is dropped.
            system, _ = _file_system(self.url)
            # Many web servers cannot serve a range, so HTTP is read from start to end.
            options = {"block_size": 0} if _is_web(self.url) else {}
            with system.open(self.location, "rb", **options) as file:
                yield file
        elif self.location == "-":
            yield sys.stdin.buffer
        else:
            # A Path costs more than reading a small file does.
            with open(self.location, "rb") as file:  # noqa: PTH123
                yield file

    @property
    def can_seek(self) -> bool:
        return self.size is not None and not (self.url and _is_web(self.url))


def is_hidden(name: str) -> bool:
    """For a path below the folder or the archive that was asked for."""
    parts = name.split("/")
    return any(part == "__MACOSX" or (part[:1] == "." and part.strip(".")) for part in parts)


def find_files(pattern: str, folder: Path) -> list[StoredFile]:
    """In sorted order; never none."""
    if pattern == "-":
        return [StoredFile("stdin", "-", None, None)]
    try:
        if _URL.match(pattern) and not pattern.startswith("file://"):
            files = _remote_files(pattern)
        else:
            files = _local_files(pattern.removeprefix("file://"), folder)
    except OSError as error:
        raise RecipeError(
            f"{error.filename or pattern}: cannot be read: {reason(error)}."
        ) from None
    if not files:
        raise RecipeError(f"{pattern} holds no files, hidden ones apart. Name one that does.")
    return sorted({file.name: file for file in files}.values(), key=lambda file: file.name)


def _local_files(pattern: str, folder: Path) -> list[StoredFile]:
    expanded, folder = os.path.expanduser(pattern), folder.absolute()  # noqa: PTH111
    if os.path.lexists(folder / expanded):
        return list(_below(pattern, str(folder / expanded), is_swept=False))
    where = "" if Path(expanded).is_absolute() else f" (looked in {folder})"
    if not _WILDCARD.search(pattern):
        raise RecipeError(f"{pattern}: no such file or folder{where}. Check the path.")
    # Path.glob would match hidden files, and takes no absolute pattern.
    names = glob.glob(expanded, root_dir=folder, recursive=True)  # noqa: PTH207
    if not names:
        raise RecipeError(f"{pattern} matches no files{where}. Check the path.")
    home = os.path.expanduser(pattern.partition("/")[0])  # noqa: PTH111
    files: list[StoredFile] = []
    for name in names:
        given = name if expanded == pattern else name.replace(home, pattern.partition("/")[0], 1)
        files += _below(given, str(folder / name), is_swept=True)
    return files


def _below(
    name: str, location: str, is_swept: bool, above: tuple[tuple[int, int], ...] = ()
) -> Iterator[StoredFile]:
    """The file, or the files of the folder. `above` holds the folders that a link may lead to."""
    status = os.stat(location)  # noqa: PTH116
    if stat.S_ISREG(status.st_mode):
        yield StoredFile(name, location, status.st_size, str(status.st_mtime_ns), is_swept)
    elif not stat.S_ISDIR(status.st_mode):
        if not is_swept:
            yield StoredFile(name, location, None, None)
    elif (identity := (status.st_dev, status.st_ino)) not in above:
        entries = os.listdir(location)  # noqa: PTH208
        for entry in _saved_dataset(name, Path(location), entries) or entries:
            if not is_hidden(entry):
                inner = f"{name.rstrip('/')}/{entry}"
                yield from _below(inner, f"{location}/{entry}", True, (*above, identity))


def _saved_dataset(name: str, folder: Path, entries: list[str]) -> list[str] | None:
    """The entries that hold the rows, if `save_to_disk` wrote this folder."""
    try:
        if "dataset_dict.json" in entries:
            splits: list[str] = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            if len(splits) > 1:
                raise RecipeError(
                    f"{name} is a dataset with the splits {some_of(splits)}. Name one, as in "
                    f"{name.rstrip('/')}/{splits[0]}."
                )
            return splits
        if "state.json" in entries and "dataset_info.json" in entries:
            state = json.loads((folder / "state.json").read_bytes())
            return [file["filename"] for file in state["_data_files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise TokTrainError(
            f"{name}: the saved dataset's index is damaged ({reason(error)}). Save it again."
        ) from None
    return None


def _is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _file_system(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    system, path = url_to_fs(url)
    return system, path


def _remote_files(url: str) -> list[StoredFile]:
    try:
        system, path = _file_system(url)
        # In a web address, `?` starts the query.
        wildcard = re.search(r"^[^?]*\*", path) if _is_web(url) else _WILDCARD.search(path)
        tops = system.glob(path, detail=True) if wildcard else {path: system.info(path)}
        found: dict[str, Any] = {}
        for top, details in tops.items():
            is_folder = details["type"] == "directory"
            found |= system.find(top, detail=True) if is_folder else {top: details}
    except FileNotFoundError as error:
        cause = f" ({reason(error.__cause__)})" if error.__cause__ else ""
        raise RecipeError(f"{url}: no such file or folder{cause}.") from None
    except Exception as error:  # Each file system has errors of its own.
        raise RecipeError(f"{url}: cannot be opened: {reason(error)}.") from None
    if wildcard and not tops:
        raise RecipeError(f"{url} matches no files.")
    if list(found) == [path]:
        return [_remote_file(url, url, path, found[path])]
    root = path[: path.rfind("/", 0, _first_wildcard(path)) + 1] if wildcard else path
    # `save_to_disk` puts these beside the rows.
    saved = {name.removesuffix("state.json") for name in found if name.endswith("/state.json")}
    indexes = {top + name for top in saved for name in ("state.json", "dataset_info.json")}
    return [
        _remote_file(system.unstrip_protocol(name), url, name, details)._replace(is_swept=True)
        for name, details in found.items()
        if not is_hidden(name.removeprefix(root)) and name not in indexes
    ]


def _first_wildcard(path: str) -> int:
    return len(_WILDCARD.split(path)[0])


def _remote_file(name: str, url: str, path: str, details: dict[str, Any]) -> StoredFile:
    keys = ("ETag", "etag", "blob_id", "generation", "mtime", "LastModified", "last_modified")
    version = next((str(details[key]) for key in keys if details.get(key)), None)
    return StoredFile(name, path, details.get("size"), version, url=url)
