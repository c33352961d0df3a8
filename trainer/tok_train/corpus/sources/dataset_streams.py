"""Streams the rows that `datasets` would, in its order, but with checked downloads.

For Parquet, the library would also hold a whole row group with all its columns, so those files
are read here, a page at a time.
"""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import datasets
import fsspec
import pyarrow as pa
from datasets.table import table_cast
from pyarrow.parquet import ParquetFile

from tok_train.corpus import batch
from tok_train.corpus.batch import Chunk
from tok_train.corpus.context import ReadContext
from tok_train.corpus.files.remote import hub_file, open_hub_file
from tok_train.corpus.parsing.columns import ColumnReader
from tok_train.corpus.sources.iterables import IterableReader
from tok_train.recipe.source import Source
from tok_train.runtime.retries import retried

_CHECKED_HUB = "tok-train-hf"
# The other builders, such as those for folders of images, work with the Hub's own paths.
_FILE_BUILDERS = ("parquet", "json", "csv", "text", "arrow", "webdataset", "xml")
_MOST_ROWS = 1024


class _CheckedHub(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Serves the Hub's files to `datasets` through our own downloads."""

    protocol = _CHECKED_HUB

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": hub_file(self._strip_protocol(path)).size}

    def _open(self, path: str, **options: Any) -> IO[bytes]:
        return open_hub_file(hub_file(path))


fsspec.register_implementation(_CHECKED_HUB, _CheckedHub, clobber=True)


class DatasetStreams:
    """The splits of a dataset at `location`, which is a Hub id or a local folder."""

    def __init__(self, source: Source, location: str) -> None:
        self._source = source
        load = partial(
            datasets.load_dataset_builder, location, source.config, revision=source.revision
        )
        self._builder = builder = retried(load, source.label)
        if builder.name in _FILE_BUILDERS:
            for files in builder.config.data_files.values():
                files[:] = [file.replace("hf://", f"{_CHECKED_HUB}://") for file in files]
        self.splits = builder.as_streaming_dataset()

    def chunks(self, split: str, context: ReadContext) -> Iterator[Chunk]:
        source, dataset, config = self._source, self.splits[split], self._builder.config
        if self._builder.name != "parquet" or config.filters is not None:
            return IterableReader(source, dataset, source.label).chunks(context)
        schema = dataset.features.arrow_schema
        reader = ColumnReader(schema, source, source.label)
        wanted = pa.schema(map(schema.field, reader.columns))
        tables = (table for file in config.data_files[split] for table in _tables(file, wanted))
        return (chunk._replace(progress=chunk.size) for chunk in reader.chunks(tables))


def _tables(url: str, wanted: Any) -> Iterator[Any]:
    """A file's record batches, cast to the columns and types that the dataset declares."""
    with fsspec.open(url) as file:
        parquet = ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        names = [name for name in wanted.names if name in parquet.schema_arrow.names]
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            # Counting all columns makes a batch smaller than it could be, never larger.
            rows = batch.BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            rows = max(1, min(_MOST_ROWS, rows))
            for found in parquet.iter_batches(rows, [index], names, use_threads=False):
                table = table_cast(pa.Table.from_batches([found]), wanted)
                yield from table.combine_chunks().to_batches()
