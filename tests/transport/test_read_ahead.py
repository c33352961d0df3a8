"""Remote files are fetched in blocks, ahead of their readers, and no further than is needed."""

import random
import threading

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import servers
from helpers.corpora import as_jsonl, as_parquet, checked_zstd, read, rows_of, save, sentences
from helpers.servers import drop, status
from tok_train.runtime.budget import Allowance
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.transport import read_ahead
from tok_train.transport.read_ahead import Downloads, RangedFile, ReadAhead

CONTENT = random.Random(0).randbytes(5000)
NOISE = [random.Random(number).randbytes(2000).hex() for number in range(1500)]


@pytest.fixture
def small_blocks(monkeypatch):
    sizes = {"SMALL_FILE_BYTES": 100, "HEAD_BYTES": 10, "_BLOCK_BYTES": 100, "_LARGEST_GAP": 20}
    for name, size in sizes.items():
        monkeypatch.setattr(read_ahead, name, size)


@pytest.fixture
def site():
    with servers.serving() as site:
        yield site


OFFSETS = st.integers(0, len(CONTENT) + 50)


@settings(max_examples=60)
@given(st.sets(OFFSETS), st.lists(st.tuples(OFFSETS, st.integers(0, 700))), st.integers(0, 900))
def test_any_read_gives_the_bytes_and_stays_in_its_memory(small_blocks, borders, reads, size):
    borders, memory = sorted(borders), Allowance(size)
    ahead = ReadAhead(Downloads(Reporter(), memory))
    with RangedFile(len(CONTENT), lambda start, stop, _: CONTENT[start:stop], ahead) as file:
        ranges = list(zip(borders[::2], borders[1::2], strict=False))
        file.expect([ranges[:2], ranges[2:]])
        for start, length in [*((start, stop - start) for start, stop in ranges), *reads]:
            file.seek(start)
            assert file.read(length) == CONTENT[start : start + length]
            assert memory.held <= size
    assert memory.held == 0


def test_several_blocks_are_on_their_way_at_once(small_blocks):
    together = threading.Barrier(5, timeout=30)

    def fetch(start, stop, is_wanted):
        if 100 <= start < 600:
            together.wait()
        return CONTENT[start:stop]

    with RangedFile(len(CONTENT), fetch, ReadAhead(Downloads(Reporter()))) as file:
        file.expect([[(0, len(CONTENT))]])
        assert file.read() == CONTENT


def test_small_files_are_downloaded_side_by_side(site):
    together = threading.Barrier(5, timeout=30)
    site.files = {f"{number}.txt": b"%d" % number for number in range(5)}
    site.fail(lambda answer: together.wait() * 0, 5, path="txt")
    assert read(f"{site.url}/*.txt").texts == list("01234")


def test_the_progress_bar_tells_whether_the_network_is_waited_for(monkeypatch):
    reporter, shown = Reporter(), []
    monkeypatch.setattr(reporter, "show_status", shown.append)
    monkeypatch.setattr(read_ahead.time, "monotonic", lambda: 4.0 * len(clock))
    clock = []
    downloads = Downloads(reporter)
    for waited in (3, 0.1):
        clock.append(1)
        downloads.note(received=8_000_000, seconds_waited=waited)
    assert shown == ["network 2.0 MB/s, waiting for it", "network 2.0 MB/s, keeping up"]


FILES = {
    "a.parquet": lambda: as_parquet(rows_of(NOISE), row_group_size=50),
    "a.jsonl.zst": lambda: checked_zstd(as_jsonl(rows_of(NOISE))),
}


@pytest.mark.parametrize("name", FILES)
def test_a_large_file_arrives_whole_through_faults_and_little_is_fetched_past_a_limit(site, name):
    site.files[name] = FILES[name]()
    assert read(f"{site.url}/{name}", limit=8000).texts == NOISE[:2]
    assert site.sent < 0.6 * len(site.files[name])
    site.fail(drop, 2, after=2)
    site.fail(status(503), after=1)
    assert read(f"{site.url}/{name}").texts == NOISE


def test_only_the_text_column_is_fetched_from_a_web_server(site):
    texts = sentences(len(NOISE))
    site.files["a.parquet"] = as_parquet(pa.table({"a": NOISE, "text": texts}), row_group_size=99)
    assert read(f"{site.url}/a.parquet").texts == texts
    assert site.sent < 0.1 * len(site.files["a.parquet"])


@pytest.mark.parametrize("keeps_etags", [True, False])
def test_a_file_that_changes_between_blocks_is_an_error(site, keeps_etags):
    def change(answer):
        site.files["a.txt"], site.has_etags = site.files["a.txt"].upper(), keeps_etags

    site.files["a.txt"] = "\n".join(NOISE).encode()
    site.fail(change, after=1)
    with pytest.raises(TokTrainError, match="changed after"):
        read(f"{site.url}/a.txt", on_error="skip")


@pytest.mark.parametrize("pack", [bytes, checked_zstd], ids=["Parquet", "only named so"])
def test_remote_parquet_is_divided_like_a_local_file(site, monkeypatch, pack):
    monkeypatch.setattr("tok_train.corpus.sources.opening._SPAN_CUTS", 1)
    monkeypatch.setattr("tok_train.corpus.long_documents.FORCED_EVERY", 1)
    site.files["a.parquet"] = pack(FILES["a.parquet"]())
    save("a.parquet", site.files["a.parquet"])
    found = read(f"{site.url}/a.parquet")
    assert found.texts == NOISE == read("a.parquet").texts
    assert found.units > 2
