"""Marker files, and how a replaced file is noticed."""

import os
from pathlib import Path

import fsspec
import pytest

from helpers.corpora import as_parquet, as_tar, as_zip, read, rows_of, save
from tok_train.runtime.errors import RecipeError
from tok_train.transport import find_files

PARQUET = as_parquet(rows_of(["row"]))
MARKERS = [
    *("_metadata", "_common_metadata", "_SUCCESS", "_started_123", "_committed_123"),
    *("_committed_vacuum7", "_temporary/0/part.txt", "_spark_metadata/0", "day=1/_SUCCESS"),
    "day=1_$folder$",
]
KEPT = {
    "__init__.py": b"init",
    "_metadata.py": b"module",
    "_utils/_temporary.py": b"utils",
    "day=1/part.parquet": PARQUET,
}
FILES = dict.fromkeys(MARKERS, b"no text") | KEPT


def store(place, files, tmp_path):
    if place == "url":
        root = f"memory://{tmp_path.name}/out"
        fsspec.filesystem("memory").pipe({f"{root}/{name}": files[name] for name in files})
        return root
    for name, content in files.items():
        save(f"out/{name}", content)
    return "out"


@pytest.mark.parametrize("pattern", ["", "/*", "/**", "/**/*"])
@pytest.mark.parametrize("place", ["disk", "url"])
def test_marker_files_are_no_text(place, pattern, tmp_path):
    assert read(store(place, FILES, tmp_path) + pattern).texts == ["init", "module", "utils", "row"]


@pytest.mark.parametrize("pack", [as_tar, as_zip])
def test_marker_files_in_archives(pack):
    save("out", pack(FILES))
    assert read("out").texts == ["init", "module", "utils", "row"]


@pytest.mark.parametrize("path", ["_SUCCESS", "_temporary", "_temporary/*/*.txt"])
def test_a_marker_that_is_named_is_read(path, tmp_path):
    assert read(f"{store('disk', FILES, tmp_path)}/{path}").texts == ["no text"]


@pytest.mark.parametrize("pattern", ["", "/*"])
@pytest.mark.parametrize("place", ["disk", "url"])
def test_a_delta_table_is_refused_with_a_hint_that_works(place, pattern, tmp_path):
    log = {"_delta_log/0.json": b"{}", "_delta_log/10.checkpoint.parquet": PARQUET}
    with pytest.raises(RecipeError, match="Delta Lake") as caught:
        read(store(place, log | {"part.parquet": PARQUET}, tmp_path) + pattern)
    assert read(str(caught.value).split()[-1].rstrip(".")).texts == ["row"]


def test_a_replaced_file_of_the_same_size_and_time_has_another_version():
    save("a.txt", "old")
    save("b.txt", "new")
    before = find_files("a.txt", Path())
    assert find_files("a.txt", Path()) == before
    modified = Path("a.txt").stat().st_mtime_ns
    os.utime("b.txt", ns=(modified, modified))
    Path("b.txt").replace("a.txt")
    assert find_files("a.txt", Path())[0].version != before[0].version


TREE = ["d/B.txt", "d/a.b/c.txt", "d/a.txt", "d/a/b/c/d.txt", "d/a/b/e.txt", "d/a0.txt"]


@pytest.mark.parametrize("pattern", ["d", "d/*", "d/**", "d/**/*.txt", f"d{os.sep}**{os.sep}*.txt"])
def test_names_and_order_are_the_same_on_every_system(pattern):
    for name in (*TREE, "d/a/_temporary/0/f.txt"):
        save(name, "text")
    assert [file.name for file in find_files(pattern, Path())] == TREE


def test_a_glob_tells_letter_case_apart_on_every_system():
    for name in ("d/a.txt", "d/b.TXT", "d/sub/c.Txt"):
        save(name, "text")
    for pattern in ("d/*.txt", "d/**/*.txt"):
        assert [file.name for file in find_files(pattern, Path())] == ["d/a.txt"]


def test_a_drive_without_inodes_loses_no_file(monkeypatch):
    def without_inode(*arguments, **options):
        status = stat(*arguments, **options)
        times = {"st_mtime_ns": 1, "st_ctime_ns": 1}
        return os.stat_result((status.st_mode, 0, 0, *status[3:]), times)

    for name in TREE:
        save(name, "text")
    stat = os.stat
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", without_inode)
        files = find_files("d", Path())
    assert len({file.identity for file in files}) == len(TREE)


@pytest.mark.parametrize("is_remote", [False, True])
def test_what_is_passed_over_is_listed(is_remote, tmp_path):
    root = f"memory://{tmp_path.name}" if is_remote else str(tmp_path)
    for name in ("a.txt", ".b", ".git/config", "c/_SUCCESS", "c/d.txt"):
        with fsspec.open(f"{root}/data/{name}", "wb") as file:
            file.write(b"a")
    hidden = []
    assert len(find_files(f"{root}/data", Path(), hidden=hidden)) == 2
    found = sorted(name.partition("/data/")[2].rstrip("/") for name in hidden)
    assert found == [".b", ".git", "c/_SUCCESS"]
