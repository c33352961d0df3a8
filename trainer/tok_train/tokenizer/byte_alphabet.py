"""The printable characters that stand for bytes in a byte-level vocabulary, as in GPT-2."""

import codecs
from itertools import pairwise

import numpy as np

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SHIFTED = [byte for byte in range(256) if byte not in _PRINTABLE]

# The byte alphabet in id order, which is the code point order of the stand-ins.
BYTE_ORDER = _PRINTABLE + _SHIFTED
STAND_IN = {byte: chr(byte) for byte in _PRINTABLE} | {
    byte: chr(256 + index) for index, byte in enumerate(_SHIFTED)
}
BYTE_ALPHABET = [STAND_IN[byte] for byte in BYTE_ORDER]
FALLBACK_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]

_BYTE_OF = {ord(character): byte for byte, character in STAND_IN.items()}


def to_stand_ins(data: bytes) -> str:
    return data.decode("latin-1").translate(STAND_IN)


def from_stand_ins(token: str) -> bytes | None:
    """The bytes that a token spells, or None if one of its characters stands for no byte."""
    try:  # This takes 40% less time than `str.translate`.
        return codecs.charmap_encode(token, "strict", _BYTE_OF)[0]
    except UnicodeEncodeError:
        return None


def all_from_stand_ins(tokens: list[str]) -> list[bytes]:
    """The same for many, at once. A token that spells no bytes gives its UTF-8."""
    codes = np.frombuffer("".join(tokens).encode("utf-32-le"), "<u4")
    table = np.full(max(_BYTE_OF) + 2, 256, np.uint16)
    table[list(_BYTE_OF)] = list(_BYTE_OF.values())
    found = table.take(codes, mode="clip")
    data, ends = found.astype(np.uint8).tobytes(), np.fromiter(map(len, tokens), np.int64).cumsum()
    spelled = [data[start:end] for start, end in pairwise([0, *ends.tolist()])]
    for number in set(ends.searchsorted(np.flatnonzero(found == 256), "right").tolist()):
        spelled[number] = tokens[number].encode()
    return spelled
