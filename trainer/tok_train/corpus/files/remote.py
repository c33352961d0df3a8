"""Finds and opens the files of a URL, through fsspec or, for a web address, through `web`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any

from fsspec.core import url_to_fs

from tok_train.corpus.files import names
from tok_train.corpus.files.download import Reply, open_download
from tok_train.corpus.files.failures import changed, lookup_errors, read_errors
from tok_train.corpus.files.listing import Entry, matching_entries
from tok_train.corpus.files.stored import StoredFile
from tok_train.corpus.files.web import find_web_files, open_web_file
from tok_train.runtime import retries
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted
from tok_train.runtime.retries import retried

# Where file systems tell a file's version, the most exact first.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "generation", "mtime", "LastModified", "last_modified")
# These list a whole tree in few requests, and then answer from their cache.
_TREE_LISTERS = ("hf://", "s3://", "gs://", "gcs://")


def find_remote_files(url: str) -> list[StoredFile]:
    """The files of a URL, which may be a glob. A failure of the server is not a RecipeError."""
    with lookup_errors(url):
        files = find_web_files(url) if names.is_web(url) else _find_with_fsspec(url)
    if not files and names.WILDCARD.search(url):
        raise RecipeError(f"{url} matches no files. Check the address.")
    return files


def open_remote(file: StoredFile, url: str) -> AbstractContextManager[IO[bytes]]:
    if names.is_web(url):
        return open_web_file(file, url)
    if url.startswith("hf://"):
        return open_hub_file(file)
    return _open_with_fsspec(file, url)


def hub_file(path: str) -> StoredFile:
    """The file at this path of the Hub's file system. No character in it is a wildcard."""
    url = f"hf://{path}"
    with lookup_errors(url):
        size = retried(partial(_file_system("hf://")[0].size, path), url)
    return StoredFile(url, path, size, None, url=url)


def open_hub_file(file: StoredFile) -> IO[bytes]:
    """The Hub's own file system checks neither the length nor the version of a range."""
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    with read_errors(file.name):
        address = retried(partial(_file_system("hf://")[0].url, file.location), file.name)
    # Its version is a Git hash, which the server that holds the bytes does not know.
    return open_web_file(file._replace(version=None), address, build_hf_headers())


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
    elif (details := retried(partial(system.info, path), url))["type"] == "directory":
        root, pattern = path.rstrip("/") + "/", "**"
    else:
        return [StoredFile(redacted(url), path, details.get("size"), _version(details), url=url)]

    def list_folder(folder: str) -> Iterator[Entry]:
        folder = folder.rstrip("/") or folder
        for details in retried(partial(system.ls, folder, detail=True), url):
            # An object store lists the empty object that stands for the folder itself.
            if (inner := details["name"].rstrip("/")) != folder:
                name = inner.rpartition("/")[2] + "/" * (details["type"] == "directory")
                yield Entry(name, inner, details.get("size"), _version(details))

    try:
        if pattern.startswith("**") and url.startswith(_TREE_LISTERS):
            retried(partial(system.find, root), url)
        entries = matching_entries(list_folder, root, pattern, system.unstrip_protocol(root))
    except FileNotFoundError:
        return []
    return [
        StoredFile(system.unstrip_protocol(one.path), one.path, one.size, one.version, True, url)
        for one in entries
    ]


def _version(details: dict[str, Any]) -> str | None:
    return next((str(details[key]) for key in _VERSION_KEYS if details.get(key)), None)


@contextmanager
def _open_with_fsspec(file: StoredFile, url: str) -> Iterator[IO[bytes]]:
    """fsspec's files do not notice a change between two ranges, so look before and after."""

    def check_unchanged(before: str | None) -> str | None:
        system.invalidate_cache(file.location)
        with read_errors(file.name):
            details = retried(partial(system.info, file.location), file.name)
        if details.get("size") != file.size or before not in (None, _version(details)):
            raise changed(file.name)
        return _version(details)

    def request(start: int, stop: int | None) -> Reply:
        if opened.tell() != start:
            opened.seek(start)
        return Reply(opened.read, lambda: None, start)

    with read_errors(file.name):
        # It stays in a variable, since an archive's file system closes when it is dropped.
        system, _ = _file_system(url)
        version = check_unchanged(None)
        opened = retried(partial(system.open, file.location, "rb"), file.name)
    with opened, open_download(file.name, request, file.size, in_ranges=False) as download:
        yield download
    check_unchanged(version)
