"""`dataset:` sources on a mock of the Hub, compared with what `datasets` itself streams."""

import gzip
import random
from unittest import mock

import datasets
import pyarrow as pa
import pytest
from distributed import LocalCluster

import tok_train
from helpers import servers
from helpers.corpora import (
    as_csv,
    as_jsonl,
    as_parquet,
    read,
    read_source,
    rows_of,
    save,
    sentences,
)
from helpers.servers import LOOPBACK, drop, shorten, silence, status
from helpers.training import merges_of, read_json
from tok_train.corpus.sources.opening import open_iterable, open_source
from tok_train.counting.scheduling.checkpoint import Checkpoint
from tok_train.counting.scheduling.threads import ThreadedCount
from tok_train.recipe.source import Source
from tok_train.runtime import retries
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
    sample = read_source(open_iterable(streamed, source=Source(sample=0.5))).texts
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
    plan = open_source(Source(dataset="org/mill"), tmp_path, Reporter())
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


def many_files(hub, form, count=3):
    """Publishes a dataset. Returns its commit and its texts."""
    texts = [random.Random(number).randbytes(500).hex() + " mill" for number in range(90)]
    files = {f"train-{n}.{form}": FORMS[form](rows_of(texts[n::count])) for n in range(count)}
    return hub.publish("datasets/org/mill", files), [
        text for n in range(count) for text in texts[n::count]
    ]


@pytest.fixture
def unit_for_each_file(monkeypatch):
    monkeypatch.setattr("tok_train.corpus.sources.opening._GROUP_BYTES", 1)


@pytest.mark.parametrize("form", ["parquet", "jsonl.gz"])
def test_shards_share_the_files_and_the_manifest_has_the_commit(hub, unit_for_each_file, form):
    commit, texts = many_files(hub, form)
    recipe = {"vocab_size": 300, "corpus": {"dataset": "org/mill"}}
    for number in range(3):
        part = tok_train.count(recipe, f"{number}.parquet", shard=f"{number}/3")
        assert (part.sources[0]["documents"], part.sources[0]["commit"]) == (30, commit)
    expected = tok_train.train(recipe, texts)
    for corpus in (None, {"counts": "*.parquet"}):
        result = tok_train.train(recipe, corpus)
        assert merges_of(result) == merges_of(expected)
        assert result.manifest["sources"][0]["commit"] == commit


