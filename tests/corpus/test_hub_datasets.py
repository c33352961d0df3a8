"""`dataset:` sources on a mock of the Hub, compared with what `datasets` itself streams."""

import gzip
import random
from unittest import mock

import datasets
import pyarrow as pa
import pytest

from helpers import servers
from helpers.corpora import as_csv, as_jsonl, as_parquet, read, read_plan, rows_of, sentences
from helpers.servers import drop, shorten, status
from tok_train.corpus.sources.opening import plan_iterable, plan_source
from tok_train.recipe.source import Source
from tok_train.runtime.errors import OutageError, TokTrainError
from tok_train.runtime.reporting import Reporter

LINES = sentences(300)
FORMS = {
    "parquet": lambda rows: as_parquet(rows, row_group_size=40),
    "jsonl.gz": lambda rows: gzip.compress(as_jsonl(rows)),
    "csv": as_csv,
}


@pytest.fixture
def hub(tmp_path):
    with (
        servers.serving_hub(tmp_path / "cache") as hub,
        mock.patch.multiple(
            datasets.config,
            HF_ENDPOINT=hub.url,
            HF_DATASETS_CACHE=tmp_path / "datasets",
            HF_HUB_OFFLINE=False,
            HF_UPDATE_DOWNLOAD_COUNTS=False,
            USE_PARQUET_EXPORT=False,
        ),
    ):
        yield hub


def publish(hub, form):
    shards = {"train-1": LINES[100:], "train-0": LINES[:100], "test-0": ["held out"]}
    files = {f"data/{name}.{form}": FORMS[form](rows_of(shards[name])) for name in shards}
    card = "---\nconfigs: [{config_name: default, data_files: [%s]}]\n---\n"
    splits = "{split: train, path: data/train-*}, {split: test, path: data/test-*}"
    hub.publish("datasets/org/mill", files | {"README.md": (card % splits).encode()})


@pytest.mark.parametrize("form", FORMS)
def test_the_rows_of_the_library_arrive_through_passing_faults(hub, form):
    publish(hub, form)
    streamed = datasets.load_dataset("org/mill", split="train", streaming=True)
    sample = read_plan(plan_iterable(streamed, source=Source(sample=0.5))).texts
    assert read(dataset="org/mill", sample=0.5).texts == sample
    hub.fail(status(503), path="/api/")
    hub.fail(status(429, Retry_After="9"), path="train-0")
    hub.fail(status(500), path="train-0")
    hub.fail(drop, path="train-1")
    hub.fail(shorten, path="train-1")
    assert read(dataset="org/mill").texts == LINES
    assert 9 in hub.waits


@pytest.mark.parametrize(
    ("form", "fault", "path", "cause"),
    [
        ("csv", shorten, "train-1", "incomplete"),
        ("parquet", shorten, "train-1", "incomplete"),
        ("jsonl.gz", status(503), "train-1", "503"),
        ("parquet", status(503), "", "503"),
    ],
)
def test_a_lasting_fault_is_an_error(hub, form, fault, path, cause):
    publish(hub, form)
    hub.has_ranges = False
    hub.fail(fault, 999, "GET" if path else ".*", path)
    with pytest.raises(OutageError, match=cause):
        read(dataset="org/mill", on_error="skip")


def test_an_unknown_dataset(hub):
    with pytest.raises(TokTrainError, match="Check the name"):
        read(dataset="org/none")


def one_row_group(**columns):
    table = pa.table(columns)
    options = {"compression": "none", "use_dictionary": False, "write_batch_size": 16}
    return {"train.parquet": as_parquet(table, row_group_size=len(table), **options)}


def test_only_the_named_columns_are_downloaded(hub):
    images = [random.Random(number).randbytes(30_000) for number in range(len(LINES))]
    hub.publish("datasets/org/mill", one_row_group(before=images, text=LINES, after=images))
    assert read(dataset="org/mill").texts == LINES
    assert hub.sent < 500_000


def test_a_row_group_is_not_held_whole(hub, tmp_path):
    hub.publish("datasets/org/mill", one_row_group(text=["word " * 2000] * 4000))
    plan = plan_source(Source(dataset="org/mill"), tmp_path, Reporter())
    before = pa.total_allocated_bytes()
    held = [(pa.total_allocated_bytes() - before, len(batch.text)) for batch in plan.batches()]
    assert sum(size for _, size in held) == 40_000_000
    assert max(held)[0] < 20_000_000


def test_files_are_cast_to_the_columns_of_the_first(hub):
    files = {"train-0": rows_of(["one"]), "train-1": rows_of([2]), "train-2": [{"id": 3}]}
    hub.publish("datasets/org/mill", {f"{n}.parquet": as_parquet(files[n]) for n in files})
    streamed = datasets.load_dataset("org/mill", split="train", streaming=True)
    assert [row["text"] for row in streamed] == ["one", "2", None]
    found = read(dataset="org/mill", on_error="skip")
    assert (found.texts, found.stats.skipped) == (["one", "2"], 1)
