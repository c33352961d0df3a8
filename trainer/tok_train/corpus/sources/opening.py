"""Opens a source of the recipe, or texts given in Python: finds its files and its units."""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tok_train.corpus import long_documents
from tok_train.corpus.batch import TextSource, Unit
from tok_train.corpus.parsing.content import WHOLE_FILE, Span
from tok_train.corpus.sources.arguments import GivenSource
from tok_train.corpus.sources.choosing import chosen_files
from tok_train.corpus.sources.files import FileReader, is_divisible
from tok_train.corpus.sources.iterables import GeneratorReader, IterableReader, check_iterable
from tok_train.corpus.sources.selection import reading_units
from tok_train.corpus.sources.small_files import HONOURED_KEYS, SmallFiles
from tok_train.recipe.source import NO_PLACE, Source
from tok_train.runtime.errors import RecipeError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of
from tok_train.transport import StoredFile, find_files, local_path
from tok_train.transport.listing import SavedDataset, saved_dataset
from tok_train.transport.names import HUB_ID

# Small files share a unit until it has this many files or bytes.
_GROUP_FILES = 1000
_GROUP_BYTES = 4 << 20
# A unit's span of a large file, in distances between forced cuts.
_SPAN_CUTS = 4
# The keys that give the same text when a file is read in spans. `sample` is not one, since it
# numbers a file's documents; nor is `max_repeats`, which must see each document whole.
_KEYS_OF_SPANS = (
    *("field", "documents", "format", "encoding", "newlines", "on_error", "seed", "holdout"),
    *("config", "split", "revision"),
)

_DIGEST_FILES = 100
_DIGEST_BYTES = 4096


def open_sources(
    given: Sequence[GivenSource],
    reporter: Reporter,
    loads_datasets: bool = True,
    is_strict: bool = False,
) -> list[TextSource]:
    """Find the files of sources of text. An error names the recipe's file and line, if any."""
    text_sources: list[TextSource] = []
    for one in given:
        if one.documentation:
            reporter.note(
                f"`each` leaves out documentation: {some_of(one.documentation)}. To read such a "
                "file, list it in `path` by its name."
            )
        with one.locating():
            if one.keys.path == "-" and any(opened.keys.path == "-" for opened in text_sources):
                raise RecipeError("stdin can be read only once. Give - for one source only.")
            if one.texts is None:
                commit = one.origin.commit(one.number) if one.origin else None
                text_sources.append(
                    open_source(one.keys, one.folder, reporter, loads_datasets, commit, is_strict)
                )
            else:
                text_sources.append(open_iterable(one.texts, one.keys, one.label))
    return text_sources


def open_source(
    source: Source,
    folder: Path,
    reporter: Reporter,
    loads_datasets: bool = True,
    commit: str | None = None,
    is_strict: bool = False,
) -> TextSource:
    """Find a source's files and divide them into units. It runs no generator and loads no kernel.

    Args:
        source: A `path`, `dataset` or `generator` source.
        folder: Where relative paths start.
        reporter: Gets warnings about files that may not be meant.
        loads_datasets: If false, the Hub is not contacted, and a dataset has no units.
        commit: Read the Hub's files at this commit, whichever revision the source names.
        is_strict: Refuse a key that does nothing for these files. Measuring commands do not, since
            their options apply to all sources.
    """
    if source.kind == "texts":
        raise RecipeError(f"{NO_PLACE}, unless Python gives its texts with `corpus=`.")
    if source.generator:
        return _open_generator(source, folder)
    if source.dataset:
        return _open_dataset(source, folder, loads_datasets, commit)
    _check_options(source)
    hidden: list[str] = []
    found = _files_of(source.paths, folder, commit, hidden)
    files, left_out = chosen_files(found, source, reporter, is_strict)
    opened = _source_of_files(source, files)
    opened.left_out = left_out | ({"hidden": sorted(set(hidden))} if hidden else {})
    return opened


def _files_of(
    paths: Sequence[str], folder: Path, commit: str | None, hidden: list[str]
) -> list[StoredFile]:
    """In the order of `paths`. A file that two of them name, however they spell it, comes once."""
    if len(paths) == 1:
        return find_files(paths[0], folder, commit, hidden)
    files: list[StoredFile] = []
    seen: set[object] = set()
    for path in paths:
        found = find_files(path, folder, commit, hidden)
        keys = [file.address if file.url else os.path.realpath(file.location) for file in found]
        files += (file for file, key in zip(found, keys, strict=True) if key not in seen)
        seen.update(keys)
    return files


def open_iterable(texts: object, source: Source | None = None, label: str = "corpus") -> TextSource:
    """A source of strings, rows, lists of either, or a dataset. `source` has their keys, if any."""
    check_iterable(texts, f"`{label}`")
    return TextSource(
        label,
        source or Source(),
        lambda keys: reading_units(keys, [[IterableReader(keys, texts, label)]]),
        repeatable=False,
        can_read_twice=not isinstance(texts, Iterator),
    )


def _open_generator(source: Source, folder: Path) -> TextSource:
    name, _, function = str(source.generator).rpartition(":")
    if not name or not function.isidentifier():
        raise RecipeError(f"{source.label}: write a generator as FILE.py:FUNCTION.")
    path = local_path(name, folder).absolute()
    if not path.is_file():
        raise RecipeError(f"{name}: no such file (looked for {path}).")
    return TextSource(
        source.label,
        source,
        lambda keys: reading_units(keys, [[GeneratorReader(keys, path, function)]]),
        find_files(name, folder),
    )


