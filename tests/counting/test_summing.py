"""Tables and runs give exact sums, in memory and on disk."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tok_train.counting.table import store as store_module
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.summing import summed
from tok_train.counting.table.word_table import WordTable
from tok_train.counting.words import Words
from tok_train.splitting.pieces import DROPPED, Pieces

WORDS = st.binary(min_size=1, max_size=200) | st.text("a\0", min_size=1, max_size=20).map(
    str.encode
)


def items(parts):
    return sorted(item for words in parts for item in words.items())


def pieces_of(words, flags=0):
    text = np.frombuffer(bytearray().join(words), np.uint8)
    pieces = Pieces.ending_at(text, np.cumsum([len(word) for word in words], dtype=np.int64))
    return pieces._replace(marks=pieces.marks | np.array(flags, np.uint32))


@settings(max_examples=40)
@given(
    st.lists(st.dictionaries(WORDS, st.integers(1, 2**58), max_size=60), max_size=4),
    st.sampled_from([0, 10**7]),
)
def test_tables_and_runs_sum_as_a_counter_does(parts, memory):
    with tempfile.TemporaryDirectory() as folder:
        store = TableStore(Path(folder), memory)
        table = WordTable(memory, partial(store.add, 0))
        for part in parts:
            table.add_counted(Words.of(part))
            store.add(0, table.drain())
        total = items(summed(store.tables({0: 3}), 10**7, 2))
    expected = sum(map(Counter, parts), Counter())
    assert total == sorted((word, 3 * count) for word, count in expected.items())


@settings(max_examples=40)
@given(st.lists(st.tuples(WORDS | st.just(b""), st.integers(0, 7)), max_size=40))
def test_dropped_and_empty_pieces_are_never_counted(flagged):
    flagged = flagged * 30
    table = WordTable(10**7, None)
    table.add(pieces_of([word for word, _ in flagged], [flags for _, flags in flagged]))
    expected = Counter(word for word, flags in flagged if word and not flags & DROPPED)
    assert dict(Words.joined(list(summed([(table.drain(), 1)]))).items()) == expected


def test_no_count_is_lost_in_the_cache_when_a_table_grows_or_overflows():
    numbers = (np.random.default_rng(0).random(200_000) ** 4 * 60_000).astype(int).tolist()
    words = [b"%d" % number * (1 + number % 5) for number in numbers]
    runs = []
    table = WordTable(3_000_000, runs.append)
    table.add(pieces_of(words))
    assert runs
    total = summed([(run, 1) for run in (*runs, table.drain())])
    assert items(total) == sorted(Counter(words).items())


def test_a_sum_too_large_for_memory_comes_in_portions():
    counts = {b"%d" % number: number for number in range(1, 10_000)}
    table = WordTable(10**8, None)
    table.add_counted(Words.of(counts))
    parts = list(summed([(table.drain(), 1)], memory=100_000))
    assert max(words.nbytes for words in parts) < 50_000
    assert items(parts) == sorted(counts.items())


@pytest.mark.parametrize(("memory", "most_copies"), [(0, 2), (10**8, 4)])
def test_the_disk_follows_the_distinct_words(tmp_path, monkeypatch, memory, most_copies):
    monkeypatch.setattr(store_module, "_LEAST_TO_COMPACT", 0)
    counts = {b"word %d" % number: 1 for number in range(20_000)}
    store, table, sizes = TableStore(tmp_path, memory), WordTable(10**8, None), []
    for _ in range(10):
        table.add_counted(Words.of(counts))
        store.add(0, table.drain())
        store.spill()  # As a checkpoint does.
        sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
        if store.needs_compacting:
            store.compact(10**7, threads=2)
    assert max(sizes) == most_copies * sizes[0]
    assert items(summed(store.tables({0: 1}))) == sorted((word, 10) for word in counts)
