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

from tok_train.corpus.damage import Damage
from tok_train.runtime.budget import Allowance, MemoryClaim, OverBudget
from tok_train.runtime.errors import TokTrainError, reason
from tok_train.runtime.sizes import byte_size

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 1 << 18

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    # Dumps made with `zstd --long=31` need the largest window.
    "zstd": partial(zstd.ZstdDecompressor, None, {zstd.DecompressionParameter.window_log_max: 31}),
}


class Stream(io.BufferedIOBase):
    """Presents an iterator of blocks as a file, with `peek`.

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


def unpacked(open_reader: Callable[[], Any], container: str) -> Iterator[bytes]:
    """The blocks of a decompressor or of an archive's member, with its errors as Damage."""

    def blocks() -> Iterator[bytes]:
        # Unlike `read`, `read1` loses nothing that came before an error.
        yield from iter(partial(open_reader().read1, BLOCK_BYTES), b"")

    return _with_damage(blocks(), container)


def _with_damage(blocks: Iterator[bytes], container: str) -> Iterator[bytes]:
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
    if container == "gzip":
        return Stream(unpacked(partial(gzip.GzipFile, fileobj=stream, mode="rb"), container))
    return Stream(_with_damage(_frames(stream, container, name, memory), container))


def _frames(stream: Stream, container: str, name: str, memory: Allowance) -> Iterator[bytes]:
    """Unpack all the frames. BZ2File and LZMAFile would mistake a damaged one for the end."""
    data = stream.read(BLOCK_BYTES)
    while data:
        decompressor = _DECOMPRESSORS[container]()
        blocks = _frame(decompressor, data, stream)
        if container != "bzip2":
            header = data[:64] + stream.peek(64 - len(data[:64]))
            window = _zstd_window(header) if container == "zstd" else _xz_window(header)
            purpose = f"to unpack {name}, whose {container} window is {byte_size(window)}"
            blocks = _within_budget(blocks, window, purpose, memory)
        yield from blocks
        data = decompressor.unused_data or stream.read(BLOCK_BYTES)
        while container != "zstd" and data.startswith(b"\0"):  # Padding.
            data = data.lstrip(b"\0") or stream.read(BLOCK_BYTES)


def _frame(decompressor: Any, data: bytes, stream: Stream) -> Iterator[bytes]:
    while not decompressor.eof:
        if decompressor.needs_input and not (data := data or stream.read(BLOCK_BYTES)):
            raise EOFError
        block, data = decompressor.decompress(data, BLOCK_BYTES), b""
        yield block


def _zstd_window(header: bytes) -> int:
    """How much of its output a frame's decompressor keeps (RFC 8878, section 3.1.1.1)."""
    try:
        size = zstd.get_frame_info(header).decompressed_size
    except zstd.ZstdError:
        return 0  # The decompressor says what is wrong.
    if header[4] & 0x20:  # One segment: the window is the content.
        return size or 0
    window = (8 + (header[5] & 7)) << (7 + (header[5] >> 3))
    return window if size is None else min(window, size)


def _xz_window(header: bytes) -> int:
    """The dictionary size of the LZMA2 filter, which ends the first block's list of filters."""
    block_header = header[12 : 12 + 4 * sum(header[12:13])]
    _, has_filter, properties = block_header.rpartition(b"\x21\x01")
    code = properties[0] if has_filter and properties else 0
    return (2 | code & 1) << (code // 2 + 11)


def _within_budget(
    blocks: Iterator[bytes], window: int, purpose: str, memory: Allowance
) -> Iterator[bytes]:
    """A window takes memory only as it fills, and the content may be far smaller than it."""
    size = 0
    with MemoryClaim(memory) as claim:
        for block in blocks:
            size += len(block)
            try:
                claim.raise_to(min(size, window), purpose)
            except OverBudget:
                claim.raise_to(window, purpose)  # Refuse again, with the most it may need.
            yield block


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