@pytest.mark.parametrize("keys", [{"dataset": "org/mill"}, {"path": "hf://datasets/org/mill/*"}])
def test_a_push_during_the_run_changes_nothing(hub, tmp_path, keys):
    commit, texts = many_files(hub, "parquet")
    plan = open_source(Source(**keys), tmp_path, Reporter())
    hub.publish("datasets/org/mill", {"train-0.parquet": as_parquet(rows_of(["new"]))})
    assert (read_source(plan).texts, plan.commit) == (texts, commit)
    assert plan.files[0].name == "hf://datasets/org/mill/train-0.parquet"


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_failed_run_resumes_in_a_dataset(hub, unit_for_each_file, monkeypatch, form):
    _, texts = many_files(hub, form, 4)
    recipe = {"vocab_size": 300, "corpus": {"dataset": "org/mill"}}
    count = ThreadedCount._count

    def count_and_pause(self, *arguments):
        count(self, *arguments)
        self._pause.set()

    monkeypatch.setattr(ThreadedCount, "_count", count_and_pause)
    monkeypatch.setattr(Checkpoint, "exists", True)
    monkeypatch.setattr(Checkpoint, "_tell_of_damage", lambda *_: None)
    hub.fail(status(503), 999, path="resolve.*train-3")
    with pytest.raises(OutageError):
        tok_train.train(recipe, output="out", threads=1)
    hub.recover()
    hub.fail(status(503), 999, path="resolve.*train-1")
    assert merges_of(tok_train.train(recipe, output="out")) == merges_of(
        tok_train.train(recipe, texts)
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_limit_takes_the_first_rows_and_tells_how_many_files_that_was(hub, form):
    _, texts = many_files(hub, form)
    found = read(dataset="org/mill", limit=40 * len(texts[0]), spread=False)
    assert (found.texts, found.stats.files_read, found.stats.files_found) == (texts[:40], 2, 3)


NOISE = [random.Random(number).randbytes(2000).hex() for number in range(1500)]
SOURCES = [{"dataset": "org/mill"}, {"path": "hf://datasets/org/mill/data/*"}]


def test_a_signed_address_is_kept_until_it_is_refused(hub):
    hub.publish("datasets/org/mill", {"a.parquet": as_parquet(rows_of(NOISE), row_group_size=99)})
    hub.signature = "first"
    assert read("hf://datasets/org/mill/a.parquet").texts == NOISE
    # One is for the listing, which tries a range.
    assert hub.resolves == 2 < sum("/signed/" in request.path for request in hub.requests) - 6
    hub.fail(lambda _: setattr(hub, "signature", "second"), path="/signed/")
    assert read("hf://datasets/org/mill/a.parquet").texts == NOISE
    assert any("second" in request.path for request in hub.requests)
    assert not any("for=bytes" in request.path for request in hub.requests)


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_an_address_that_is_signed_for_one_method(hub, method):
    hub.publish("datasets/org/mill", {"a.jsonl": as_jsonl(rows_of(NOISE))})
    hub.signature = "1"
    hub.fail(status(403), 99 if method == "HEAD" else 1, method, "/signed/")
    assert read("hf://datasets/org/mill/a.jsonl").texts == NOISE


@pytest.mark.parametrize("keys", SOURCES)
@pytest.mark.parametrize("form", ["parquet", "jsonl.gz"])
def test_a_mirror_that_ignores_ranges_sends_a_file_once(hub, form, keys):
    content = FORMS[form](rows_of(NOISE))
    hub.publish("datasets/org/mill", {f"data/train-{n}.{form}": content for n in range(2)})
    hub.has_ranges = False
    assert read(**keys).texts == 2 * NOISE
    # The first file also serves to try a range, and `datasets` looks into it for the columns.
    assert sum(one.path.endswith(f"train-1.{form}") for one in hub.requests) == 1
    assert sum(one.path.endswith(f"train-0.{form}") for one in hub.requests) <= 7


def in_pages(hub):
    """Publishes a dataset whose listing has three pages. Returns its texts."""
    files = {f"data/train-{n}.parquet": as_parquet(rows_of([LINES[n]])) for n in range(9)}
    hub.publish("datasets/org/mill", files)
    hub.page_size = 3
    return LINES[:9]


def on_later_pages(hub, fault, times):
    def apply(answer):
        if "cursor" in hub.requests[-1].path and left:
            left.pop()
            return fault(answer)

    left = [None] * times
    hub.fail(apply, 9999, path="/tree/")
    return left


@pytest.mark.parametrize("keys", [*SOURCES, {"path": "hf://datasets/org/mill"}])
def test_a_partial_listing_never_passes_for_a_whole_one(hub, keys):
    texts = in_pages(hub)
    on_later_pages(hub, status(502), 9999)
    with pytest.raises(OutageError, match="502"):
        read(**keys)
    hub.recover()
    # That is more than the Hub's client retries by itself.
    left = on_later_pages(hub, status(502), 7)
    assert read(**keys).texts == texts
    assert not left


@pytest.mark.parametrize("keys", SOURCES)
def test_a_silent_listing_times_out_and_is_retried(hub, monkeypatch, keys):
    texts = in_pages(hub)
    monkeypatch.setattr(retries, "STALL_SECONDS", 0.5)
    left = on_later_pages(hub, silence, 1)
    assert read(**keys).texts == texts
    assert not left and not hub.was_waited_out


@pytest.mark.parametrize("keys", SOURCES)
def test_a_gated_dataset_is_refused_with_the_reason_that_the_hub_gives(hub, keys):
    in_pages(hub)
    told = "Access to dataset org/mill is restricted. Visit its page to ask for access."
    hub.fail(
        status(403, X_Error_Code="GatedRepo", X_Error_Message=told), 99, ".*", "resolve.*train"
    )
    with pytest.raises(TokTrainError, match="Visit its page to ask for access"):
        read(**keys)


def test_the_rate_limit_is_waited_out(hub):
    _, texts = many_files(hub, "parquet")
    hub.fail(status(429, RateLimit='"resolvers";r=0;t=250'), path="resolve.*train-1")
    found = read(dataset="org/mill")
    assert (found.texts, hub.waits) == (texts, [250])
    assert found.warnings == ["the server's rate limit is reached. Waiting 250 s, as it asks."]


def test_the_token_wins_over_netrc(hub, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ann password pw")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    hub.signature = "1"
    many_files(hub, "parquet")
    read("hf://datasets/org/mill/*")
    sent = {one.headers["Authorization"] for one in hub.requests if "/resolve/" in one.path}
    assert sent == {"Bearer hf_madeup"}


def test_check_does_not_contact_the_hub(hub):
    assert tok_train.check({"vocab_size": 300, "corpus": {"dataset": "org/none"}}).ok
    assert not hub.requests


@pytest.mark.parametrize("form", ["parquet", "jsonl.gz"])
def test_cluster_workers_share_the_files(hub, unit_for_each_file, form):
    _, texts = many_files(hub, form)
    recipe = {"vocab_size": 300, "corpus": {"dataset": "org/mill"}}
    expected = tok_train.train(recipe).manifest
    # The workers are threads of this process, so that they see the mock in place of the Hub.
    with LocalCluster(n_workers=2, processes=False, protocol="tcp://", **LOOPBACK) as cluster:
        result = tok_train.train(recipe, scheduler=cluster.scheduler_address)
    assert (result.manifest, expected["sources"][0]["documents"]) == (expected, len(texts))


def test_superwords_read_a_small_dataset_whole_like_any_small_source(hub):
    publish(hub, "parquet")
    recipe = {"vocab_size": 330, "corpus": {"dataset": "org/mill"}, "if_short": "pad"}
    tok_train.train(recipe | {"superwords": {"merges": 5, "sample": 0.2}}, output="out")
    (source,) = read_json("out/manifest.json")["superword_sources"]
    assert source["documents"] == len(LINES)


def test_shards_of_a_local_dataset_that_changed_are_not_added_up(hub):
    recipe = {"vocab_size": 260, "corpus": {"dataset": "mill"}}
    for number, name in enumerate("ba"):
        save(f"mill/{name}.jsonl", as_jsonl(rows_of(LINES[number::2])))
        tok_train.count(recipe, f"{number}.parquet", shard=f"{number}/2")
    with pytest.raises(TokTrainError, match="shards that go with"):
        tok_train.train({"vocab_size": 260, "corpus": {"counts": "*.parquet"}})


def test_a_damaged_row_is_placed_in_its_file(hub):
    for name, texts in {"a": ["one", "two"], "b": ["three", None]}.items():
        save(f"mill/{name}.jsonl", as_jsonl(rows_of(texts)))
    with pytest.raises(TokTrainError, match=r"mill \(file 2\), row 2"):
        read(dataset="mill")


@pytest.mark.parametrize(
    ("form", "source", "newest"),
    [
        ("parquet", {"dataset": "org/mill"}, "revision=main"),
        ("csv", {"dataset": "org/mill", "revision": "main"}, "revision=main"),
        ("parquet", {"path": "hf://datasets/org/mill/**"}, "path=hf://datasets/org/mill/**"),
    ],
)
def test_rebuild_reads_the_commit_that_training_read(hub, form, source, newest):
    commit, _ = many_files(hub, form)
    tok_train.train({"vocab_size": 260, "corpus": source}, output="out")
    publish(hub, form)
    rebuilt = tok_train.rebuild("out")
    assert rebuilt.ok and "manifest.json" in rebuilt.same
    changed = tok_train.rebuild("out", set=[f"corpus.0.{newest}"])
    assert f"commit {commit} became" in " ".join(changed.differences)
