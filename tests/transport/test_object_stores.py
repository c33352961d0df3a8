"""S3 on moto, and a mock of Google's storage, both on 127.0.0.1 and with dummy credentials."""

import gzip
import json
import random
import threading
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import fsspec
import pyarrow as pa
import pytest

from helpers import servers
from helpers.corpora import as_jsonl, as_parquet, read, rows_of, sentences
from helpers.servers import Answer, status
from tok_train.runtime.errors import OutageError, RecipeError, TokTrainError
from tok_train.transport import find_files

LINES = sentences(200)


@pytest.fixture(scope="module")
def moto():
    with servers.serving_s3() as client:
        yield client


@pytest.fixture
def put(moto, tmp_path):
    def put(objects):
        for key, content in objects.items():
            moto.put_object(Bucket="bucket", Key=f"{tmp_path.name}{key}", Body=content)
        return f"s3://bucket/{tmp_path.name}"

    return put


def test_parquet_and_json_lines_on_s3(put, monkeypatch):
    from s3fs import S3FileSystem

    images = [random.Random(number).randbytes(20_000) for number in range(len(LINES))]
    table = pa.table({"image": images, "text": LINES})
    lines = gzip.compress(as_jsonl(table.drop_columns("image").to_pylist()))
    root = put({"/a.parquet": as_parquet(table, row_group_size=50), "/b.jsonl.gz": lines})
    fetched, call = [], S3FileSystem._call_s3

    async def measured(system, method, *arguments, **options):
        reply = await call(system, method, *arguments, **options)
        fetched.append(reply["ContentLength"] if method == "get_object" else 0)
        return reply

    monkeypatch.setattr(S3FileSystem, "call_s3", fsspec.asyn.sync_wrapper(measured))
    S3FileSystem.clear_instance_cache()
    assert read(root).texts == read(f"{root}/*").texts == 2 * LINES
    assert 0 < sum(fetched) < 500_000


@pytest.mark.parametrize("pattern", ["", "/", "/**", "/**/*.txt"])
@pytest.mark.parametrize("marker", ["", "/"])
def test_keys_that_no_disk_would_have(put, pattern, marker):
    objects = {"/a.txt": b"1", "/b//c.txt": b"2", "/d/e.txt": b"3"}
    root = put(objects | {marker: b"", f"/d{marker}": b""})
    assert read(root + pattern).texts == ["1", "2", "3"]


@pytest.mark.parametrize("read_before", [0, 10])
def test_an_object_that_is_replaced_after_the_listing(put, read_before):
    (file,) = find_files(put({"/a.txt": 2_000_000 * b"a"}), None)
    with pytest.raises(TokTrainError, match="changed after"), ExitStack() as stack:
        if read_before:
            (opened := stack.enter_context(file.open())).read(read_before)
        put({"/a.txt": 2_000_000 * b"b"})
        (opened if read_before else stack.enter_context(file.open())).read()


def test_s3_gets_many_connections_and_one_request_for_each_block(moto, monkeypatch):
    together = threading.Barrier(12, timeout=30)
    monkeypatch.setattr("tok_train.transport.read_ahead._BLOCK_BYTES", 100_000)
    with servers.serving() as site:
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": site.url})
        site.files["bucket/a.txt"] = random.Random(0).randbytes(2_000_000)
        site.fail(lambda answer: together.wait() * 0, 12, after=1)
        with find_files("s3://bucket/a.txt", None)[0].open() as file:
            assert file.read() == site.files["bucket/a.txt"]
    assert not together.broken
    assert [request.command for request in site.requests] == ["HEAD", *21 * ["GET"]]


@pytest.mark.parametrize("code", [500, 503])
def test_an_outage_of_s3_is_retried(moto, monkeypatch, code):
    from s3fs import S3FileSystem

    # The libraries' own retries are turned off, so that only ours are left.
    monkeypatch.setattr(S3FileSystem, "retries", 1)
    with servers.serving() as site:
        options = {
            "endpoint_url": site.url,
            "config_kwargs": {"retries": {"total_max_attempts": 1}},
        }
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        site.files["bucket/a.txt"] = b"text"
        site.fail(status(code), 2)
        assert read("s3://bucket/a.txt").texts == ["text"]
        site.fail(status(code), 99)
        with pytest.raises(OutageError, match=str(code)):
            read("s3://bucket/a.txt")


class GoogleStorage(servers.Site):
    """The parts of the JSON API that gcsfs reads with. A name that has `encoded` is stored so."""

    def answer(self, path, request):
        name = path.partition("/b/bucket/o")[2].lstrip("/")
        query = {key: values[0] for key, values in parse_qs(urlsplit(request.path).query).items()}
        if name in self.files and query.get("alt") == "media":
            return self.file(self.files[name], request)
        if name and name not in self.files:
            return Answer(status=404)
        listed = [self._item(one) for one in self.files if one.startswith(query.get("prefix", ""))]
        found = self._item(name) if name else {"kind": "storage#objects", "items": listed}
        return Answer(json.dumps(found).encode(), headers={"Content-Type": "application/json"})

    def _item(self, name):
        item = {"kind": "storage#object", "bucket": "bucket", "name": name, "etag": "1"}
        encoding = {"contentEncoding": "gzip"} if "encoded" in name else {}
        return item | encoding | {"size": str(len(self.files[name]))}


def test_googles_storage(monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    with servers.serving(GoogleStorage) as site:
        options = {"token": "anon", "endpoint_url": site.url, "project": "dummy"}
        monkeypatch.setitem(fsspec.config.conf, "gs", options)
        monkeypatch.setitem(fsspec.config.conf, "gcs", options)
        site.files = {"set/a.parquet": as_parquet(rows_of(LINES)), "set/b.txt": b"more"}
        assert read("gs://bucket/set").texts == [*LINES, "more"]
        site.files["set/encoded.txt"] = gzip.compress(b"text")
        for path in ("set", "set/*.txt", "set/encoded.txt"):
            with pytest.raises(RecipeError, match=r"encoded\.txt is stored with `Content-Enc"):
                read(f"gs://bucket/{path}")
