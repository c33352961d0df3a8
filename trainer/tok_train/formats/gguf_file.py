"""The metadata at the head of a GGUF file. The `gguf` package takes 15 s on 256,000 tokens.

>>> entries = {"name": "a", "tokens": ["x", "é"], "scores": [0.5], "eos": 7, "adds": True}
>>> read_metadata(metadata_file(entries)) == entries
True
"""

import struct
from mmap import mmap
from typing import Any

from tok_train.runtime.errors import Inexact
from tok_train.runtime.json_files import Json
from tok_train.runtime.text import quoted

# By a type's number: its code in `struct`. Types 8 and 9 are a string and an array.
_CODES = "BbHhIif?--Qqd"
_STRING, _ARRAY = 8, 9
_TYPES = {str: _STRING, list: _ARRAY, bool: _CODES.index("?"), int: _CODES.index("I")}
_ITEM_TYPES = {str: _STRING, float: _CODES.index("f"), int: _CODES.index("i")}
_LENGTH = struct.Struct("<Q")


def metadata_file(entries: Json) -> bytes:
    """A file of version 3, with these entries and no tensors."""
    parts = [struct.pack("<4sIQQ", b"GGUF", 3, 0, len(entries))]
    for key, value in entries.items():
        kind, items = _TYPES[type(value)], [value]
        parts += _packed(_STRING, [key]), struct.pack("<I", kind)
        if kind == _ARRAY:
            kind, items = _ITEM_TYPES[type(value[0])], value
            parts.append(struct.pack("<IQ", kind, len(items)))
        parts.append(_packed(kind, items))
    return b"".join(parts)


def _packed(kind: int, items: list[Any]) -> bytes:
    if kind == _STRING:
        return b"".join([_LENGTH.pack(len(one)) + one for one in map(str.encode, items)])
    return struct.pack(f"<{len(items)}{_CODES[kind]}", *items)


def read_metadata(data: bytes | mmap) -> Json:
    """The entries. For a damaged file, it raises a ValueError that names the place."""
    position = 0

    def take(codes: str) -> tuple[Any, ...]:
        nonlocal position
        values = struct.unpack_from(f"<{codes}", data, position)
        position += struct.calcsize(f"<{codes}")
        return values

    def items(kind: int, count: int = 1) -> list[Any]:
        nonlocal position
        if kind == _ARRAY:
            return [items(*take("IQ")) for _ in range(count)]
        if kind != _STRING:
            return list(take(f"{count}{_CODES[kind]}"))
        strings = []
        for _ in range(count):
            start = position + _LENGTH.size
            position = start + _LENGTH.unpack_from(data, position)[0]
            if position > len(data):
                raise EOFError
            strings.append(data[start:position].decode())
        return strings

    entries, place = {}, "its header"
    try:
        _, version, _, count = take("4sIQQ")
        if version not in (2, 3):
            raise Inexact("only the little-endian versions 2 and 3 are read")
        for number in range(1, count + 1):
            place = f"the name of entry {number}, at byte {position:,}"
            [key] = items(_STRING)
            place = f"the entry {quoted(key)}, at byte {position:,}"
            [entries[key]] = items(*take("I"))
    except (struct.error, EOFError):
        raise ValueError(f"it ends inside {place}") from None
    except UnicodeDecodeError:
        raise ValueError(f"there is text that is not UTF-8 in {place}") from None
    except (IndexError, RecursionError):
        raise ValueError(f"GGUF has no such type as that of {place}") from None
    return entries
