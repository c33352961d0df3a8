"""Files on web servers."""

import html
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import IO, Any
from urllib.parse import urldefrag, urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter

from tok_train.runtime import retries
from tok_train.runtime.errors import RecipeError, file_errors
from tok_train.runtime.redaction import redacted, unsigned
from tok_train.transport.download import Reply, lookup_errors, open_download
from tok_train.transport.listing import Entry, matching_entries
from tok_train.transport.read_ahead import CONNECTIONS, SMALL_FILE_BYTES, ReadAhead
from tok_train.transport.server import Server
from tok_train.transport.stored import Search, StoredFile, changed

_PARALLEL_REQUESTS = 8
_LINK = re.compile(
    r"""<a\s(?:[^>]*?\s)?href=(?:"([^"]*)|'([^']*)|([^\s>]+))|(https?://[-\w@:%+.~#?&/=]+)""",
    re.IGNORECASE,
)
_PAGE_START = re.compile(rb"(\xef\xbb\xbf)?\s*<")
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+|\*)")


class _Adapter(HTTPAdapter):
    """Trusts the certificates that the Hub's client does, unless REQUESTS_CA_BUNDLE names some."""

    @cached_property
    def _trusted(self) -> Any:
        from httpx2 import create_ssl_context

        with file_errors("SSL_CERT_FILE", kind=RecipeError):
            return create_ssl_context()

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        if verify is True and conn.scheme == "https":
            conn.conn_kw["ssl_context"] = self._trusted
        else:
            super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]


class _Session(requests.Session):
    """Takes proxies from the environment."""

    def __init__(self, has_token: bool = False) -> None:
        super().__init__()
        # Sizes and ranges must count the bytes of the file itself.
        self.headers["Accept-Encoding"] = "identity"
        for scheme in ("http://", "https://"):
            self.mount(scheme, _Adapter(pool_maxsize=2 * CONNECTIONS))
        if has_token:  # Without an `auth`, requests would put ~/.netrc's login in its place.
            self.auth = lambda request: request

    def rebuild_auth(self, request: Any, response: Any) -> None:
        """Called at each redirect, where requests would look in ~/.netrc again."""
        if not self.auth:
            super().rebuild_auth(request, response)  # type: ignore[no-untyped-call]
        elif not _is_same_server(response.request.url, request.url):
            request.headers.pop("Authorization", None)

    def ask(
        self, method: str, url: str, headers: Mapping[str, str] | None = None
    ) -> requests.Response:
        """The response, with its body still unread."""
        response = self.request(
            method, url, headers=headers, stream=True, timeout=retries.STALL_SECONDS
        )
        if response.status_code not in (200, 203, 206):
            response.close()
            response.raise_for_status()
            answer = f"{response.status_code} {response.reason}"
            raise requests.HTTPError(f"the server answered {answer}, and not with the file")
        return response


def _is_same_server(first: str, second: str) -> bool:
    return urlsplit(_without_user(first))[:2] == urlsplit(_without_user(second))[:2]


def find(url: str, search: Search) -> list[StoredFile]:
    """The file at `url` or, if its path has a `*`, the matching links of its folder's page."""
    if "*" not in url.partition("?")[0]:
        if file := _described(url, Server()):
            return [file]
        page = url.partition("?")[0].rstrip("/")
        raise RecipeError(
            f"{url} is a folder's index page, not a corpus. To read its files, name {page}/*"
        )
    cut = url.rfind("/", 0, url.index("*")) + 1
    with lookup_errors(url):
        return _matching_files(url[:cut], url[cut:].replace("?", "[?]"), search)


def _matching_files(folder: str, pattern: str, search: Search) -> list[StoredFile]:
    entries = matching_entries(_links, _content, folder, pattern, folder, search.hidden)
    links = [entry.path for entry in entries]
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        described = list(pool.map(partial(_described, server=Server()), links))
    files = []
    for link, file in zip(links, described, strict=True):
        files += (
            [file._replace(is_swept=True)] if file else _matching_files(f"{link}/", "**", search)
        )
    return files


