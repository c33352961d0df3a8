"""Web servers that stall, drop, shorten and refuse."""

import base64
import gzip
import itertools
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import servers
from helpers.corpora import as_arrow, as_csv, as_jsonl, as_parquet, as_zip, read, rows_of, sentences
from helpers.servers import Answer, drop, shorten, shorten_without_length, stall, status
from helpers.training import write_recipe
from tok_train.runtime import retries
from tok_train.runtime.errors import OutageError, RecipeError, TokTrainError
from tok_train.transport import find_files

LINES = sentences(2000)
TEXT = "".join(LINES)
ALWAYS = 999


@pytest.fixture
def site():
    with servers.serving() as site:
        site.files["a.txt"] = TEXT.encode()
        yield site


def text_of(site, path="a.txt", **keys):
    return "".join(read(f"{site.url}/{path}", **keys).texts)


@pytest.mark.parametrize("on_error", ["stop", "skip"])
@pytest.mark.parametrize("fault", [shorten, shorten_without_length, drop])
@pytest.mark.parametrize("path", ["a.txt", "*.txt", "a.jsonl.gz", "a.parquet"])
def test_an_incomplete_body_is_an_error(site, path, fault, on_error):
    site.files["a.jsonl.gz"] = gzip.compress(as_jsonl(rows_of(LINES)), 1)
    site.files["a.parquet"] = as_parquet(rows_of(LINES))
    site.has_ranges = False
    site.fail(fault, ALWAYS, path="/a")
    with pytest.raises(OutageError, match=r"(?i)incomplete"):
        text_of(site, path, on_error=on_error)


def test_a_chunked_body_without_its_end_is_an_error(site):
    headers = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    site.fail(lambda _: Answer(b"5\r\nhello\r\n", headers=headers), ALWAYS, "GET|HEAD")
    with pytest.raises(OutageError):
        text_of(site, on_error="skip")


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize(
    "fault", [drop, shorten_without_length, shorten, status(429), status(500), status(503)]
)
def test_a_passing_fault_changes_nothing(site, fault, has_ranges):
    site.has_ranges = has_ranges
    site.fail(fault, 2)
    assert text_of(site) == TEXT


def test_a_download_resumes_by_range_for_as_long_as_it_advances(site):
    site.fail(drop, 2 * servers.ATTEMPTS)
    assert text_of(site) == TEXT
    assert site.sent < 1.05 * len(TEXT.encode())


@settings(max_examples=8)
@given(st.lists(st.integers(300, 40_000), max_size=6), st.booleans())
def test_no_byte_is_lost_or_repeated(cuts, has_etags):
    with servers.serving() as site:
        site.files["a.txt"], site.has_etags = TEXT.encode(), has_etags
        # Without a version a download starts again, and only getting further counts as progress.
        for cut in cuts if has_etags else sorted(set(cuts)):
            site.fail(lambda answer, cut=cut: setattr(answer, "cut", cut))
        with find_files(f"{site.url}/a.txt", None)[0].open() as file:
            assert file.read() == TEXT.encode()


def test_only_a_stalled_download_times_out(site, monkeypatch):
    monkeypatch.setattr(retries, "STALL_SECONDS", 0.4)
    site.fail(lambda answer: setattr(answer, "pause", 0.06))
    assert text_of(site) == TEXT
    assert not site.waits
    site.fail(stall)
    assert text_of(site) == TEXT
    monkeypatch.setattr(retries, "STALL_SECONDS", 0.1)
    site.has_ranges = False
    site.fail(stall, ALWAYS)
    with pytest.raises(OutageError, match="stalled"):
        text_of(site)


def test_retry_after_is_honoured(site):
    site.fail(status(429, Retry_After="17"), method="HEAD")
    site.fail(status(503, Retry_After="23"))
    assert text_of(site) == TEXT
    assert site.waits == [17, 23]
    site.fail(status(429, Retry_After="7200"))
    with pytest.raises(OutageError, match="asks to wait 7,200 s"):
        text_of(site)
    assert site.waits == [17, 23]


@pytest.mark.parametrize("method", ["GET", "GET|HEAD"])
@pytest.mark.parametrize("code", [429, 500, 503])
def test_the_last_error_names_the_status(site, code, method):
    site.fail(status(code), ALWAYS, method)
    with pytest.raises(OutageError, match=f"a.txt: the server answered {code} ") as caught:
        text_of(site, on_error="skip")
    assert caught.value.exit_status == 1
    assert site.waits == [0.5, 1]


