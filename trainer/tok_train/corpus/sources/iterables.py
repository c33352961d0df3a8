"""Texts that come from Python: iterables and generators."""

import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from tok_train.corpus import batch
from tok_train.corpus.batch import Batch, Chunk
from tok_train.corpus.context import ReadContext
from tok_train.corpus.detection.fields import SAMPLED_RECORDS, choose_fields, text_fields
from tok_train.corpus.parsing.records import Collector
from tok_train.recipe.source import SOURCE_KINDS, Source
from tok_train.runtime.errors import RecipeError, TokTrainError, mark_as_callers
from tok_train.runtime.redaction import redacted
from tok_train.runtime.text import quoted
from tok_train.transport import names_files

# To plain Python, from pyarrow's arrays, tables and scalars, and from polars' tables.
_CONVERTERS = ("to_pylist", "as_py", "to_dicts")
_MOST_COLUMNS = 15


def check_iterable(texts: object, name: str) -> None:
    """Refuse an object that is no iterable of texts, such as a dict or a data frame."""
    if isinstance(texts, str | bytes | PurePath):
        problem = "is one string or path. Put a text in a list, and a path in the recipe's `corpus`"
    elif isinstance(texts, Mapping):
        problem = "is a mapping, which would yield its keys. Give one of its values"
    elif hasattr(type(texts), "columns"):
        problem = "is a table, which would yield its columns. Give the column that holds the text"
    elif not isinstance(texts, Iterable) and not hasattr(texts, "__getitem__"):
        problem = f"is of type {type(texts).__name__}, but must be an iterable of strings"
    else:
        return
    raise RecipeError(f"{name} {problem}.")


@dataclass(frozen=True)
class IterableReader:
    source: Source
    texts: Any
    name: str

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        found = self._dataset_chunks() if _has_schema(self.texts) else self._item_chunks()
        try:
            yield from (chunk._replace(progress=chunk.size) for chunk in found)
        except OSError as error:
            mark_as_callers(error)
            raise

    def _dataset_chunks(self) -> Iterator[Chunk]:
        from tok_train.corpus.parsing.columns import ColumnReader

        reader = ColumnReader(self.texts.features.arrow_schema, self.source, self.name)
        # Leaving the other columns out saves decoding their images and sounds.
        tables = self.texts.select_columns(reader.columns).with_format("arrow").iter(256)
        row = 0
        for rows in chain.from_iterable(table.combine_chunks().to_batches() for table in tables):
            yield from reader.chunks(rows, row)
            row += len(rows)

    def _item_chunks(self) -> Iterator[Chunk]:
        for number, found in enumerate(self._item_batches()):
            if number == 0 and not self.source.field:
                refuse_file_names(found.texts(), self.name)
            yield from found.chunks()

    def _item_batches(self) -> Iterator[Batch]:
        source, name = self.source, self.name
        collector = Collector(source, lambda number: f"{name}, item {number}", fields=[])
        items = _flattened(self.texts)
        while (numbered := next(items, None)) is not None:
            number, item = numbered
            # Plain strings skip `add_record`, which makes short ones 3 times as fast to read.
            if type(item) is str and not source.field and (text := _encoded(item)) is not None:
                collector.texts.append(text)
                collector.size += len(text) + 1
            else:
                if isinstance(item, PurePath):
                    refuse_file_names([str(item)], name)
                if not collector.fields and isinstance(item, Mapping):
                    item, items = self._choose_fields(collector, item, items)
                collector.add_record(item, number)
            if collector.size >= batch.BATCH_BYTES:
                yield collector.finish()
        yield collector.finish()

    def _choose_fields(
        self, collector: Collector, row: Any, items: Iterator[tuple[int, Any]]
    ) -> tuple[Any, Iterator[tuple[int, Any]]]:
        """Choose fields from the first rows. Returns `row` and `items`, with none used up."""
        if looks_like_source(row, self.source.field):
            raise RecipeError(
                f"{self.name} yields the keys of a source, not text. Give sources as a plain list "
                "in `corpus`, or name the column that holds the text with `field`."
            )
        row, ahead = _snapshot(row), []

        def rows() -> Iterator[Any]:
            yield row
            for number, item in islice(items, SAMPLED_RECORDS):
                ahead.append((number, _snapshot(item)))
                yield ahead[-1][1]

        collector.fields = choose_fields(rows(), self.source.field, self.name)
        return row, chain(ahead, items)


def _has_schema(texts: Any) -> bool:
    """Whether `texts` is a `datasets` dataset that yields its stored columns unchanged."""
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(texts, datasets.Dataset):
        return bool(texts.format["type"] != "custom")
    return bool(datasets and isinstance(texts, datasets.IterableDataset) and texts.features)


def _flattened(items: Any) -> Iterator[tuple[int, Any]]:
    """The texts and rows, with the number of the item that held each."""
    if (datasets := sys.modules.get("datasets")) and isinstance(items, datasets.Column):
        items = _in_slices(items)
    for number, item in enumerate(items, 1):
        if number == 1:  # Short tuples are rows, as from a database, and long ones are batches.
            is_short = isinstance(item, tuple) and 1 < len(item) <= _MOST_COLUMNS
            are_rows = is_short and any(isinstance(cell, str | bytes) for cell in item)
        if are_rows and isinstance(item, tuple):
            yield number, dict(zip(getattr(item, "_fields", map(str, count())), item, strict=False))
        elif type(item) is not str and is_batch(item := _as_python(item)):
            for inner in item:
                yield number, inner
        else:
            yield number, item


