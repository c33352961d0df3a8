"""Matches a glob against remote folders.

fsspec's own `glob` and `find` leave out a folder whose listing fails, so an outage would
silently shrink the corpus.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, takewhile
from typing import NamedTuple
from urllib.parse import unquote

from fsspec.utils import glob_translate

from tok_train.corpus.files import names


class Entry(NamedTuple):
    # Relative to the folder that was listed. A folder's name ends with `/`.
    name: str
    # What its file system calls it.
    path: str
    size: int | None = None
    version: str | None = None


def matching_entries(
    list_folder: Callable[[str], Iterable[Entry]], root: str, pattern: str, shown_root: str
) -> list[Entry]:
    """The files below `root` that match `pattern`, or lie in a folder that does.

    Only folders that can hold a match are listed. `shown_root` names `root` in messages.
    """
    pattern += "*" * pattern.endswith("/")
    whole = re.compile(glob_translate(pattern))
    levels = [
        re.compile(glob_translate(part)) for part in takewhile("**".__ne__, pattern.split("/"))
    ]

    def is_wanted(name: str) -> bool:
        paths = accumulate(name.rstrip("/").split("/"), "{}/{}".format)
        return any(_matches(whole, path) for path in paths)

    def walk(folder: str, prefix: str) -> Iterator[Entry]:
        for entry in list_folder(folder):
            name = prefix + entry.name
            if names.is_hidden(name):
                continue
            if name.split("/")[-2:] == [names.DELTA_LOG, ""]:
                if is_wanted(name):
                    raise names.delta_table_error(shown_root + name)
            elif not name.endswith("/"):
                if is_wanted(name):
                    yield entry._replace(name=name)
            elif all(map(_matches, levels, name[:-1].split("/"))):
                yield from walk(entry.path, name)

    found = {entry.name: entry for entry in walk(root, "")}
    # `save_to_disk` puts two index files beside the rows.
    for state in [name for name in found if name.rpartition("/")[2] == "state.json"]:
        del found[state]
        found.pop(state.removesuffix("state.json") + "dataset_info.json", None)
    return list(found.values())


def _matches(pattern: re.Pattern[str], name: str) -> bool:
    """A web page's links are percent-encoded, and may have a query."""
    return any(map(pattern.match, (name, unquote(name.partition("?")[0]))))