def test_an_outage_is_not_an_absent_file(site):
    with pytest.raises(RecipeError, match="no such file"):
        text_of(site, "none.txt")
    site.fail(status(403), 2, "GET|HEAD")
    with pytest.raises(RecipeError, match="403 Forbidden"):
        text_of(site)
    assert not site.waits
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(OutageError, match="refused"):
            read(f"http://127.0.0.1:{closed.getsockname()[1]}/a.txt")


@pytest.mark.parametrize("has_etags", [True, False])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_file_that_changes_between_ranges_is_an_error(site, has_ranges, has_etags):
    def replace_file(answer):
        drop(answer)
        site.files["a.txt"] = site.files["a.txt"].upper()

    site.has_ranges, site.has_etags = has_ranges, has_etags
    site.fail(replace_file)
    with pytest.raises(TokTrainError, match="changed after"):
        text_of(site, on_error="skip")


def test_a_change_far_before_a_resumed_part_is_noticed_without_a_version(site):
    def replace_start(answer):
        drop(answer)
        site.files["a.txt"] = b"#" + site.files["a.txt"][1:]

    site.has_etags = False
    site.fail(replace_start)
    with pytest.raises(TokTrainError, match="changed after"):
        text_of(site)


@pytest.mark.parametrize("copies", [1, 20], ids=["one request", "ranges"])
@pytest.mark.parametrize("new_mark", [None, "ETag", "Last-Modified"])
def test_a_file_that_is_replaced_after_the_listing_is_an_error(site, copies, new_mark):
    site.files["a.txt"] *= copies
    (file,) = find_files(f"{site.url}/a.txt", None)
    site.files["a.txt"], site.has_etags = site.files["a.txt"].upper(), False
    if new_mark:
        site.fail(lambda answer: answer.headers.update({new_mark: "new"}), ALWAYS, ".*")
    with pytest.raises(TokTrainError, match="changed after"), file.open() as opened:
        opened.read()


def test_a_large_file_is_held_to_the_date_of_its_listing(site):
    site.files["a.txt"], site.has_etags, dates = 20 * TEXT.encode(), False, ["Monday"]
    site.fail(lambda answer: answer.headers.update({"Last-Modified": dates[-1]}), ALWAYS, ".*")
    (file,) = find_files(f"{site.url}/a.txt", None)
    with file.open() as opened:
        assert opened.read() == site.files["a.txt"]
    dates.append("Tuesday")
    with pytest.raises(TokTrainError, match="changed after"), file.open() as opened:
        opened.read()


def test_a_server_that_tells_its_etag_only_to_head(site):
    site.fail(lambda answer: answer.headers.update(ETag=None), ALWAYS)
    assert text_of(site) == TEXT


def test_a_server_that_refuses_head_and_tells_no_size(site):
    site.fail(status(403), ALWAYS, "HEAD")
    site.fail(lambda answer: answer.headers.update({"Content-Length": None}), ALWAYS)
    assert text_of(site) == TEXT


@pytest.mark.parametrize("method", ["GET", "GET|HEAD"])
def test_a_server_that_compresses_unasked(site, method):
    def compress(answer):
        return Answer(gzip.compress(answer.body), headers={"Content-Encoding": "gzip"})

    site.fail(compress, ALWAYS, method)
    assert text_of(site) == TEXT


def test_http_proxy_is_honoured(site, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with servers.serving() as proxy:
        proxy.files["a.txt"] = b"through the proxy"
        monkeypatch.setenv("http_proxy", proxy.url)
        assert text_of(site) == "through the proxy"
    assert not site.requests


@pytest.mark.parametrize("path", ["set/", "set"])
def test_a_folder_is_refused_with_a_hint_that_works(site, path):
    site.files |= {"set/b c.txt": b"1", "set/sub/a.txt": b"2", "set/_SUCCESS": b"no"}
    with pytest.raises(RecipeError, match="index page") as caught:
        text_of(site, path)
    assert read(str(caught.value).split()[-1]).texts == ["1", "2"]


def test_a_page_in_place_of_a_file_is_refused(site):
    site.files |= {"page.html": b"<html>hi", "login.txt": b"\n<!DOCTYPE html>"}
    site.fail(lambda a: a.headers.update({"Content-Type": "text/html"}), ALWAYS, "GET|HEAD")
    assert text_of(site) == TEXT
    assert text_of(site, "page.html") == "<html>hi"
    with pytest.raises(RecipeError, match="is a web page"):
        text_of(site, "login.txt")


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [
        ("*.txt", "1"),
        ("*/*.txt", "3"),
        ("**/*.txt", "134"),
        ("**", "1234"),
        ("s*", "34"),
        ("*/", "34"),
    ],
)
def test_globs(site, pattern, texts):
    names = ["a.txt", "b.md", "sub/c.txt", "sub/deep/d.txt", ".e.txt", "_temporary/f.txt"]
    site.files |= {f"set/{name}": str(number).encode() for number, name in enumerate(names, 1)}
    assert text_of(site, f"set/{pattern}") == texts


