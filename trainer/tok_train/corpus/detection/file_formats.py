"""Tells a file's format. The magic bytes, the `format` key or the extension decides.

The content is read only where those say nothing, to tell JSON from JSON Lines, or to refuse a file.
"""

import codecs
import json
import re
from typing import NamedTuple

from tok_train.corpus.damage import Damage
from tok_train.corpus.detection.table_layout import DELIMITERS, find_layout
from tok_train.recipe.source import Source
from tok_train.runtime.errors import TokTrainError
from tok_train.transport.names import extension, is_named_packed, named_format

HEAD_BYTES = 1 << 13
COMPRESSIONS = ("gzip", "zstd", "bzip2", "xz")
RECORD_FORMATS = {"jsonl", "json", "csv", "tsv", "parquet", "arrow", "fasta", "word-counts"}

# A table's header is looked for only this far.
_TABLE_HEAD_BYTES = 1024
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zip>PK(?:\x03\x04|\x05\x06))"
    rb"|(?P<parquet>PAR1[\x00-\x08\x0e-\x1f])"
    rb"|(?P<arrow>ARROW1\0\0|\xff\xff\xff\xff...\0)"
    rb"|(?P<tar>.{257}ustar(?:\x0000|  \0))",
    re.DOTALL,
)
_FOREIGN_PACKED = {
    b"\x04\x22\x4d\x18": "LZ4 data",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
}
_FOREIGN = {
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    **_FOREIGN_PACKED,
    b"SQLite format 3\0": "a SQLite database",
    b"PK\x03\x04": "a document or a package in a zip container",
}
_FOREIGN_STARTS = tuple(_FOREIGN)
# UTF-32's little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_MARKS = tuple(_BYTE_ORDER_MARKS)
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
# Turns each control character that text does not use into a zero.
_CONTROLS_AS_ZERO = bytes.maketrans(bytes([*range(8), *range(14, 27), *range(28, 32)]), bytes(25))

# Text comes in these too, but we cannot read them. Leaving them out would lose a part of a corpus.
_UNREADABLE = re.compile(r"lz[4o]?|lzma|br|sz|snappy|z|7z|rar|deflate|orc|avro|tfrecords?|mds")
_FASTA = {"fa", "fna", "faa", "fasta"}

# An object with a key, or an array of objects or strings.
_RECORDS_START = re.compile(r'\s*+(?:\[\s*+[{"]|\{\s*+")')
# The same on the first or the second line: a quick test before any parsing.
_JSON_START = re.compile(rb"\s*+(?:[^\r\n]*+\s++)??" + _RECORDS_START.pattern.encode())
_TEXT_CELL = re.compile(rb'text[ "]*[,;|\t\r\n]')
_ONE_LINE_OBJECT = re.compile(rb"(?:^|\n)\{[^\r\n]*\}[ \t\r]*(?:\n|$)")


class FileKind(NamedTuple):
    # A value of the `format` key, one of COMPRESSIONS, `tar` or `zip`.
    format: str
    encoding: str = "utf-8"
    # The length of the byte order mark.
    mark_bytes: int = 0


PLAIN_TEXT = FileKind("text")


class NotText(Exception):
    """A file that was not asked for by name is to be left out. The message says what it is."""


def identify(head: bytes, name: str, source: Source, is_swept: bool, depth: int = 0) -> FileKind:
    """The format of a file, from its first HEAD_BYTES and its name. `depth`: the layers around it.

    Raises NotText for a binary file that a folder, a glob or an archive swept in; Damage for any
    other file that is not what it should be; and TokTrainError if name and content disagree.

    >>> identify(b'[{"text": "The mill"}]', "part-1", Source(path="."), False).format
    'json'
    """
    if container := _container(head, name):
        return FileKind(container)
    if not depth and _is_stub(head, name):
        raise Damage(f"the file is cut short at offset {len(head)}")
    encoding, mark = "utf-8", b""
    if head.startswith(_MARKS):  # A byte order mark overrules the recipe.
        mark = next(filter(head.startswith, _MARKS))
        encoding = _BYTE_ORDER_MARKS[mark]
    elif source.encoding:
        encoding = codecs.lookup(source.encoding).name.removesuffix("-sig")
    text = head[len(mark) :]
    if encoding != "utf-8":
        text = text.decode(encoding, "replace").encode(errors="replace")
    if binary := _binary_kind(head, text):
        if is_swept and not _may_hold_text(name, binary):
            raise NotText(binary)
        # With `format: text`, a text that is merely rich in control characters is accepted.
        is_text = binary == "binary data" and text.isascii() and text.count(0) < len(text) / 16
        if not (is_text and source.format == "text"):
            fix = "Unpack or convert it to UTF-8, or name its `encoding`"
            raise Damage(f"this seems to be {binary}", fix)
    if head.startswith(LFS_POINTER):
        raise Damage("this is a Git LFS pointer, not the data", "Run `git lfs pull`")
    format_name = source.format or named_format(name)
    if format_name in ("parquet", "arrow"):
        raise Damage(f"it does not start as {format_name.title()} files do")
    if format_name in ("json", "jsonl"):
        format_name = _json_format(text, format_name)
    elif not format_name and extension(name) in _FASTA and text.lstrip().startswith((b">", b";")):
        format_name = "fasta"  # The name alone does not tell: `.fa` is also Persian.
    elif not format_name or (format_name == "text" and not source.format):
        format_name = _format_by_content(text, len(head) == HEAD_BYTES, name, source)
    return FileKind(format_name, encoding, len(mark))


