"""Files on the Hugging Face Hub: listed by its own file system, and downloaded as web files."""

import re
from contextlib import AbstractContextManager
from functools import partial
from typing import IO

import huggingface_hub
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from tok_train.runtime.retries import retried, time_out_hub_requests
from tok_train.transport import buckets, web
from tok_train.transport.download import lookup_errors
from tok_train.transport.read_ahead import SMALL_FILE_BYTES, ReadAhead
from tok_train.transport.stored import Search, StoredFile

HUB = "hf://"
_COMMIT = re.compile(r"[0-9a-f]{40}")
# A mirror may ignore ranges. One file answers for all of its commit, since the Hub limits requests.
_gives_ranges: dict[str, bool] = {}

time_out_hub_requests()


def find(url: str, search: Search) -> list[StoredFile]:
    """The files as they are in one commit, whatever is pushed while the run lasts."""
    with lookup_errors(url):
        system, path = buckets.file_system(url)
        place = retried(partial(system.resolve_path, path), url)
        if not hasattr(place, "revision"):  # A bucket has no commits.
            return [_on_hub(file, file.name) for file in buckets.list_files(url, search)]
        commit = search.commit or place.revision
        if not _COMMIT.fullmatch(commit):
            describe = partial(getattr(huggingface_hub, f"{place.repo_type}_info"), expand=["sha"])
            commit = retried(partial(describe, place.repo_id, revision=commit), url).sha
        root = path.removesuffix(place.path_in_repo).rstrip("/")
        pinned = f"{root.partition('@')[0]}@{commit}"
        files = buckets.list_files(f"{HUB}{pinned}/{place.path_in_repo}", search)
        return [_on_hub(file, HUB + root + file.location.removeprefix(pinned)) for file in files]


def open_file(file: StoredFile, ahead: ReadAhead) -> AbstractContextManager[IO[bytes]]:
    """We download it ourselves: the Hub's file system checks neither length nor version."""
    return web.open_file(file, ahead, build_hf_headers)


def hub_file(url: str) -> StoredFile:
    """The file at an hf:// URL in which no character is a wildcard."""
    with lookup_errors(url):
        system, path = buckets.file_system(url)
        file = buckets.stored_file(url, path, retried(partial(system.info, path), url), url, system)
        return _on_hub(file, re.sub(r"@\w{40}", "", url))


def _on_hub(file: StoredFile, name: str) -> StoredFile:
    system, _ = buckets.file_system(HUB)
    address = retried(partial(system.url, file.location), name)
    commit = getattr(system.resolve_path(file.location), "revision", None)
    file = file._replace(name=name, location=HUB + file.location, opener=open_file)
    file = file._replace(url=address, has_ranges=True, commit=commit)
    if (file.size or 0) <= SMALL_FILE_BYTES:
        return file
    root = address.partition("/resolve/")[0] + f"@{commit}"
    if root not in _gives_ranges:
        _gives_ranges[root] = retried(partial(web.gives_ranges, file, build_hf_headers()), name)
    return file._replace(has_ranges=_gives_ranges[root])
