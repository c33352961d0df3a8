"""Count files and shards give the merges of a direct run, or are refused."""

import json
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tok_train
from helpers.counting import LARGE, merges_in
from helpers.training import (
    ENGLISH,
    ROOT,
    VIETNAMESE,
    merges_of,
    read_json,
    train,
    write_recipe,
)
from tok_train.counting.saved.count_file import read_metadata
from tok_train.runtime.errors import TokTrainError
from tok_train.transport import find_files


def test_shards_of_one_file_give_the_merges_of_a_direct_run(cli, large):
    for number in range(3):
        assert (
            cli("count", large, "-o", f"parts/{number}.parquet", "--shard", f"{number}/3").status
            == 0
        )
        assert pq.read_table(f"parts/{number}.parquet").num_rows > 1000
    assert cli(large, "-o", "out", "--set", "corpus={counts: parts/*.parquet}").status == 0
    assert merges_in("out") == merges_in("direct")
    assert read_json("out/manifest.json")["sources"][0]["bytes"] == len(
        (LARGE + VIETNAMESE).encode()
    )


def test_count_files_add_up_with_weights_and_beside_text(cli, pair):
    write_recipe(vocab_size=600, corpus="en.txt")
    assert cli("count", "recipe.yaml", "-o", "en.parquet").status == 0
    assert cli("count", "recipe.yaml", "-o", "again.parquet", "--threads", 1).status == 0
    assert Path("en.parquet").read_bytes() == Path("again.parquet").read_bytes()
    mixed = train(None, 600, corpus=[{"counts": "en.parquet", "weight": 3}, "vi.txt"])
    assert merges_of(mixed) == merges_of(train([ENGLISH] * 3 + [VIETNAMESE], 600))


def test_a_count_file_of_format_1_still_opens():
    stored = train(None, 500, corpus={"counts": ROOT / "tests/stored/counts-format-1.parquet"})
    assert merges_of(stored) == merges_of(train([ENGLISH], 500))


@pytest.mark.parametrize(
    ("files", "setting", "status", "message"),
    [
        ("[0.parquet]", "name=x", 2, "missing: 1/2"),
        ("[0.parquet, 1.parquet, copy.parquet]", "name=x", 2, "shard 1/2 is given twice"),
        ("[all.parquet, all.parquet]", "name=x", 2, "given twice"),
        ("[0.parquet, 1.parquet, all.parquet]", "name=x", 2, "the same corpus"),
        ("all.parquet", "pre_tokenizer=gpt2", 2, "differs in pre_tokenizer"),
        ("all.parquet", "special_tokens=the", 2, "differs in special and added tokens"),
        ("cut.parquet", "name=x", 1, "damaged or incomplete"),
        ("edited.parquet", "name=x", 1, "checksum"),
        ("other.parquet", "name=x", 2, "not written by `tok-train count`"),
    ],
)
def test_count_files_that_do_not_belong_are_refused(cli, pair, files, setting, status, message):
    write_recipe(vocab_size=300, corpus="en.txt")
    for name, shard in (("0", "0/2"), ("1", "1/2"), ("copy", "1/2"), ("all", "0/1")):
        cli("count", "recipe.yaml", "-o", f"{name}.parquet", "--shard", shard)
    Path("cut.parquet").write_bytes(Path("all.parquet").read_bytes()[:-50])
    rows = pq.read_table("all.parquet")
    pq.write_table(rows.replace_schema_metadata(), "other.parquet")
    header = pq.read_metadata("all.parquet").metadata[b"tok_train"]
    pq.write_table(rows[1:].replace_schema_metadata({"tok_train": header}), "edited.parquet")
    outcome = cli("recipe.yaml", "--set", f"corpus={{counts: {files}}}", "--set", setting)
    assert outcome.status == status
    assert message in outcome.err


def test_shards_of_a_file_that_changed_between_them_do_not_fit_together(cli, pair):
    write_recipe(vocab_size=300, corpus="en.txt")
    for number in (0, 1):
        cli("count", "recipe.yaml", "-o", f"{number}.parquet", "--shard", f"{number}/2")
        Path("en.txt").write_text(ENGLISH[::-1])
    assert "are missing" in cli("recipe.yaml", "--set", "corpus={counts: '*.parquet'}").err


