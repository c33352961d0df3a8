"""Opens a file, unwraps it layer by layer, and hands it to the reader for its format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tok_train.corpus.batch import Batch, Chunk, warning_chunk
from tok_train.corpus.containers import archives
from tok_train.corpus.containers.content import Content, open_file
from tok_train.corpus.containers.streams import Stream, decompressed, transcoded
from tok_train.corpus.context import ReadContext
from tok_train.corpus.damage import Damage, loss
from tok_train.corpus.detection import file_formats
from tok_train.corpus.parsing.walking import WHOLE_FILE, Stretch
from tok_train.corpus.readers import reader
from tok_train.recipe.source import Source
from tok_train.transport import StoredFile

_MOST_LAYERS = 8


@dataclass(frozen=True)
class FileReader:
    """Reads one file, or one stretch of a file that `is_divisible`."""

    source: Source
    stored: StoredFile
    number: int
    stretch: Stretch = WHOLE_FILE
    # See `Content.schema`.
    schema: Any = None

    def chunks(self, context: ReadContext) -> Iterator[Chunk]:
        stored, stretch = self.stored, self.stretch
        left = None if stored.size is None else min(stored.size, stretch.stop) - stretch.start
        counted = 0
        with open_file(stored, context.ahead) as opened:
            stream = Stream(opened.blocks())
            content = Content(stored.name, stream, self.source, context, opened, stretch)
            content.schema = self.schema
            # A remote file was divided on its name alone. If that misled, one unit reads it all.
            if stored.url and stretch != WHOLE_FILE and _container(content) != "parquet":
                content.stretch = WHOLE_FILE
            is_left_to_first = stretch.start and content.stretch == WHOLE_FILE
            for chunk in () if is_left_to_first else _read_file(content, stored.is_swept, 0):
                progress, counted = chunk.progress or opened.bytes_read - counted, opened.bytes_read
                if left is not None:
                    progress = min(progress, left)
                    left -= progress
                name = chunk.name or stored.name
                yield Chunk(chunk.load, chunk.size, progress, self.number, name)
        if left:
            yield Chunk(Batch, 0, left, self.number)


def _container(content: Content) -> str | None:
    return file_formats.container(content.head(), content.name)


def _read_file(content: Content, is_swept: bool, depth: int) -> Iterator[Chunk]:
    """`is_swept`: a folder, a glob or an archive brought it in. `depth`: the layers around it."""
    try:
        while True:
            container = _container(content)
            if depth > _MOST_LAYERS:
                raise Damage(f"it is packed in more than {_MOST_LAYERS} layers", "Unpack it")
            if container not in file_formats.COMPRESSIONS:
                break
            inner = decompressed(content.stream, container, content.name, content.context.memory)
            content, depth = content.through(inner), depth + 1
        if container == "tar":
            yield from _read_members(content, archives.tar_members(content.stream), depth)
        elif container == "zip":
            with content.seekable() as file:
                yield from _read_members(content, archives.zip_members(file), depth)
        else:
            yield from reader(container)(content) if container else _read_text(content, is_swept)
    except Damage as damage:
        yield loss(content.source.on_error, content.name, str(damage), damage.fix)


def _read_members(
    archive: Content, members: Iterator[archives.Member], depth: int
) -> Iterator[Chunk]:
    for member, stream in members:
        name = f"{archive.name}/{member}"
        if stream is None:
            yield loss("skip", name, "a link inside an archive is left out")
            continue
        if warning := file_formats.fasta_warning([name], archive.source):
            yield warning_chunk(warning)
        content = Content(name, stream, archive.source, archive.context)
        for chunk in _read_file(content, True, depth + 1):
            yield chunk if chunk.name else chunk._replace(name=name)


def _read_text(content: Content, is_swept: bool) -> Iterator[Chunk]:
    """Read a file in any format that is stored as text, such as JSON Lines or CSV."""
    source, name, head = content.source, content.name, content.head()
    content.encoding, content.mark_bytes = file_formats.text_encoding(head, source)
    if binary := file_formats.binary_kind(head, content.encoding):
        if is_swept and not file_formats.is_named_as_data(name):
            return iter([loss("skip", name, f"left out, since it seems to be {binary}")])
        # With `format: text`, a text that is merely rich in control characters is accepted.
        if not (source.format == "text" and binary == "binary data" and head.isascii()):
            raise Damage(f"this seems to be {binary}", "Save its text as UTF-8")
    if head.startswith(file_formats.LFS_POINTER):
        raise Damage("this is a Git LFS pointer, not the data", "Run `git lfs pull`")
    expected = source.format or file_formats.named_format(name)
    if expected in ("parquet", "arrow"):
        content.stream.read(1)  # This raises the decompressor's error, if it has one.
        raise Damage(f"it does not start as {expected.title()} files do")
    if content.opened and file_formats.is_stub(head, name):
        raise Damage(f"the file is cut short at offset {len(head)}")
    content.stream.read(content.mark_bytes)
    if content.encoding != "utf-8":
        content = content.through(transcoded(content.stream, content.encoding))
    return reader(file_formats.text_format(content.head(), name, source))(content)


def is_divisible(stored: StoredFile, source: Source) -> bool:
    """Whether several units can each read a stretch: Parquet, or local plain text or JSONL."""
    if file_formats.is_named_packed(stored.name):
        return False
    if stored.url:  # Looking inside every file would delay the start.
        return stored.has_ranges and file_formats.named_format(stored.name) == "parquet"
    with open_file(stored) as opened:
        stream = Stream(opened.blocks())
        head = stream.peek(file_formats.HEAD_BYTES)
        if container := file_formats.container(head, stored.name):
            return container == "parquet"
        encoding, mark = file_formats.text_encoding(head, source)
        if (source.format or file_formats.named_format(stored.name)) in ("parquet", "arrow"):
            return False
        if encoding != "utf-8" or file_formats.binary_kind(head, encoding):
            return False
        stream.read(mark)
        head = stream.peek(file_formats.HEAD_BYTES)
        format_name = file_formats.text_format(head, stored.name, source)
        if format_name == "jsonl":
            return not file_formats.has_only_cr(head)
        return format_name == "text" and not file_formats.needs_lf_first(stream, source)
