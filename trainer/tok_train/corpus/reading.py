"""Opens a file, unwraps it layer by layer, and hands it to the reader for its form."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any

from tok_train.corpus import documents, forms, long_documents
from tok_train.corpus.damage import Damage, loss, reason
from tok_train.corpus.documents import Documents, Part
from tok_train.corpus.files import StoredFile
from tok_train.corpus.spans import Stretch
from tok_train.corpus.streams import BLOCK_BYTES, Stream, decompressed, transcoded
from tok_train.corpus.windows import FileWindow, StreamWindow, Window, changed
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError

_MOST_LAYERS = 8
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class _Opened:
    """A stored file, counting what is read. A failing disk or network is no damage to skip."""

    def __init__(self, stored: StoredFile, file: IO[bytes]) -> None:
        self.stored = stored
        self.file = file
        self.bytes_read = 0

    def read(self, size: int = -1) -> bytes:
        try:
            data = self.file.read(size)
        except Exception as error:
            raise _unreadable(self.stored, error) from None
        self.bytes_read += len(data)
        return data

    def blocks(self) -> Iterator[bytes]:
        # Making room for a whole block costs more than reading a small file does.
        yield self.read(min(self.stored.size or BLOCK_BYTES, BLOCK_BYTES))
        if first := self.read(1):
            yield first
            yield from iter(partial(self.read, BLOCK_BYTES), b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


def _unreadable(stored: StoredFile, error: Exception) -> TokTrainError:
    return TokTrainError(f"{stored.name}: cannot be read: {reason(error)}.")


@contextmanager
def _opened(stored: StoredFile) -> Iterator[_Opened]:
    with ExitStack() as stack:
        try:
            file = stack.enter_context(stored.open())
        except Exception as error:
            raise _unreadable(stored, error) from None
        yield _Opened(stored, file)


@dataclass
class _Layer:
    """A file, what a compression holds, or a member of an archive."""

    name: str
    stream: Stream
    is_swept: bool
    # Set while the stream's bytes are those of the stored file.
    opened: _Opened | None = None
    depth: int = 0

    @property
    def is_large_and_local(self) -> bool:
        stored = self.opened and self.opened.stored
        return bool(stored and not stored.url and (stored.size or 0) > documents.BATCH_BYTES)

    @contextmanager
    def seekable(self) -> Iterator[Any]:
        """Parquet and zip have their index at the end, so a stream goes to a temporary file."""
        if self.opened and self.opened.stored.can_seek:
            self.opened.file.seek(0)
            yield self.opened
            return
        with tempfile.TemporaryFile() as copy:
            try:
                shutil.copyfileobj(self.stream, copy)
                copy.seek(0)
            except OSError as error:
                raise TokTrainError(
                    f"{self.name} must be copied to {tempfile.gettempdir()} to be read, which "
                    f"failed: {reason(error)}. Set TMPDIR to a folder with room."
                ) from None
            yield copy


@dataclass(frozen=True)
class FileReader:
    """Reads one file, or one stretch of a file that `is_divisible`."""

    source: Source
    stored: StoredFile
    number: int
    stretch: Stretch

    def parts(self) -> Iterator[Part]:
        size = self.stored.size
        left = None if size is None else min(size, self.stretch.stop) - self.stretch.start
        counted = 0
        with _opened(self.stored) as opened:
            layer = _Layer(self.stored.name, Stream(opened.blocks()), self.stored.is_swept, opened)
            for part in self._guarded(layer):
                progress, counted = part.progress or opened.bytes_read - counted, opened.bytes_read
                if left is not None:
                    progress = min(progress, left)
                    left -= progress
                yield Part(part.read, part.size, progress, self.number)
        if left:
            yield Part(Documents, 0, left, self.number)

    def _guarded(self, layer: _Layer) -> Iterator[Part]:
        try:
            yield from self._unwrapped(layer)
        except Damage as damage:
            yield loss(self.source.on_error, layer.name, str(damage), damage.mend)

    def _unwrapped(self, layer: _Layer) -> Iterator[Part]:
        head = layer.stream.peek(forms.HEAD_BYTES)
        kind = forms.container(head, layer.name)
        if layer.depth > _MOST_LAYERS:
            raise Damage(f"it is packed in more than {_MOST_LAYERS} layers", "Unpack it")
        if kind is None:
            return self._text(layer, head)
        if kind in forms.COMPRESSIONS:
            inner = decompressed(layer.stream, kind)
            return self._unwrapped(replace(layer, stream=inner, opened=None, depth=layer.depth + 1))
        if kind in ("tar", "zip"):
            return self._archive(layer, kind)
        return self._columns(layer, kind, head)

    def _archive(self, layer: _Layer, kind: str) -> Iterator[Part]:
        from tok_train.corpus import archives

        def read(members: Iterator[archives.Member]) -> Iterator[Part]:
            for member, stream in members:
                name = f"{layer.name}/{member}"
                if stream is None:
                    yield loss("skip", name, "a link inside an archive is left out")
                else:
                    yield from self._guarded(_Layer(name, stream, True, depth=layer.depth + 1))

        if kind == "tar":
            yield from read(archives.tar_members(layer.stream))
        else:
            with layer.seekable() as file:
                yield from read(archives.zip_members(file))

    def _columns(self, layer: _Layer, kind: str, head: bytes) -> Iterator[Part]:
        from tok_train.corpus import columns

        if kind == "arrow" and not head.startswith(b"ARROW1"):
            yield from columns.arrow_parts(layer.stream, False, self.source, layer.name)
            return
        with layer.seekable() as file:
            if kind == "arrow":
                yield from columns.arrow_parts(file, True, self.source, layer.name)
            else:
                yield from columns.parquet_parts(file, self.source, layer.name, self.stretch)

    def _text(self, layer: _Layer, head: bytes) -> Iterator[Part]:
        source, name = self.source, layer.name
        encoding, mark = forms.text_encoding(head, source)
        if binary := forms.binary_kind(head, encoding):
            if layer.is_swept and not forms.is_named_as_data(name):
                return iter([loss("skip", name, f"left out, since it seems to be {binary}")])
            # `format: text` vouches for a text that is merely rich in control characters.
            if not (source.format == "text" and binary == "binary data" and head.isascii()):
                raise Damage(f"this seems to be {binary}", "Save its text as UTF-8")
        if head.startswith(_LFS_POINTER):
            raise Damage("this is a Git LFS pointer, not the data", "Run `git lfs pull`")
        expected = source.format or forms.named_form(name)
        if expected in ("parquet", "arrow"):
            layer.stream.read(1)
            raise Damage(f"it does not start as {expected.title()} files do")
        if layer.opened and forms.is_stub(head, name):
            raise Damage(f"the file is cut short at offset {len(head)}")
        layer.stream.read(mark)
        if encoding != "utf-8":
            layer = replace(layer, stream=transcoded(layer.stream, encoding), opened=None)
        head = layer.stream.peek(forms.HEAD_BYTES)
        form = forms.text_form(head, name, source)
        if form == "text":
            return self._prose(layer, encoding, mark)
        if form == "jsonl":
            return self._json_lines(layer, encoding, mark, head)
        if form == "json":
            from tok_train.corpus.json_values import JsonValues
            from tok_train.corpus.records import record_parts

            return record_parts(JsonValues(layer.stream, encoding), source, name)
        from tok_train.corpus.tables import table_parts

        return table_parts(layer.stream, source, name, form, encoding)

    def _prose(self, layer: _Layer, encoding: str, mark: int) -> Iterator[Part]:
        from tok_train.corpus.text_files import TextReader, with_lf

        source = self.source
        translates = source.newlines == "lf"
        if _is_translated_first(layer.stream, source):
            layer, translates = replace(layer, stream=with_lf(layer.stream), opened=None), False
        reader = TextReader(source.documents, translates, source.on_error, encoding)
        with self._window(layer, mark) as window:
            yield from reader.parts(window, self.stretch)

    def _json_lines(self, layer: _Layer, encoding: str, mark: int, head: bytes) -> Iterator[Part]:
        from tok_train.corpus.json_lines import JsonLinesReader

        if _has_only_cr(head):
            blocks = (block.replace(b"\r", b"\n") for block in layer.stream.blocks())
            layer = replace(layer, stream=Stream(blocks), opened=None)
        with self._window(layer, mark) as window:
            reader = JsonLinesReader(window, self.source, layer.name, encoding)
            yield from reader.parts(self.stretch)

    @contextmanager
    def _window(self, layer: _Layer, mark: int) -> Iterator[Window]:
        if layer.opened and layer.is_large_and_local:
            size, stops = self.stored.size or 0, self.source.on_error == "stop"
            yield FileWindow(layer.opened.file, layer.name, size, mark, stops)
            return
        if self.stretch != Stretch():
            raise changed(layer.name)
        window = StreamWindow(layer.stream, layer.name)
        yield window
        if window.damage:
            raise window.damage


def _is_translated_first(stream: Stream, source: Source) -> bool:
    """Whether CRs would move the cuts. Within a line there is no CRLF to move them."""
    if source.newlines == "keep" or source.documents == "line":
        return False
    return b"\r" in (head := stream.peek(long_documents.PIECE_BYTES)) and b"\r\n" in head


def _has_only_cr(head: bytes) -> bool:
    return b"\n" not in head and b"}\r{" in head


def is_divisible(stored: StoredFile, source: Source) -> bool:
    """Whether several units can each read a stretch: local Parquet, plain text or JSONL."""
    if forms.is_named_packed(stored.name) or stored.url:
        return False
    with _opened(stored) as opened:
        stream = Stream(opened.blocks())
        head = stream.peek(forms.HEAD_BYTES)
        if kind := forms.container(head, stored.name):
            return kind == "parquet"
        encoding, mark = forms.text_encoding(head, source)
        is_columns = (source.format or forms.named_form(stored.name)) in ("parquet", "arrow")
        if is_columns or encoding != "utf-8" or forms.binary_kind(head, encoding):
            return False
        stream.read(mark)
        head = stream.peek(forms.HEAD_BYTES)
        form = forms.text_form(head, stored.name, source)
        if form == "jsonl":
            return not _has_only_cr(head)
        return form == "text" and not _is_translated_first(stream, source)