def rewrite_metadata(path, **changes):
    rows, metadata = pq.read_table(path), json.loads(pq.read_metadata(path).metadata[b"tok_train"])
    metadata = {key: value for key, value in (metadata | changes).items() if value is not None}
    pq.write_table(rows.replace_schema_metadata({"tok_train": json.dumps(metadata)}), path)


@pytest.mark.parametrize(
    ("formats", "status"), [((1, 1), 0), ((2, 2), 0), ((1, 2), 2), ((2, None), 2)]
)
def test_shards_add_up_only_if_one_release_divided_them(cli, pair, formats, status):
    write_recipe(vocab_size=300, corpus=["en.txt", "vi.txt"])
    for number, version in enumerate(formats):
        cli("count", "recipe.yaml", "-o", f"{number}.parquet", "--shard", f"{number}/2")
        if version:
            rewrite_metadata(
                f"{number}.parquet", format_version=version, division=None, checksum=None
            )
    outcome = cli("recipe.yaml", "--set", "corpus={counts: '*.parquet'}")
    assert outcome.status == status
    assert ("Count all the shards with one release" in outcome.err) == bool(status)


def test_any_number_of_sources(pair):
    corpus = [{"texts": [f"w{number} mill"], "name": f"l{number}"} for number in range(260)]
    tok_train.count({"vocab_size": 300}, "a.parquet", corpus=corpus)
    saved = train(None, 300, corpus={"counts": "a.parquet"})
    assert (merges_of(saved), len(saved.manifest["sources"])) == (
        merges_of(train(corpus, 300)),
        260,
    )


@pytest.mark.parametrize("version", [3, 4])
def test_a_count_file_with_keys_still_opens(version):
    stored = train(
        None, 500, corpus={"counts": ROOT / f"tests/stored/counts-format-{version}.parquet"}
    )
    assert merges_of(stored) == merges_of(train([ENGLISH] * 3 + [VIETNAMESE], 500))
    keys = [one["keys"] for row in stored.manifest["sources"] for one in row["counted_from"]]
    assert keys == [
        {"path": "corpora/english.txt", "name": "en", "weight": 3},
        {"path": "corpora/vietnamese.txt", "name": "vi"},
    ]


def test_no_flipped_bit_in_the_metadata_goes_unnoticed(pair):
    tok_train.count({"vocab_size": 300, "corpus": ["en.txt", "vi.txt"]}, "a.parquet")
    content, header = Path("a.parquet").read_bytes(), pq.read_metadata("a.parquet").metadata
    start = content.index(header[b"tok_train"])
    for at in range(start, start + len(header[b"tok_train"])):
        flipped = bytes([content[at] ^ 1 << at % 8])
        Path("b.parquet").write_bytes(content[:at] + flipped + content[at + 1 :])
        with pytest.raises(TokTrainError, match=r"b\.parquet (is damaged|comes from a later)"):
            read_metadata(find_files("b.parquet", Path())[0])


def test_the_metadata_holds_no_address_and_no_home_folder(pair, tmp_path, monkeypatch):
    Path("a.txt").write_text("From: <box77@example.com> [secret42] <|end|>")
    tok_train.count({"vocab_size": 300, "corpus": "a.txt"}, "compiled.parquet")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    tok_train.count({"vocab_size": 300, "corpus": (tmp_path / "a.txt").as_posix()}, "a.parquet")
    header = pq.read_metadata("a.parquet").metadata[b"tok_train"].decode()
    assert "~/a.txt" in header and not re.search(
        f"box77|secret42|{re.escape(tmp_path.name)}", header
    )
    recipe = {"vocab_size": 270, "corpus": {"counts": "a.parquet"}}
    tok_train.train(recipe | {"special_tokens": ["<|other|>"]})
    with pytest.raises(TokTrainError, match=r"the corpus holds '<\|end\|>'"):
        tok_train.train(recipe | {"special_tokens": ["<|end|>"]})
