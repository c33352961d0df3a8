"""Saves documents in every form, and reads sources back without training."""

import csv
import io
import json
import pickle
import random
import tarfile
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq

from tok_train.corpus import batch as batches
from tok_train.corpus import long_documents
from tok_train.corpus.batch import ReadStats
from tok_train.corpus.containers.streams import zstd
from tok_train.corpus.context import ReadContext
from tok_train.corpus.sources.opening import open_source
from tok_train.recipe.source import Source
from tok_train.runtime.budget import Allowance
from tok_train.runtime.reporting import Reporter

_WORDS = """the mill river stone, wheel; "turns" grain|flour naïve Việt 水車 мельница 🌾 it's
back\\slash {brace} [1] 2024 tab\there""".replace("\n", " ").split(" ")


def sentences(count, seed=0):
    """Lines with their ends, full of what the containers must escape."""
    dice = random.Random(seed)
    return [" ".join(dice.choices(_WORDS, k=dice.randint(3, 12))) + "\n" for _ in range(count)]


@dataclass
class Read:
    texts: list = field(default_factory=list)
    stats: ReadStats = field(default_factory=ReadStats)
    damage: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    units: int = field(default=0, compare=False)


def read_source(plan, context=None):
    """Read as far out of order as a trainer may, and hold the plan to its contract."""
    context = context or ReadContext.of()
    units = pickle.loads(pickle.dumps(plan.units)) if plan.repeatable else plan.units
    chunks = [chunk for unit in units for chunk in unit.chunks(context)]
    found = [chunk() for chunk in reversed(chunks)][::-1]
    result = Read(units=len(units))
    for batch in found:
        assert batch.text.flags.writeable and batch.text.flags.c_contiguous
        assert batch.ends.dtype == "int64"
        assert batch.ends[-1:].sum() == len(batch.text)
        assert batch.counts is not None or batch.stats.bytes == len(batch.text)
        result.texts += filter(None, batch.texts())
        result.stats.add(batch.stats)
        result.damage += filter(None, [batch.damage])
    assert plan.size in (None, sum(batch.progress for batch in found)) or not plan.stored_size
    return result


def read(path=None, memory=None, **keys):
    """Read a source, with paths relative to the working folder."""
    reporter = Reporter()
    context = ReadContext.of(reporter, memory or Allowance())
    result = read_source(open_source(Source(path=path, **keys), Path(), reporter), context)
    result.warnings = reporter.warnings
    return result


def read_bytes(name, content, **keys):
    save(name, content)
    return read(name, **keys)


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def small_sizes(piece=32, reach=8, forced_every=3, batch=24):
    """Makes a few hundred bytes behave as a gigabyte does."""
    with (
        mock.patch.multiple(
            long_documents, PIECE_BYTES=piece, REACH=reach, FORCED_EVERY=forced_every
        ),
        mock.patch.object(batches, "BATCH_BYTES", batch),
    ):
        yield


def rows_of(texts, name="text"):
    return [{"id": number, name: text} for number, text in enumerate(texts)]


def as_jsonl(rows, end="\n", **options):
    return "".join(json.dumps(row, **options) + end for row in rows).encode()


def as_csv(rows, **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _table(rows):
    return rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)


def as_parquet(rows, **options):
    data = io.BytesIO()
    pq.write_table(_table(rows), data, **options)
    return data.getvalue()


def as_arrow(rows, new_writer=pa.ipc.new_stream):
    data, table = io.BytesIO(), _table(rows)
    with new_writer(data, table.schema) as writer:
        writer.write_table(table, max_chunksize=50)
    return data.getvalue()


def as_tar(members, mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def checked_zstd(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


def as_zip(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()
