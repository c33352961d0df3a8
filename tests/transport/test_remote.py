"""fsspec file systems that fail, and `hf://` paths on a mock of the Hub."""

import io

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from helpers import servers
from helpers.corpora import as_jsonl, as_parquet, read, rows_of, sentences
from helpers.servers import drop, shorten, status
from tok_train.runtime.errors import OutageError, RecipeError, TokTrainError

LINES = sentences(2000)
TEXT = "".join(LINES).encode()


class Flaky(MemoryFileSystem):
    protocol = "flaky"
    version = 1

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))

    def info(self, path, **options):
        return super().info(path, **options) | {"ETag": self.version}


@pytest.fixture
def flaky(tmp_path):
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    root = f"flaky://{tmp_path.name}"
    Flaky().pipe({f"{root}/a.txt": TEXT, f"{root}/sub/b.txt": b"b", f"{root}/_SUCCESS": b"no"})
    with servers.serving():
        yield root


def test_a_short_file_is_an_error(flaky, monkeypatch):
    monkeypatch.setattr(Flaky, "_open", lambda *_, **__: io.BytesIO(TEXT[:5000]))
    with pytest.raises(OutageError, match="incomplete: it ends after 5,000 of"):
        read(f"{flaky}/a.txt", on_error="skip")


def test_a_dropped_connection_is_resumed(flaky, monkeypatch):
    failures = [False, True, True, False, False, True]

    class Dropping(io.BytesIO):
        def read(self, size):
            data = super().read(min(size, 9000))
            if failures and failures.pop(0):
                raise ConnectionResetError
            return data

    monkeypatch.setattr(Flaky, "_open", lambda *_, **__: Dropping(TEXT))
    assert read(f"{flaky}/a.txt").texts == [TEXT.decode()]
    assert not failures


@pytest.mark.parametrize("keys", [{}, {"limit": 100, "documents": "line"}])
@pytest.mark.parametrize("version", [2, None])
def test_a_file_that_changes_is_an_error(flaky, monkeypatch, keys, version):
    class Changing(io.BytesIO):
        def read(self, size):
            monkeypatch.setattr(Flaky, "version", version)
            return super().read(size)

    monkeypatch.setattr(Flaky, "_open", lambda *_, **__: Changing(TEXT))
    with pytest.raises(TokTrainError, match="changed after"):
        read(f"{flaky}/a.txt", on_error="skip", **keys)


@pytest.mark.parametrize("pattern", ["", "/**/*.txt"])
def test_a_folder_that_cannot_be_listed_is_not_left_out(flaky, monkeypatch, pattern):
    def ls(self, path, **options):
        if path.endswith("sub"):
            raise TimeoutError
        return MemoryFileSystem.ls(self, path, **options)

    assert read(flaky + pattern).texts == [TEXT.decode(), "b"]
    monkeypatch.setattr(Flaky, "ls", ls)
    with pytest.raises(OutageError):
        read(flaky + pattern)


@pytest.fixture
def hub(tmp_path):
    files = {
        "data/train-0.parquet": as_parquet(rows_of(LINES[:1000])),
        "data/train-1.jsonl": as_jsonl(rows_of(LINES[1000:])),
        "data/test-0.parquet": as_parquet(rows_of(["held out"])),
    }
    with servers.serving_hub(tmp_path / "cache") as hub:
        hub.commit = hub.publish("datasets/org/mill", files)
        yield hub


@pytest.mark.parametrize("path", ["/data/train-*", "/**/train-*", "@{commit}/data/train-*"])
def test_hub_paths(hub, path):
    assert read("hf://datasets/org/mill" + path.format(commit=hub.commit)).texts == LINES
    assert hub.requests[-1].headers["Authorization"] == "Bearer hf_madeup"


def test_hub_folders_and_single_files(hub):
    assert read("hf://datasets/org/mill").texts == ["held out", *LINES]
    assert read("hf://datasets/org/mill/data/train-1.jsonl").texts == LINES[1000:]
    for absent in ("mill/none.txt", "none/a.txt"):
        with pytest.raises(RecipeError):
            read(f"hf://datasets/org/{absent}")


@pytest.mark.parametrize("fault", [drop, shorten, status(429), status(500), status(503)])
def test_hub_paths_survive_passing_faults(hub, fault):
    for path in ("parquet$", "jsonl$"):
        hub.fail(fault, 2, path=path)
    hub.fail(status(503), path="/api/")
    assert read("hf://datasets/org/mill/data/train-*").texts == LINES


@pytest.mark.parametrize("path", ["/api/", "/tree/", "/resolve/"])
def test_a_hub_outage_is_not_an_absent_file(hub, path):
    hub.fail(status(503), 999, "GET|POST", path)
    with pytest.raises(OutageError, match="503"):
        read("hf://datasets/org/mill/data/train-*", on_error="skip")
