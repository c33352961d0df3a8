"""Turns a source of the recipe, or texts given in Python, into a plan for reading it."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from tok_train.corpus import long_documents
from tok_train.corpus.batch import SourcePlan, Unit
from tok_train.corpus.containers.unwrapping import FileReader, is_divisible
from tok_train.corpus.damage import reason
from tok_train.corpus.detection import file_formats
from tok_train.corpus.files import StoredFile, find_files
from tok_train.corpus.parsing.walking import Stretch
from tok_train.corpus.sources.datasets import DatasetReader, choose_split
from tok_train.corpus.sources.iterables import GeneratorReader, IterableReader, check_iterable
from tok_train.corpus.sources.selection import ReadingUnit
from tok_train.corpus.sources.small_files import SmallFiles, can_read_together
from tok_train.recipe.source import NO_PLACE, Source
from tok_train.runtime.errors import RecipeError, TokTrainError
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.text import some_of

# Small files share a unit until it has this many files or bytes.
_GROUP_FILES = 1000
_GROUP_BYTES = 4 << 20
# A unit's stretch of a large file, in distances between forced cuts.
_STRETCH_CUTS = 4

_DIGEST_FILES = 100
_DIGEST_BYTES = 4096

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def plan_source(source: Source, folder: Path, reporter: Reporter) -> SourcePlan:
    """Find a source's files and divide them into units. It runs no generator and loads no kernel.

    Args:
        source: A `path`, `dataset` or `generator` source.
        folder: Where relative paths start.
        reporter: Gets warnings about files that may not be meant.
    """
    if source.kind == "texts":
        raise RecipeError(f"{NO_PLACE}, unless Python gives its texts with `corpus=`.")
    if source.generator:
        return _plan_generator(source, folder)
    if source.dataset:
        return _plan_dataset(source, folder)
    _check_options(source)
    files = _without_binaries(find_files(str(source.path), folder), source, reporter)
    _warn_of_mixed_forms(files, source, reporter)
    if warning := file_formats.fasta_warning((file.name for file in files), source):
        reporter.warn(warning)
    return _plan_files(source, files)


def plan_iterable(
    texts: object, field: list[str] | None = None, source: Source | None = None
) -> SourcePlan:
    """Plan strings, rows, lists of either, or a dataset. `source` has their keys, if any."""
    source = source or Source(field=field)
    check_iterable(texts, f"`{source.label}`")
    unit = ReadingUnit(source, [IterableReader(source, texts, source.label)])
    return SourcePlan(source.label, [unit], source.limit, repeatable=False)


def _plan_generator(source: Source, folder: Path) -> SourcePlan:
    name, _, function = str(source.generator).rpartition(":")
    if not name or not function.isidentifier():
        raise RecipeError(f"{source.label}: write a generator as FILE.py:FUNCTION.")
    path = (folder / Path(name).expanduser()).absolute()
    if not path.is_file():
        raise RecipeError(f"{name}: no such file (looked for {path}).")
    unit = ReadingUnit(source, [GeneratorReader(source, path, function)])
    return SourcePlan(source.label, [unit], source.limit, [(name, path.stat().st_size)])


def _plan_dataset(source: Source, folder: Path) -> SourcePlan:
    label = source.label
    path = (folder / Path(label).expanduser()).absolute()
    if (path / "dataset_dict.json").is_file() or (path / "state.json").is_file():
        return _plan_files(source, _saved_split(source, path, folder))
    if path.is_dir():
        unit = ReadingUnit(source, [DatasetReader(source, str(path))])
        return SourcePlan(label, [unit], source.limit, [], _identity(find_files(label, folder)))
    if path.exists():
        raise RecipeError(f"{label} is a file, not a dataset's folder. Name it with `path:`.")
    if not _HUB_ID.fullmatch(label):
        raise RecipeError(f"{label}: no such folder (looked for {path}), and it is not a Hub id.")
    is_pinned = re.fullmatch(r"[0-9a-f]{40}", source.revision or "")
    identity = source.revision if is_pinned else None
    unit = ReadingUnit(source, [DatasetReader(source, label)])
    return SourcePlan(label, [unit], source.limit, [], identity, is_remote=True)


def _saved_split(source: Source, path: Path, folder: Path) -> list[StoredFile]:
    """`load_dataset` refuses what `save_to_disk` wrote, which is plain Arrow files."""
    if source.config or source.revision:
        raise RecipeError(f"{source.label} is a saved dataset. Remove `config` and `revision`.")
    if not (path / "dataset_dict.json").is_file():
        if source.split not in (None, "train", path.name):
            raise RecipeError(f"{source.label} is saved without splits. Remove `split`.")
        return find_files(source.label, folder)
    try:
        splits = json.loads((path / "dataset_dict.json").read_bytes())["splits"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise TokTrainError(
            f"{source.label}/dataset_dict.json is damaged ({reason(error)}). Save it again."
        ) from None
    return find_files(f"{source.label.rstrip('/')}/{choose_split(splits, source)}", folder)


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


def _without_binaries(
    files: list[StoredFile], source: Source, reporter: Reporter
) -> list[StoredFile]:
    binary = dict.fromkeys(file.name for file in files if _is_stray_binary(file, source))
    if len(binary) == len(files):
        raise RecipeError(f"{source.label} holds only binary files: {some_of(binary)}.")
    if binary:
        reporter.warn(f"{source.label}: binary files are left out: {some_of(binary)}.")
    return [file for file in files if file.name not in binary]


def _is_stray_binary(file: StoredFile, source: Source) -> bool:
    """Remote files are not opened here: their readers report the binary ones."""
    if not file.is_swept or file.url or file_formats.is_named_as_data(file.name):
        return False
    try:
        with file.open() as opened:
            head = opened.read(file_formats.HEAD_BYTES)
    except OSError as error:
        raise RecipeError(f"{file.name}: cannot be read: {reason(error)}.") from None
    if file_formats.container(head, file.name):
        return False
    return file_formats.binary_kind(head, file_formats.text_encoding(head, source)[0]) is not None


def _warn_of_mixed_forms(files: list[StoredFile], source: Source, reporter: Reporter) -> None:
    named = {file.name: source.format or file_formats.named_form(file.name) for file in files}
    if {*named.values()} <= {None, "text"}:
        return
    if source.documents != "file":
        reporter.warn(
            f"{source.label}: `documents: {source.documents}` applies to plain text only; "
            "each record's text stays one document."
        )
    if others := [name for name, form in named.items() if not form and _is_documentation(name)]:
        reporter.warn(
            f"{source.label}: beside the records, {some_of(others)} will be trained on as text. "
            "If that is not meant, use a glob that leaves them out."
        )


def _is_documentation(name: str) -> bool:
    stem = name.rpartition("/")[2].partition(".")[0].upper()
    has_other_extension = bool(file_formats.extension(name)) and not file_formats.is_named_as_data(
        name
    )
    return has_other_extension or stem in ("README", "LICENSE", "SHA256SUMS", "MD5SUMS")


def _plan_files(source: Source, files: list[StoredFile]) -> SourcePlan:
    sizes = [file.size or 0 for file in files]
    is_sized = all(file.size is not None for file in files)
    return SourcePlan(
        source.label,
        [ReadingUnit(source, readers) for readers in _grouped(source, files)],
        source.limit or (sum(sizes) if is_sized else None),
        [(file.name, size) for file, size in zip(files, sizes, strict=True)],
        _identity(files),
        repeatable=not any(file.is_pipe for file in files),
        is_remote=any(file.url for file in files),
        content_digest=partial(_content_digest, files),
    )


def _grouped(source: Source, files: list[StoredFile]) -> Iterator[Sequence[Unit]]:
    """The readers of each unit: a stretch of a large file, or some whole files in a row."""

    together = can_read_together(source, len(files))

    def whole(first: int, stop: int) -> list[Unit]:
        if together:
            return [SmallFiles(source, files[first:stop])]
        return [FileReader(source, files[number], number) for number in range(first, stop)]

    if source.limit is not None:
        yield whole(0, len(files))
        return
    first = size = 0
    for number, file in enumerate(files):
        size += _GROUP_BYTES if file.size is None else file.size
        if stretches := _stretches(source, file):
            if first < number:
                yield whole(first, number)
            yield from ([FileReader(source, file, number, stretch)] for stretch in stretches)
        elif size >= _GROUP_BYTES or number + 1 in (first + _GROUP_FILES, len(files)):
            yield whole(first, number + 1)
        else:
            continue
        first, size = number + 1, 0


def _stretches(source: Source, file: StoredFile) -> list[Stretch]:
    """The parts of a large file that threads can share. Empty if it is read whole."""
    step = _STRETCH_CUTS * long_documents.FORCED_EVERY * long_documents.PIECE_BYTES
    size = file.size or 0
    # `sample` numbers a file's documents, and `max_repeats` must see each document whole.
    is_in_order = source.sample is not None or source.max_repeats is not None
    if size <= step or is_in_order or not is_divisible(file, source):
        return []
    starts = range(0, size, step)
    return list(map(Stretch, starts, [*starts[1:], sys.maxsize]))


def _content_digest(files: list[StoredFile]) -> str:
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


def _identity(files: list[StoredFile]) -> str | None:
    if any(file.version is None for file in files):
        return None
    facts = "".join(f"{file.location}\0{file.size} {file.version}\0" for file in files)
    return hashlib.sha256(facts.encode(errors="surrogatepass")).hexdigest()