def test_a_glob_follows_every_kind_of_link_and_keeps_its_password(site):
    page = f"<A HREF='/set/a.txt'> {site.url}/set/b.txt <a id=c href=c.txt?x=1&amp;y=2> /d.txt"
    site.files |= {"set/": page.encode(), "set/a.txt": b"1", "set/b.txt": b"2", "set/c.txt": b"3"}
    assert read(site.url.replace("//", "//ann:pw@") + "/set/*.txt").texts == ["1", "2", "3"]
    expected = "Basic " + base64.b64encode(b"ann:pw").decode()
    assert {request.headers["Authorization"] for request in site.requests} == {expected}


@pytest.mark.parametrize("fault", [status(503), drop])
def test_a_folder_that_cannot_be_listed_is_not_left_out(site, fault):
    site.files["sub/b.txt"] = b"more"
    site.fail(fault, ALWAYS, path="sub/$")
    with pytest.raises(OutageError):
        text_of(site, "**/*.txt")


@pytest.mark.parametrize("path", ["a.csv?download=true", "a.csv?v=1.2#top", "get?name=a.csv"])
def test_a_query_does_not_hide_the_format(site, path):
    site.files["a.csv"] = site.files["get"] = as_csv(rows_of(LINES[:5], "body"))
    assert read(f"{site.url}/{path}").texts == LINES[:5]


def test_a_chained_url(site):
    site.files["a.zip"] = as_zip({"a.txt": b"one", "b.md": b"two"})
    assert read(f"zip://*.txt::{site.url}/a.zip").texts == ["one"]


def test_a_list_keeps_files_that_differ_only_in_their_archive_or_query(site):
    site.files |= {f"{word}.zip": as_zip({"a.txt": word.encode()}) for word in ("one", "two")}
    archives = [f"zip://{name}::{site.url}/one.zip" for name in ("*.txt", "a.txt")]
    assert read([*archives, f"zip://a.txt::{site.url}/two.zip"]).texts == ["one", "two"]
    site.answer = lambda path, request: site.file(request.path[-3:].encode(), request)
    assert read([f"{site.url}/get?skip={n}" for n in (100, 200)]).texts == ["100", "200"]


def test_an_outage_while_planning_exits_with_status_1(site, cli):
    site.fail(status(503), ALWAYS, "GET|HEAD")
    outcome = cli("check", write_recipe(vocab_size=300, corpus=f"{site.url}/a.txt"))
    assert outcome.status == 1
    assert "503 Service Unavailable" in outcome.err


@pytest.mark.parametrize("code", [202, 204, 300])
def test_an_answer_that_is_not_the_file_is_an_error(site, code):
    site.fail(lambda _: Answer(b"Your export is being prepared.", code), ALWAYS, "GET|HEAD")
    with pytest.raises(TokTrainError, match=f"answered {code} .*, and not with the file"):
        text_of(site, on_error="skip")


def test_a_redirect_to_mirrors_with_etags_of_their_own(site):
    mirrors = itertools.cycle("123")
    site.files |= {f"{mirror}/b.txt": TEXT.encode() for mirror in "123"}
    site.fail(lambda _: status(302, Location=f"/{next(mirrors)}/b.txt")(_), ALWAYS, ".*", "^/a")
    site.fail(drop, 2, path="b.txt")
    for mirror in "123":
        site.fail(lambda a, tag=mirror: a.headers.update(ETag=tag), ALWAYS, ".*", f"/{mirror}/")
    site.has_etags = False
    assert text_of(site) == TEXT


def test_links_belong_to_the_page_that_a_redirect_leads_to(site):
    site.files["v2/b.txt"] = b"second"
    site.fail(status(302, Location="/v2/"), ALWAYS, path="^/latest/$")
    assert text_of(site, "latest/*.txt") == "second"


def test_a_saved_dataset_and_a_file_that_is_only_named_like_its_index(site):
    rows = as_jsonl(rows_of(["row"]))
    site.files |= {"places/city.json": rows, "places/state.json": rows}
    assert text_of(site, "places/*") == "rowrow"
    index = b'{"_data_files": [{"filename": "a.arrow"}]}'
    saved = {"a.arrow": as_arrow(rows_of(["saved"])), "cache.arrow": b"", "state.json": index}
    site.files |= {f"set/{name}": saved.get(name, b"{}") for name in [*saved, "dataset_info.json"]}
    assert text_of(site, "set/*") == "saved"
