"""No password, token or signature of a URL reaches a message or an output file."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from helpers import servers
from helpers.training import ENGLISH, write_recipe
from tok_train.runtime.redaction import redacted, unsigned

SECRET = "s3cr3t"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://ann:s3cr3t@host:8080/a.txt", "https://***@host:8080/a.txt"),
        ("HTTPS://s3cr3t@host/a.txt", "HTTPS://***@host/a.txt"),
        ("ftp://ann@corp:s3@cr3t@host/a@b", "ftp://***@host/a@b"),
        ("ftp://ann:s3@cr 3t?#@host/a", "ftp://***@host/a"),
        ("s3://KEY:s3/cr+3t@bucket/a", "s3://***@bucket/a"),
        (
            "zip://*.txt::https://a:s3cr3t@h/a.zip?t=s3cr3t",
            "zip://*.txt::https://***@h/a.zip?t=***",
        ),
        ("'http://h/a?sig=s3/cr3t%3D&dl=1', and", "'http://h/a?sig=***&dl=1', and"),
        ("http://h/a?s3cr3t== failed.", "http://h/a?*** failed."),
        ("http://h/a b.txt?sig=s3cr3t", "http://h/a b.txt?sig=***"),
        ("http://h/a?as=file; name=a&sig=s3cr3t is gone", "http://h/a?as=***&sig=*** is gone"),
        ("https:/ann:s3cr3t@h/a?sig=s3cr3t: no such file", "https:/***@h/a?sig=***: no such file"),
        ("http://h/a#token=s3cr3t", "http://h/a#token=***"),
        ("az://box/a?sv=1&sig=s3cr3t.", "az://box/a?sv=***&sig=***."),
        ("exceeded with url: /a?sig=s3cr3t (Caused", "exceeded with url: /a?sig=*** (Caused"),
    ],
)
def test_secrets_are_hidden(text, expected):
    assert redacted(text) == expected
    assert redacted({"corpus": [expected, 1]}) == {"corpus": [expected, 1]}


@pytest.mark.parametrize(
    "text",
    [
        "hf://datasets/org/name@main/part-?.parquet",
        "abfs://box@account/a.txt",
        "http://127.0.0.1:80/a@b.csv?download=true",
        "http://host:80 is down; ask ann@host",
        "tcp://node:8786: refused; ask ann@host",
        "zip://a.txt::s3://bucket/b@c.zip",
        "data/day=?/a.txt and/or what?",
    ],
)
def test_other_text_stays(text):
    assert redacted(text) == unsigned(text) == text


def test_a_fresh_signature_is_the_same_file_and_another_id_is_not():
    url = "https://ann:{0}@h/get?id={1}&X-Amz-Date={0}&X-Amz-Signature={0}&se={0}&token={0}"
    assert unsigned(url.format("a", 1)) == unsigned(url.format("b", 1))
    assert unsigned(url.format("a", 1)) != unsigned(url.format("a", 2))
    query = "https://h/get?skip=5&author=ann"
    assert unsigned(f"{query}&skoid=1&skt=2&authorization=3") == query


@pytest.fixture
def site():
    with servers.serving() as site:
        site.files = {"a.txt": ENGLISH.encode() + b"\xff", "b.txt": ENGLISH.encode()}
        yield site


def signed(site, name, secret=SECRET):
    return site.url.replace("//", f"//ann:{secret}@") + f"/{name}?sig={secret}"


def test_no_output_holds_a_secret(cli, site):
    corpus = [{"path": signed(site, "a.txt"), "on_error": "skip"}]
    recipe = write_recipe(vocab_size=300, corpus=corpus)
    for command in (
        ("check", recipe),
        ("train", recipe, "-o", "out/t"),
        ("count", recipe, "-o", "out/counts.parquet"),
        ("verify", "out/t", "--corpus", signed(site, "b.txt")),
        ("eval", "out/t", "--corpus", signed(site, "b.txt")),
        ("eval", "out/t", "--corpus", signed(site, "b.txt"), "--json", "--html", "out/page.html"),
    ):
        outcome = cli(*command)
        assert outcome.status == 0, outcome.err
        assert SECRET not in outcome.out + outcome.err, command
    assert all(request.path.endswith(SECRET) for request in site.requests)
    for path in filter(Path.is_file, Path("out").rglob("*")):
        assert SECRET.encode() not in path.read_bytes(), path
    assert "a.txt?sig=***" in str(pq.read_metadata("out/counts.parquet").metadata)
    assert "a.txt?sig=***" in Path("out/t/manifest.json").read_text()


@pytest.mark.parametrize(
    "corpus",
    [
        "{url}",
        "[{{path: '{url}', weight: -1}}]",
        "[{{paht: '{url}'}}]",
        "[{{path: ['{url}']}}]",
        "[{{path: a, weight: '{url}'}}]",
        "[{{path: {url}}}",
        "{{{url}}}",
        "[{{counts: '{url}'}}]",
        "[{{dataset: '{url}'}}]",
        "[{{generator: '{url}'}}]",
    ],
)
@pytest.mark.parametrize("secret", [SECRET, SECRET * 20])
def test_no_error_holds_a_secret(cli, site, corpus, secret):
    site.fail(servers.status(503), 99)
    text = corpus.format(url=signed(site, "b.txt", secret))
    Path("r.yaml").write_text(f"vocab_size: 300\ncorpus: {text}\n")
    for command in (("r.yaml",), (write_recipe(vocab_size=300), "--set", f"corpus={text}")):
        outcome = cli(*command, "-o", "out")
        assert outcome.status in (1, 2)
        assert SECRET not in outcome.out + outcome.err


def test_shards_with_fresh_signatures_fit_together(cli, site):
    for shard in range(2):
        recipe = write_recipe(vocab_size=300, corpus=signed(site, "b.txt", f"secret{shard}"))
        assert cli("count", recipe, "--shard", f"{shard}/2", "-o", f"s/{shard}.parquet").status == 0
    outcome = cli(recipe, "--set", "corpus={counts: s/}", "-o", "out")
    assert outcome.status == 0, outcome.err
    sources = json.loads(Path("out/manifest.json").read_bytes())["sources"]
    assert sources[0]["bytes"] == len(site.files["b.txt"])