def _page(url: str) -> requests.Response:
    def fetch() -> requests.Response:
        with _Session() as session:
            response = session.ask("GET", url)
            response.content  # noqa: B018 (A dropped connection must be retried too.)
            return response

    return retries.retried(fetch, url)


def _content(entry: Entry) -> bytes:
    return _page(entry.path).content


def _links(folder: str) -> Iterator[Entry]:
    """What a folder's index page links to inside that folder."""
    page = _page(folder)
    # After a redirect, links belong to the final address. A password stays with its own server.
    final = urljoin(page.url, ".") if page.history else folder
    if _is_same_server(folder, final):
        final = urljoin(folder, urlsplit(final).path)
    seen = {"", "index.html", "index.htm"}
    for groups in _LINK.findall(page.content.decode(errors="replace")):
        link = _without_user(urldefrag(urljoin(final, html.unescape("".join(groups)))).url)
        base = next((one for one in (final, folder) if link.startswith(_without_user(one))), "")
        name = link.removeprefix(_without_user(base)) if base else ""
        # A link such as `?C=N;O=D` sorts the same page.
        if name not in seen and not re.search(r"(^|/)\?", name):
            seen.add(name)
            yield Entry(name, base + name)


def _without_user(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _described(url: str, server: Server) -> StoredFile | None:
    """The file at `url`, or None if that is a folder's index page."""
    with _Session() as session, lookup_errors(url):
        file = retries.retried(lambda: server.connect(partial(_look_at, session, url)), url)
    server.note_delivery()
    server.release()
    return file


def _look_at(session: _Session, url: str) -> StoredFile | None:
    response = _headers_of(session, url)
    path = urlsplit(response.url).path
    is_folder = path.endswith("/") or not path
    is_html = "html" in response.headers.get("Content-Type", "")
    is_meant = path.lower().endswith((".html", ".htm", ".xhtml")) and "htm" in url.lower()
    # Many scripts serve plain data as text/html, so the content decides.
    if (is_folder or (is_html and not is_meant)) and _starts_with_tag(session, url):
        if is_folder:
            return None
        raise RecipeError(
            f"{url} is a web page, such as an index or a login form. Give the address of the "
            "file itself. To train on the page, download it first."
        )
    # Some servers announce 0 bytes for anything that they make on demand.
    size = None if _encoding(response) else _length(response) or None
    # A small file is fetched in one request, with or without ranges.
    version, has_ranges = _etag(response), size is not None
    if size and size > SMALL_FILE_BYTES:
        with session.ask("GET", url, {"Range": "bytes=0-0"}) as part:
            # Only a version shows that two ranges are of the same file.
            if has_ranges := part.status_code == 206 and _version(part) is not None:
                version, response = _version(part), part
    file = StoredFile(_file_name(url), unsigned(url), size, version, open_file, url=url)
    return file._replace(has_ranges=has_ranges, served_from=unsigned(response.url))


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


def open_file(
    file: StoredFile, ahead: ReadAhead, headers: Callable[[], Mapping[str, str]] = dict
) -> AbstractContextManager[IO[bytes]]:
    """`headers` go to the file's own server only, and not to one that it redirects to."""
    downloads = ahead.downloads

    def make() -> _WebFile:
        own = headers()
        session = downloads.kept(_has_token(own), partial(_Session, _has_token(own)))
        return _WebFile(session, file, own)

    return open_download(file, downloads.kept(file, make).request, ahead)


def gives_ranges(file: StoredFile, headers: Mapping[str, str]) -> bool:
    """Asks for the file's first byte, and tells whether the server kept to that."""
    with _Session(_has_token(headers)) as session:
        reply = _WebFile(session, file, headers).request(0, 1)
        reply.close()
        return reply.stop == 1


def _has_token(headers: Mapping[str, str]) -> bool:
    return "authorization" in map(str.lower, headers)


class _WebFile:
    """Follows a redirect once, and then keeps to the address that it led to until that refuses.

    That saves a round trip for each range, and the Hub limits the requests for redirects. It also
    keeps all ranges on one mirror, since mirrors give the same file different ETags.
    """

    def __init__(self, session: _Session, file: StoredFile, headers: Mapping[str, str]) -> None:
        self._session, self._file, self._headers = session, file, headers
        self._url = str(file.url)
        self._address: str | None = None
        self._version: str | None = None
        self._lock = threading.Lock()

    def request(self, start: int, stop: int | None) -> Reply:
        file, wanted = self._file, f"bytes={start}-{stop - 1 if stop else ''}"
        try:
            response = self._ask({"Range": wanted} if start or stop else {})
        except requests.HTTPError as error:
            if retries.status_of(error) == 416:  # The file no longer reaches `start`.
                raise changed(file.name) from None
            raise
        if not self._is_same_version(response):
            response.close()
            raise changed(file.name)
        return _reply(response, file)

    def _is_same_version(self, response: requests.Response) -> bool:
        """As in the first response and in the listing. One that is no longer told has changed."""
        file, version = self._file, _version(response)
        self._version = self._version or version
        if version != self._version:
            return False
        if (
            version == file.version
            or not file.version
            or unsigned(response.url) != file.served_from
        ):
            return True
        # Some servers send their ETag only in answer to HEAD.
        return not _etag(response) and _etag(_headers_of(self._session, self._url)) == file.version

    def _ask(self, headers: dict[str, str], may_resolve: bool = True) -> requests.Response:
        with self._lock:
            is_fresh = self._address is None
            if is_fresh and may_resolve and headers and "/resolve/" in self._url:
                self._address = self._resolved()
            if (address := self._address) is None:
                response = self._session.ask("GET", self._url, {**self._headers, **headers})
                self._address = response.url if response.history else self._url
                return response
        own = self._headers if _is_same_server(address, self._url) else {}
        try:
            return self._session.ask("GET", address, {**own, **headers})
        except requests.HTTPError as error:
            if address == self._url or retries.status_of(error) not in (400, 401, 403, 404, 410):
                raise
        with self._lock:  # The signature has expired or, if it is fresh, holds for HEAD alone.
            if self._address == address:
                self._address = None
        return self._ask(headers, may_resolve=not is_fresh)

    def _resolved(self) -> str:
        """Where the Hub redirects to. Asked with a range, it may sign that for this range alone."""
        timeout = retries.STALL_SECONDS
        with self._session.request(
            "HEAD", self._url, headers=self._headers, timeout=timeout
        ) as end:
            if end.status_code in (429, 500, 502, 503, 504):
                end.raise_for_status()
            # Any other refusal may be of HEAD alone, so it is left to GET.
            return end.url if end.history else self._url


def _reply(response: requests.Response, file: StoredFile) -> Reply:
    # A file stored as gzip or zstd is left to the readers, which notice if it is cut short.
    is_packed_on_the_way = _encoding(response) == "deflate" or (_encoding(response) and file.size)
    if is_packed_on_the_way and response.status_code == 200:
        unpack = partial(response.raw.read1, decode_content=True)
        return Reply(unpack, response.close, 0)
    start, size = 0, _length(response)
    stop = size
    if response.status_code == 206:
        if not (part := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))):
            raise ValueError("the server sends a part of it without saying which")
        start, stop, size = int(part[1]), int(part[2]) + 1, None if part[3] == "*" else int(part[3])
    read = partial(response.raw.read1, decode_content=False)
    return Reply(read, response.close, start, stop, size)


def _length(response: requests.Response) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _encoding(response: requests.Response) -> str:
    return response.headers.get("Content-Encoding", "").lower().replace("identity", "")


def _version(response: requests.Response) -> str | None:
    return _etag(response) or response.headers.get("Last-Modified")


def _etag(response: requests.Response) -> str | None:
    return response.headers.get("ETag", "").removeprefix("W/") or None
