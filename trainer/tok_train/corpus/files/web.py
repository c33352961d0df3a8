"""Finds and opens files on web servers."""

import html
import re
import ssl
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO
from urllib.parse import urldefrag, urljoin, urlsplit

import requests

from tok_train.corpus.files.download import Reply, open_download
from tok_train.corpus.files.failures import changed, lookup_errors
from tok_train.corpus.files.listing import Entry, matching_entries
from tok_train.corpus.files.stored import StoredFile
from tok_train.runtime import retries
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.redaction import redacted, unsigned

_PARALLEL_REQUESTS = 8
_LINK = re.compile(
    r"""<a\s(?:[^>]*?\s)?href=(?:"([^"]*)|'([^']*)|([^\s>]+))|(https?://[-\w@:%+.~#?&/=]+)""",
    re.IGNORECASE,
)
_PAGE_START = re.compile(rb"(\xef\xbb\xbf)?\s*<")
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+|\*)")


class _Session(requests.Session):
    """Takes proxies from the environment, and trusts the certificates that the system does."""

    def __init__(self, headers: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.verify = ssl.get_default_verify_paths().cafile or True
        # Sizes and ranges must count the bytes of the file itself.
        self.headers.update({"Accept-Encoding": "identity", **(headers or {})})

    def ask(
        self, method: str, url: str, headers: Mapping[str, str] | None = None
    ) -> requests.Response:
        """The response, with its body still unread."""
        response = self.request(
            method, url, headers=headers, stream=True, timeout=retries.STALL_SECONDS
        )
        if not response.ok:
            response.close()
            response.raise_for_status()
        return response


def find_web_files(url: str) -> list[StoredFile]:
    """The file at `url` or, if its path has a `*`, the matching links of its folder's page."""
    if "*" not in url.partition("?")[0]:
        if file := _described(url):
            return [file]
        folder = url.partition("?")[0].rstrip("/")
        raise RecipeError(
            f"{url} is a folder's index page, not a corpus. To read its files, name {folder}/*"
        )
    cut = url.rfind("/", 0, url.index("*")) + 1
    return _matching_files(url[:cut], url[cut:].replace("?", "[?]"))


def _matching_files(folder: str, pattern: str) -> list[StoredFile]:
    links = [entry.path for entry in matching_entries(_links, folder, pattern, folder)]
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        described = list(pool.map(_described, links))
    files = []
    for link, file in zip(links, described, strict=True):
        files += [file._replace(is_swept=True)] if file else _matching_files(f"{link}/", "**")
    return files


def _links(folder: str) -> Iterator[Entry]:
    """What a folder's index page links to inside that folder."""

    def fetch() -> requests.Response:
        with _Session() as session:
            response = session.ask("GET", folder)
            response.content  # noqa: B018 (A dropped connection must be retried too.)
            return response

    page = retries.retried(fetch, folder)
    # After a redirect, the links may start with either address.
    prefixes = [_without_user(folder), _without_user(page.url)]
    seen = {"", "index.html", "index.htm"}
    for groups in _LINK.findall(page.content.decode(errors="replace")):
        link = _without_user(urldefrag(urljoin(folder, html.unescape("".join(groups)))).url)
        name = next((link[len(one) :] for one in prefixes if link.startswith(one)), "")
        # A link such as `?C=N;O=D` sorts the same page.
        if name not in seen and not re.search(r"(^|/)\?", name):
            seen.add(name)
            yield Entry(name, folder + name)


def _without_user(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _described(url: str) -> StoredFile | None:
    """The file at `url`, or None if that is a folder's index page."""
    with _Session() as session, lookup_errors(url):
        response = retries.retried(partial(_headers_of, session, url), url)
        path = urlsplit(response.url).path
        is_folder = path.endswith("/") or not path
        is_html = "html" in response.headers.get("Content-Type", "")
        is_meant = path.lower().endswith((".html", ".htm", ".xhtml")) and "htm" in url.lower()
        # Many scripts serve plain data as text/html, so the content decides.
        is_suspect = is_folder or (is_html and not is_meant)
        if is_suspect and retries.retried(partial(_starts_with_tag, session, url), url):
            if is_folder:
                return None
            raise RecipeError(
                f"{url} is a web page, such as an index or a login form. Give the address of the "
                "file itself. To train on the page, download it first."
            )
    # Some servers announce 0 bytes for anything that they make on demand.
    size = None if _encoding(response) else _length(response) or None
    return StoredFile(_file_name(url), unsigned(url), size, _etag(response), url=url)


def _headers_of(session: _Session, url: str) -> requests.Response:
    try:
        return session.ask("HEAD", url)
    except requests.RequestException as error:
        if isinstance(error, requests.Timeout) or retries.status_of(error) in (429, 503):
            raise
    # A signed URL is valid for GET alone, and some servers know no HEAD.
    with session.ask("GET", url) as response:
        return response


def _starts_with_tag(session: _Session, url: str) -> bool:
    with session.ask("GET", url) as response:
        return bool(_PAGE_START.match(response.raw.read(1024, decode_content=True)))


def _file_name(url: str) -> str:
    """The address without its query, which would hide the extension that tells the format.

    >>> _file_name("https://host/a.csv?download=true"), _file_name("https://host/get?id=a.csv")
    ('https://host/a.csv', 'https://host/get?***.csv')
    """
    address, _, query = urldefrag(_without_user(url)).url.partition("?")
    named = re.search(r"\.(jsonl?|[ct]sv|txt)(\.(gz|zst|bz2|xz))?$", query, re.IGNORECASE)
    return redacted(address) + (f"?***{named[0]}" if named else "")


def open_web_file(
    file: StoredFile, url: str, headers: Mapping[str, str] | None = None
) -> IO[bytes]:
    """Open `file` at `url`, with extra `headers`. Its version must be its ETag, or None."""
    return open_download(
        file.name, partial(_request, _Session(headers), file, url), file.size, file.can_seek
    )


def _request(session: _Session, file: StoredFile, url: str, start: int, stop: int | None) -> Reply:
    wanted = f"bytes={start}-{stop - 1 if stop else ''}"
    try:
        response = session.ask("GET", url, {"Range": wanted} if start or stop else None)
    except requests.HTTPError as error:
        if retries.status_of(error) == 416:  # The file no longer reaches `start`.
            raise changed(file.name) from None
        raise
    etag = _etag(response)
    if file.version and etag not in (None, file.version):
        raise changed(file.name)
    version = etag or response.headers.get("Last-Modified")
    # A file stored as gzip or zstd is left to the readers, which notice if it is cut short.
    is_packed_on_the_way = _encoding(response) == "deflate" or (_encoding(response) and file.size)
    if is_packed_on_the_way and response.status_code == 200:
        unpack = partial(response.raw.read1, decode_content=True)
        return Reply(unpack, response.close, 0, version=version)
    start, size = 0, _length(response)
    stop = size
    if response.status_code == 206:
        if not (part := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))):
            raise ValueError("the server sends a part of it without saying which")
        start, stop, size = int(part[1]), int(part[2]) + 1, None if part[3] == "*" else int(part[3])
    read = partial(response.raw.read1, decode_content=False)
    return Reply(read, response.close, start, stop, size, version)


def _length(response: requests.Response) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _encoding(response: requests.Response) -> str:
    return response.headers.get("Content-Encoding", "").lower().replace("identity", "")


def _etag(response: requests.Response) -> str | None:
    return response.headers.get("ETag", "").removeprefix("W/") or None
