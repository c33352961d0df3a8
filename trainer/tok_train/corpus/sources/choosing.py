"""Which of a source's files are read, and whether its keys can work on them."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from statistics import median

from tok_train.corpus import long_documents
from tok_train.corpus.batch import ReadStats
from tok_train.corpus.damage import Damage
from tok_train.corpus.detection import file_formats
from tok_train.corpus.detection.file_formats import RECORD_FORMATS, NotText
from tok_train.recipe.source import Source
from tok_train.runtime.errors import RecipeError, TokTrainError, file_errors
from tok_train.runtime.reporting import Reporter
from tok_train.runtime.sizes import byte_size
from tok_train.runtime.text import counted, some_of
from tok_train.tokenizer.file_names import EXPORT_RECORD, MANIFEST, PAGE_MARK, TOKENIZER
from tok_train.transport import StoredFile
from tok_train.transport.names import is_documentation, named_format

_BINARY_FORMATS = {"parquet", "arrow"}
_NO_TABLES = {"json", "jsonl", *_BINARY_FORMATS}
# The formats in which each key does nothing.
_IDLE_IN = {
    "field": {"text", "fasta", "word-counts"},
    "documents": RECORD_FORMATS,
    "newlines": RECORD_FORMATS,
    "encoding": _BINARY_FORMATS,
    "delimiter": _NO_TABLES,
    "header": _NO_TABLES,
    "quoting": _NO_TABLES,
}
# A sample of fewer documents than this is mostly luck.
_FEWEST_SAMPLED = 5
# `max_repeats` gives all common words one count if documents are few and large, or mostly huge.
_FEW_DOCUMENTS, _LARGE_DOCUMENT, _HUGE_DOCUMENT = 10, 50_000, 10**6
_FINER = "Set `documents: line` or `documents: paragraph` too."


def chosen_files(
    found: Sequence[StoredFile], source: Source, reporter: Reporter, is_strict: bool
) -> tuple[list[StoredFile], dict[str, list[str]]]:
    """The files to read, and the names of the others by the reason for leaving them out.

    Raises RecipeError for a key that cannot work and, if `is_strict`, for one that does nothing.
    """
    ours = _earlier_outputs(found)
    formats = ["output" if file.name in ours else _format(file, source) for file in found]
    has_records = not RECORD_FORMATS.isdisjoint(formats)
    files, left_out, by_format = [], defaultdict(list), defaultdict(list)
    for file, format_name in zip(found, formats, strict=True):
        if format_name in ("binary", "output"):
            left_out[format_name].append(file.name)
        elif has_records and file.is_swept and is_documentation(file.name):
            left_out["documentation"].append(file.name)
        else:
            files.append(file)
            by_format[format_name].append(file)
    if not files:
        kinds, names = " and ".join(left_out), some_of([file.name for file in found])
        raise RecipeError(
            f"{source.label} holds only {kinds} files: {names}. Use a path without them."
        )
    for kind in ("binary", "output"):
        if kind in left_out:
            reporter.warn(f"{source.label}: {kind} files are left out: {some_of(left_out[kind])}.")
    _check_keys(source, by_format.keys(), reporter, is_strict)
    if by_format.keys() == {"text"} and source.documents == "file":
        _check_whole_files(source, [file.size or 0 for file in files])
    unnamed = (file.name for file in by_format["text"] if not named_format(file.name))
    if has_records and (others := list(unnamed)):
        reporter.warn(
            f"{source.label}: beside the records, {some_of(others)} will be trained on as text. "
            "If that is not meant, use a glob that leaves them out."
        )
    return files, dict(left_out)


def _earlier_outputs(found: Sequence[StoredFile]) -> set[str]:
    """Of the files that a folder or a glob swept in: our records, and the files that they list."""
    swept = {file.name: file for file in found if file.is_swept}
    ours = set[str]()
    for name, file in swept.items():
        own = name.rpartition("/")[2]
        folder = name.removesuffix(own)
        if own == EXPORT_RECORD or (own == MANIFEST and folder + TOKENIZER in swept):
            with suppress(ValueError), file.open() as opened:
                match json.loads(opened.read()):
                    case {"files": dict(listed), "vocab_size": int()}:
                        ours.update(folder + one for one in (own, *listed))
    return ours & swept.keys()


def _format(file: StoredFile, source: Source) -> str | None:
    """The file's format, `binary` or `output`, if its name or a look at a local file tells."""
    named = named_format(file.name)
    if named and (named != "text" or not (source.field or source.delimiter)):
        return source.format or named
    if file.url or file.is_pipe:  # Its reader reports it, if it is binary.
        return source.format
    with file_errors(file.name, kind=RecipeError), file.open() as opened:
        head = opened.read(file_formats.HEAD_BYTES)
    if file.is_swept and PAGE_MARK in head[:300]:
        return "output"
    try:
        return file_formats.identify(head, file.name, source, file.is_swept).format
    except NotText:
        return "binary"
    except (Damage, TokTrainError):
        return None  # Its reader reports it.


def _check_keys(
    source: Source, formats: Collection[str | None], reporter: Reporter, is_strict: bool
) -> None:
    for key in source.as_given():
        if key in _IDLE_IN and is_strict and _IDLE_IN[key].issuperset(formats):
            kinds = " and ".join(map(str, formats))
            fix = "Remove it" + ", or set `format` if they hold records" * (key == "field")
            raise RecipeError(f"{source.label}: `{key}` does nothing in {kinds} files. {fix}.")
    if source.documents != "file" and not RECORD_FORMATS.isdisjoint(formats):
        reporter.warn(
            f"{source.label}: `documents: {source.documents}` applies to plain text only; "
            "each record's text stays one document."
        )


def _check_whole_files(source: Source, sizes: list[int]) -> None:
    """For text files of these sizes, each of which is one document."""
    if source.sample and source.sample < 1 and any(sizes):
        # How many draws of equal size would be as even. A long file is drawn piece by piece.
        draws = sum(sizes) ** 2 / sum(
            size * min(size, long_documents.PIECE_BYTES) for size in sizes
        )
        if draws * source.sample < _FEWEST_SAMPLED:
            raise RecipeError(
                f"{source.label}: `sample` keeps or drops whole documents, and each file is one, "
                f"so it could keep all of the text or none. {_FINER}"
            )
    largest = _LARGE_DOCUMENT if len(sizes) < _FEW_DOCUMENTS else _HUGE_DOCUMENT
    if source.max_repeats and median(sizes) > largest:
        raise RecipeError(
            f"{source.label}: each large file is one document, so `max_repeats` would give "
            f"common and rare words the same count. {_FINER}"
        )


def check_sample(source: Source, kept: ReadStats) -> None:
    """Refuse what `sample` kept if `documents` found few borders, as without empty lines."""
    is_drawn = (source.sample or 1) < 1 and source.documents != "file" and not source.limit
    draws = max(kept.documents, kept.bytes / long_documents.PIECE_BYTES)
    if is_drawn and draws < _FEWEST_SAMPLED and kept.bytes > _LARGE_DOCUMENT * kept.documents:
        raise RecipeError(
            f"{source.label}: `sample` kept {byte_size(kept.bytes)} in only "
            f"{counted(kept.documents, source.documents)}, so that amount is mere luck. Use "
            f"`limit` in its place{', or `documents: line`' * (source.documents != 'line')}."
        )
