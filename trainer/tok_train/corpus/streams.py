"""Bytes read in order: from a file, through a decompressor, or from another encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tok_train.corpus.damage import Damage, reason
from tok_train.runtime.errors import TokTrainError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 1 << 18


class Stream(io.BufferedIOBase):
    """Blocks as a file that can be peeked into.

    All the bytes before a damaged place are handed out; only then does `read` raise Damage.
    """

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._held = b""
        self._used = 0
        self._damage: Damage | None = None

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        self._hold(size)
        return self._held[self._used : self._used + size]

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(self.blocks())
        data = self.peek(size)
        if size and not data and self._damage:
            raise self._damage
        self._used += len(data)
        return data

    def blocks(self) -> Iterator[bytes]:
        return iter(partial(self.read, BLOCK_BYTES), b"")

    def _hold(self, size: int) -> None:
        missing = size - (len(self._held) - self._used)
        if missing <= 0 or self._damage:
            return
        found = [self._held[self._used :]] if self._used < len(self._held) else []
        try:
            while missing > 0 and (block := next(self._blocks, None)) is not None:
                found.append(block)
                missing -= len(block)
        except Damage as damage:
            self._damage = damage
        self._held, self._used = b"".join(found), 0


def unpacked(open_reader: Callable[[], Any], kind: str) -> Iterator[bytes]:
    """The blocks of a decompressor or of an archive's member, with its errors as Damage."""
    size = 0
    try:
        reader = open_reader()
        # Unlike `read`, `read1` loses nothing that came before an error.
        while block := reader.read1(BLOCK_BYTES):
            size += len(block)
            yield block
    except (Damage, TokTrainError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own, and zlib's is no OSError.
        fault = "is cut short" if isinstance(error, EOFError) else f"is damaged ({reason(error)})"
        raise Damage(f"the {kind} data {fault} at offset {size:,} of its content") from None


def decompressed(stream: Stream, kind: str) -> Stream:
    return Stream(unpacked(partial(_decompressor, stream, kind), kind))


def _decompressor(stream: Stream, kind: str) -> Any:
    if kind == "gzip":
        return gzip.GzipFile(fileobj=stream, mode="rb")
    if kind == "zstd":
        # Dumps made with `zstd --long=31` need the largest window.
        return zstd.ZstdFile(stream, options={zstd.DecompressionParameter.window_log_max: 31})
    return _Concatenated(stream, bz2.BZ2Decompressor if kind == "bzip2" else lzma.LZMADecompressor)


class _Concatenated:
    """bzip2 or xz streams end to end. BZ2File and LZMAFile take a damaged one for the end."""

    def __init__(self, stream: Stream, start: Callable[[], Any]) -> None:
        self._stream = stream
        self._start = start
        self._decompressor = start()

    def read1(self, size: int) -> bytes:
        while True:
            data = b""
            if self._decompressor.eof:
                data = self._decompressor.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._stream.read(BLOCK_BYTES)):
                        return b""
                self._decompressor = self._start()
            elif self._decompressor.needs_input and not (data := self._stream.read(BLOCK_BYTES)):
                raise EOFError
            if block := self._decompressor.decompress(data, size):
                return bytes(block)


def _mark(error: UnicodeError) -> tuple[str | bytes, int]:
    if isinstance(error, UnicodeDecodeError):
        return "\udcff", error.end
    assert isinstance(error, UnicodeEncodeError)
    return b"\xff" * (error.end - error.start), error.end


codecs.register_error("tok_train.mark", _mark)


def transcoded(stream: Stream, encoding: str) -> Stream:
    """The text as UTF-8. What cannot be decoded becomes 0xff, so that readers find its line."""

    def blocks() -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(encoding)("tok_train.mark")
        try:
            for block in stream.blocks():
                yield decoder.decode(block).encode("utf-8", "tok_train.mark")
            yield decoder.decode(b"", final=True).encode("utf-8", "tok_train.mark")
        except UnicodeError as error:
            raise Damage(f"it cannot be read as {encoding} ({reason(error)})") from None

    return Stream(blocks())
