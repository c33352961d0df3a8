"""Finds and opens the files of a URL: on a web server, on the Hub, or through fsspec."""

import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import IO, Any

from fsspec.core import url_to_fs

from tok_train.runtime import retries
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.retries import retried
from tok_train.transport import names
from tok_train.transport.download import (
    Reply,
    changed,
    fetch_range,
    lookup_errors,
    open_download,
    read_errors,
)
from tok_train.transport.listing import Entry, matching_entries
from tok_train.transport.read_ahead import Downloads, Fetch, RangedFile, ReadAhead
from tok_train.transport.stored import StoredFile
from tok_train.transport.web import find_web_files, web_request

HUB = "hf://"
# Where file systems tell a file's version, the most exact first.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "generation", "mtime", "LastModified", "last_modified")
# These list a whole tree in few requests, and raise an error if a part of the listing fails.
_OBJECT_STORES = ("s3://", "s3a://", "gs://", "gcs://")
_COMMIT = re.compile(r"[0-9a-f]{40}")


def find_remote_files(url: str, commit: str | None) -> list[StoredFile]:
    """The files of a URL, which may be a glob. A failure of the server is not a RecipeError."""
    with lookup_errors(url):
        if names.is_web(url):
            files = find_web_files(url)
        else:
            files = _find_on_hub(url, commit) if url.startswith(HUB) else _find_with_fsspec(url)
    if not files and names.WILDCARD.search(url):
        raise RecipeError(f"{url} matches no files. Check the address.")
    return files


def open_remote(
    file: StoredFile, ahead: ReadAhead
) -> RangedFile | AbstractContextManager[IO[bytes]]:
    """A RangedFile if the file `has_ranges`, and otherwise one download from start to end."""
    downloads = ahead.downloads
    if not names.is_web(str(file.url)):
        if not file.has_ranges:
            return _open_with_fsspec(file, downloads)
        return RangedFile(file.size or 0, _fetch_with_fsspec(file, downloads), ahead)
    request = web_request(file, downloads, _hub_headers if file.location.startswith(HUB) else dict)
    if not file.has_ranges:
        return open_download(file, request, downloads)
    return RangedFile(file.size or 0, partial(fetch_range, file, request, downloads), ahead)


def _hub_headers() -> dict[str, str]:
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    return build_hf_headers()


def _find_on_hub(url: str, commit: str | None) -> list[StoredFile]:
    """The files as they are in one commit, whatever is pushed while the run lasts."""
    import huggingface_hub

    system, path = _file_system(url)
    place = retried(partial(system.resolve_path, path), url)
    if not hasattr(place, "revision"):  # A bucket has no commits.
        return [_on_hub(file, file.name) for file in _find_with_fsspec(url)]
    commit = commit or place.revision
    if not _COMMIT.fullmatch(commit):
        describe = getattr(huggingface_hub, f"{place.repo_type}_info")
        commit = retried(partial(describe, place.repo_id, revision=commit, expand=["sha"]), url).sha
    root = path.removesuffix(place.path_in_repo).rstrip("/")
    pinned = f"{root.partition('@')[0]}@{commit}"
    files = _find_with_fsspec(f"{HUB}{pinned}/{place.path_in_repo}")
    return [_on_hub(file, HUB + root + file.location.removeprefix(pinned)) for file in files]


def hub_file(url: str) -> StoredFile:
    """The file at an hf:// URL in which no character is a wildcard."""
    with lookup_errors(url):
        system, path = _file_system(url)
        details = retried(partial(system.info, path), url)
        return _on_hub(_stored(url, path, details, url, system), re.sub(r"@\w{40}", "", url))


def _on_hub(file: StoredFile, name: str) -> StoredFile:
    """We download it ourselves: the Hub's file system checks neither length nor version."""
    system, _ = _file_system(HUB)
    address = retried(partial(system.url, file.location), name)
    commit = getattr(system.resolve_path(file.location), "revision", None)
    location = HUB + file.location
    return file._replace(name=name, location=location, url=address, has_ranges=True, commit=commit)


def _file_system(url: str) -> tuple[Any, str]:
    options = {}
    # In a chain such as `zip://*::https://...`, fsspec does the downloading.
    for protocol in ("http", "https"):
        if f"::{protocol}://" in url:
            from aiohttp import ClientTimeout

            stall = retries.STALL_SECONDS
            timeout = ClientTimeout(sock_connect=stall, sock_read=stall)
            options[protocol] = {"client_kwargs": {"timeout": timeout, "trust_env": True}}
    system, path = retried(partial(url_to_fs, url, **options), url)
    return system, path


