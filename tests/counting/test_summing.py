"""Tables and runs give exact sums, in memory and on disk."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tok_train.counting.runs import RunStore, summed
from tok_train.counting.table import WordTable
from tok_train.counting.words import Words


@settings(max_examples=40)
@given(
    st.lists(
        st.dictionaries(
            st.one_of(
                st.binary(min_size=1, max_size=40),
                st.text("a\0", min_size=1, max_size=20).map(str.encode),
            ),
            st.integers(1, 2**40),
            max_size=60,
        ),
        max_size=4,
    ),
    st.sampled_from([0, 10**7]),
)
def test_tables_and_runs_sum_as_a_counter_does(parts, memory):
    with tempfile.TemporaryDirectory() as folder:
        store = RunStore(Path(folder), memory)
        table = WordTable(memory, lambda run: store.add(0, run))
        for part in parts:
            table.add_counted(Words.of(part))
        store.add(0, table.drain())
        total = [item for words in summed(store, {0: 3}, 10**7, 2) for item in words.items()]
    expected = sum(map(Counter, parts), Counter())
    assert sorted(total) == sorted((word, 3 * count) for word, count in expected.items())


def test_a_partition_too_large_for_memory_is_partitioned_again(tmp_path):
    counts = {str(number).encode(): number for number in range(1, 40_000)}
    store = RunStore(tmp_path, 0)
    table = WordTable(10**8, None)
    table.add_counted(Words.of(counts))
    store.add(0, table.drain())
    parts = list(summed(store, {0: 1}, 1000, 1))
    assert len(parts) > 64
    assert sorted(item for words in parts for item in words.items()) == sorted(counts.items())
    assert len(list(tmp_path.iterdir())) == 1
