"""Which entries of a folder hold its text, and which remote files a glob matches."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import accumulate, takewhile
from types import MappingProxyType
from typing import Any, NamedTuple
from urllib.parse import unquote

from tok_train.runtime.errors import RecipeError, TokTrainError, reason
from tok_train.runtime.text import some_of
from tok_train.transport import names

_SPLITS_INDEX, _FILES_INDEX = "dataset_dict.json", "state.json"


class SavedDataset(NamedTuple):
    """A folder that `save_to_disk` wrote."""

    # Its subfolders if it `has_splits`, and otherwise its files of rows.
    entries: list[str]
    has_splits: bool


def saved_dataset(
    folder: str, entries: Collection[str], read: Callable[[str], bytes]
) -> SavedDataset | None:
    """What the folder's index lists, if it has one. `read` gives the content of an entry."""
    try:
        if _SPLITS_INDEX in entries:
            return SavedDataset(list(json.loads(read(_SPLITS_INDEX))["splits"]), True)
        if _FILES_INDEX in entries and "dataset_info.json" in entries:
            files = json.loads(read(_FILES_INDEX))["_data_files"]
            return SavedDataset([file["filename"] for file in files], False)
    except (ValueError, KeyError, TypeError) as error:
        raise TokTrainError(
            f"{folder}: the saved dataset's index is damaged ({reason(error)}). Save it again."
        ) from None
    return None


def entries_to_read(
    folder: str, entries: Collection[str], read: Callable[[str], bytes]
) -> Collection[str]:
    """Of a folder that is read whole, local or remote: the entries that hold its rows or text."""
    if names.DELTA_LOG in entries:
        raise names.delta_table_error(f"{folder}/{names.DELTA_LOG}")
    if not (saved := saved_dataset(folder, entries, read)):
        return entries
    if saved.has_splits and len(saved.entries) > 1:
        raise RecipeError(
            f"{folder} is a dataset with the splits {some_of(saved.entries)}. Name one, as in "
            f"{folder}/{saved.entries[0]}."
        )
    if missing := [entry for entry in saved.entries if entry not in entries]:
        raise RecipeError(f"{folder}: the saved dataset lacks {some_of(missing)}. Save it again.")
    return saved.entries


class Entry(NamedTuple):
    """An entry of a remote folder."""

    # Relative to the folder that was listed. A folder's name ends with `/`.
    name: str
    # What its file system calls it, and tells about it.
    path: str
    details: Mapping[str, Any] = MappingProxyType({})


def matching_entries(
    list_folder: Callable[[str], Iterable[Entry]],
    read: Callable[[Entry], bytes],
    root: str,
    pattern: str,
    shown_root: str,
    hidden: list[str],
) -> list[Entry]:
    """The files below `root` that match `pattern`, or lie in a folder that does.

    Only folders that can hold a match are listed. `shown_root` names `root` in messages. fsspec's
    own `glob` would leave out a folder whose listing fails, and so silently shrink the corpus.
    Matches that are left out are added to `hidden`.
    """
    from fsspec.utils import glob_translate  # fsspec is slow to import.

    pattern += "*" * pattern.endswith("/")
    whole = re.compile(glob_translate(pattern))
    levels = [
        re.compile(glob_translate(part)) for part in takewhile("**".__ne__, pattern.split("/"))
    ]

    def is_wanted(name: str) -> bool:
        paths = accumulate(name.rstrip("/").split("/"), "{}/{}".format)
        return any(_matches(whole, path) for path in paths)

    def walk(folder: str, prefix: str) -> Iterator[Entry]:
        every = list(list_folder(folder))
        listed = [one for one in every if not names.is_hidden(prefix + one.name)]
        wanted = {one.name.rstrip("/"): one for one in listed if is_wanted(prefix + one.name)}
        is_read_whole = len(wanted) == len(listed) or names.DELTA_LOG in wanted
        kept = set(wanted)
        if is_read_whole:
            shown = (shown_root + prefix).rstrip("/")
            kept = set(entries_to_read(shown, wanted, lambda name: read(wanted[name])))
        others = (prefix + one.name for one in every if one.name.rstrip("/") not in kept)
        hidden.extend(shown_root + name for name in others if is_wanted(name))
        for entry in listed:
            name, own_name = prefix + entry.name, entry.name.rstrip("/")
            if not name.endswith("/"):
                if own_name in kept:
                    yield entry._replace(name=name)
                continue
            may_hold_text = own_name in kept or (not is_read_whole and own_name != names.DELTA_LOG)
            if may_hold_text and all(map(_matches, levels, name[:-1].split("/"))):
                yield from walk(entry.path, name)

    return list(walk(root, ""))


def _matches(pattern: re.Pattern[str], name: str) -> bool:
    """A web page's links are percent-encoded, and may have a query."""
    return any(map(pattern.match, (name, unquote(name.partition("?")[0]))))
