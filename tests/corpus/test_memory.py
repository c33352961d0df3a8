"""What a reader must hold whole counts against the memory budget."""

import lzma

import pyarrow as pa
import pytest

from helpers.corpora import as_arrow, as_parquet, read, save
from tok_train.corpus.batch import BATCH_BYTES
from tok_train.corpus.containers.streams import zstd
from tok_train.corpus.sources.opening import open_source
from tok_train.recipe.source import Source
from tok_train.runtime.budget import Allowance, MemoryClaim
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter

TEXTS = [f"{number} mill " * 30_000 for number in range(32)]
SIZE = sum(map(len, TEXTS))
TABLE = pa.table({"text": TEXTS})


@pytest.fixture(autouse=True)
def nothing_is_free(monkeypatch):
    monkeypatch.setattr(MemoryClaim, "size", 0)


def budget(size):
    return Allowance(size, lambda needed, _: f"It needs {needed}")


def long_zstd(texts):
    """As from a pipe: the frame does not tell its size."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 25})
    return compressor.compress("".join(texts).encode()) + compressor.flush()


def packed_arrow(file, schema):
    return pa.ipc.new_file(file, schema, options=pa.ipc.IpcWriteOptions(compression="zstd"))


XZ_FILTER = {"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 12 << 20}
LARGE = {
    "a.zst": lambda: zstd.compress(b"") + long_zstd(TEXTS),
    "a.xz": lambda: lzma.compress("".join(TEXTS).encode(), filters=[XZ_FILTER]),
    "a.parquet": lambda: as_parquet(TABLE),
    "a.arrow": lambda: as_arrow(TABLE),
    "a.feather": lambda: as_arrow(TABLE, packed_arrow),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_refusal_names_memory_that_is_enough(name):
    save(name, LARGE[name]())
    with pytest.raises(TokTrainError, match=f"too small .* {name}") as error:
        read(name, budget(SIZE // 2), on_error="skip")
    assert read(name, budget(int(str(error.value).split()[-1]))).stats.bytes == SIZE


@pytest.mark.parametrize(("name", "form"), [("a.jsonl", '"%s"\n'), ("a.json", '["%s"]')])
def test_a_large_record_counts_too(name, form):
    save(name, form % "".join(TEXTS))
    with pytest.raises(TokTrainError, match=f"{name}, which has a record of"):
        read(name, budget(SIZE))
    assert read(name, budget(6 * SIZE)).stats.bytes == SIZE


def test_a_large_zstd_window_costs_only_what_fills_it():
    save("a.zst", long_zstd(TEXTS[:2]))
    assert read("a.zst", budget(SIZE // 2)).texts == ["".join(TEXTS[:2])]


def test_a_large_row_group_of_small_pages_needs_little():
    save("a.parquet", as_parquet(TABLE, write_batch_size=1, compression="none"))
    assert read("a.parquet", budget(SIZE // 2)).texts == TEXTS


def test_a_value_that_a_dictionary_repeats_is_not_unpacked_all_at_once(tmp_path):
    repeated = pa.DictionaryArray.from_arrays([0] * 1000, ["mill " * 20_000])
    save("a.parquet", as_parquet(pa.table({"text": repeated}), store_schema=False))
    before = pa.total_allocated_bytes()
    for _ in open_source(Source(path="a.parquet"), tmp_path, Reporter()).batches():
        assert pa.total_allocated_bytes() - before < 8 * BATCH_BYTES