def _open_dataset(source: Source, folder: Path, loads: bool, commit: str | None) -> TextSource:
    label = source.label
    path = local_path(label, folder).absolute()
    if is_local := path.is_dir():
        entries = [entry.name for entry in path.iterdir()]
        if saved := saved_dataset(label, entries, lambda n: (path / n).read_bytes()):
            return _source_of_files(source, find_files(_saved_split(source, saved, path), folder))
    elif path.exists():
        raise RecipeError(f"{label} is a file, not a dataset's folder. Name it with `path:`.")
    elif not HUB_ID.fullmatch(label):
        raise RecipeError(f"{label}: no such folder (looked for {path}), and it is not a Hub id.")
    if not loads:
        return TextSource(label, source, lambda _: [])
    from tok_train.corpus.sources.datasets import Dataset, DatasetReader  # It is slow to import.

    dataset = Dataset(source, str(path) if is_local else label, commit or source.revision)
    if dataset.parquet_files:
        return _source_of_files(source, dataset.parquet_files, dataset.schema)

    def divide(keys: Source) -> list[Unit]:
        readers = [DatasetReader(keys, dataset.rows, n) for n in range(dataset.rows.num_shards)]
        is_in_order = keys.limit is not None or keys.sample is not None
        return reading_units(keys, [readers] if is_in_order else zip(readers))

    files = find_files(label, folder) if is_local else []
    return TextSource(
        label,
        source,
        divide,
        identity=_identity(files) if is_local else dataset.commit,
        is_remote=not is_local,
        commit=dataset.commit,
        content_digest=lambda: dataset.commit or _content_digest(files),
    )


def _saved_split(source: Source, saved: SavedDataset, path: Path) -> str:
    """The folder to read. `load_dataset` refuses what `save_to_disk` wrote: plain Arrow files."""
    if source.config or source.revision:
        raise RecipeError(f"{source.label} is a saved dataset. Remove `config` and `revision`.")
    if saved.has_splits:
        return f"{source.label.rstrip('/')}/{source.chosen_split(saved.entries)}"
    if source.split not in (None, "train", path.name):
        raise RecipeError(f"{source.label} is saved without splits. Remove `split`.")
    return source.label


def _check_options(source: Source) -> None:
    try:
        "a".encode(source.encoding or "utf-8")
    except (LookupError, ValueError):
        raise RecipeError(
            f"{source.label}: {source.encoding!r} is not a text encoding. Use one of Python's "
            "names, such as cp1252, shift_jis or utf-16-le."
        ) from None
    if source.delimiter in ('"', "\r", "\n"):
        raise RecipeError(f"{source.label}: a quote or a line end cannot be the `delimiter`.")


def _source_of_files(source: Source, files: Sequence[StoredFile], schema: Any = None) -> TextSource:
    """`schema` is given for the Parquet files of a dataset."""
    is_sized = all(file.size is not None for file in files)
    has_pipe = any(file.is_pipe for file in files)
    return TextSource(
        source.label,
        source,
        lambda keys: reading_units(keys, _grouped(keys, files, schema)),
        files,
        sum(file.size or 0 for file in files) if is_sized else None,
        _identity(files),
        repeatable=not has_pipe,
        can_read_twice=not has_pipe,
        is_remote=any(file.url for file in files),
        commit=", ".join(dict.fromkeys(file.commit for file in files if file.commit)) or None,
        content_digest=partial(_content_digest, files),
    )


def _grouped(source: Source, files: Sequence[StoredFile], schema: Any) -> Iterator[Sequence[Unit]]:
    """The readers of each unit: a span of a large file, or some whole files in a row."""
    together = schema is None and source.uses_only(HONOURED_KEYS)

    def reader(number: int, span: Span = WHOLE_FILE) -> Unit:
        # `sample` numbers the rows of a dataset as if they were all in one file.
        return FileReader(source, files[number], number if schema is None else 0, span, schema)

    def whole(first: int, stop: int) -> list[Unit]:
        if together and not files[first].url:
            return [SmallFiles(source, files[first:stop])]
        return list(map(reader, range(first, stop)))

    if source.limit is not None or (schema is not None and source.sample is not None):
        yield whole(0, len(files))
        return
    first = size = 0
    for number, file in enumerate(files):
        size += _GROUP_BYTES if file.size is None else file.size
        if spans := _spans(source, file):
            if first < number:
                yield whole(first, number)
            yield from ([reader(number, span)] for span in spans)
        elif size >= _GROUP_BYTES or number + 1 in (first + _GROUP_FILES, len(files)):
            yield whole(first, number + 1)
        else:
            continue
        first, size = number + 1, 0


def _spans(source: Source, file: StoredFile) -> list[Span]:
    """The parts of a large file that threads can share. Empty if it is read whole."""
    step = _SPAN_CUTS * long_documents.FORCED_EVERY * long_documents.PIECE_BYTES
    size = file.size or 0
    if size <= step or not source.uses_only(_KEYS_OF_SPANS) or not is_divisible(file, source):
        return []
    starts = range(0, size, step)
    return list(map(Span, starts, [*starts[1:], sys.maxsize]))


def _content_digest(files: Sequence[StoredFile]) -> str:
    digest = hashlib.sha256()
    for file in files[:: len(files) // _DIGEST_FILES + 1]:
        if file.url:
            digest.update((file.version or "").encode())
        elif file.size:
            with file.open() as opened:
                for eighth in range(9):
                    opened.seek(max(file.size - _DIGEST_BYTES, 0) * eighth // 8)
                    digest.update(opened.read(_DIGEST_BYTES))
    return digest.hexdigest()


def _identity(files: Sequence[StoredFile]) -> str | None:
    if any(file.version is None for file in files):
        return None
    facts = "".join(f"{file.location}\0{file.size} {file.version}\0" for file in files)
    return hashlib.sha256(facts.encode(errors="surrogatepass")).hexdigest()