def _in_slices(column: Any) -> Iterator[Any]:
    """The cells of `dataset["text"]`, several times as fast as its own iterator gives them."""
    start, rows = 0, 1
    while start < len(column):
        cells, start = column[start : start + rows], start + rows
        yield from cells
        is_small = sum(map(sys.getsizeof, cells)) < batch.BATCH_BYTES // 16
        rows = 2 * rows if is_small else max(rows // 2, 1)


def _as_python(item: Any) -> Any:
    """A table becomes a list of rows, whichever format of `datasets` it is in."""
    if isinstance(item, Mapping):
        columns = list(item.values())
        is_table = all(map(is_batch, columns)) and len(set(map(len, columns))) == 1
        if is_table and any(isinstance(cell, str) for column in columns for cell in column[:100]):
            return [dict(zip(item, row, strict=True)) for row in zip(*columns, strict=True)]
        return item
    for method in _CONVERTERS:
        if hasattr(type(item), method):
            return getattr(item, method)()
    return item.to_dict("records") if hasattr(type(item), "columns") else item


def is_batch(item: Any) -> bool:
    """Whether an item holds several texts or rows: a list, an array or a table."""
    is_arrow = hasattr(type(item), "to_pylist") or hasattr(type(item), "to_dicts")
    return isinstance(item, list | tuple) or is_arrow or bool(getattr(item, "ndim", 0))


def looks_like_source(row: Mapping[Any, Any], field: list[str] | None) -> bool:
    """Whether a dict is a source's keys and not a row: it names a place, and holds no text."""
    columns = {*(field or ()), *(name.partition(".")[0] for name in field or ()), "text"}
    others = {key: row[key] for key in row if key != "texts" and key not in Source.model_fields}
    has_place = any(isinstance(row.get(key), str | PurePath | list) for key in SOURCE_KINDS)
    has_texts = not isinstance(row.get("texts", ""), str | bytes)
    return (has_place or has_texts) and columns.isdisjoint(row) and not any(text_fields(others))


def _encoded(text: str) -> bytes | None:
    try:
        return text.encode()
    except UnicodeEncodeError:
        return None


def _snapshot(row: Any) -> Any:
    """A copy of the row, since a generator may yield one object again with new values."""
    try:
        return deepcopy(row)
    except Exception:  # Other columns may hold anything.
        return dict(row) if isinstance(row, Mapping) else row


class _GeneratorFolder:
    """Gives a generator the modules beside its file, even if another's have the same names."""

    # `sys.modules` and `sys.path` belong to the whole process, so one folder has them at a time.
    _lock = threading.RLock()
    _current: "_GeneratorFolder | None" = None

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def importing(self) -> Iterator[None]:
        with self._lock:
            if (previous := _GeneratorFolder._current) is not self:
                if previous:
                    previous._leave()
                sys.modules.update(self._modules)
                sys.path.append(str(self._folder))
                _GeneratorFolder._current = self
            before = set(sys.modules)
            try:
                yield
            finally:
                new = filter(self._is_own, sys.modules.keys() - before)
                self._modules |= {name: sys.modules[name] for name in new}

    def _leave(self) -> None:
        for name in self._modules:
            sys.modules.pop(name, None)
        with suppress(ValueError):
            sys.path.remove(str(self._folder))

    def _is_own(self, name: str) -> bool:
        """Whether the module's top package lies directly in the folder."""
        spec = getattr(sys.modules.get(name.partition(".")[0]), "__spec__", None)
        places = spec and (spec.submodule_search_locations or [spec.origin or ""])
        return any(Path(place).parent == self._folder for place in places or ())


@dataclass(frozen=True)
class GeneratorReader:
    source: Source
    path: Path
    function: str

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        label = self.source.label
        folder = _GeneratorFolder(self.path.parent)
        try:
            with folder.importing():
                texts = getattr(self._load(), self.function, None)
                if texts is None:
                    raise RecipeError(f"{label}: the file defines no `{self.function}`.")
                texts = texts() if callable(texts) else texts
            check_iterable(texts, f"what {label} returns")
            chunks = IterableReader(self.source, texts, label).chunks(context)
            while True:
                with folder.importing():  # The function may import as it goes.
                    chunk = next(chunks, None)
                if chunk is None:
                    return
                yield chunk
        except TokTrainError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
            place = f" at line {lines[-1]}" if lines else ""
            raise TokTrainError(
                f"{label} failed{place}: {type(error).__name__}: {error}"
            ) from error

    def _load(self) -> ModuleType:
        """Run the file afresh, so that each reading starts from the same state."""
        module = ModuleType(f"tok_train_generator_{self.path.stem}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        exec(compile(self.path.read_bytes(), self.path, "exec"), module.__dict__)
        return module


_TEXTS_LOOKED_AT = 100
# One line that ends in an extension, or one word with a slash in it.
_LIKE_A_NAME = re.compile(r"[^\n\0]{1,1000}\.[\w*]{1,10}|(?=.*/)(?=.*\w)[^\s\0]{1,1000}")
# Web addresses are left out: a list of them may well be the text.
_STORAGE_URL = re.compile(r"(s3|gs|gcs|az|abfs|hf)://")


def refuse_file_names(texts: Iterable[str], source: str, must_exist: bool = True) -> None:
    """Raise a RecipeError if the first texts all look like file names, and one such file exists."""
    first = list(islice(texts, _TEXTS_LOOKED_AT))
    names = filter(_names_files if must_exist else None, first)
    if all(map(_LIKE_A_NAME.fullmatch, first)) and (name := next(names, "")):
        raise RecipeError(
            f"{source} must give the texts themselves, but gives names of files, such as "
            f"{quoted(redacted(name))}. To read files, give a source: {{'path': NAME}}. If the "
            "names are the text, give them as rows, and name their column with `field`."
        )


def _names_files(text: str) -> bool:
    return names_files(text) or bool(_STORAGE_URL.match(text))
