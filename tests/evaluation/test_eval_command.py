import gzip
import json
import subprocess
import sys

import pytest
from tokenizers import Tokenizer, models, normalizers

import tok_train


@pytest.fixture
def tokenizer(byte_tokenizer):
    return byte_tokenizer([(b"a", b"b")])


def sizes(results):
    return [(name, size["bytes"]) for name, size in results["corpora"].items()]


def test_the_table(cli, tokenizer, write):
    outcome = cli("eval", tokenizer, "--corpus", "en=" + write("a.txt", "ab ab"))
    assert (outcome.status, outcome.err) == (0, "")
    assert [line.split() for line in outcome.out.splitlines()[2::4]] == [
        ["t1.json", "257", "1.667", "0.8%", "0.102", "-", "-", "128", "0"],
        ["en", "t1.json", "3", "1.667", "0.8%", "0.102", "-", "-", "1.500", "0"],
    ]


def test_several_tokenizers_are_set_against_the_first(cli, byte_tokenizer, tokenizer, write):
    others = byte_tokenizer(), byte_tokenizer([(b"x", b"y")])
    arguments = tokenizer, *others, "--corpus", write("a", "abab"), write("b", "xyxyz")
    assert [line.split() for line in cli("eval", *arguments).out.splitlines()[6:10]] == [
        ["tokens", "1", "t1", "2", "t2", "3", "t3"],
        ["a", "2*", "+100.0%", "+100.0%"],
        ["b", "5", "+0.0%", "-40.0%*"],
        ["overall", "7*", "+28.6%", "+0.0%*"],
    ]
    assert cli("eval", *arguments, "--details").out.count("t3.json") == 4


def test_six_tokenizers_on_eleven_corpora_fit_one_screen(cli, byte_tokenizer, write):
    tokenizers = [byte_tokenizer(name=f"a-long-name-of-{number}.json") for number in range(6)]
    corpora = [write(f"corpus{number}", "ab") for number in range(11)]
    lines = cli("eval", *tokenizers, "--corpus", *corpora).out.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 100


@pytest.mark.parametrize(("count", "flags"), [(8, []), (20, ["--details"])])
def test_many_tokenizers_fit_100_columns_and_share_their_warnings(
    cli, byte_tokenizer, write, count, flags
):
    def normalize(tokenizer):
        tokenizer.normalizer = normalizers.NFC()

    names = [f"{'a-long-name-' * 5}{number}.json" for number in range(count)]
    tokenizers = [byte_tokenizer([(b"a", b"b")], normalize, name) for name in names]
    for name in ("same/en.txt", "same/fr.txt", "a", "b", "fit"):
        write(name, "cafe\u0301 ab\n" * 9)
    outcome = cli(
        *("eval", *tokenizers, "--corpus", "a", "b", "--parallel", "same", "--fit", "fit"),
        *("--documents", "line", "--model-size", "1B", "--hidden-size", "2048", *flags),
    )
    assert max(map(len, outcome.out.splitlines())) <= 100
    assert [outcome.err.count(text) for text in ("warning", "normal form", "still falls")] == [
        1,
        0,
        1,
    ]
    if count == 8:
        assert [outcome.out.count(label) for label in ("worst/best", "Gini", "en tokens")] == [
            1
        ] * 3


def test_the_json_has_the_size_curve(eval_json, byte_tokenizer, tokenizer, write):
    scores = eval_json(tokenizer, byte_tokenizer(), "--corpus", write("a", "abab"))["tokenizers"]
    point = {"vocab_size": 257, "merges": 1, "tokens": {"a": 2}, "bytes_per_token": {"a": 2}}
    assert [each["size_curve"] for each in scores.values()] == [[point], None]


@pytest.mark.parametrize(
    "line",
    [
        "t1.json --corpus a b c --json",
        "t1.json --json --corpus a --corpus b --corpus c",
        "t1.json --corpus=a b --json --corpus c",
        "--corpus a b c --json t1.json",
        "--json --corpus a b c -- t1.json",
    ],
)
def test_corpora_may_be_listed_or_repeated(cli, tokenizer, write, line):
    for size, name in enumerate("abc", 1):
        write(name, "x" * size)
    outcome = cli("eval", *line.split())
    assert sizes(json.loads(outcome.out)) == [("a", 1), ("b", 2), ("c", 3)]


@pytest.mark.parametrize(
    ("argument", "name"),
    [
        ("data/lang=vi/a.txt", "data/lang=vi/a.txt"),
        ("data/lang=vi/*.txt", "data/lang=vi/*.txt"),
        ("vi=data/lang=vi/a.txt", "vi"),
        ("lang=vi.txt", "lang=vi.txt"),
        ("{path: lang=vi.txt}", "lang=vi.txt"),
    ],
)
def test_an_equals_sign_in_a_path(eval_json, tokenizer, write, argument, name):
    write("data/lang=vi/a.txt", "abc")
    write("lang=vi.txt", "abc")
    assert sizes(eval_json(tokenizer, "--corpus", argument)) == [(name, 3)]


def test_records_beside_plain_text(eval_json, tokenizer, write):
    write("a.jsonl.gz", gzip.compress(b'{"body": "ab"}\n{"body": "abc"}\n'))
    write("b.txt", "x\ny\nz\n")
    corpora = "--corpus", "a.jsonl.gz", "--corpus", "b.txt"
    results = eval_json(tokenizer, *corpora, "--field", "body", "--documents", "line")
    assert [size["texts"] for size in results["corpora"].values()] == [2, 3]
    assert sizes(results) == [("a.jsonl.gz", 5), ("b.txt", 6)]


