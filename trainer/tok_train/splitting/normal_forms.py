"""The part of NFC, NFD, NFKC and NFKD that involves neighbours: composing and reordering.

A character map has already normalized each character on its own. A kernel then finds the spans
that may still change, and only those go to `tokenizers`. Together they run NFC at 1,560 MB/s, where
`tokenizers` alone runs at 15.

Python's Unicode data only tells which characters are safe to skip. That is right even if its
version differs from that of `tokenizers`: Unicode never changes how an assigned character
normalizes, and unassigned characters are never skipped.
"""

import re
import unicodedata
from typing import Literal

import numpy as np

from tok_train.runtime.arrays import Bytes, UInt32s
from tok_train.runtime.budget import Allowance
from tok_train.runtime.kernels.intrinsics import at, load64, put
from tok_train.runtime.kernels.jit import helper, kernel
from tok_train.runtime.text import quoted
from tok_train.splitting.character_sets import CODE_POINTS, remembered_table
from tok_train.splitting.pieces import (
    DROPPED,
    FLAG_BITS,
    FLAGS,
    HIGH_BITS,
    Pieces,
    Scratch,
    copy_bytes,
    decode,
)
from tok_train.tokenizer.pipeline import bare_tokenizer

FORMS: dict[str, Literal["NFC", "NFD", "NFKC", "NFKD"]] = {
    "NFC": "NFC",
    "NFD": "NFD",
    "NFKC": "NFKC",
    "NFKD": "NFKD",
}
# Each character has a risk. It is 0 if normalizing never changes it or moves a mark across it, the
# combining class for a mark that may only be reordered, and _SUSPECT for all others.
_SUSPECT = 255
# Measured: the bytes of memory that `tokenizers` takes to normalize one byte.
_MEMORY_PER_BYTE = 60
_BYTES_AT_ONCE = 1 << 17
_ASCII = re.compile(rb"[\x00-\x7f]")


class NormalForm:
    """
    >>> NormalForm("NFC")(Pieces.of(["cafe\\u0301"]), Scratch()).words() == ["caf\\xe9".encode()]
    True
    """

    def __init__(self, form: str) -> None:
        key = f"risks {form} {unicodedata.unidata_version}"
        self._risks = remembered_table(key, lambda: _risks(form))
        self._normalizer = bare_tokenizer(normalizer={"type": form}).normalizer

    def __call__(self, pieces: Pieces, scratch: Scratch) -> Pieces:
        text, marks = pieces
        spans = scratch.array(self, 2 * len(text), np.uint32)
        gathered = scratch.array(self, 2 * len(text), np.uint8)
        count, size = _gather(text, marks, self._risks, spans, gathered)
        before = gathered[:size].tobytes()
        after = self._normalize(before, scratch.memory)
        if after == before:
            return pieces
        result = Pieces(np.empty(len(text) + len(after) - size, np.uint8), np.empty_like(marks))
        _splice(text, marks, spans[:count], np.frombuffer(after, np.uint8), *result)
        return result

    def _normalize(self, spans: bytes, memory: Allowance) -> bytes:
        parts, start = [], 0
        while start < len(spans):
            # No form joins an ASCII character to what is before it.
            cut = _ASCII.search(spans, start + _BYTES_AT_ONCE)
            end = cut.start() if cut else len(spans)
            part = spans[start:end].decode()
            needed = _MEMORY_PER_BYTE * max(0, end - start - 2 * _BYTES_AT_ONCE)
            with memory.holding(needed, f"to normalize a long run such as {quoted(part[-20:])}"):
                parts.append(self._normalizer.normalize_str(part).encode())
            start = end
        return b"".join(parts)


def _risks(form: str) -> Bytes:
    risks = np.full(CODE_POINTS, _SUSPECT, np.uint8)
    # Planes 4 to 13 are empty, and 15 and 16 are private. What is left out here stays suspect.
    characters = map(chr, [*range(0x40000), *range(0xE0000, 0xE1000)])
    known = [one for one in characters if unicodedata.category(one) not in ("Cn", "Co")]
    # These can join the character before them: Hangul vowels and finals, and the second character
    # of any composed pair.
    joiners = {*map(chr, range(0x1161, 0x1176)), *map(chr, range(0x11A8, 0x11C3))}
    for character in known:
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and parts[0][0] != "<" and unicodedata.is_normalized("NFC", character):
            joiners.add(chr(int(parts[1], 16)))
    for character in known:
        joins = form[-1] == "C" and unicodedata.normalize("NFKD", character)[0] in joiners
        if not joins and unicodedata.is_normalized(FORMS[form], character):
            risks[ord(character)] = unicodedata.combining(character)
    return risks


@helper
def _skip_ascii(text: Bytes, position: int) -> int:
    """Eight bytes at a time, which doubles the speed of `_gather`."""
    while position + 8 <= len(text) and not load64(text, position) & HIGH_BITS:
        position += 8
    return position


@kernel
def _gather(
    text: Bytes, marks: UInt32s, risks: Bytes, spans: UInt32s, gathered: Bytes
) -> tuple[int, int]:
    """Note the start and end of each span that may change, and copy it out with a NUL after it.

    A span runs from one safe character up to the next, within one piece.
    """
    count, size, position, piece, previous_risk = 0, 0, 0, 0, 0
    while position < len(text):
        if at(text, position) < 0x80:
            position, previous_risk = _skip_ascii(text, position + 1), 0
            continue
        code, width = decode(text, position)
        risk = at(risks, code)
        if risk != _SUSPECT and (risk == 0 or risk >= previous_risk):
            position, previous_risk = position + width, risk
            continue
        while at(marks, piece) >> FLAG_BITS <= position:
            piece += 1
        piece_end = at(marks, piece) >> FLAG_BITS
        if at(marks, piece) & DROPPED:
            position, previous_risk = piece_end, 0
            continue
        start, piece_start = position, at(marks, piece - 1) >> FLAG_BITS if piece else 0
        while start > piece_start and at(text, start - 1) != 0:
            start -= 1
            if at(text, start) & 0xC0 != 0x80 and at(risks, decode(text, start)[0]) == 0:
                break
        while position < piece_end:
            code, width = decode(text, position)
            if at(risks, code) == 0:
                break
            position += width
        put(spans, count, start)
        put(spans, count + 1, position)
        size = copy_bytes(text, start, position, gathered, size)
        put(gathered, size, 0)
        count, size, previous_risk = count + 2, size + 1, 0
    return count, size


@kernel
def _splice(
    text: Bytes, marks: UInt32s, spans: UInt32s, normal: Bytes, new_text: Bytes, new_marks: UInt32s
) -> None:
    """Copy the text with each span replaced by the next NUL-ended string of `normal`."""
    position, size, span, read = 0, 0, 0, 0
    for piece in range(len(marks)):
        end = at(marks, piece) >> FLAG_BITS
        while span < len(spans) and at(spans, span) < end:
            size = copy_bytes(text, position, at(spans, span), new_text, size)
            while at(normal, read):
                put(new_text, size, at(normal, read))
                size, read = size + 1, read + 1
            position, span, read = at(spans, span + 1), span + 2, read + 1
        size, position = copy_bytes(text, position, end, new_text, size), end
        put(new_marks, piece, size << FLAG_BITS | at(marks, piece) & FLAGS)
