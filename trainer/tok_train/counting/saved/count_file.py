"""Word counts as Parquet: columns `source`, `word` and `count`, and JSON metadata."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tok_train.corpus.batch import ReadStats
from tok_train.counting.markers import Markers
from tok_train.counting.mixing import WeightedSource
from tok_train.counting.scheduling.division import DIVISION_VERSION, Shard
from tok_train.counting.words import Words
from tok_train.runtime.atomic import replacing
from tok_train.runtime.errors import RecipeError, TokTrainError, file_errors
from tok_train.runtime.json_files import Json
from tok_train.runtime.redaction import redacted
from tok_train.runtime.versions import library_versions
from tok_train.transport import StoredFile

FORMAT_VERSION = 4

_METADATA_KEY = b"tok_train"
_SCHEMA = pa.schema([("source", pa.int32()), ("word", pa.large_binary()), ("count", pa.int64())])
_ROWS_AT_ONCE = 1 << 16


@dataclass
class CountMetadata:
    """What a count file says about its rows."""

    # The normalizer, pre-tokenizer and added tokens that cut the words.
    pipeline: Json
    # The same for the shards of one corpus.
    corpus: str
    shard: Shard
    sources: list[WeightedSource]
    markers: Markers
    versions: dict[str, str] = field(default_factory=library_versions)
    # How the work was divided among shards: see DIVISION_VERSION.
    division: int = DIVISION_VERSION
    # A checksum of the rows, in any order.
    content: int = 0
    format_version: int = FORMAT_VERSION

    def encoded(self) -> str:
        stored = vars(self) | {
            "fingerprint": _hashed(self.pipeline),
            "sources": redacted(list(map(_source_to_json, self.sources))),
            "markers": self.markers.found,
        }
        # A Fraction is written as "1/3".
        return json.dumps(stored | {"checksum": _hashed(stored)}, default=str)


def _hashed(value: Json) -> str:
    return sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _source_to_json(source: WeightedSource) -> Json:
    keys = ("weight", "share", "name", "ratio", "has_share", "commit", "keys")
    return {
        "label": source.label,
        "stats": source.stats.summary(),
        **{key: getattr(source, key) for key in keys},
        "repeated_bytes": source.stats.repeated_bytes,
    }


def _source_from_json(stored: Json) -> WeightedSource:
    """Format 1 has only the label, the stats, the weight and the share."""
    weight, share = Fraction(stored["weight"]), stored["share"] and Fraction(stored["share"])
    return WeightedSource(
        stored["label"],
        ReadStats(**stored["stats"], repeated_bytes=stored.get("repeated_bytes", 0)),
        weight,
        share,
        stored.get("has_share", bool(share) or _is_from_share(weight)),
        stored.get("name"),
        stored.get("ratio") and Fraction(stored["ratio"]),
        keys=stored.get("keys", {}),
        commit=stored.get("commit"),
    )


def _checksum(source: int, words: Words) -> int:
    # The source's number, rotated so that its low seven bits lie just below the sign bit.
    salt = (source & 127) << 56 | source >> 7
    byte_sums = np.add.reduceat(words.text, words.ends - words.lengths, dtype=np.int64)
    mixed = ((byte_sums << 24 ^ words.lengths) + salt) * 0x1E3779B97F4A7C15
    return int(((mixed ^ mixed >> 29) * words.counts).sum())


def write_counts(path: Path, metadata: CountMetadata, parts: Iterable[tuple[int, Words]]) -> int:
    """Write each source's number and words. Returns the number of rows."""
    rows = content = 0
    options = {"compression": "zstd", "use_dictionary": False, "write_page_checksum": True}
    with (
        file_errors(path, "written"),
        replacing(path) as scratch,
        scratch.open("wb") as file,
        pq.ParquetWriter(file, _SCHEMA, **options) as writer,
    ):
        for source, words in _row_groups(parts):
            writer.write_table(_sorted_table(source, words))
            rows, content = rows + len(words.counts), content + _checksum(source, words)
        metadata.content = content % 2**64
        writer.add_key_value_metadata({_METADATA_KEY: metadata.encoded()})
    return rows


def _row_groups(parts: Iterable[tuple[int, Words]]) -> Iterator[tuple[int, Words]]:
    """Join the small parts of each source, and leave out the empty ones."""
    for source, group in groupby(parts, itemgetter(0)):
        waiting, rows = [], 0
        for _, words in group:
            waiting.append(words)
            rows += len(words.counts)
            if rows >= _ROWS_AT_ONCE:
                yield source, Words.joined(waiting)
                waiting, rows = [], 0
        if rows:
            yield source, Words.joined(waiting)


