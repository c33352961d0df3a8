"""Training from a slow server on this machine, which plays a web server, the Hub and S3."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from benchmarks.running import Bench
from benchmarks.tables import Row, compare
from benchmarks.training import documents, write_documents

_LATENCY_SECONDS, _BYTES_A_SECOND, _BLOCK = 0.04, 25e6, 1 << 18
_COMMIT = "1" * 40


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    files: dict[str, bytes]


class _Handler(BaseHTTPRequestHandler):
    """Serves each of the server's files under any folder, and lists them in three ways."""

    server: _Server

    def do_GET(self) -> None:
        time.sleep(_LATENCY_SECONDS)
        address = urlsplit(self.path)
        path, files = unquote(address.path), self.server.files
        name = path.rpartition("/")[2]
        with suppress(ConnectionError):
            if name in files:
                self._send_file(files[name])
            elif path.startswith("/api/"):
                self._send_hub_listing(path)
            elif "list-type" in address.query:
                self._send_bucket_listing(parse_qs(address.query).get("prefix", [""])[0])
            elif path == "/site/":
                page = "".join(f'<a href="{name}">{name}</a>' for name in files)
                self._send(200, f"<html>{page}</html>".encode(), {"Content-Type": "text/html"})
            else:
                self._send(404, b"", {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_POST = do_GET

    def _send_hub_listing(self, path: str) -> None:
        # A dataset has the files with the ending that it is named after.
        files = {n: data for n, data in self.server.files.items() if n.endswith(path.split("/")[4])}
        answer: object = {
            "id": "mock",
            "sha": _COMMIT,
            "siblings": [{"rfilename": n} for n in files],
        }
        if "/paths-info/" in path:
            asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
            files = {name: files[name] for name in files if name in asked}
        elif "/tree/" in path and len(path.strip("/").split("/")) > 6:  # There are no folders.
            return self._send(404, b"", {"X-Error-Code": "EntryNotFound"})
        if "/tree/" in path or "/paths-info/" in path:
            answer = [{"type": "file", "path": n, "size": len(files[n]), "oid": n} for n in files]
        self._send(200, json.dumps(answer).encode(), {"Content-Type": "application/json"})

    def _send_bucket_listing(self, prefix: str) -> None:
        entries = "".join(
            f'<Contents><Key>{name}</Key><Size>{len(data)}</Size><ETag>"1"</ETag></Contents>'
            for name, data in self.server.files.items()
            if name.startswith(prefix)
        )
        self._send(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode(), {})

    def _send_file(self, data: bytes) -> None:
        headers = {"ETag": '"1"', "Accept-Ranges": "bytes", "X-Repo-Commit": _COMMIT}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not wanted:
            return self._send(200, data, headers)
        first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        self._send(206, memoryview(data)[first : last + 1], headers)

    def _send(self, status: int, body: bytes | memoryview, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        began = time.monotonic()
        for start in range(0, 0 if self.command == "HEAD" else len(body), _BLOCK):
            block = body[start : start + _BLOCK]
            time.sleep(max(began + (start + len(block)) / _BYTES_A_SECOND - time.monotonic(), 0))
            self.wfile.write(block)

    def log_message(self, *arguments: Any) -> None:
        pass


def streaming(bench: Bench) -> None:
    """The Hub, a web server and S3, against the same files on disk."""
    texts = documents(bench.corpus("prose.txt"), 4000)
    files = {}
    for suffix in ("parquet", "jsonl.zst"):
        write_documents(texts, original := bench.scratch / f"original.{suffix}")
        content = original.read_bytes()
        for number in range(4):
            files[f"train-{number}.{suffix}"] = content
            (bench.scratch / f"train-{number}.{suffix}").hardlink_to(original)
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.files = files
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            compare(bench, "on disk", _rows(bench, f"http://127.0.0.1:{server.server_port}"))
        finally:
            server.shutdown()


def _rows(bench: Bench, url: str) -> list[Row]:
    # Every client goes to our server, and none to a real service or with real credentials.
    environment = {
        "HF_ENDPOINT": url,
        "HF_HOME": str(bench.scratch / "hub"),
        "HF_TOKEN": "unused",
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_ACCESS_KEY_ID": "unused",
        "AWS_SECRET_ACCESS_KEY": "unused",
        "AWS_SESSION_TOKEN": "unused",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    if not (has_s3 := find_spec("s3fs")):
        print("Skipped S3: s3fs is not installed.\n")
    rows = []
    for suffix in ("parquet", "jsonl.zst"):
        glob, dataset = f"train-*.{suffix}", f"mock/{suffix}"
        sources = {
            # Without a revision, `datasets` would also ask a second host.
            "`dataset:`": {"dataset": dataset, "revision": _COMMIT},
            "`hf://`": {"path": f"hf://datasets/{dataset}/{glob}"},
            "HTTP": {"path": f"{url}/site/{glob}"},
        } | ({"S3": {"path": f"s3://bucket/{glob}"}} if has_s3 else {})
        limited = {f"{name} with `limit`": sources[name] for name in ("`hf://`", "HTTP")}
        for chosen, keys in ((sources, {}), (limited, {"limit": 600 * 10**6 // bench.shrink**2})):
            on_disk = bench.training({"path": str(bench.scratch / glob)} | keys)
            for name, source in chosen.items():
                run = replace(bench.training(source | keys), environment=environment)
                rows.append(Row(f"{name}, `.{suffix}`", run, on_disk, 2, same=True))
    return rows
