"""A web server that misbehaves on request, and a mock of the Hugging Face Hub, on 127.0.0.1."""

import functools
import hashlib
import json
import logging
import math
import re
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tok_train.runtime import retries

ATTEMPTS = 3
# For Dask's LocalCluster.
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@dataclass
class Answer:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    # The body ends after this many bytes, and then the connection stalls or closes.
    cut: int | None = None
    stalls: bool = False
    # Seconds before each tenth of the body.
    pause: float = 0
    # Not even the status is sent.
    is_silent: bool = False


def status(code, **headers):
    return lambda answer: Answer(b"", code, {k.replace("_", "-"): v for k, v in headers.items()})


def drop(answer):
    answer.cut = len(answer.body) // 2


def stall(answer):
    answer.cut, answer.stalls = len(answer.body) // 2, True


def silence(answer):
    answer.is_silent = True


def shorten(answer):
    """Half of the body, with a length to match."""
    answer.body = answer.body[: len(answer.body) // 2]


def shorten_without_length(answer):
    shorten(answer)
    answer.headers["Content-Length"] = None


@functools.lru_cache(16)
def _sha1(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        if not site.connections.acquire(blocking=False):
            site.refused += 1
            return self.send(Answer(status=503))
        try:
            site.closing.wait(site.latency)
            self.send(site.handle(self))
        finally:
            site.connections.release()

    def send(self, answer):
        site = self.server.site
        if answer.is_silent:
            site.closing.wait(30)
            site.was_waited_out |= not site.closing.is_set()
            return
        headers = {"Content-Length": len(answer.body)} | answer.headers
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in headers.items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                body = answer.body[: answer.cut]
                step = max(len(body) // 10, 1) if answer.pause else 1 << 18
                began = time.monotonic()
                for start in range(0, len(body), step):
                    due = began + min(start + step, len(body)) / site.rate
                    site.closing.wait(max(answer.pause, due - time.monotonic()))
                    self.wfile.write(body[start : start + step])
                    site.sent += len(body[start : start + step])
                site.closing.wait(10 if answer.stalls else 0)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Site:
    """Serves `files` by path, and an index page for each folder. It also works as a proxy."""

    def __init__(self, url):
        self.url = url
        self.files = {}
        self.has_ranges = self.has_etags = True
        # The seconds before each answer, and the bytes a second of each connection.
        self.latency, self.rate = 0, math.inf
        # A request that finds none of these free gets status 503.
        self.connections, self.refused = threading.Semaphore(999), 0
        self.was_waited_out = False
        self.requests = []
        self.sent = 0
        self.waits = []
        self.closing = threading.Event()
        self._faults = []

    def fail(self, fault, times=1, method="GET", path="", after=0):
        """Let `fault` change or replace the answers to requests whose path matches."""
        self._faults.append([fault, method, path, after, times])

    def recover(self):
        self._faults.clear()

    def handle(self, request):
        self.requests.append(request)
        path = unquote(urlsplit(request.path).path)
        answer = self.answer(path, request)
        for rule in self._faults:
            fault, method, pattern, after, times = rule
            if re.fullmatch(method, request.command) and re.search(pattern, path) and times:
                rule[3 if after else 4] -= 1
                if not after:
                    return fault(answer) or answer
        return answer

    def answer(self, path, request):
        name = path[1:]
        if name in self.files:
            return self.file(self.files[name], request)
        folder = name.rstrip("/") + "/" * bool(name)
        inside = [file.removeprefix(folder) for file in self.files if file.startswith(folder)]
        if not inside:
            return Answer(status=404)
        if name != folder:
            return Answer(status=301, headers={"Location": f"/{folder}"})
        links = {"../", "?C=N;O=D", *(quote("".join(file.partition("/")[:2])) for file in inside)}
        page = "<html>" + "".join(f'<a href="{link}">link</a>' for link in links)
        return Answer(page.encode(), headers={"Content-Type": "text/html"})

    def file(self, content, request):
        headers = {"ETag": f'"{_sha1(content)}"'} if self.has_etags else {}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        if not (wanted and self.has_ranges):
            return Answer(content, headers=headers)
        start, last = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
        if start > last:
            return Answer(status=416)
        headers["Content-Range"] = f"bytes {start}-{last}/{len(content)}"
        return Answer(content[start : last + 1], 206, headers)


class Hub(Site):
    """`publish` commits a model's files, or a dataset's if the name starts with `datasets/`."""

    _ROUTE = re.compile(r"/(api/)?(?:models/)?((?:datasets/)?[^/]+/[^/]+)/?([^/]*)/?([^/]*)/?(.*)")

    def __init__(self, url):
        super().__init__(url)
        self.commits = {}
        # With one, files are served from addresses that hold it, as the Hub's own are.
        self.signature = None
        self.page_size = 1000

    @property
    def resolves(self):
        """How many requests count against the Hub's rate limit."""
        paths = (request.path for request in self.requests)
        return sum("/resolve/" in path and not path.startswith("/signed/") for path in paths)

    def publish(self, repository, files):
        commit = hashlib.sha1(f"{self.url} {len(self.commits)}".encode()).hexdigest()
        self.commits[repository, "main"] = self.commits[repository, commit] = (commit, files)
        return commit

    def answer(self, path, request):
        is_signed = path.startswith("/signed/")
        query = {key: values[0] for key, values in parse_qs(urlsplit(request.path).query).items()}
        # An address that was asked for with a range holds for that range alone.
        wanted = request.headers.get("Range", "")
        if is_signed and (query["signature"], query.get("for", wanted)) != (self.signature, wanted):
            return Answer(status=403)
        route = self._ROUTE.fullmatch(path.removeprefix("/signed"))
        if not route or (route[2], route[4] or "main") not in self.commits:
            return Answer(status=401, headers={"X-Error-Code": "RepoNotFound"})
        _, repository, action, revision, name = route.groups()
        commit, files = self.commits[repository, revision or "main"]
        absent = Answer(status=404, headers={"X-Error-Code": "EntryNotFound"})
        if action == "resolve":
            answer = self.file(files[name], request) if name in files else absent
            if self.signature and not is_signed and name in files and name != "README.md":
                signed = f"{self.url}/signed{quote(path)}?signature={self.signature}&for={wanted}"
                answer = Answer(status=302, headers={"Location": signed})
            answer.headers["X-Repo-Commit"] = commit
            return answer
        entries = _entries(files)
        if action == "tree":
            inside = [path for path in entries if path.startswith(name + "/" * bool(name))]
            if "recursive=true" not in request.path.lower():
                inside = [path for path in inside if path.rpartition("/")[0] == name]
            stop = (start := int(query.get("cursor", 0))) + self.page_size
            page = _json([entries[path] for path in inside[start:stop]])
            if stop < len(inside):
                address = f"{self.url}{quote(path)}?recursive={query['recursive']}&cursor={stop}"
                page.headers["Link"] = f'<{address}>; rel="next"'
            return page if inside else absent
        if action == "paths-info":
            asked = unquote(request.rfile.read(int(request.headers["Content-Length"])).decode())
            paths = re.findall(r"paths=([^&]*)", asked)
            return _json([entries[path] for path in paths if path in entries])
        siblings = [{"rfilename": name} for name in files]
        name = repository.removeprefix("datasets/")
        return _json({"id": name, "sha": commit, "siblings": siblings})


def _entries(files):
    entries = {}
    for path, content in files.items():
        oid = _sha1(content)
        entries[path] = {"type": "file", "path": path, "size": len(content), "oid": oid}
        while path := path.rpartition("/")[0]:
            entries[path] = {"type": "directory", "path": path, "size": 0, "oid": oid}
    return entries


def _json(value):
    return Answer(json.dumps(value).encode(), headers={"Content-Type": "application/json"})


def _only_loopback(resolve):
    def checked(host, *arguments, **options):
        if host != "127.0.0.1":
            raise OSError(f"a test tried to reach {host}")
        return resolve(host, *arguments, **options)

    return checked


@contextmanager
def serving(kind=Site, tls=None):
    """A running site. Meanwhile timeouts are short, and waits between retries are only noted."""
    sleep = time.sleep
    with _Server(("127.0.0.1", 0), _Handler) as server, ExitStack() as stack:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        site = server.site = kind(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}")

        def note_wait(seconds):
            site.waits.append(seconds) if seconds >= 0.5 else sleep(seconds)

        for patch in (
            mock.patch.multiple(retries, STALL_SECONDS=10, ATTEMPTS=ATTEMPTS),
            mock.patch("time.sleep", note_wait),
            mock.patch("socket.getaddrinfo", _only_loopback(socket.getaddrinfo)),
        ):
            stack.enter_context(patch)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield site
        finally:
            site.closing.set()
            # A download that nobody waits for would go on retrying during the next test.
            for thread in threading.enumerate():
                if thread.name.endswith("(download)") and thread.is_alive():
                    thread.join(2)
            server.shutdown()


@contextmanager
def serving_hub(cache):
    """A mock Hub, which `huggingface_hub` and `datasets` use in place of the real one."""
    from huggingface_hub import HfFileSystem, constants, hf_api

    with serving(Hub) as hub, ExitStack() as stack:
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        for patch in (
            mock.patch.multiple(
                constants,
                ENDPOINT=hub.url,
                HUGGINGFACE_CO_URL_TEMPLATE=template,
                HF_HUB_CACHE=str(cache),
                HF_HUB_OFFLINE=False,
                HF_HUB_DISABLE_TELEMETRY=True,
            ),
            mock.patch.object(hf_api.api, "endpoint", hub.url),
            mock.patch.dict("os.environ", HF_TOKEN="hf_madeup"),
        ):
            stack.enter_context(patch)
        HfFileSystem.clear_instance_cache()
        stack.callback(HfFileSystem.clear_instance_cache)
        yield hub


@contextmanager
def serving_s3():
    """moto with an empty `bucket`, which s3fs uses in place of S3. Yields a client for it."""
    import boto3
    from moto.server import ThreadedMotoServer
    from s3fs import S3FileSystem

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    S3FileSystem.clear_instance_cache()
    try:
        with mock.patch.dict("os.environ", settings):
            client = boto3.Session().client("s3")
            client.create_bucket(Bucket="bucket")
            yield client
    finally:
        S3FileSystem.clear_instance_cache()
        server.stop()
