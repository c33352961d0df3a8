"""`dataset:` sources. The `datasets` library finds their files, columns and formats.

Parquet files are then read like any others. For the other formats, the library's own parsers decide
what the rows are, so they stream each file, through our downloads.
"""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import datasets
import fsspec

from tok_train.corpus.batch import Chunk
from tok_train.corpus.context import ReadContext
from tok_train.corpus.sources.iterables import IterableReader
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError, library_errors
from tok_train.runtime.retries import retried
from tok_train.transport import Fetcher, StoredFile, find_files
from tok_train.transport.hub import HUB, hub_file

_CHECKED_HUB = "tok-train-hf"
# The other builders, such as those for folders of images, work with the Hub's own paths.
_FILE_BUILDERS = ("parquet", "json", "csv", "text", "arrow", "webdataset", "xml")
# The library opens files by name alone, so the current unit's Fetcher is passed in this variable.
_fetcher: ContextVar[Fetcher | None] = ContextVar("fetcher", default=None)


class _CheckedHub(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Serves the Hub's files to `datasets` through our own downloads."""

    protocol = _CHECKED_HUB

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        size = hub_file(HUB + self._strip_protocol(path)).size
        return {"name": path, "type": "file", "size": size}

    def _open(self, path: str, **options: Any) -> IO[bytes]:
        stored, fetcher = hub_file(HUB + path), _fetcher.get()
        file: Any = fetcher.open_raw(stored) if fetcher else stored.open()
        return io.BufferedReader(file)


fsspec.register_implementation(_CHECKED_HUB, _CheckedHub, clobber=True)


def _dataset_errors(label: str) -> AbstractContextManager[None]:
    def explain(cause: str) -> TokTrainError:
        return TokTrainError(
            f"{label}: `datasets` cannot read it: {cause.strip()}\n"
            "Check the name, `config` and `revision`, or read its files with `path:`."
        )

    return library_errors(explain)


class Dataset:
    """One split of the dataset at `location`, a Hub id or a local folder, at one commit."""

    def __init__(self, source: Source, location: str, revision: str | None) -> None:
        with _dataset_errors(source.label):
            load = partial(
                datasets.load_dataset_builder, location, source.config, revision=revision
            )
            builder = retried(load, source.label)
            by_split = builder.config.data_files
            urls = {str(split): list(files) for split, files in by_split.items()}
            if builder.name in _FILE_BUILDERS:
                for files in by_split.values():
                    files[:] = [file.replace(HUB, f"{_CHECKED_HUB}://") for file in files]
            splits = builder.as_streaming_dataset()
        split = source.chosen_split(list(splits))
        self.rows = splits[split]
        self.commit = builder.base_path.partition("@")[2][:40] if builder.repo_id else None
        # Both are set if our Parquet reader gives the same rows as the library's.
        self.parquet_files: list[StoredFile] = []
        self.schema: Any = None
        is_plain = all(url.startswith(HUB) or Path(url).is_file() for url in urls[split])
        if is_plain and builder.name == "parquet" and builder.config.filters is None:
            self.parquet_files = [_stored(url, location, source.label) for url in urls[split]]
            self.schema = self.rows.features.arrow_schema


def _stored(url: str, location: str, label: str) -> StoredFile:
    if url.startswith(HUB):
        return hub_file(url)
    (file,) = find_files(url, Path())
    return file._replace(name=file.name.replace(Path(location).as_posix(), label.rstrip("/"), 1))


@dataclass(frozen=True)
class DatasetReader:
    """Streams one file of a dataset with the library's parser."""

    source: Source
    rows: Any
    number: int

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        with _dataset_errors(self.source.label):
            rows = self.rows.shard(self.rows.num_shards, self.number, contiguous=True)
            # Rows are numbered from the start of their file.
            name = self.source.label + (f" (file {self.number + 1})" if self.number else "")
            chunks = IterableReader(self.source, rows, name).chunks(context)
            # Each chunk may be asked for by another thread, so the variable travels with them.
            variables = copy_context()
            variables.run(_fetcher.set, context.fetcher)
            yield from iter(lambda: variables.run(next, chunks, None), None)