def _may_hold_text(name: str, binary: str) -> bool:
    """Whether a binary file is damaged or packed text, going by its name and what it seems."""
    found = extension(name)
    is_named = bool(named_format(name) or _UNREADABLE.fullmatch(found))
    return is_named or is_named_packed(found or name) or binary in _FOREIGN_PACKED.values()


def _container(head: bytes, name: str) -> str | None:
    """A compression, `tar`, `zip`, `parquet` or `arrow`."""
    match = _MAGIC.match(head)
    kind = match.lastgroup if match else None
    if kind == "zip" and extension(name) != "zip":
        # Spreadsheets, e-books and programs are zip files too.
        is_document = b"[Content_Types].xml" in head or head[30:38] == b"mimetype"
        return None if is_document or (extension(name) and not named_format(name)) else kind
    return kind


def _is_stub(head: bytes, name: str) -> bool:
    """Whether a compressed file or an archive ends before its first bytes can tell what it is."""
    starts = (b"\x1f\x8b", b"\x28\xb5\x2f", b"BZh", b"\xfd7z", b"PK")
    is_short = len(head) < 10 and is_named_packed(name)
    return is_short and any(start.startswith(head[:2]) for start in starts)


def _binary_kind(head: bytes, text: bytes) -> str | None:
    """What the file seems to be, if it is not text. `text` is `head` as UTF-8."""
    if head.startswith(_FOREIGN_STARTS):
        return next(kind for magic, kind in _FOREIGN.items() if head.startswith(magic))
    if 0 not in (marked := text.translate(_CONTROLS_AS_ZERO)):
        return None
    controls = marked.count(0)
    is_garbled = 0 in text and "\ufffd" in text.decode(errors="replace")[:-1]
    return "binary data" if controls >= max(2 if is_garbled else 8, len(text) // 32) else None


def _format_by_content(head: bytes, is_cut: bool, name: str, source: Source) -> str:
    """For a file that no key and no extension marks as records. `is_cut`: it goes on."""
    # A file named like notes.txt may be meant as prose even if it looks like records.
    may_be_records = bool(source.field or source.delimiter) or not extension(name)
    if _JSON_START.match(head) and _is_json(head.decode(errors="replace"), is_cut):
        if may_be_records:
            return _json_format(head, "json")
        raise _ambiguous(name, "JSON", _json_format(head, "json"))
    if source.delimiter or not source.header or source.quoting is not None:
        return "csv"
    if not may_be_records and not _TEXT_CELL.search(head[:_TABLE_HEAD_BYTES].lower()):
        return "text"  # Nearly all prose leaves here, which is much quicker.
    return _table_format(head, name, source, may_be_records) or "text"


def _ambiguous(name: str, looks: str, fitting: str) -> TokTrainError:
    return TokTrainError(
        f"{name} looks like {looks}, but its name does not say so. Set `format: {fitting}` on the "
        "source to read its records, or `format: text` to train on it as it stands."
    )


def _is_json(text: str, is_cut: bool) -> bool:
    """Whether the text starts with records, or has them after a comment or a broken first line."""
    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip()][1:4]
    are_records = all(_parses(line, is_cut and text.endswith(line)) for line in lines)
    return _parses(text, is_cut) or (are_records and len(lines) + is_cut > 1)


def _parses(text: str, is_cut: bool) -> bool:
    """Whether the text starts with valid records, and no prose follows the first value."""
    if not _RECORDS_START.match(text := text.lstrip()):
        return False
    try:
        _, end = json.JSONDecoder(parse_int=float).raw_decode(text)
    except json.JSONDecodeError as error:
        return is_cut and (error.msg.startswith("Unterminated") or error.pos > len(text) - 12)
    except RecursionError:
        return False
    rest = text[end:].strip().removeprefix(",")
    return len(rest) < 1 + 9 * is_cut or bool(_RECORDS_START.match(rest))


def _json_format(head: bytes, named: str) -> str:
    head = head.lstrip()
    if head.startswith(b"[") and not (named == "jsonl" and _ONE_LINE_OBJECT.search(head)):
        return "json"
    if _ONE_LINE_OBJECT.search(head) or len(head.rstrip().splitlines()) < 2:
        return "jsonl"
    return "json" if re.match(rb"\{\s*\n", head) or b"\n" not in head else named


def _table_format(head: bytes, name: str, source: Source, may_be_records: bool) -> str | None:
    """`csv` or `tsv` if the text has a header and rows. Raises unless that is beyond doubt."""
    wanted = source.field or ["text"]
    start = head[:_TABLE_HEAD_BYTES].decode(errors="replace").casefold()
    cell = "|".join(re.escape(name) for name in map(str.casefold, wanted) if name in start)
    has_name = cell and re.search(rf'(?:^|[,;|\t\r\n])[ "]*(?:{cell})[ "]*[,;|\t\r\n]', start)
    has_plain_header = not extension(name) and re.match(r'[\w"]*(?:[,;\t][\w"]+)+\r?\n', start)
    if not (has_name or has_plain_header):
        return None
    header = find_layout(head.decode(errors="replace"), wanted, DELIMITERS)
    if not header or not header.rows or header.fit < 0.75:
        return None
    if header.width == 1 and not source.field and (extension(name) or header.lines > 1):
        return None
    if not header.is_named and len(header.rows) < 2:
        return None
    table = "tsv" if header.delimiter == "\t" else "csv"
    if not (may_be_records and header.is_named and (header.width > 1 or source.field)):
        raise _ambiguous(name, "a table", table)
    return table