def test_limit(eval_json, tokenizer, write):
    write("a.txt", "123456789\n" * 1000)
    results = eval_json(tokenizer, "--corpus", "a.txt", "--documents", "line", "--limit", "1kB")
    assert sizes(results) == [("a.txt", 1000)]


def test_any_source_of_a_recipe(eval_json, tokenizer, write):
    write("old.txt", b"caf\xe9")
    write("make.py", "def lines():\n    yield 'ab'\n")
    results = eval_json(
        tokenizer,
        *("--corpus", "old={path: old.txt, encoding: latin-1}"),
        *("--corpus", "made={generator: 'make.py:lines'}"),
        *("--documents", "line"),
    )
    assert sizes(results) == [("old", 5), ("made", 2)]


def test_skipped_records_are_reported(cli, tokenizer, write):
    write("a.jsonl", '{"text": "ab"}\n{"text": \n')
    outcome = cli("eval", tokenizer, "--corpus", "{path: a.jsonl, on_error: skip}")
    assert outcome.status == 0
    assert "1 skipped" in outcome.err


def test_stdin_feeds_every_tokenizer(byte_tokenizer, tokenizer, tmp_path):
    command = ["eval", tokenizer, byte_tokenizer(), "--corpus", "piped=-", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "tok_train", *command],
        input=b"abab",
        capture_output=True,
        cwd=tmp_path,
        check=True,
    )
    scores = json.loads(done.stdout)["tokenizers"].values()
    assert [each["overall"]["tokens"] for each in scores] == [2, 4]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "--corpus"),
        (["--corpus", "missing.txt"], 2, "missing.txt"),
        (["--corpus", "en="], 2, "has no path"),
        (["--corpus", "x=a", "--corpus", "x=a"], 2, "two corpora are called 'x'"),
        (["--corpus", "x=-", "--corpus", "y=-"], 2, "only once"),
        (["t1.json", "--corpus", "a"], 2, "given twice"),
        (["gone.json", "--corpus", "a"], 2, "gone.json"),
        (["--corpus", "a", "--limit", "much"], 2, "--limit 'much': this is not a size"),
        (["--corpus", "a", "--documents", "page"], 2, "--documents"),
        (["--corpus", "{path: a, limt: 1}"], 2, "limt: unknown key. Did you mean `limit`?"),
        (["--corpus", "{path: [}"], 2, "not a YAML mapping"),
        (["--corpus", "{counts: a}"], 2, "training only"),
        (["--corpus", "a", "--html", "."], 2, "is not a file"),
        (["--corpus", "a", "--html", "a"], 2, "not a tok-train report"),
        (["--corpus", "a", "--html", "a/page.html"], 1, "cannot be written"),
        (["--corpus", "empty"], 1, "holds no text"),
        (["drops.json", "--corpus", "a"], 1, "drops.json drops all the text of a"),
        (["fails.json", "--corpus", "a"], 1, "fails.json fails on a"),
    ],
)
def test_refusals(cli, tokenizer, write, tmp_path, arguments, status, message):
    write("a", "ab")
    write("empty", "")
    write("drops.json", Tokenizer(models.BPE({"z": 0}, [])).to_str())
    write("fails.json", Tokenizer(models.BPE({"z": 0}, [], unk_token="?")).to_str())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = cli("eval", tokenizer, *arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_names_cannot_steer_the_terminal(cli, tokenizer, write):
    outcome = cli("eval", tokenizer, "--corpus", "\x1b[2J=" + write("a", "ab"))
    assert r"\x1b[2J" in outcome.out
    assert "\x1b" not in outcome.out


def test_nfc_is_no_failure_as_in_verify(cli, eval_json, write):
    write("a.txt", "cafe\u0301\nﬁn\n")
    for form, failures in (("NFC", 0), ("NFKC", 2)):
        tok_train.train({"vocab_size": 256, "normalizer": form, "allow": "lost_text"}, ["a"], form)
        results = eval_json(form, "--corpus", "a.txt", "--documents", "line")
        assert results["tokenizers"][form]["overall"]["round_trip_failures"] == failures
        assert bool(results["warnings"]) == bool(failures)


def test_a_tokenizer_that_drops_text_is_never_the_best(cli, byte_tokenizer, write):
    def drop(tokenizer):
        tokenizer.normalizer = normalizers.Replace("x", "")

    tokenizers = byte_tokenizer(), byte_tokenizer([(b"a", b"b")], drop)
    out = cli("eval", *tokenizers, "--corpus", write("a", "abab"), write("b", "xxxy")).out
    rows = [line.split() for line in out.splitlines()]
    assert ["a", "4*", "-50.0%!"] in rows and ["b", "4*", "-75.0%!"] in rows


def test_the_slow_path_is_named(cli, write):
    write("words.json", Tokenizer(models.WordLevel({"ab": 0}, "ab")).to_str())
    outcome = cli("eval", "words.json", "--corpus", write("a", "ab"), "--limit", "1kB")
    assert outcome.status == 0 and "do not support the WordLevel model" in outcome.err


def test_keys_apply_to_iterables_or_are_refused(tokenizer, tmp_path):
    rows = ({"body": "123456789\n", "text": ""} for _ in range(1000))
    results = tok_train.evaluate(tmp_path / tokenizer, {"a": rows}, field="body", limit="1kB")
    assert results.corpora["a"].bytes == 1000
    with pytest.raises(tok_train.RecipeError, match="each string of an iterable is one document"):
        tok_train.evaluate(tmp_path / tokenizer, {"a": ["a\nb"]}, documents="line")
