"""The files inside tar and zip archives."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, Self

from tok_train.corpus.containers.streams import BLOCK_BYTES, Stream, with_damage
from tok_train.corpus.damage import Damage
from tok_train.runtime.errors import reason

# A name and its content; None for a link, whose content is elsewhere.
Member = tuple[str, Stream | None]


class _StrictHeader(tarfile.TarInfo):
    """Raises at a missing or damaged header, which tarfile would mistake for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError(str(error)) from None


def tar_members(stream: Stream) -> Iterator[Member]:
    """In the order in which they are stored, since a stream cannot be sorted."""
    # Archives may be joined with `cat`. Reading to the end also checks a compression's checksum.
    while block := stream.peek(tarfile.BLOCKSIZE) or stream.read(1):
        if any(block):
            yield from _one_archive(stream)
        else:
            stream.read(len(block))


def _one_archive(stream: Stream) -> Iterator[Member]:
    try:
        with tarfile.TarFile(fileobj=stream, tarinfo=_StrictHeader) as archive:
            while member := archive.next():
                # tarfile would keep every header.
                archive.members.clear()  # type: ignore[attr-defined]
                name = member.name.removeprefix("./")
                if member.isfile():
                    yield name, Stream(_content(archive, stream, member))
                elif member.issym() or member.islnk():
                    yield name, None
    except tarfile.TarError as error:
        offset = stream.tell()
        stream.read(1)  # This raises the decompressor's error, if that is the cause.
        raise Damage(
            f"the tar archive is cut short or damaged at offset {offset:,} ({reason(error)})"
        ) from None


def _content(archive: tarfile.TarFile, file: Stream, member: tarfile.TarInfo) -> Iterator[bytes]:
    if member.issparse():
        yield from with_damage(_blocks(archive.extractfile, member), "tar")
        return
    # `extractfile` would drop the last block before a cut.
    left = member.size
    while left:
        if not (block := file.read(min(left, BLOCK_BYTES))):
            raise Damage(f"the tar archive is cut short at offset {file.tell():,}")
        left -= len(block)
        yield block


def _blocks(open_member: Callable[[Any], Any], member: object) -> Iterator[bytes]:
    # Unlike `read`, `read1` loses nothing that came before an error.
    yield from iter(partial(open_member(member).read1, BLOCK_BYTES), b"")


def zip_members(file: IO[bytes]) -> Iterator[Member]:
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError) as error:
        raise Damage(
            f"the zip archive is cut short or damaged: its index, which comes last, cannot be "
            f"read ({reason(error)})"
        ) from None
    with archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
        for member in members:
            if not member.is_dir():
                is_link = member.external_attr >> 28 == 0o12
                content = Stream(with_damage(_blocks(archive.open, member), "zip"))
                yield member.filename, None if is_link else content