def _sorted_table(source: int, words: Words) -> Any:
    def column(kind: Any, *arrays: Any) -> Any:
        # pa.array would import pandas, which takes 50 MB.
        return pa.Array.from_buffers(kind, len(words.counts), [None, *map(pa.py_buffer, arrays)])

    columns = [
        column(pa.int32(), np.full(len(words.counts), source, np.int32)),
        column(pa.large_binary(), np.pad(words.ends, (1, 0)), words.text),
        column(pa.int64(), words.counts),
    ]
    return pa.Table.from_arrays(columns, schema=_SCHEMA).sort_by("word")


def _is_from_share(weight: Fraction) -> bool:
    """Format 1 saved a share as the weight that gives it. A recipe's own weights are decimals.

    >>> _is_from_share(Fraction("0.125")), _is_from_share(Fraction(1373, 952))
    (False, True)
    """
    return bool(pow(10, weight.denominator.bit_length(), weight.denominator))


def read_metadata(file: StoredFile) -> CountMetadata:
    try:
        with file.open() as opened:
            entries = pq.ParquetFile(opened).metadata.metadata or {}
        if _METADATA_KEY not in entries:
            raise RecipeError(
                f"{file.name} was not written by `tok-train count`. For text, use `path`."
            )
        stored = json.loads(entries[_METADATA_KEY])
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise RecipeError(f"{file.name} comes from a later tok-train. Upgrade to read it.")
        checksum = stored.pop("checksum", None)
        if (checksum or version >= 4) and checksum != _hashed(stored):
            raise _damaged(file, "its metadata does not match its checksum")
        return CountMetadata(
            stored["pipeline"],
            stored["corpus"],
            Shard(*stored["shard"]),
            list(map(_source_from_json, stored["sources"])),
            Markers(stored["markers"]) if version >= 4 else Markers.of(stored.get("markers", {})),
            stored["versions"],
            # The releases that wrote formats 1 and 2 each divided the work in their own way.
            stored.get("division", version),
            stored["content"],
            version,
        )
    except (OSError, ValueError, KeyError, TypeError, ArithmeticError, pa.ArrowException) as error:
        raise _damaged(file, error) from None


def read_counts(file: StoredFile, metadata: CountMetadata) -> Iterator[tuple[int, Words]]:
    content = 0
    try:
        with file.open() as opened:
            parquet = pq.ParquetFile(opened, page_checksum_verification=True, pre_buffer=False)
            for group in range(parquet.num_row_groups):
                for rows in parquet.iter_batches(_ROWS_AT_ONCE, [group], use_threads=False):
                    for source, words in _by_source(rows, len(metadata.sources)):
                        content += _checksum(source, words)
                        yield source, words
    except (OSError, ValueError, pa.ArrowException) as error:
        raise _damaged(file, error) from None
    if content % 2**64 != metadata.content:
        raise _damaged(file, "its rows do not match its checksum")


def _by_source(rows: Any, sources: int) -> Iterator[tuple[int, Words]]:
    if not rows.schema.equals(_SCHEMA) or any(column.null_count for column in rows.columns):
        raise ValueError("its columns were changed")

    def values(name: str, dtype: Any, extra: int = 0) -> Any:
        column = rows.column(name)
        return np.frombuffer(column.buffers()[1], dtype)[column.offset :][: len(column) + extra]

    owners, offsets = values("source", np.int32), values("word", np.int64, 1)
    text = np.frombuffer(rows.column("word").buffers()[2], np.uint8)[offsets[0] : offsets[-1]]
    words = Words(text.copy(), offsets[1:] - offsets[0], values("count", np.int64).copy())
    if (
        min(words.counts.min(), words.lengths.min()) < 1
        or not 0 <= owners.min() <= owners.max() < sources
    ):
        raise ValueError("a row is out of range")
    for source in np.unique(owners).tolist():
        yield source, words.where(owners == source)


def _damaged(file: StoredFile, reason: object) -> TokTrainError:
    first_line = str(reason).partition("\n")[0].rstrip(".")
    return TokTrainError(f"{file.name} is damaged or incomplete ({first_line}). Count it again.")
