"""A source's digest follows its words and counts, and nothing else."""

from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers.training import ENGLISH, ROOT, read_json, train
from tok_train.counting.digests import source_digests
from tok_train.counting.table.store import TableStore
from tok_train.counting.table.word_table import WordTable
from tok_train.counting.words import Words


def naive_digest(counts):
    """As the docstring of counting/digests.py defines it."""
    total = 0
    for word, count in counts.items():
        state = 0x243F6A8885A308D3 + len(word)
        for start in range(0, len(word), 8):
            part = int.from_bytes(word[start : start + 8].rjust(8, b"\0"), "little")
            product = (state ^ part) * 0x13198A2E03707345
            state = (product >> 64) ^ product % 2**64
        total += count * (state | 1)
    return total % 2**64


COUNTS = st.dictionaries(st.binary(min_size=1, max_size=40), st.integers(1, 2**50))


@settings(max_examples=40)
@given(st.lists(COUNTS, max_size=3))
def test_it_is_the_documented_sum(tmp_path, tables):
    store = TableStore(tmp_path, memory=200)
    for counts in tables:
        table = WordTable(1 << 20, overflow=None)
        table.add_counted(Words.of(counts))
        store.add(1, table.drain())
    assert source_digests(store, 2, 2) == [0, naive_digest(sum(map(Counter, tables), Counter()))]


def digests(sources):
    return [source["digest"] for source in sources]


def test_text_count_files_and_shards_give_the_same(cli, large):
    expected = digests(read_json("direct/manifest.json")["sources"])
    assert digests(tok_train.count(large, "all.parquet", threads=1).sources) == expected
    for number in range(2):
        tok_train.count(large, f"parts/{number}.parquet", shard=f"{number}/2")
    for counts in ("all.parquet", "parts"):
        (row,) = train(None, 300, corpus={"counts": counts}).manifest["sources"]
        assert digests(row["counted_from"]) == expected
        assert [one["keys"] for one in row["counted_from"]] == read_json(large)["corpus"]


def test_it_changes_with_a_word_and_not_with_a_weight(pair):
    def digest(**keys):
        return digests(train(None, 300, corpus={"path": "en.txt"} | keys).manifest["sources"])

    before = digest()
    assert digest(weight=3) == before
    stored = train(None, 300, corpus={"counts": ROOT / "tests/stored/counts-format-1.parquet"})
    assert digests(stored.manifest["sources"]) == before
    Path("en.txt").write_text(ENGLISH.replace("the", "teh"))
    assert digest() != before
