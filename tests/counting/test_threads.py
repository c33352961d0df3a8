"""How the work is divided among shards and threads, and what happens when a part of it fails."""

import gzip
import sqlite3
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.corpora import as_jsonl, as_parquet, rows_of, save
from helpers.training import merges_of, train
from tok_train.corpus.batch import Batch, Chunk, TextSource
from tok_train.corpus.context import ReadContext
from tok_train.corpus.sources.opening import open_source
from tok_train.counting.batch_counter import BatchCounter
from tok_train.counting.scheduling.checkpoint import FINISHED, Progress
from tok_train.counting.scheduling.division import DIVISION_VERSION, divide
from tok_train.counting.scheduling.threads import ThreadedCount
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.summing import summed
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.tokenizer.pipeline import Pipeline


def test_an_iterator_is_advanced_only_by_the_thread_that_gave_it():
    rows = sqlite3.connect(":memory:").execute("select 'ab' union all select 'ab'")
    assert merges_of(train(text for (text,) in rows)) == [("a", "b")]


@dataclass
class ToyUnit:
    """Each item is the text of a chunk, or a function that gives it when the chunk is read."""

    items: list

    def chunks(self, context):
        for item in self.items:
            yield Chunk(lambda item=item: Batch.of([item() if callable(item) else item]), 1)


@pytest.fixture(scope="module")
def counter():
    return BatchCounter(Pipeline([], [{"type": "WhitespaceSplit"}], []))


def count(counter, folder, sources, threads, shard=0, shards=1, progress=None, after=None):
    """The words of each source, which is a list of units."""
    plans = {
        number: TextSource(
            "toy", Source(), lambda _, units=units: list(map(ToyUnit, units)), identity=""
        )
        for number, units in enumerate(sources)
    }
    store, progress = TableStore(Path(folder), 1 << 20), progress or Progress()
    stripes = divide(plans, shards)[shard]
    counting = ThreadedCount(stripes, counter, store, progress, False, 1 << 20, ReadContext.of())
    if after:
        counting.advance = lambda _: after(counting)
    counting.run(threads)
    tables = (store.tables({number: 1}) for number in plans)
    return [Counter(dict(w for part in summed(one) for w in part.items())) for one in tables]


SOURCES = st.lists(
    st.lists(st.lists(st.sampled_from([b"a", b"b c", b""]), max_size=6), max_size=3),
    min_size=1,
    max_size=3,
)


@settings(max_examples=40)
@given(SOURCES, st.integers(1, 5), st.integers(1, 4), st.booleans())
def test_each_chunk_is_counted_once_for_its_source(
    counter, tmp_path, sources, threads, shards, pauses
):
    after = (lambda counting: counting._pause.set()) if pauses else None
    parts = [
        count(counter, tmp_path, sources, threads, n, shards, after=after) for n in range(shards)
    ]
    expected = [Counter(b" ".join(b" ".join(unit) for unit in units).split()) for units in sources]
    assert [sum(counts, Counter()) for counts in zip(*parts, strict=True)] == expected


def test_threads_share_one_unit(counter, tmp_path):
    together = threading.Barrier(3, timeout=30)
    chunks = [lambda: b"%d" % together.wait()] * 3
    assert count(counter, tmp_path, [[chunks]], 3) == [{b"0": 1, b"1": 1, b"2": 1}]


def test_counting_resumes_at_the_first_chunk_that_was_not_counted(counter, tmp_path):
    progress = Progress(next_chunks={"0 0 0": FINISHED, "0 1 0": 1})
    units = [[b"a"], [b"b", b"c"], [b"d"]]
    assert count(counter, tmp_path, [units], 2, progress=progress) == [{b"c": 1, b"d": 1}]
    assert set(progress.next_chunks.values()) == {FINISHED}


def test_the_earliest_error_is_raised_whichever_thread_fails_first(counter, tmp_path):
    has_begun, has_failed = threading.Event(), threading.Event()

    def early():
        has_begun.set()
        assert has_failed.wait(30)
        raise TokTrainError("early")

    def late():
        assert has_begun.wait(30)  # After an error, no further chunk is begun.
        has_failed.set()
        raise TokTrainError("late")

    with pytest.raises(TokTrainError, match="early"):
        count(counter, tmp_path, [[[early], [late]]], 2)


def test_nothing_more_is_read_after_an_error(counter, tmp_path):
    def fail():
        raise TokTrainError("damaged")

    read = []
    with pytest.raises(TokTrainError, match="damaged"):
        count(counter, tmp_path, [[[fail, lambda: read.append(1)], [lambda: read.append(2)]]], 1)
    assert not read


def test_the_division_is_that_of_its_version(tmp_path, monkeypatch):
    """If the division must change, raise DIVISION_VERSION with these figures."""
    monkeypatch.chdir(tmp_path)
    lines = [f"{number} {'mill ' * 40}\n" for number in range(25_000)]
    text, records = "".join(lines).encode(), as_jsonl(rows_of(lines))
    save("data/a.txt", text * 13)
    save("data/b.jsonl", records)
    save("data/c.jsonl.gz", gzip.compress(records, 1))
    save("data/d.parquet", as_parquet(rows_of(lines), compression="none", row_group_size=9000))
    for number in range(1100):
        save(f"data/e{number}.txt", lines[number])
    plan = open_source(Source(path="data"), tmp_path, Reporter())
    sizes = [
        sum(
            len(chunk().text)
            for stripe in stripes
            for group in stripe.groups(stripe.unit.chunks(ReadContext.of()), 0)
            for _, chunk in group
        )
        for stripes in divide({0: plan}, 9)
    ]
    assert (DIVISION_VERSION, sizes) == (
        5,
        [33554439, 33574917, 21705, 0, 3307843, 1856047, 5130963, 5196817, 204999],
    )
