"""Bytes read in order: from a file, through a decompressor, or from another encoding."""

import bz2
import codecs
import io
import lzma
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from isal import igzip_lib

from tok_train.corpus.damage import Damage
from tok_train.runtime.budget import Allowance, MemoryClaim, OverBudget
from tok_train.runtime.errors import TokTrainError, reason
from tok_train.runtime.sizes import byte_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 1 << 18

# Each takes the largest window that it may use, as a power of two.
_DECOMPRESSORS: dict[str, Callable[[int], Any]] = {
    "gzip": lambda _: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    "bzip2": lambda _: bz2.BZ2Decompressor(),
    "xz": lambda power: lzma.LZMADecompressor(memlimit=2**power + 2**20),
    "zstd": lambda power: zstd.ZstdDecompressor(
        options={zstd.DecompressionParameter.window_log_max: power}
    ),
}
# From what every thread has room for, to the window of `zstd --long=31`.
_WINDOW_POWERS = range(24, 32)
# Enough of a frame to hold the size of its window.
_HEADER_BYTES = 1024


class Stream(io.BufferedIOBase):
    """Presents an iterator of blocks as a file, with `peek`.

    All the bytes before a damaged place are handed out; only then does `read` raise Damage.
    """

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._held = b""
        self._used = self._position = 0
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
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        """Only ahead, which is all that tarfile needs. Its stream mode would read too far."""
        if whence != io.SEEK_SET or position < self._position:
            raise io.UnsupportedOperation("a stream can only skip ahead")
        while self._position < position and self.read(min(position - self._position, BLOCK_BYTES)):
            pass
        return self._position

    def blocks(self) -> Iterator[bytes]:
        return iter(partial(self.read, BLOCK_BYTES), b"")

    def blocks_keeping_crlf(self) -> Iterator[bytes]:
        """Blocks that never end between a CR and its LF."""
        for block in self.blocks():
            yield block + self.read(1) if block.endswith(b"\r") and self.peek(1) == b"\n" else block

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


def with_damage(blocks: Iterator[bytes], container: str) -> Iterator[bytes]:
    """The blocks of a decompressor or of an archive's member, with its errors as Damage."""
    size = 0
    try:
        for block in blocks:
            size += len(block)
            yield block
    except (Damage, TokTrainError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors; zlib's is not an OSError.
        fault = "is cut short" if isinstance(error, EOFError) else f"is damaged ({reason(error)})"
        raise Damage(f"the {container} data {fault} at offset {size:,} of its content") from None


def decompressed(stream: Stream, container: str, name: str, memory: Allowance) -> Stream:
    return Stream(with_damage(_frames(stream, container, name, memory), container))


def _frames(stream: Stream, container: str, name: str, memory: Allowance) -> Iterator[bytes]:
    """Unpack all the frames. BZ2File and LZMAFile would mistake a damaged one for the end."""
    data = stream.read(BLOCK_BYTES)
    while data:
        if len(data) < _HEADER_BYTES and stream.peek(1):
            data += stream.read(_HEADER_BYTES)
        decompressor, block, window = _first_block(container, data)
        purpose = f"to unpack {name}, whose {container} window is up to {byte_size(window)}"
        size = 0
        with MemoryClaim(memory) as claim:
            while True:
                size += len(block)
                try:  # A window takes memory only as it fills.
                    claim.raise_to(min(size, window), purpose)
                except OverBudget:
                    claim.raise_to(window, purpose)  # Refuse again, with the most it may need.
                yield block
                if decompressor.eof:
                    break
                data = stream.read(BLOCK_BYTES) if decompressor.needs_input else b""
                if decompressor.needs_input and not data:
                    raise EOFError
                block = decompressor.decompress(data, BLOCK_BYTES)
        data = decompressor.unused_data or stream.read(BLOCK_BYTES)
        while container != "zstd" and data.startswith(b"\0"):  # Padding.
            data = data.lstrip(b"\0") or stream.read(BLOCK_BYTES)


def _first_block(container: str, data: bytes) -> tuple[Any, bytes, int]:
    """A decompressor with the smallest window that the frame allows, its output, and that size."""
    for power in _WINDOW_POWERS:
        decompressor = _DECOMPRESSORS[container](power)
        try:
            return decompressor, decompressor.decompress(data, BLOCK_BYTES), 2**power
        except (zstd.ZstdError, lzma.LZMAError) as error:
            failure = error
    raise failure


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