def _find_with_fsspec(url: str) -> list[StoredFile]:
    system, path = _file_system(url)
    system.invalidate_cache()
    if names.WILDCARD.search(path):
        root, pattern = names.split_pattern(path)
    else:
        details = retried(partial(system.info, path), url)
        # An object store may hold an empty object under a folder's own name.
        is_marker = url.startswith(_OBJECT_STORES) and details.get("size") == 0
        is_folder = details["type"] == "directory"
        if not is_folder and not (is_marker and _listed_at_once(system, f"{path}/", url)(path)):
            return [_stored(redacted(url), path, details, url, system)]
        root, pattern = path.rstrip("/") + "/", "**"

    def list_folder(folder: str) -> Iterator[Entry]:
        folder = folder.rstrip("/") or folder
        for details in retried(partial(system.ls, folder, detail=True), url):
            # An object store lists the empty object that stands for the folder itself.
            if (inner := details["name"].rstrip("/")) != folder:
                name = inner.rpartition("/")[2] + "/" * (details["type"] == "directory")
                yield Entry(name, inner, details)

    def read(entry: Entry) -> bytes:
        return bytes(retried(partial(system.cat_file, entry.path), url))

    try:
        if url.startswith(_OBJECT_STORES) and "**" in pattern:
            lister: Callable[[str], Any] = _listed_at_once(system, root, url)
        else:
            lister = list_folder
            if url.startswith(HUB) and pattern.startswith("**"):
                retried(partial(system.find, root), url)  # This fills the cache for `ls`.
        entries = matching_entries(lister, read, root, pattern, system.unstrip_protocol(root))
    except FileNotFoundError:
        return []
    return [
        _stored(system.unstrip_protocol(one.path), one.path, one.details, url, system, True)
        for one in entries
    ]


def _listed_at_once(system: Any, root: str, url: str) -> Callable[[str], list[Entry]]:
    """Lists the folders below `root` from all its keys. `ls` would miss a key that holds `//`."""
    root = root.rstrip("/")
    folders: dict[str, dict[str, Entry]] = defaultdict(dict)
    for key, details in retried(partial(system.find, f"{root}/", detail=True), url).items():
        if details["type"] == "file" and key.startswith(f"{root}/") and not key.endswith("/"):
            folder = root
            *parents, name = filter(None, key.removeprefix(root).split("/"))
            for parent in parents:
                folders[folder][f"{parent}/"] = Entry(f"{parent}/", f"{folder}/{parent}")
                folder += f"/{parent}"
            folders[folder][key] = Entry(name, key, details)

    def list_folder(folder: str) -> list[Entry]:
        entries = folders[folder.rstrip("/")]
        # Leave out an empty object that only stands for the folder of the same name.
        return [
            one
            for one in entries.values()
            if f"{one.name}/" not in entries or one.details.get("size")
        ]

    return list_folder


def _stored(
    name: str, path: str, details: Mapping[str, Any], url: str, system: Any, is_swept: bool = False
) -> StoredFile:
    if details.get("contentEncoding") == "gzip":
        raise RecipeError(
            f"{name} is stored with `Content-Encoding: gzip`, so Google's storage unpacks it on "
            "the way and cannot tell its size. Remove that metadata, and it is read as gzip."
        )
    size = details.get("size")
    # The file systems of object stores are asynchronous. An archive's is not, and seeks slowly.
    has_ranges = size is not None and system.async_impl and "::" not in url
    return StoredFile(name, path, size, _version(details), is_swept, url, has_ranges)


def _version(details: Mapping[str, Any]) -> str | None:
    return next((str(details[key]) for key in _VERSION_KEYS if details.get(key)), None)


def _unchanged_check(file: StoredFile, system: Any) -> Callable[[], None]:
    """A function that raises if the file is not as it was at the function's first call.

    fsspec does not notice a change between two requests, so call it before and after reading.
    """
    versions: list[str | None] = []

    def check() -> None:
        system.invalidate_cache(file.location)
        with read_errors(file.name):
            details = retried(partial(system.info, file.location), file.name)
        versions.append(_version(details))
        if details.get("size") != file.size or versions[0] not in (None, _version(details)):
            raise changed(file.name)

    return check


def _fetch_with_fsspec(file: StoredFile, downloads: Downloads) -> Fetch:
    with read_errors(file.name):
        system, _ = _file_system(str(file.url))
    check = downloads.kept(file, partial(_unchanged_check, file, system))
    check_once = cache(check)

    def request(start: int, stop: int | None) -> Reply:
        stop = stop or file.size or 0
        data = system.cat_file(file.location, start=start, end=stop)
        if len(data) > stop - start:
            raise ValueError("the server sends more than the range that was asked for")
        return Reply(io.BytesIO(data).read, lambda: None, start, stop)

    def fetch(start: int, stop: int, is_wanted: Callable[[], bool]) -> bytearray:
        check_once()
        data = fetch_range(file, request, downloads, start, stop, is_wanted)
        check()
        return data

    return fetch


@contextmanager
def _open_with_fsspec(file: StoredFile, downloads: Downloads) -> Iterator[IO[bytes]]:
    def request(start: int, stop: int | None) -> Reply:
        if opened.tell() != start:
            opened.seek(start)
        return Reply(opened.read, lambda: None, start)

    with read_errors(file.name):
        # It stays in a variable, since an archive's file system closes when it is dropped.
        system, _ = _file_system(str(file.url))
        check = _unchanged_check(file, system)
        check()
        opened = retried(partial(system.open, file.location, "rb"), file.name)
    with opened, open_download(file, request, downloads) as download:
        yield download
    check()
