"""Reads a file: unpacks it layer by layer, and hands it to the module for its format."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tok_train.corpus.batch import Batch, Chunk, ReadStats
from tok_train.corpus.containers import archives
from tok_train.corpus.containers.streams import BLOCK_BYTES, Stream, decompressed, transcoded
from tok_train.corpus.context import ReadContext
from tok_train.corpus.damage import Damage, loss
from tok_train.corpus.detection.file_formats import COMPRESSIONS, RECORD_FORMATS, NotText, identify
from tok_train.corpus.parsing.content import WHOLE_FILE, Content, Span
from tok_train.corpus.readers import read
from tok_train.recipe.source import Source
from tok_train.transport import StoredFile
from tok_train.transport.names import is_documentation, is_hidden, is_named_packed, named_format

_MOST_LAYERS = 8


@dataclass(frozen=True)
class FileReader:
    """Reads one file, or one span of a file that `is_divisible`."""

    source: Source
    stored: StoredFile
    number: int
    span: Span = WHOLE_FILE
    # See `Content.schema`.
    schema: Any = None

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        stored, span = self.stored, self.span
        left = None if stored.size is None else min(stored.size, span.stop) - span.start
        counted = 0
        with context.fetcher.open(stored) as opened:
            stream = Stream(opened.blocks(BLOCK_BYTES))
            content = Content(stored.name, stream, self.source, context, opened, span, self.schema)
            # A remote file was divided on its name alone. If that misled, one unit reads it all.
            if stored.url and span != WHOLE_FILE and stream.peek(4) != b"PAR1":
                content.span = WHOLE_FILE
            is_left_to_first = span.start and content.span == WHOLE_FILE
            for chunk in () if is_left_to_first else _read(content, stored.is_swept, 0):
                progress, counted = chunk.progress or opened.bytes_read - counted, opened.bytes_read
                if left is not None:
                    progress = min(progress, left)
                    left -= progress
                name = chunk.name or stored.name
                yield Chunk(chunk.load, chunk.size, progress, self.number, name)
        if left:
            yield Chunk(Batch, 0, left, self.number)


def _read(content: Content, is_swept: bool, depth: int) -> Iterator[Chunk]:
    """`is_swept`: a folder, a glob or an archive brought it in. `depth`: the layers around it."""
    name, stream = content.name, content.stream
    try:
        if depth > _MOST_LAYERS:
            raise Damage(f"it is packed in more than {_MOST_LAYERS} layers", "Unpack it")
        kind = identify(content.head(), name, content.source, is_swept, depth)
        if kind.format in COMPRESSIONS:
            inner = decompressed(stream, kind.format, name, content.context.memory)
            yield from _read(content.through(inner), is_swept, depth + 1)
        elif kind.format == "tar":
            yield from _read_members(content, archives.tar_members(stream), depth)
        elif kind.format == "zip":
            with content.seekable() as file:
                yield from _read_members(content, archives.zip_members(file), depth)
        else:
            stream.read(kind.mark_bytes)
            if kind.encoding != "utf-8":
                content = content.through(transcoded(stream, kind.encoding))
            yield from read(replace(content, kind=kind))
    except NotText as found:
        yield _left_out("binary", f"{name} is left out, since it seems to be {found}.")
    except Damage as damage:
        yield loss(content.source.on_error, name, str(damage), damage.fix)


def _read_members(
    archive: Content, members: Iterator[archives.Member], depth: int
) -> Iterator[Chunk]:
    """A README waits for the first other text, which tells if it stands beside records."""
    waiting: list[Chunk] = []
    has_records, documentation = False, 0
    for member, stream in members:
        name = f"{archive.name}/{member}"
        if is_hidden(member):
            yield _left_out("hidden")
            continue
        if stream is None:
            yield _left_out("link", f"{name} is left out, since it is a link inside an archive.")
            continue
        found = _read(Content(name, stream, archive.source, archive.context), True, depth + 1)
        chunks = (chunk if chunk.name else chunk._replace(name=name) for chunk in found)
        if is_documentation(name):
            waiting += [] if has_records else chunks
            documentation += 1
            continue
        has_records |= (archive.source.format or named_format(name)) in RECORD_FORMATS
        for chunk in chunks:
            if chunk.size and not has_records:
                yield from waiting
                waiting, documentation = [], 0
            yield chunk
    if has_records:
        waiting = [_left_out("documentation") for _ in range(documentation)]
    yield from waiting


def _left_out(reason: str, *warnings: str) -> Chunk:
    return Batch(noted=ReadStats(left_out={reason: 1}, warnings=list(warnings))).as_chunk()


def is_divisible(stored: StoredFile, source: Source) -> bool:
    """Whether several units can each read a span: Parquet, or local plain text or JSON Lines."""
    if is_named_packed(stored.name):
        return False
    if stored.url:  # Looking inside every file would delay the start.
        return stored.has_ranges and named_format(stored.name) == "parquet"
    context = ReadContext.of()
    with context.fetcher.open(stored) as opened, suppress(Damage, NotText):
        content = Content(stored.name, Stream(opened.blocks(BLOCK_BYTES)), source, context)
        kind = identify(content.head(), stored.name, source, stored.is_swept)
        content.stream.read(kind.mark_bytes)
        is_plain = kind.format == "text" and not content.needs_lf_first()
        return kind.encoding == "utf-8" and (is_plain or kind.format in ("jsonl", "parquet"))
    return False
