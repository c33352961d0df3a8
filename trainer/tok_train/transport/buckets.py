"""Files in buckets, and in any other file system of fsspec."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any

from fsspec.asyn import sync
from fsspec.config import conf
from fsspec.core import url_to_fs

from tok_train.runtime import retries
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.retries import retried
from tok_train.transport import names
from tok_train.transport.download import Reply, lookup_errors, open_download, read_errors
from tok_train.transport.listing import Entry, matching_entries
from tok_train.transport.read_ahead import CONNECTIONS, ReadAhead
from tok_train.transport.stored import Search, StoredFile, changed

# Where file systems tell a file's version, the most exact first.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "generation", "mtime", "LastModified", "last_modified")
_S3 = ("s3://", "s3a://")
# These list a whole tree in few requests, and raise an error if a part of the listing fails.
_OBJECT_STORES = (*_S3, "gs://", "gcs://")


def find(url: str, search: Search) -> list[StoredFile]:
    with lookup_errors(url):
        return list_files(url, search)


def file_system(url: str) -> tuple[Any, str]:
    options = {}
    if url.startswith(_S3):  # botocore would keep to 10 connections.
        own = (conf.get("s3", {}) | conf.get("s3a", {})).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": 2 * CONNECTIONS} | own
    # In a chain such as `zip://*::https://...`, fsspec does the downloading.
    for protocol in ("http", "https"):
        if f"::{protocol}://" in url:
            from aiohttp import ClientTimeout

            stall = retries.STALL_SECONDS
            timeout = ClientTimeout(sock_connect=stall, sock_read=stall)
            options[protocol] = {"client_kwargs": {"timeout": timeout, "trust_env": True}}
    system, path = retried(partial(url_to_fs, url, **options), url)
    return system, path


def list_files(url: str, search: Search) -> list[StoredFile]:
    system, path = file_system(url)
    system.invalidate_cache()
    if names.WILDCARD.search(path):
        root, pattern = names.split_pattern(path)
    else:
        details = retried(partial(system.info, path), url)
        # An object store may hold an empty object under a folder's own name.
        is_marker = url.startswith(_OBJECT_STORES) and details.get("size") == 0
        is_folder = details["type"] == "directory"
        if not is_folder and not (is_marker and _listed_at_once(system, f"{path}/", url)(path)):
            return [stored_file(redacted(url), path, details, url, system)]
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
            if url.startswith("hf://") and pattern.startswith("**"):
                retried(partial(system.find, root), url)  # This fills the cache for `ls`.
        shown = system.unstrip_protocol(root)
        entries = matching_entries(lister, read, root, pattern, shown, search.hidden)
    except FileNotFoundError:
        return []
    return [
        stored_file(system.unstrip_protocol(one.path), one.path, one.details, url, system, True)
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


def stored_file(
    name: str, path: str, details: Mapping[str, Any], url: str, system: Any, is_swept: bool = False
) -> StoredFile:
    if details.get("contentEncoding") == "gzip":
        raise RecipeError(
            f"{name} is stored with `Content-Encoding: gzip`, so Google's storage unpacks it on "
            "the way and cannot tell its size. Remove that metadata, and it is read as gzip."
        )
    size, version = details.get("size"), next(_versions(details), None)
    # The file systems of object stores are asynchronous. An archive's is not, and seeks slowly.
    has_ranges = bool(size is not None and version and system.async_impl and "::" not in url)
    return StoredFile(name, path, size, version, open_file, is_swept, url, has_ranges)


def _versions(details: Mapping[str, Any]) -> Iterator[str]:
    return (str(details[key]) for key in _VERSION_KEYS if details.get(key))


def _check_version(file: StoredFile, details: Mapping[str, Any]) -> None:
    # Some stores put an ETag in quotes in one answer, and not in another.
    if str(file.version).strip('"') not in (one.strip('"') for one in _versions(details)):
        raise changed(file.name)


def _checked(data: bytes, file: StoredFile, system: Any) -> bytes:
    """`data`, just read, if the file is still the one listed. fsspec would not notice a change."""
    if file.version:
        system.invalidate_cache(file.location)
        _check_version(file, system.info(file.location))
    return data


def open_file(file: StoredFile, ahead: ReadAhead) -> AbstractContextManager[IO[bytes]]:
    with read_errors(file.name):
        system, _ = file_system(str(file.url))
    if not file.has_ranges:
        return _open_as_stream(file, system, ahead)

    def request(start: int, stop: int | None) -> Reply:
        stop = stop or file.size or 0
        if str(file.url).startswith(_S3):
            data = _from_s3(file, system, start, stop)
        else:
            data = _checked(system.cat_file(file.location, start=start, end=stop), file, system)
        if len(data) > stop - start:
            raise ValueError("the server sends more than the range that was asked for")
        return Reply(io.BytesIO(data).read, lambda: None, start, stop)

    return open_download(file, request, ahead)


def _from_s3(file: StoredFile, system: Any, start: int, stop: int) -> bytes:
    """S3 tells the version with the bytes. `cat_file` drops it, which would cost a request."""
    bucket, key, _ = system.split_path(file.location)
    wanted = f"bytes={start}-{stop - 1}"
    reply = system.call_s3("get_object", Bucket=bucket, Key=key, Range=wanted, **system.req_kw)
    try:
        _check_version(file, reply)
        return bytes(sync(system.loop, reply["Body"].read))
    finally:
        system.loop.call_soon_threadsafe(reply["Body"].close)


@contextmanager
def _open_as_stream(file: StoredFile, system: Any, ahead: ReadAhead) -> Iterator[IO[bytes]]:
    def request(start: int, stop: int | None) -> Reply:
        if opened.tell() != start:
            opened.seek(start)
        return Reply(lambda count: _checked(opened.read(count), file, system), lambda: None, start)

    with read_errors(file.name):
        opened = retried(partial(system.open, file.location, "rb"), file.name)
    with opened, open_download(file, request, ahead) as download:
        yield download
