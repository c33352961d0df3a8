"""Which files a source reads, and how a `limit` falls on them."""

import gzip
import os
import threading
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tok_train
from helpers import servers
from helpers.corpora import as_jsonl, as_parquet, read, rows_of, save, small_sizes
from helpers.platforms import needs_posix
from helpers.training import write_recipe
from tok_train.corpus.sources import opening, small_files
from tok_train.recipe import source as source_keys
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter


@pytest.fixture
def languages():
    for name in ("cs", "pl", "ru"):
        save(f"{name}/a.txt", f"{name}\n" * 1000)


def test_a_list_of_paths_is_read_in_its_order_and_each_file_once(languages):
    found = read(["ru", "cs/a.txt", "*/a.txt", "cs/../ru"])
    assert [text[:2] for text in found.texts] == ["ru", "cs", "pl"]
    assert Source(path=["cs"]).path == Source(path="cs").path == "cs"


def test_the_summary_tells_of_files_that_a_limit_never_reached(languages, cli):
    source = {"path": ["cs", "pl", "ru"], "limit": 4500, "name": "slavic"}
    recipe = write_recipe(vocab_size=258, corpus=source)
    assert "(2 of 3 files, up to the limit)" in cli(recipe, "--set", "corpus.spread=false").out
    assert "slavic: cs, pl, ru: 3 files, 9.0 kB, limit 4.5 kB" in cli("check", recipe).out
    assert "files," not in cli(recipe, "--force").out
    assert cli("check", recipe, "--set", "corpus=cs/a.txt").out.count("a.txt") == 1


@pytest.mark.parametrize(
    "keys", [{"path": "a", "spread": True}, {"path": ["a", "-"]}, {"path": []}]
)
def test_what_cannot_work_is_refused(keys):
    with pytest.raises(RecipeError, match=r"corpus\.0"):
        tok_train.check({"vocab_size": 300, "corpus": keys})


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.booleans()), min_size=1, max_size=4),
    st.integers(1, 900),
    st.sampled_from(["file", "line"]),
)
def test_spread_takes_as_much_from_each_file_as_it_has(files, limit, documents):
    names, words = [], {}
    for letter, (count, is_packed) in zip("abcd", files, strict=False):
        words[letter] = [f"{letter}{number:02}" for number in range(count)]
        text = "".join(f"{word}\n" for word in words[letter]).encode()
        names.append(f"{letter}.txt" + ".gz" * is_packed)
        save(names[-1], gzip.compress(text) if is_packed else text)
    with small_sizes():
        found = read(names, limit=limit, documents=documents)
    assert found.stats.bytes <= limit
    taken = Counter(word for text in found.texts for word in text.split() if len(word) == 3)
    assert max(taken.values(), default=1) == 1
    # Each cut may lose a part of a word.
    slack = 4 * len(files) ** 2
    assert found.stats.bytes >= min(limit, 4 * sum(map(len, words.values()))) - slack
    for letter, own in words.items():
        least = min(len(own), (limit // len(files)) // 4 - 1)
        assert sum(word[0] == letter for word in taken) >= least


def test_a_new_key_turns_every_shortcut_off(monkeypatch, tmp_path):
    """The steps in docs/architecture.md, for a toy key that `FileReader` would have to honour."""

    class ToySource(Source):
        shout: bool = False

    monkeypatch.setitem(source_keys.SOURCE_KINDS, "path", {"shout"})
    save("data/small.txt", "mill")
    save("data/large.txt", "mill " * 1000)

    def readers(**keys):
        with small_sizes():
            plan = opening.open_source(ToySource(path="data", **keys), tmp_path, Reporter())
        return [reader for unit in plan.units for reader in unit.readers]

    assert isinstance(readers()[-1], small_files.SmallFiles) and len(readers()) > 2
    assert [(one.stored.name, one.span, one.source.shout) for one in readers(shout=True)] == [
        (name, opening.WHOLE_FILE, True) for name in ("data/large.txt", "data/small.txt")
    ]
    with pytest.raises(ValueError, match="`shout` does not apply to a generator source"):
        ToySource(generator="a.py:b", shout=True)


def test_generators_each_get_the_modules_beside_them():
    for language, word in ("en", "hello"), ("de", "zwiebel"):
        save(f"{language}/wordlist.py", f"WORD = {word!r}\n")
        lines = "import wordlist\ndef texts():\n    import wordlist as late\n"
        save(f"{language}/make.py", lines + "    yield from (wordlist.WORD, late.WORD)\n")
    for language, word in ("en", "hello"), ("de", "zwiebel"), ("en", "hello"):
        assert read(generator=f"{language}/make.py:texts").texts == [word, word]


@needs_posix
def test_a_pipe_gets_its_part_and_is_read_once(languages):
    os.mkfifo("pipe")
    threading.Thread(target=save, args=("pipe", "pi\n" * 9000), daemon=True).start()
    found = read(["pipe", "cs"], limit=9000, documents="line")
    assert Counter(found.texts) == {"cs\n": 1000, "pi\n": 2000}


def test_among_thousands_of_files_a_limit_falls_on_evenly_spaced_ones():
    for number in range(1280):
        save(f"data/{number:04}.txt", f"{number:04}\n" * 4)
    found = read("data", limit=64 * 10, documents="line")
    assert Counter(map(int, found.texts)) == dict.fromkeys(range(0, 1280, 20), 2)
    assert (found.stats.files_read, found.stats.files_found) == (64, 1280)
    more = read("data", limit=64 * 25, documents="line")
    assert Counter(int(text) % 20 for text in more.texts) == {0: 64 * 4, 1: 64}
    assert read("data", limit="1MB", documents="line").stats.documents == 1280 * 4


def test_remote_files_are_begun_side_by_side_and_give_what_local_ones_do():
    together = threading.Barrier(5, timeout=30)
    with servers.serving() as site:
        for number in range(5):
            content = as_parquet(rows_of([f"{number} {row}" for row in range(100)]))
            site.files[f"{number}.parquet"] = content
            save(f"{number}.parquet", content)
        site.fail(lambda answer: together.wait() * 0, 5, path="parquet")
        found = read(f"{site.url}/*.parquet", limit=500)
    assert found == read("*.parquet", limit=500)
    assert {text[0] for text in found.texts} == set("01234")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_the_limit_of_a_dataset_is_spread(suffix):
    write = {"parquet": as_parquet, "jsonl": as_jsonl}[suffix]
    for word in ("aa", "bb"):
        save(f"set/train-{word}.{suffix}", write(rows_of([word] * 10)))
    assert read(dataset="set", limit=8).texts == ["aa", "aa", "bb", "bb"]
    assert read(dataset="set", limit=8, spread=False).texts == ["aa"] * 4


def test_a_manifest_says_whether_a_limit_was_spread(languages):
    corpus = [{"path": "cs", "limit": 99}, {"path": "pl", "limit": 99, "spread": False}, "ru"]
    recorded = tok_train.train({"vocab_size": 257, "corpus": corpus}).manifest["recipe"]["corpus"]
    assert [source.get("spread") for source in recorded] == [True, False, None]
